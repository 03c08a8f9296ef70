package daemon

import (
	"cmp"
	"context"
	"encoding/hex"
	"io"
	"slices"

	"vendofs/control"
	"vendofs/fault"
	"vendofs/internal/approval"
)

// hostAsker stands for the session in a question that was asked outside any. No session has
// such an id.
const hostAsker = "host"

// question starts a question from the session.
func (s *session) question() approval.Question {
	rec := s.record()
	return approval.Question{Session: s.id, SessionName: rec.Name, User: rec.Identity.User}
}

func (s *session) questions() []approval.Question {
	if !s.d.desk.Holds(s.id) {
		return nil
	}
	return slices.DeleteFunc(s.d.desk.List(), func(q approval.Question) bool { return q.Session != s.id })
}

// withdraw ends the session's questions about paths, in the turn that has changed them. Should it
// fail, approving such a question still lands only what was reviewed.
func (s *session) withdraw(paths []string) {
	s.warn("cannot withdraw a question", s.d.desk.Withdraw(s.id, paths))
}

// await tells the caller which question it waits for, and waits.
func (d *Daemon) await(ctx context.Context, c control.Caller, ticket *approval.Ticket, noWait bool) (approval.Outcome, error) {
	if q, err := d.desk.Get(ticket.ID); err == nil && !noWait {
		c.Notify(control.Notice{Waiting: new(questionOf(q))})
	}
	return ticket.Wait(ctx, noWait)
}

func questionOf(q approval.Question) control.Question {
	shown := control.Question{
		ApprovalID: q.ID, ToolName: q.Tool, Parked: q.Parked, Session: q.SessionName, User: q.User,
		Paths: control.Paths(q.Paths), Detail: cmp.Or(q.Detail, q.Message), Asked: q.Asked, Expires: q.Expires,
	}
	if q.Session != hostAsker {
		shown.SessionID = q.Session
	}
	if q.IsCommit() {
		shown.Digest = hex.EncodeToString(q.Digest[:])
	}
	return shown
}

func (d *Daemon) ask(ctx context.Context, c control.Caller, r control.AskRequest) (control.AskResult, error) {
	if r.Tool == approval.CommitTool {
		return control.AskResult{}, fault.New(fault.Invalid, "the tool name %q is kept for commits: choose another", r.Tool)
	}
	s, err := d.sessionOf(ctx, c)
	if err != nil {
		return control.AskResult{}, err
	}
	q := approval.Question{Session: hostAsker, User: loginName()}
	if s != nil {
		q = s.question()
	}
	q.Tool, q.Detail = r.Tool, r.Detail
	ticket, err := d.desk.Ask(q)
	if err != nil {
		return control.AskResult{}, err
	}
	outcome, err := d.await(ctx, c, ticket, r.NoWait)
	return control.AskResult{Status: control.Outcome(outcome.State), ApprovalID: ticket.ID, By: outcome.By}, err
}

func (d *Daemon) approvals(_ context.Context, _ control.Caller, r control.ApprovalsRequest) (control.ApprovalList, error) {
	var list control.ApprovalList
	for _, q := range d.desk.List() {
		if r.Owner == "" || q.User == r.Owner {
			list.Pending = append(list.Pending, questionOf(q))
		}
	}
	rows := d.ledger.CrashConverged()
	if r.Owner != "" {
		rows = d.ledger.CrashConvergedOf(r.Owner)
	}
	for _, row := range rows {
		list.CrashConverged = append(list.CrashConverged, control.Crashed{
			ApprovalID: row.ApprovalID, ToolName: row.ToolName, TaskID: row.TaskID, SessionID: row.SessionID,
			TS: row.Ts, ExpiresAtMs: row.ExpiresAtMs, Decision: string(row.Decision), Cause: row.Cause,
			OrphanState: string(row.OrphanState), ConvergedAtMs: row.ConvergedAtMs, ResumeSafe: row.ResumeSafe,
			OriginalDecision: row.OriginalDecision, DecidedAtMs: row.DecidedAtMs,
		})
	}
	return list, nil
}

func (d *Daemon) review(ctx context.Context, _ control.Caller, r control.ReviewRequest) (control.ReviewResult, error) {
	q, summary, err := d.writeReview(ctx, r.ID, io.Discard)
	return control.ReviewResult{Question: questionOf(q), DiffSummary: summary}, err
}

func (d *Daemon) reviewDiff(ctx context.Context, _ control.Caller, r control.ReviewRequest, w io.Writer) error {
	_, _, err := d.writeReview(ctx, r.ID, w)
	return err
}

func (d *Daemon) writeReview(ctx context.Context, id string, w io.Writer) (approval.Question, control.DiffSummary, error) {
	q, err := d.desk.Get(id)
	if err != nil {
		return q, control.DiffSummary{}, err
	}
	p := d.newPatch()
	defer p.release()
	p.add(q.Changes)
	summary, err := p.write(ctx, w, "/")
	return q, summary, err
}

func (d *Daemon) approve(ctx context.Context, _ control.Caller, r control.AnswerRequest) (control.AnswerResult, error) {
	q, err := d.desk.Get(r.ID)
	if err != nil {
		return control.AnswerResult{}, err
	}
	outcome, err := d.desk.Answer(ctx, r.ID, approval.Answer{Allow: true, By: cmp.Or(r.As, loginName()), Reason: r.Reason})
	result := control.AnswerResult{ApprovalID: r.ID, Outcome: control.Allowed}
	if q.IsCommit() {
		result.Landed = new(control.CommitResult)
		*result.Landed, err = commitResult(outcome.Result, err)
	}
	return result, err
}

func (d *Daemon) deny(ctx context.Context, _ control.Caller, r control.AnswerRequest) (control.AnswerResult, error) {
	_, err := d.desk.Answer(ctx, r.ID, approval.Answer{By: cmp.Or(r.As, loginName()), Reason: r.Reason})
	return control.AnswerResult{ApprovalID: r.ID, Outcome: control.Denied}, err
}
