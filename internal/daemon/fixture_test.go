package daemon

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"vendofs/control"
	"vendofs/fault"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// get(f())(t) is the result of a call that has to succeed.
func get[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		must(t, err)
		return value
	}
}

// refused(f())(t, kind, text) expects a call to fail with that kind, and to say text.
func refused[T any](_ T, err error) func(*testing.T, fault.Kind, string) {
	return func(t *testing.T, kind fault.Kind, says string) {
		t.Helper()
		if !fault.Is(err, kind) || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v (%s), want %s saying %q", err, fault.KindOf(err), kind, says)
		}
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// fixture is a daemon in this process, which therefore mounts nothing.
type fixture struct {
	*Daemon
	t    *testing.T
	ctx  context.Context
	cfg  Config
	host *control.Client
}

// start takes settings as pairs of flag and value.
func start(t *testing.T, settings ...string) *fixture {
	return startAt(t, filepath.Join(t.TempDir(), "home"), settings...)
}

func startAt(t *testing.T, home string, settings ...string) *fixture {
	f := &fixture{t: t, ctx: t.Context(), cfg: Config{Home: home, Flags: map[string]string{}}, host: control.NewClient(control.SocketIn(home), nil)}
	for i := 0; i < len(settings); i += 2 {
		f.cfg.Flags[settings[i]] = settings[i+1]
	}
	f.up()
	t.Cleanup(f.down)
	return f
}

func (f *fixture) up() { f.Daemon = get(Start(f.ctx, f.cfg))(f.t) }

func (f *fixture) down() {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	must(f.t, f.Wait(ended))
}

func (f *fixture) restart() {
	f.down()
	f.up()
}

// actor makes calls in one session.
type actor struct {
	*control.Client
	control.Session
	t *testing.T
}

func (f *fixture) session(name string, id control.Identity) actor {
	f.t.Helper()
	s := get(control.Open.Call(f.ctx, f.host, control.OpenRequest{Name: name, Identity: id}))(f.t)
	return actor{f.host.In(s.ID, ""), s, f.t}
}

func (f *fixture) alice(name string) actor {
	f.t.Helper()
	return f.session(name, control.Identity{User: "alice", Orgs: []string{"acme"}})
}

func (f *fixture) listed(closed bool) []control.Session {
	f.t.Helper()
	return get(control.Sessions.Call(f.ctx, f.host, control.SessionsRequest{Closed: closed}))(f.t).Sessions
}

func (f *fixture) collected() {
	f.t.Helper()
	get(control.GC.Call(f.ctx, f.host, control.None{}))(f.t)
}

func (f *fixture) wantSound() {
	f.t.Helper()
	if result := get(control.Check.Call(f.ctx, f.host, control.None{}))(f.t); !result.OK {
		f.t.Errorf("the check found %+v", result.Problems)
	}
}

// flipByte damages a file of the data directory, counting from its end.
func (f *fixture) flipByte(fromEnd int, elem ...string) {
	data := get(os.ReadFile(f.home.path(elem...)))(f.t)
	data[len(data)-fromEnd] ^= 1
	must(f.t, os.WriteFile(f.home.path(elem...), data, 0o600))
}

func (a actor) write(path control.Path, text string) {
	a.t.Helper()
	get(control.WriteFile.Send(a.t.Context(), a.Client, control.WriteRequest{Path: path}, strings.NewReader(text)))(a.t)
}

func (a actor) want(path control.Path, text string) {
	a.t.Helper()
	var got bytes.Buffer
	must(a.t, control.ReadFile.Copy(a.t.Context(), a.Client, control.ReadRequest{Path: path}, &got))
	if got.String() != text {
		a.t.Errorf("%s holds %.40q, want %.40q", path, got.String(), text)
	}
}

func (a actor) commit(r control.CommitRequest, want control.Outcome) control.CommitResult {
	a.t.Helper()
	result := get(control.Commit.Call(a.t.Context(), a.Client, r))(a.t)
	if result.Status != want {
		a.t.Fatalf("the commit gave %+v, want %s", result, want)
	}
	return result
}

func (a actor) land() { a.t.Helper(); a.commit(control.CommitRequest{}, control.OK) }

func (a actor) checkpoint(id string) {
	a.t.Helper()
	get(control.Checkpoint.Call(a.t.Context(), a.Client, control.CheckpointRequest{ID: id}))(a.t)
}
