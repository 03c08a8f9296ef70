package approval

import (
	"context"
	"fmt"

	"github.com/google/uuid"

	"vendofs/audit"
	"vendofs/fault"
	"vendofs/mounts"
	"vendofs/rowstore"
)

// Answer is what a person says to a question.
type Answer struct {
	Allow  bool
	By     string
	Reason string
}

// Landing is an approved change set on its way to the store.
type Landing struct {
	Question
	Commit   uuid.UUID // the id that the commit must have
	Approver string
	// Withdrawn fails if a turn that came first has withdrawn the question.
	Withdrawn func() error
}

// attempt is the durable note that a parked question is about to land. While it is there, only the
// store knows whether the question is still open.
type attempt struct {
	commit uuid.UUID
	by     string
}

// Answer settles a question, and returns when an approved change set has landed or failed to. A
// question that is not open, or that another answer got to first, is not found.
//
// A parked question whose landing fails for a reason that may pass, such as a full disk, stays parked,
// and the answer does not count. Any other failure ends the question, and its asker is told.
func (d *Desk) Answer(ctx context.Context, id string, a Answer) (Outcome, error) {
	if err := mounts.CheckID("approver", a.By); err != nil {
		return Outcome{}, err
	}
	if err := checkText("reason", a.Reason); err != nil {
		return Outcome{}, err
	}
	o := Outcome{ID: id, State: Denied, By: a.By, Reason: a.Reason}
	if a.Allow {
		o.State = Allowed
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	e := d.open[id]
	switch {
	case d.stopped():
		return Outcome{}, errStopping()
	case d.damaged[id] != nil && !a.Allow:
		return o, d.dropDamaged(id)
	case d.damaged[id] != nil:
		return Outcome{}, d.damaged[id]
	case e == nil || e.landing != nil:
		return Outcome{}, errNoQuestion(id)
	}
	e.landing = make(chan struct{})
	d.landings.Add(1)
	defer func() {
		close(e.landing)
		e.landing = nil
		d.landings.Done()
	}()
	ctx = context.WithoutCancel(ctx) // an answer stands, whether or not its giver stays to hear the result
	if e.Parked {
		return d.answerLate(ctx, e, o)
	}

	var err error
	d.settle(e, audit.Settle{Outcome: audit.Outcome(o.State), SettledBy: o.By})
	if a.Allow && e.IsCommit() {
		o.Result, err = d.land(ctx, e, attempt{newID(), o.By})
	}
	d.Ledger.CloseLeg(e.TaskID)
	if err != nil && e.withdrawn {
		o.State = Withdrawn
	}
	d.end(e, o, err)
	return o, err
}

// unlocked runs fn without the desk's lock. The caller's entry is kept for it by its landing channel.
func (d *Desk) unlocked(fn func()) {
	d.mu.Unlock()
	defer d.mu.Lock()
	fn()
}

func (d *Desk) land(ctx context.Context, e *entry, at attempt) (result rowstore.Result, err error) {
	l := Landing{Question: e.Question, Commit: at.commit, Approver: at.by, Withdrawn: func() error {
		d.mu.Lock()
		defer d.mu.Unlock()
		if e.withdrawn {
			return errWithdrawn()
		}
		return nil
	}}
	d.unlocked(func() { result, err = d.Land(ctx, l) })
	return result, err
}

func (d *Desk) answerLate(ctx context.Context, e *entry, o Outcome) (Outcome, error) {
	defer func() {
		if e.withdrawn && d.open[e.ID] == e {
			d.clean(e)
			d.end(e, Outcome{State: Withdrawn}, nil)
		}
	}()
	if at := e.attempt; at != nil {
		var n rowstore.Number
		var err error
		if d.unlocked(func() { n, err = d.Find(ctx, at.commit) }); err != nil {
			return Outcome{}, fmt.Errorf("cannot tell whether an earlier approval of this question landed: %w", err)
		}
		if d.conclude(e, n); n != 0 && o.State == Denied {
			return Outcome{}, fault.New(fault.NotFound, "too late: %s approved this question, and it landed as commit %d", at.by, n)
		} else if n != 0 {
			return e.outcome, nil
		}
	}
	if o.State == Denied || !e.IsCommit() {
		if err := d.remove(e.ID); err != nil {
			return Outcome{}, err
		}
		d.recordLate(e, o)
		d.end(e, o, nil)
		return o, nil
	}

	at := attempt{newID(), o.By}
	if err := writeAttempt(d.path(e.ID, attemptSuffix), at); err != nil {
		return Outcome{}, stillParked(err)
	}
	e.attempt = &at
	var err error
	if o.Result, err = d.land(ctx, e, at); err != nil && e.withdrawn {
		return Outcome{}, err
	} else if err != nil && !final(err) {
		return Outcome{}, stillParked(err)
	}
	d.finishLanding(e, o, err)
	return o, err
}

func stillParked(err error) error {
	return fault.WithPath(fault.PathOf(err), fmt.Errorf("%w; the question is still parked, and can be approved again", err))
}

// final reports whether a landing was refused, so that trying again would be no use.
func final(err error) bool {
	switch fault.KindOf(err) {
	case fault.Conflict, fault.Forbidden, fault.NotFound, fault.Invalid, fault.Gone:
		return true
	default:
		return false
	}
}

// conclude acts on the store's word about an attempt whose end nobody saw: n is its commit, or 0.
func (d *Desk) conclude(e *entry, n rowstore.Number) {
	if n == 0 {
		e.attempt = nil
		return
	}
	d.finishLanding(e, Outcome{State: Allowed, By: e.attempt.by, Result: rowstore.Result{Commit: n, Changed: e.Paths}}, nil)
}

// finishLanding writes the ledger's line before the files go. Until they have, the attempt lets the
// next start finish the job, and the ledger tells it whether the line is still owed.
func (d *Desk) finishLanding(e *entry, o Outcome, err error) {
	d.recordLate(e, o)
	d.clean(e)
	d.end(e, o, err)
}

func (d *Desk) clean(e *entry) {
	if err := d.remove(e.ID); err != nil {
		d.Log.Error("cannot remove a question that has ended", "approval", e.ID, "error", err)
	}
}

func (d *Desk) recordLate(e *entry, o Outcome) {
	_, _ = d.Ledger.LateSettle(audit.LateAnswer{ // well-formed, as its ask was
		SessionID: e.Session, ToolCallID: e.ToolCallID, Outcome: audit.Outcome(o.State), DecidedBy: audit.Person, Approver: o.By,
	})
}
