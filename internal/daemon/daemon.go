package daemon

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/google/uuid"
	"gopkg.in/natefinch/lumberjack.v2"

	"vendofs/audit"
	"vendofs/control"
	"vendofs/fault"
	"vendofs/internal/approval"
	"vendofs/rowstore/bolt"
	"vendofs/staging"
)

// The log is kept in this many files of this many MiB.
const (
	logFiles = 3
	logMiB   = 5
)

// homeWatch is how often the daemon looks whether its data directory is still there.
const homeWatch = 2 * time.Second

// Daemon serves one data directory.
type Daemon struct {
	id       uuid.UUID // among those that share a store
	home     home
	settings settings
	log      *slog.Logger
	started  time.Time

	stores    staging.Stores
	embedded  *bolt.DB      // nil if the rows are on a server
	cached    chan struct{} // holds a token if the cache of such a server may have grown
	ledger    *audit.Ledger
	desk      *approval.Desk
	sessions  *registry
	scopes    scopes
	sandboxes sync.Map // of *sandbox, by id
	unmade    sync.Map // keyed by the directories that discardUnmade has to remove
	metrics   *meters
	collector collector
	server    *http.Server
	routes    http.Handler

	mounting dirLocks
	// copying is held for reading by a fork, and for writing while what sessions need is listed:
	// that list would miss a copy whose original then moved on.
	copying sync.RWMutex

	ctx     context.Context // ends when the daemon begins to stop
	cancel  context.CancelCauseFunc
	tasksMu sync.Mutex // orders the start of a task against the end of ctx
	tasks   sync.WaitGroup
	closers []func() error // of what load opened, in that order
	stop    func() error
}

// Start takes the data directory, mounts what was mounted, and returns once the socket answers.
func Start(ctx context.Context, cfg Config) (*Daemon, error) {
	d, err := load(ctx, cfg)
	if err != nil {
		return nil, err
	}
	d.restoreMounts()
	if err := d.listen(); err != nil {
		return nil, errors.Join(err, d.stop())
	}
	d.collector.start(d)
	if d.stores.Remote {
		go d.inBackground(d.publishWhenDue)
		go d.inBackground(d.evictWhenFull)
	}
	d.log.Info("daemon started", "version", control.Version, "pid", os.Getpid(), "took", time.Since(d.started))
	return d, nil
}

// load opens all that the data directory holds, and serves nothing yet.
func load(ctx context.Context, cfg Config) (*Daemon, error) {
	d := &Daemon{started: time.Now(), sessions: newRegistry(), metrics: newMeters(), cached: make(chan struct{}, 1)}
	var err error
	if d.settings, err = loadSettings(cfg.Home, cfg.Flags); err != nil {
		return nil, err
	}
	if d.home, err = lockHome(ctx, cfg.Home); err != nil {
		return nil, err
	}
	d.closers = append(d.closers, d.home.release)
	d.openLog(cfg.Stderr)
	d.ctx, d.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	d.stop = sync.OnceValue(d.shutDown)
	if err := d.openData(ctx); err != nil {
		d.log.Error("cannot start", "error", err)
		return nil, errors.Join(err, d.stop())
	}
	return d, nil
}

func (d *Daemon) openLog(stderr io.Writer) {
	file := &lumberjack.Logger{Filename: d.home.path(logFile), MaxSize: logMiB, MaxBackups: logFiles - 1}
	d.closers = append(d.closers, file.Close)
	handlers := []slog.Handler{slog.NewTextHandler(file, nil)}
	if stderr != nil {
		handlers = append(handlers, slog.NewTextHandler(stderr, nil))
	}
	d.log = slog.New(slog.NewMultiHandler(handlers...))
}

