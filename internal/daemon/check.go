package daemon

import (
	"context"

	"vendofs/control"
	"vendofs/fault"
	"vendofs/staging"
)

func (d *Daemon) check(ctx context.Context, _ control.Caller, _ control.None) (control.CheckResult, error) {
	d.collector.running.Lock()
	defer d.collector.running.Unlock()
	var result control.CheckResult
	report := func(where string, problems ...error) {
		for _, err := range problems {
			if err != nil {
				result.Problems = append(result.Problems, control.Problem{Where: where, Path: control.Path(fault.PathOf(err)), Message: err.Error()})
			}
		}
	}
	report("store", d.stores.Rows.Check(ctx)...)
	for _, s := range d.sessions.all() {
		where := "session " + s.name()
		s.examine(func(work *staging.Session) {
			if work != nil {
				report(where, work.Check(ctx)...)
			} else {
				report(where, staging.Check(ctx, s.path(stagingDir), d.stores)...)
			}
			_, _, err := readRecord(s.dir)
			report(where, err)
			report(where, s.history.check()...)
		})
	}
	report("store", d.eachScope(func(name string, s *scope) error {
		report("scope "+name, s.check()...)
		return nil
	}))
	report("approvals", d.desk.Check(d.stores.Content.Verify)...)
	result.OK = len(result.Problems) == 0
	if !result.OK && ctx.Err() == nil {
		d.log.Error("the check found damage", "problems", len(result.Problems), "first", result.Problems[0].Message)
	}
	return result, ctx.Err()
}
