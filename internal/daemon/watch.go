package daemon

import (
	"context"
	"strconv"

	"vendofs/control"
	"vendofs/fault"
	"vendofs/internal/approval"
	"vendofs/rowstore"
)

// watcher is one open watch.
type watcher struct {
	d       *Daemon
	session *session // nil for the operator, who sees everything
	out     control.Sink[control.Event]
	cursor  rowstore.Number
}

func (d *Daemon) watch(ctx context.Context, c control.Caller, r control.WatchRequest, out control.Sink[control.Event]) (err error) {
	w := watcher{d: d, out: out}
	if w.session, err = d.sessionOf(ctx, c); err != nil {
		return err
	}
	if w.session != nil {
		if err := w.session.acquire(ctx); err != nil {
			return err
		}
		defer w.session.release()
	}
	_, questions, stop := d.desk.Watch()
	defer stop()
	if w.cursor, err = d.startOfWatch(ctx, r.Since); err != nil {
		return err
	}
	if err := out.Start(); err != nil {
		return err
	}
	for err == nil {
		changed := d.stores.Rows.Changed()
		if err := w.sendCommits(ctx); err != nil && ctx.Err() == nil && !fault.Is(err, fault.Unavailable) {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			err = ctx.Err()
		case event, ok := <-questions:
			if !ok {
				err = fault.New(fault.Unavailable, "this watch has fallen too far behind: resume it from the cursor %d", w.cursor)
			} else {
				err = w.sendQuestion(event)
			}
		}
	}
	if d.ctx.Err() != nil {
		return fault.New(fault.Unavailable, "the daemon has stopped: resume this watch from the cursor %d", w.cursor)
	}
	return err
}

func (d *Daemon) startOfWatch(ctx context.Context, since string) (rowstore.Number, error) {
	newest, err := d.stores.Rows.Newest(ctx)
	if err != nil || since == "" {
		return newest, err
	}
	n, err := strconv.ParseUint(since, 10, 64)
	if err != nil {
		return 0, fault.New(fault.Invalid, "%q is neither an event's cursor nor a commit's number", since)
	}
	if rowstore.Number(n) > newest {
		return 0, fault.New(fault.NotFound, "there is no commit %d yet: the newest is %d", n, newest)
	}
	return rowstore.Number(n), nil
}

func cursorAt(n rowstore.Number) string { return strconv.FormatUint(uint64(n), 10) }

// sendCommits catches up, with the identity that the session has now.
func (w *watcher) sendCommits(ctx context.Context) error {
	for {
		var caller *rowstore.Caller
		if w.session != nil {
			if err := w.session.usable(); err != nil {
				return err
			}
			caller = new(w.session.work.Caller())
		}
		commits, next, err := w.d.stores.Rows.Since(ctx, caller, w.cursor)
		if err != nil || next == w.cursor {
			return err
		}
		for _, commit := range commits {
			event := control.Event{Type: control.EventCommit, Cursor: cursorAt(commit.Number), CommitInfo: new(commitInfo(commit))}
			if err := w.out.Send(event); err != nil {
				return err
			}
		}
		w.cursor = next
	}
}

func (w *watcher) sendQuestion(e approval.Event) error {
	if w.session != nil && e.Question.Session != w.session.id {
		return nil
	}
	event := control.Event{Type: control.EventQuestion, Cursor: cursorAt(w.cursor), Question: new(questionOf(e.Question))}
	if o := e.Outcome; o.State != approval.Asked {
		event.Type, event.Outcome, event.By, event.Reason = control.EventOutcome, control.Outcome(o.State), o.By, o.Reason
		if o.State == approval.Expired { // it could not be parked, so nobody can answer it
			event.Outcome = control.Withdrawn
		}
		if e.Err != nil {
			event.Reason = e.Err.Error()
		}
	}
	return w.out.Send(event)
}
