package daemon

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"vendofs/control"
	"vendofs/fault"
)

// stopGrace is how long a client may take to read its answer once the daemon is stopping.
const stopGrace = 5 * time.Second

// handlers joins every endpoint to the function that serves it.
func (d *Daemon) handlers() []control.Handler {
	return []control.Handler{
		control.Open.Handle(d.openSession),
		control.Sessions.Handle(d.listSessions),
		control.Close.Handle(d.closeSession),
		control.Reopen.Handle(d.reopenSession),
		control.Mount.Handle(d.mountSession),
		control.Unmount.Handle(d.unmountSession),
		control.Fork.Handle(inSession(d, call.fork)),
		control.OpenSandbox.Handle(d.openSandbox),
		control.CloseSandbox.Handle(d.closeSandbox),

		control.Status.Handle(inSession(d, call.status)),
		control.Diff.Handle(d.diff),
		control.DiffStat.Handle(d.diffStat),
		control.Commit.Handle(inSession(d, call.commit)),
		control.Discard.Handle(inSession(d, call.discard)),
		control.Refresh.Handle(inSession(d, call.refresh)),
		control.Resolve.Handle(inSession(d, call.resolve)),
		control.Revert.Handle(inSession(d, call.revert)),
		control.Can.Handle(inSession(d, call.can)),

		control.Log.Handle(inSession(d, call.commitLog)),
		control.Show.Handle(streamInSession(d, call.show)),
		control.Watch.Handle(d.watch),
		control.Grant.Handle(d.grant),
		control.Revoke.Handle(d.revoke),
		control.Grants.Handle(d.grants),
		control.Expel.Handle(d.expel),

		control.Stat.Handle(inSession(d, call.stat)),
		control.ReadDir.Handle(inSession(d, call.readDir)),
		control.ReadFile.Handle(streamInSession(d, call.readFile)),
		control.WriteFile.Handle(d.writeFile),
		control.Mkdir.Handle(inSession(d, call.mkdir)),
		control.Remove.Handle(inSession(d, call.removeFile)),
		control.Copy.Handle(inSession(d, call.copyFile)),
		control.Move.Handle(inSession(d, call.moveFile)),

		control.Checkpoint.Handle(d.checkpoint),
		control.Checkpoints.Handle(d.checkpoints),
		control.Restorable.Handle(d.restorable),
		control.Rewind.Handle(d.rewind),
		control.Track.Handle(d.track),
		control.Annul.Handle(d.annul),
		control.Reap.Handle(d.reap),
		control.Adopt.Handle(d.adopt),
		control.Export.Handle(d.exportHistory),
		control.Import.Handle(d.importHistory),

		control.Approvals.Handle(d.approvals),
		control.Review.Handle(d.review),
		control.ReviewDiff.Handle(d.reviewDiff),
		control.Approve.Handle(d.approve),
		control.Deny.Handle(d.deny),
		control.Ask.Handle(d.ask),

		control.AuditLog.Handle(d.auditLog),
		control.AuditVerify.Handle(d.auditVerify),
		control.RecordAsk.Handle(d.recordAsk),
		control.RecordSettle.Handle(d.recordSettle),
		control.RecordLegClosed.Handle(d.recordLegClosed),
		control.RecordLateSettle.Handle(d.recordLateSettle),

		control.DaemonStatus.Handle(d.info),
		control.Stop.Handle(d.stopDaemon),
		control.Metrics.Handle(d.writeMetrics),
		control.Check.Handle(d.check),
		control.GC.Handle(d.gc),
		control.Backup.Handle(d.backup),
		control.Daemons.Handle(d.peers),
		control.Forget.Handle(d.forget),
		control.CopyStore.Handle(d.copyStore),
	}
}

// route serves both kinds of socket. A request's context says whether it came from a sandbox.
func (d *Daemon) route() http.Handler {
	mux := http.NewServeMux()
	methods := map[string][]string{}
	for _, h := range d.handlers() {
		mux.Handle(h.Method+" "+h.Route, d.guard(h.Endpoint, h))
		methods[h.Route] = append(methods[h.Route], h.Method)
	}
	for route, serve := range map[string]http.HandlerFunc{
		"/debug/pprof/": pprof.Index, "/debug/pprof/profile": pprof.Profile, "/debug/pprof/trace": pprof.Trace,
	} {
		mux.Handle(route, d.guard(control.Endpoint{Route: route}, serve))
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		if takes := methods[r.URL.Path]; takes != nil {
			control.WriteError(w, fault.New(fault.Invalid, "%s takes %s, not %s", r.URL.Path, strings.Join(takes, " or "), r.Method))
		} else {
			control.WriteError(w, fault.New(fault.NotFound, "vendofs %s has no endpoint %q", control.Version, r.URL.Path))
		}
	})
	return mux
}

// guard keeps sandboxes to their endpoints, counts the request, and ends it when its socket closes.
func (d *Daemon) guard(e control.Endpoint, serve http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		open := d.ctx
		if box := sandboxOf(r.Context()); box != nil {
			if open = box.ctx; !e.Sandbox {
				control.WriteError(w, errSandboxed("call "+e.Route))
				return
			}
		}
		if e.Route == control.Stop.Route {
			serve.ServeHTTP(w, r)
			return
		}
		if !d.beginTask() {
			control.WriteError(w, errStopping())
			return
		}
		defer d.tasks.Done()
		defer d.metrics.observe(e.Route, time.Now())
		conn := r.Context().Value(connKey{}).(net.Conn)
		defer context.AfterFunc(open, func() { // a client that has stalled must not hold up the stop
			_ = conn.SetReadDeadline(time.Now())
			_ = conn.SetWriteDeadline(time.Now().Add(stopGrace))
		})()
		serve.ServeHTTP(w, r)
	})
}

type connKey struct{}

func (d *Daemon) listen() (err error) {
	d.routes = d.route()
	d.server, err = d.serve(d.ctx, control.SocketIn(d.home.dir))
	return err
}

// serve answers on a new socket until ctx ends. Requests inherit ctx.
func (d *Daemon) serve(ctx context.Context, socket string) (*http.Server, error) {
	if err := os.Remove(socket); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	listener, err := control.Listen(socket)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	server := &http.Server{
		Handler:           d.routes,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ConnContext:       func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, connKey{}, c) },
		ErrorLog:          slog.NewLogLogger(d.log.Handler(), slog.LevelError),
		ReadHeaderTimeout: time.Minute,
		MaxHeaderBytes:    control.MaxRequest,
	}
	go func() {
		if err := server.Serve(ownerOnly{listener, d.log}); ctx.Err() == nil {
			d.log.Error("the socket has failed", "socket", socket, "error", err)
		}
	}()
	return server, nil
}

// ownerOnly hangs up on every user but the one that the daemon runs as, whatever the socket's mode.
type ownerOnly struct {
	*net.UnixListener
	log *slog.Logger
}

func (l ownerOnly) Accept() (net.Conn, error) {
	for {
		conn, err := l.AcceptUnix()
		if err != nil {
			return nil, err
		}
		if err = checkPeer(conn); err == nil {
			return conn, nil
		}
		l.log.Warn("refused a connection", "error", err)
		_ = conn.Close()
	}
}

func checkPeer(conn *net.UnixConn) error {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	var peer *unix.Ucred
	var asked error
	err = raw.Control(func(fd uintptr) { peer, asked = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) })
	if err := errors.Join(err, asked); err != nil {
		return err
	}
	if int(peer.Uid) != os.Geteuid() {
		return fault.New(fault.Forbidden, "uid %d is not the daemon's user", peer.Uid)
	}
	return nil
}
