package daemon

import (
	"context"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/google/uuid"

	"vendofs/control"
	"vendofs/fault"
)

// mountSuffix ends the name of a mount point in the run directory.
const mountSuffix = ".mount"

// sandbox is a socket that serves one session, to a command that is not trusted with the rest.
type sandbox struct {
	id          string
	session     *session
	mount       string // where the session was mounted when the sandbox opened, if anywhere
	needsMount  bool
	allowCommit bool
	unnamed     bool

	ctx    context.Context // ends with the socket
	cancel context.CancelFunc
	server *http.Server
	end    func() control.Session
}

type sandboxKey struct{}

// sandboxOf returns the sandbox whose socket a request came through, or nil for the host's.
func sandboxOf(ctx context.Context) *sandbox {
	box, _ := ctx.Value(sandboxKey{}).(*sandbox)
	return box
}

func errSandboxed(what string) error {
	return fault.New(fault.Forbidden, "a sandbox reaches only its own session, and cannot %s: do that on the host", what)
}

func (d *Daemon) openSandbox(ctx context.Context, c control.Caller, r control.SandboxRequest, out control.Sink[control.Sandbox]) error {
	box := &sandbox{id: uuid.NewString(), needsMount: !r.NoMount, allowCommit: r.AllowCommit, unnamed: r.Name == ""}
	info, err := d.open(ctx, opening{OpenRequest: r.OpenRequest, cwd: c.Cwd, stem: "run", then: func(s *session) (func(), error) {
		return box.leave, box.join(s)
	}})
	if err != nil {
		return err
	}
	box.ctx, box.cancel = context.WithCancel(context.WithValue(d.ctx, sandboxKey{}, box))
	box.end = sync.OnceValue(box.finish)
	defer box.end()

	event := control.Sandbox{ID: box.id, Session: info, Socket: control.Path(box.socket()), Hide: []control.Path{control.Path(d.home.dir)}}
	if event.Checkpoint, err = box.session.checkpointBeforeRun(ctx); err != nil {
		return err
	}
	if err := os.Mkdir(filepath.Dir(box.socket()), 0o700); err != nil {
		return err
	}
	if box.server, err = d.serve(box.ctx, box.socket()); err != nil {
		return err
	}
	for dir := range d.sessions.mountPoints() {
		if filepath.Dir(dir) != d.home.path(runDir) {
			event.Hide = append(event.Hide, control.Path(dir))
		}
	}
	d.sandboxes.Store(box.id, box)
	defer d.sandboxes.Delete(box.id)
	if err := out.Send(event); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case <-box.ctx.Done():
	}
	if d.ctx.Err() != nil {
		return errStopping()
	}
	return nil
}

func (b *sandbox) socket() string { return control.SocketIn(b.session.d.home.path(runDir, b.id)) }

// join ties the sandbox to a session, which it mounts if need be. It needs the session's mu.
func (b *sandbox) join(s *session) error {
	s.rereadHost()
	if s.noticeUnmount(); b.needsMount && s.mount == nil {
		if err := s.attach(s.d.home.path(runDir, s.id+mountSuffix), true); err != nil {
			return err
		}
	}
	if s.mount != nil {
		b.mount = s.mount.dir
	}
	b.session = s
	s.users++
	s.sandboxes = append(s.sandboxes, b)
	return nil
}

// leave undoes join. It needs the session's mu.
func (b *sandbox) leave() {
	s := b.session
	s.users--
	s.sandboxes = slices.DeleteFunc(s.sandboxes, func(other *sandbox) bool { return other == b })
	s.touch()
	if s.noticeUnmount(); s.mount != nil && s.mount.borrowed && !s.confined() {
		s.warn("cannot unmount", s.unmount(true)) // what the command left running must not write on
	}
}

// confined reports whether a sandbox works in the session's mount. It needs mu.
func (s *session) confined() bool {
	return slices.ContainsFunc(s.sandboxes, func(b *sandbox) bool { return b.needsMount })
}

// finish closes the socket, and the session too if nobody would look for it.
func (b *sandbox) finish() control.Session {
	s := b.session
	b.cancel()
	if b.server != nil {
		_ = b.server.Close() // its listener may be closed already
	}
	s.warn("cannot remove a sandbox's socket", os.RemoveAll(filepath.Dir(b.socket())))
	s.mu.Lock()
	defer s.unlock()
	b.leave()
	ctx := context.WithoutCancel(b.ctx)
	s.warn("cannot seal a session", s.seal(ctx))
	if b.unnamed && len(s.sandboxes) == 0 && s.mount == nil && s.work.Usage().Staged == 0 {
		if err := s.close(ctx, false); !fault.Is(err, fault.Busy) {
			s.warn("cannot close a session", err)
		}
	}
	return s.describe()
}

func (d *Daemon) closeSandbox(_ context.Context, _ control.Caller, r control.CloseSandboxRequest) (control.Session, error) {
	box, ok := d.sandboxes.Load(r.ID)
	if !ok {
		return control.Session{}, fault.New(fault.NotFound, "no open sandbox has the id %q", r.ID)
	}
	return box.(*sandbox).end(), nil
}