func (d *Daemon) openData(ctx context.Context) (err error) {
	d.warn("cannot clear the run directory", d.home.clearRun())
	if d.ledger, err = audit.Open(d.home.path(ledgerDir), audit.Options{Log: d.log}); err != nil {
		return fmt.Errorf("open the audit ledger: %w", err)
	}
	d.closers = append(d.closers, d.ledger.Close)
	if err := d.openStores(ctx); err != nil {
		return err
	}
	if err := d.findSessions(); err != nil {
		return err
	}
	d.desk, err = approval.Open(ctx, approval.Config{
		Dir: d.home.path(approvalsDir), Ledger: d.ledger, Window: d.settings.approvalWindow,
		Land: d.land, Find: d.stores.Rows.Find, Log: d.log,
	})
	return err
}

func (d *Daemon) warn(what string, err error) {
	if err != nil {
		d.log.Warn(what, "error", err)
	}
}

// beginTask counts work that a stop must wait for, unless the stop has begun.
func (d *Daemon) beginTask() bool {
	d.tasksMu.Lock()
	defer d.tasksMu.Unlock()
	if d.ctx.Err() != nil {
		return false
	}
	d.tasks.Add(1)
	return true
}

// inBackground runs work that no request waits for, unless the daemon is stopping.
func (d *Daemon) inBackground(work func()) {
	if d.beginTask() {
		defer d.tasks.Done()
		work()
	}
}

func errStopping() error {
	return fault.New(fault.Unavailable, "the daemon is stopping: try again")
}

// Wait returns once the daemon has stopped, at a client's request or because ctx ended.
func (d *Daemon) Wait(ctx context.Context) error {
	err := errors.Join(d.awaitEnd(ctx), d.stop())
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopGrace)
	defer cancel()
	_ = d.server.Shutdown(grace) // lets the answer to a stop leave; the listener is closed already
	_ = d.server.Close()
	return err
}

// awaitEnd also watches the data directory: without it, mounts would take writes that nobody keeps.
func (d *Daemon) awaitEnd(ctx context.Context) error {
	look := time.NewTicker(homeWatch)
	defer look.Stop()
	for !d.home.lost() {
		select {
		case <-ctx.Done():
			return nil
		case <-d.ctx.Done():
			return nil
		case <-look.C:
		}
	}
	return fault.At(fault.NotFound, d.home.dir, "the data directory has been removed or moved, so the daemon stops")
}

// stopDaemon is not counted as a task, since it waits for them all.
func (d *Daemon) stopDaemon(_ context.Context, _ control.Caller, r control.StopRequest) (control.StopResult, error) {
	if d.beginTask() {
		err := d.unmountAll(r.Force)
		if d.tasks.Done(); err != nil {
			return control.StopResult{}, fmt.Errorf("the daemon goes on: %w", err)
		}
	}
	return control.StopResult{PID: os.Getpid()}, d.stop()
}

// shutDown ends all calls, makes staged work durable, and frees the data directory. A session that
// is still mounted keeps its mount point in its record, for the next daemon.
func (d *Daemon) shutDown() error {
	if !d.home.lost() {
		// From here on a command starts a new daemon, which waits for the lock.
		_ = os.Remove(control.SocketIn(d.home.dir)) // absent if the start failed
	}
	d.tasksMu.Lock()
	d.cancel(errStopping())
	d.tasksMu.Unlock()
	if d.desk != nil {
		d.desk.Close()
	}
	d.tasks.Wait()

	var err error
	for _, s := range d.sessions.all() {
		s.mu.Lock()
		if s.mount != nil {
			err = errors.Join(err, s.unmount(true))
		}
		if s.timer != nil {
			s.timer.Stop()
		}
		err = errors.Join(err, s.unload())
		s.mu.Unlock()
	}
	err = errors.Join(err, d.scopes.closeIdle(0))
	if d.desk != nil && err == nil && !d.home.lost() { // or else what the sessions need is not known
		d.leave()
	}
	d.warn("stopping", err)
	d.log.Info("daemon stopped")
	for _, closer := range slices.Backward(d.closers) {
		err = errors.Join(err, closer())
	}
	return err
}
