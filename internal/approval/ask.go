package approval

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"vendofs/audit"
	"vendofs/fault"
	"vendofs/mounts"
)

// Ticket is one asker's stake in a question. Its Wait must be called, once.
type Ticket struct {
	ID       string
	desk     *Desk
	entry    *entry
	deadline time.Time
}

// Ask opens a question, and does not wait. For a commit, call it inside the turn that sealed the change
// set, so that its content is never missing from the live list. It then joins the session's open
// question about the same change set if there is one, and otherwise withdraws those about its paths.
func (d *Desk) Ask(q Question) (*Ticket, error) {
	if q.IsCommit() {
		q.Tool, q.Digest, q.Paths = CommitTool, q.Changes.Digest(), q.Changes.Paths()
	}
	if err := q.check(); err != nil {
		return nil, err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.stopped() {
		return nil, errStopping()
	}
	if q.IsCommit() {
		for _, e := range d.of(q.Session) {
			if e.Digest == q.Digest && !e.withdrawn {
				return d.join(e), nil
			}
		}
		if err := d.withdrawPaths(q.Session, q.Paths); err != nil {
			return nil, err
		}
	}
	if len(d.of(q.Session)) >= MaxPerSession {
		return nil, fault.New(fault.TooLarge, "this session has %d open questions, which is the limit: have some answered first", MaxPerSession)
	}

	q.ID, q.TaskID, q.ToolCallID = newID().String(), newID().String(), newID().String()
	q.Asked, q.Parked = time.Now(), false
	q.Expires = q.Asked.Add(d.Window)
	record := audit.Ask{
		ApprovalID: q.ID, TaskID: q.TaskID, SessionID: q.Session, Owner: &q.User, ToolName: q.Tool,
		ToolCallID: q.ToolCallID, LegTracked: true, MintedAtMs: q.Asked.UnixMilli(), ExpiresAtMs: q.Expires.UnixMilli(),
	}
	if q.IsCommit() {
		record.Digest = hex.EncodeToString(q.Digest[:])
	}
	if _, err := d.Ledger.Ask(record); err != nil {
		return nil, err
	}
	e := &entry{Question: q, done: make(chan struct{})}
	d.open[q.ID] = e
	d.publish(Event{Question: q, Outcome: Outcome{ID: q.ID, State: Asked}})
	return d.join(e), nil
}

func newID() uuid.UUID { return uuid.Must(uuid.NewV7()) } // crypto/rand does not fail

func (d *Desk) join(e *entry) *Ticket {
	e.waiters++
	t := &Ticket{ID: e.ID, desk: d, entry: e, deadline: e.Expires}
	if e.Parked {
		t.deadline = time.Now().Add(d.Window)
	}
	return t
}

// Wait returns the answer, or parks the question when the window ends, ctx does, the desk closes or
// noWait is set. Call it outside the session's turn. With no error the state is Allowed or Parked. A
// denial or a withdrawal is a fault.Denied, and a landing that failed gives its own error.
func (t *Ticket) Wait(ctx context.Context, noWait bool) (Outcome, error) {
	d, e := t.desk, t.entry
	if !noWait {
		window := time.NewTimer(time.Until(t.deadline))
		defer window.Stop()
		select {
		case <-e.done:
		case <-window.C:
		case <-ctx.Done():
		case <-d.stopping:
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for e.landing != nil { // the answer came in time
		landing := e.landing
		d.mu.Unlock()
		<-landing
		d.mu.Lock()
	}
	e.waiters--
	if d.open[e.ID] == e {
		if ctx.Err() != nil && e.waiters > 0 {
			return Outcome{ID: e.ID, State: Asked}, ctx.Err() // the others wait on
		}
		if d.park(e); e.Parked {
			return Outcome{ID: e.ID, State: Parked}, nil
		}
	}
	if e.err != nil {
		return e.outcome, e.err
	}
	return e.outcome, e.outcome.refusal()
}

// park makes a question durable, or else ends it. The file takes its name only after the ledger's line,
// so that a start that finds it half done can let the ledger decide: a question that was judged to have
// died in its window is never answered.
func (d *Desk) park(e *entry) {
	if e.Parked {
		return
	}
	err := d.removeUnparked()
	if err == nil {
		err = writeQuestion(d.path(e.ID, parkingSuffix), &e.Question)
	}
	d.settle(e, audit.Settle{Outcome: audit.Expired, ParkRouted: err == nil})
	d.Ledger.CloseLeg(e.TaskID)
	if err == nil {
		err = d.finishParking(e.ID)
		if recorded, _ := d.Ledger.Parked(e.ID); recorded && err != nil {
			d.Log.Warn("the next start will finish parking a question", "approval", e.ID, "error", err)
			err = nil
		}
	}
	if err != nil {
		d.unparked = append(d.unparked, e.ID)
		err = fmt.Errorf("the question could not be parked, so ask again: %w", errors.Join(err, d.removeUnparked()))
		d.end(e, Outcome{State: Expired}, err)
		return
	}
	e.Parked = true
	d.publish(Event{Question: e.Question, Outcome: Outcome{ID: e.ID, State: Parked}})
}

// removeUnparked deletes what failed parkings left, which the next start could take for questions.
func (d *Desk) removeUnparked() error {
	for ; len(d.unparked) > 0; d.unparked = d.unparked[1:] {
		if err := d.remove(d.unparked[0]); err != nil {
			return err
		}
	}
	return nil
}

// Withdraw ends the session's questions about commits that hold one of paths, or anything below one.
// Call it inside the turn that commits, discards, rewinds or resolves them.
func (d *Desk) Withdraw(session string, paths []string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.withdrawPaths(session, paths)
}

func (d *Desk) withdrawPaths(session string, paths []string) error {
	entries := d.of(session)
	if len(entries) == 0 {
		return nil
	}
	given := make(map[string]bool, len(paths))
	for _, p := range paths {
		given[p] = true
	}
	touched := func(p string) bool {
		for !given[p] && p != "/" {
			p = mounts.Parent(p)
		}
		return given[p]
	}
	return d.withdraw(slices.DeleteFunc(entries, func(e *entry) bool {
		return !e.IsCommit() || !slices.ContainsFunc(e.Paths, touched)
	}))
}

// WithdrawSession ends all of a session's questions, when it is closed with its work discarded.
func (d *Desk) WithdrawSession(session string) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.withdraw(d.of(session))
}

func (d *Desk) withdraw(entries []*entry) error {
	for _, e := range entries {
		switch {
		case e.landing != nil:
			e.withdrawn = true // the landing is behind our caller in the queue for the turn, or done
			continue
		case e.Parked:
			if err := d.remove(e.ID); err != nil {
				return fmt.Errorf("withdrawing the question %s: %w", e.ID, err)
			}
		default:
			d.settle(e, audit.Settle{Outcome: audit.Denied, SettledBy: string(Withdrawn)})
			d.Ledger.CloseLeg(e.TaskID)
		}
		d.end(e, Outcome{State: Withdrawn}, nil)
	}
	return nil
}
