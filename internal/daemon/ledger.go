package daemon

import (
	"context"
	"io"
	"os"

	"vendofs/audit"
	"vendofs/control"
	"vendofs/fault"
)

func (d *Daemon) auditLog(_ context.Context, _ control.Caller, _ control.None, w io.Writer) error {
	f, err := os.Open(d.home.path(ledgerDir, audit.FileName))
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = io.Copy(w, f)
	return err
}

func (d *Daemon) auditVerify(_ context.Context, _ control.Caller, r control.VerifyRequest) (control.VerifyResult, error) {
	report, err := audit.Verify(d.home.path(ledgerDir), r.Head)
	result := control.VerifyResult{OK: report.Problem == nil, Lines: report.Lines, Head: report.Head, Torn: report.Torn}
	if !result.OK {
		result.Line, result.Problem = report.Problem.Line, report.Problem.Message
	}
	return result, err
}

func (d *Daemon) recordAsk(_ context.Context, _ control.Caller, r control.AskRecord) (control.Recorded, error) {
	written, err := d.ledger.Ask(audit.Ask(r))
	return control.Recorded{Written: written}, err
}

func (d *Daemon) recordSettle(_ context.Context, _ control.Caller, r control.SettleRecord) (control.Recorded, error) {
	if _, err := d.desk.Get(r.ApprovalID); err == nil {
		return control.Recorded{}, fault.New(fault.Invalid, "the question %s is the daemon's own: approve or deny it instead", r.ApprovalID)
	}
	written, err := d.ledger.Settle(audit.Settle{
		ApprovalID: r.ApprovalID, Outcome: audit.Outcome(r.Outcome), ParkRouted: r.ParkRouted, SettledBy: r.SettledBy,
	})
	return control.Recorded{Written: written}, err
}

func (d *Daemon) recordLegClosed(_ context.Context, _ control.Caller, r control.LegRecord) (control.Recorded, error) {
	if r.TaskID == "" {
		return control.Recorded{}, fault.New(fault.Invalid, "the end of a leg needs a taskId")
	}
	return control.Recorded{Written: d.ledger.CloseLeg(r.TaskID)}, nil
}

func (d *Daemon) recordLateSettle(_ context.Context, _ control.Caller, r control.LateSettleRecord) (control.Recorded, error) {
	match, err := d.ledger.LateSettle(audit.LateAnswer{
		SessionID: r.SessionID, ToolCallID: r.ToolCallID, ResumeToken: r.CheckpointToken,
		Outcome: audit.Outcome(r.Outcome), DecidedBy: audit.Decider(r.DecidedBy), Approver: r.Approver,
	})
	return control.Recorded{Written: match.Recorded}, err
}
