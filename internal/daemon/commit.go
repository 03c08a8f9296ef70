package daemon

import (
	"context"
	"errors"

	"vendofs/control"
	"vendofs/internal/approval"
	"vendofs/rowstore"
	"vendofs/staging"
)

func (c call) commit(ctx context.Context, r control.CommitRequest) (control.CommitResult, error) {
	if err := checkMessage(r.Message); err != nil {
		return control.CommitResult{}, err
	}
	paths, err := c.workspacePaths(r.Paths)
	if err != nil {
		return control.CommitResult{}, err
	}
	var landed rowstore.Result
	var ticket *approval.Ticket
	attempt := func(t *staging.Turn) (err error) {
		landed, ticket, err = c.commitOrAsk(t, paths, r)
		return err
	}
	err = c.work.Do(ctx, c.progress, attempt)

	var merged []string
	if _, conflict := errors.AsType[*rowstore.ConflictError](err); conflict && r.Merge {
		// Merging and landing share a turn, so that no refresh or write comes between them.
		err = c.work.Exclusive(ctx, func(t *staging.Turn) error {
			resolved, _, err := c.resolveIn(ctx, t, staging.MergeClean, paths, r.Strict)
			if err != nil {
				return err
			}
			merged = resolved.Settled
			return attempt(t)
		})
	}

	if ticket != nil {
		outcome, waited := c.d.await(ctx, c.caller, ticket, r.NoWait)
		if outcome.State == approval.Parked && waited == nil {
			return c.parked(ticket.ID, merged), nil
		}
		landed, err = outcome.Result, waited
	}
	result, err := commitResult(landed, err)
	result.Merged = control.Paths(merged)
	return result, err
}

// commitOrAsk lands the changes to paths or, if they need approval, opens a question about them.
func (c call) commitOrAsk(t *staging.Turn, paths []string, r control.CommitRequest) (rowstore.Result, *approval.Ticket, error) {
	changes, err := t.Changes(paths)
	if err != nil {
		return rowstore.Result{}, nil, err
	}
	result, err := t.Commit(rowstore.Request{
		Session: c.id, Message: r.Message, Changes: changes, Strict: r.Strict,
		Gate: c.record().Approve, GateAll: r.RequireApproval || c.sandbox != nil && !c.sandbox.allowCommit,
	})
	if _, gated := errors.AsType[*rowstore.GateError](err); gated {
		q := c.question()
		q.Message, q.Changes = r.Message, changes
		ticket, err := c.d.desk.Ask(q)
		return result, ticket, err
	}
	if c.d.committed(c.session, result, err); err == nil {
		c.withdraw(changes.Paths())
	}
	return result, nil, err
}

func (c call) parked(id string, merged []string) control.CommitResult {
	q, _ := c.d.desk.Get(id) // if it has been answered already, the id is still the thing to report
	return control.CommitResult{Status: control.Parked, ApprovalID: id, Paths: control.Paths(q.Paths), Merged: control.Paths(merged)}
}

// land commits a change set that a person has approved. Its session may have been closed since.
func (d *Daemon) land(ctx context.Context, l approval.Landing) (result rowstore.Result, err error) {
	s := d.sessions.find(l.Session)
	if s == nil {
		return result, errNoSession(l.Session)
	}
	err = s.inspect(ctx, func() error {
		return s.work.Do(ctx, nil, func(t *staging.Turn) error {
			if err := l.Withdrawn(); err != nil {
				return err
			}
			result, err = t.Commit(rowstore.Request{
				ID: l.Commit, Session: s.id, Message: l.Message, Changes: l.Changes, Approved: true, Approver: l.Approver,
			})
			d.committed(s, result, err)
			return err
		})
	})
	return result, err
}

// committed keeps the books after an attempt to commit.
func (d *Daemon) committed(s *session, result rowstore.Result, err error) {
	d.metrics.countCommit(result, err)
	if result.Commit != 0 {
		d.noteCached()
		d.log.Info("committed", "session", s.name(), "commit", result.Commit, "paths", len(result.Changed))
	}
}

// commitResult makes a result of a conflict, which is an outcome for the caller and no failure.
func commitResult(landed rowstore.Result, err error) (control.CommitResult, error) {
	if conflict, ok := errors.AsType[*rowstore.ConflictError](err); ok {
		return control.CommitResult{Status: control.Conflict, Paths: control.Paths(conflict.Paths)}, nil
	}
	return control.CommitResult{
		Status: control.OK, Commit: uint64(landed.Commit),
		Changed: control.Paths(landed.Changed), Overwrote: control.Paths(landed.Overwrote),
	}, err
}
