package daemon

import (
	"context"
	"errors"
	"net/http"
	"testing"

	"vendofs/control"
	"vendofs/fault"
)

func (f *fixture) sandbox(r control.SandboxRequest) (control.Sandbox, actor) {
	r.NoMount = true
	feed := get(control.OpenSandbox.Open(f.ctx, f.host, r))(f.t)
	f.t.Cleanup(func() { _ = feed.Close() })
	box := get(feed.Next())(f.t)
	return box, actor{control.NewClient(string(box.Socket), nil), box.Session, f.t}
}

func TestSandboxSocketServesOnlyItsVerbs(t *testing.T) {
	t.Parallel()
	f := start(t)
	box, _ := f.sandbox(control.SandboxRequest{})
	allowed := map[string]bool{}
	for _, route := range []string{
		"status", "diff", "diff/stat", "commit", "discard", "refresh", "resolve", "log", "show", "can", "ask",
		"checkpoint", "checkpoints", "checkpoints/restorable", "rewind",
		"files/stat", "files/list", "files/content", "files/mkdir", "files/remove", "files/copy", "files/move",
	} {
		allowed["/v1/"+route] = true
	}
	for _, h := range append(f.handlers(), control.Handler{Endpoint: control.Endpoint{Method: http.MethodGet, Route: "/debug/pprof/heap"}}) {
		status, body := request(t, string(box.Socket), h.Method, h.Route, "")
		if (status == http.StatusForbidden) == allowed[h.Route] {
			t.Errorf("%s %s: %d %s", h.Method, h.Route, status, body)
		}
	}
}

func TestSandboxCannotNameAnotherSessionOrTheHost(t *testing.T) {
	t.Parallel()
	f := start(t)
	f.alice("other")
	_, in := f.sandbox(control.SandboxRequest{OpenRequest: control.OpenRequest{Name: "own"}})
	get(control.Status.Call(f.ctx, in.In("own", "/user"), control.None{}))(t)
	for _, name := range []string{"other", "absent"} {
		refused(control.Status.Call(f.ctx, in.In(name, ""), control.None{}))(t, fault.Forbidden, "another session")
		refused(control.Ask.Call(f.ctx, in.In(name, ""), control.AskRequest{Tool: "x"}))(t, fault.Forbidden, "another session")
	}
	for _, scope := range []control.Scope{{Name: "s"}, {Root: control.Path(t.TempDir())}} {
		refused(control.Checkpoint.Call(f.ctx, in.Client, control.CheckpointRequest{Scope: scope}))(t, fault.Forbidden, "host")
		refused(control.Rewind.Call(f.ctx, in.Client, control.RewindRequest{Scope: scope, ID: "c"}))(t, fault.Forbidden, "host")
		refused(control.DiffStat.Call(f.ctx, in.Client, control.DiffRequest{Scope: scope}))(t, fault.Forbidden, "host")
		refused(control.Checkpoints.Call(f.ctx, in.Client, scope))(t, fault.Forbidden, "host")
	}
}

func TestSandboxCommitWaitsForTheHostUnlessAllowed(t *testing.T) {
	t.Parallel()
	f := start(t)
	_, in := f.sandbox(control.SandboxRequest{})
	in.write("/user/a", "1")
	approving := in.Notifying(func(n control.Notice) {
		if n.Waiting != nil {
			get(control.Approve.Call(f.ctx, f.host, control.AnswerRequest{ID: n.Waiting.ApprovalID}))(t)
		}
	})
	in.commit(control.CommitRequest{NoWait: true}, control.Parked)
	if result := get(control.Commit.Call(f.ctx, approving, control.CommitRequest{}))(t); result.Commit != 1 {
		t.Errorf("got %+v", result)
	}

	_, in = f.sandbox(control.SandboxRequest{AllowCommit: true, OpenRequest: control.OpenRequest{Identity: control.Identity{Approve: []string{"prod/**"}}}})
	in.write("/user/b", "1")
	in.land()
	in.write("/user/prod/b", "1")
	in.commit(control.CommitRequest{NoWait: true}, control.Parked)
}

func TestSandboxCheckpointsDoNotPushOutTheHosts(t *testing.T) {
	t.Parallel()
	f := start(t, "keep-checkpoints", "2")
	f.alice("a").checkpoint("host")
	box, in := f.sandbox(control.SandboxRequest{OpenRequest: control.OpenRequest{Name: "a"}})
	for range 3 {
		in.checkpoint("")
		get(control.Discard.Call(f.ctx, in.Client, control.DiscardRequest{All: true}))(t)
	}
	for _, id := range []string{"host", box.Checkpoint} {
		get(control.Rewind.Call(f.ctx, in.Client, control.RewindRequest{ID: id}))(t)
	}
}

func TestSandboxEndsWithItsFeed(t *testing.T) {
	t.Parallel()
	f := start(t)
	kept, in := f.sandbox(control.SandboxRequest{})
	in.write("/user/a", "work")
	refused(control.Close.Call(f.ctx, f.host, control.CloseRequest{Name: in.ID, Discard: true}))(t, fault.Busy, "running")
	if s := get(control.CloseSandbox.Call(f.ctx, f.host, control.CloseSandboxRequest{ID: kept.ID}))(t); s.Staged != 1 || !s.Closed.IsZero() {
		t.Errorf("a session with work ended as %+v", s)
	}
	if _, err := control.Status.Call(f.ctx, in.Client, control.None{}); !errors.Is(err, control.ErrNoDaemon) {
		t.Errorf("after the end, its socket gave %v", err)
	}

	ctx, leave := context.WithCancel(f.ctx)
	feed := get(control.OpenSandbox.Open(ctx, f.host, control.SandboxRequest{NoMount: true}))(t)
	get(feed.Next())(t)
	leave()
	eventually(t, "the unnamed session with no work closes", func() bool { return len(f.listed(true)) == 1 })
}
