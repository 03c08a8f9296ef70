package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"vendofs/control"
	"vendofs/fault"
	"vendofs/fusefs"
	"vendofs/mounts"
	"vendofs/rowstore"
)

// sourcePrefix comes before a session's id in /proc/mounts.
const sourcePrefix = "vendofs:"

// mount is a session's place in the host's tree.
type mount struct {
	*fusefs.Mounted
	dir      string
	borrowed bool // made for sandboxes, inside the data directory, and ends with the last of them
}

func (d *Daemon) mountSession(ctx context.Context, c control.Caller, r control.MountRequest) (control.Session, error) {
	dir, err := d.mountPoint(string(r.Dir), c.Cwd)
	if err != nil {
		return control.Session{}, err
	}
	defer d.mounting.lock(dir)()
	o := opening{OpenRequest: r.OpenRequest, cwd: c.Cwd, stem: "mount", at: (*rowstore.Number)(r.At), then: mountAt(dir)}
	if base := filepath.Base(dir); mounts.CheckID("session", base+"-0000") == nil && base[0] != '-' {
		o.stem = base
	}
	if s := d.sessions.mountedAt(dir); s != nil && s.mounted() {
		if r.At != nil || r.Name != "" && d.sessions.find(r.Name) != s {
			return control.Session{}, errOccupied(dir, s)
		}
		o.Name = s.id
	} else if err := checkMountPoint(dir); err != nil {
		return control.Session{}, err
	} else if last := d.sessions.lastMountedAt(dir); last != nil && last.usable() == nil && r.Name == "" && r.At == nil {
		o.Name = last.id
	}
	return d.open(ctx, o)
}

// mounted reports whether the session is mounted, catching up first with someone else's umount.
func (s *session) mounted() bool {
	s.mu.Lock()
	defer s.unlock()
	s.noticeUnmount()
	return s.mount != nil
}

// mountAt returns the step that mounts a session at a directory of the user's.
func mountAt(dir string) func(*session) (func(), error) {
	return func(s *session) (func(), error) {
		s.rereadHost()
		if s.noticeUnmount(); s.mount != nil {
			if s.mount.dir == dir {
				return nil, nil
			}
			return nil, s.errMounted()
		}
		if err := s.attach(dir, false); err != nil {
			return nil, err
		}
		s.note(func(r *record) { r.mountedAt(dir) })
		s.d.sessions.notePlaces(s, s.record().Places)
		return func() {
			s.warn("cannot unmount", s.unmount(true))
			s.d.giveBack(dir)
		}, nil
	}
}

func (s *session) errMounted() error {
	if s.mount.borrowed {
		return fault.New(fault.Busy, "a command is running in the session %q: wait for it, or fork the session", s.name())
	}
	return fault.At(fault.Busy, s.mount.dir, "the session %q is mounted there already: unmount it first, or fork it", s.name())
}

// attach mounts the loaded session. It needs mu.
func (s *session) attach(dir string, borrowed bool) error {
	if err := s.d.sessions.claimMount(dir, s); err != nil {
		return err
	}
	m := &mount{dir: dir, borrowed: borrowed}
	err := overGuardedDir(dir, func() (err error) {
		m.Mounted, err = fusefs.Mount(dir, s.work, fusefs.Options{Source: sourcePrefix + s.id, Log: s.d.log.With("session", s.name())})
		return err
	})
	if err != nil {
		s.d.sessions.freeMount(dir)
		return err
	}
	s.mount = m
	s.users++
	s.stranded.Store(nil)
	s.d.log.Info("mounted", "session", s.name(), "dir", dir)
	go func() {
		<-m.Done()
		s.d.inBackground(func() { s.mounted() })
	}()
	return nil
}

// noticeUnmount forgets a mount that someone else has ended. It needs mu.
func (s *session) noticeUnmount() {
	if s.mount == nil {
		return
	}
	select {
	case <-s.mount.Done():
		// A connection that was aborted leaves a dead mount behind.
		s.warn("cannot clear a dead mount", fusefs.Clear(s.mount.dir))
		s.detached()
		s.note(func(r *record) { r.Mount = "" })
	default:
	}
}

// unmount leaves the record to the caller, who knows whether the next daemon should mount the
// session again. It needs mu.
func (s *session) unmount(force bool) error {
	err := s.mount.Unmount()
	if err != nil && force {
		err = s.mount.Abort()
	}
	if err != nil {
		return fault.WithPath(s.mount.dir, err)
	}
	s.detached()
	return nil
}

func (s *session) detached() {
	m := s.mount
	s.mount = nil
	s.users--
	s.touch()
	if m.borrowed {
		s.warn("cannot remove a mount point", os.Remove(m.dir))
	}
	s.d.sessions.freeMount(m.dir)
	s.d.log.Info("unmounted", "session", s.name(), "dir", m.dir)
}

func (d *Daemon) unmountSession(_ context.Context, c control.Caller, r control.UnmountRequest) (control.Session, error) {
	at, err := d.hostPath(string(r.Dir), c.Cwd)
	if err != nil {
		return control.Session{}, err
	}
	if at.session != nil && at.inside != "/" {
		return control.Session{}, fault.At(fault.Invalid, at.path, "it is inside the mount %s: name that instead", at.mount)
	}
	s := cmp.Or(at.session, d.sessions.lastMountedAt(at.path))
	if s == nil {
		return control.Session{}, fault.At(fault.NotFound, at.path, "no session is mounted there: `vendofs sessions` lists the mounts")
	}
	s.mu.Lock()
	defer s.unlock()
	if s.noticeUnmount(); s.mount == nil || s.mount.dir != at.path {
		return s.describe(), nil // there is nothing left to do
	}
	if s.confined() && !r.Force {
		return control.Session{}, fault.At(fault.Busy, at.path, "a command is running in the session %q: end it first, or unmount with --force", s.name())
	}
	if err := s.unmount(r.Force); err != nil {
		return control.Session{}, err
	}
	s.note(func(r *record) { r.Mount = "" })
	if s.record().ReadOnly {
		d.giveBack(at.path)
	}
	return s.describe(), nil
}

// restoreMounts mounts the sessions that were mounted when the last daemon ended, and starts
// the clocks of the others.
func (d *Daemon) restoreMounts() {
	for _, s := range d.sessions.all() {
		s.mu.Lock()
		if dir := string(s.record().Mount); dir != "" {
			if err := s.remount(dir); err != nil {
				d.log.Error("cannot mount a session again", "session", s.name(), "dir", dir, "error", err)
				if !errors.Is(err, fs.ErrNotExist) {
					s.stranded.Store(new(fmt.Sprintf("it could not be mounted again at %s: %v", dir, err)))
				}
				s.note(func(r *record) { r.Mount = "" })
			}
		}
		s.unlock()
	}
}

func (s *session) remount(dir string) error {
	if err := checkMountPoint(dir); err != nil {
		return err
	}
	if _, err := os.Stat(dir); err != nil { // whoever removed it does not want it back
		return err
	}
	if err := s.load(s.d.ctx); err != nil {
		return err
	}
	return s.attach(dir, false)
}

// unmountAll unmounts every session, or if one is busy leaves all as they were.
func (d *Daemon) unmountAll(force bool) error {
	undone := map[string]*session{}
	var busy error
	for dir, s := range d.sessions.mountPoints() {
		s.mu.Lock()
		switch s.noticeUnmount(); {
		case s.mount == nil:
		case s.confined() && !force:
			busy = fault.New(fault.Busy, "a command is running in the session %q: end it first, or stop with --force", s.name())
		default:
			if busy = s.unmount(force); busy == nil {
				undone[dir] = s
			}
		}
		s.unlock()
		if busy != nil {
			break
		}
	}
	for dir, s := range undone {
		s.mu.Lock()
		if busy != nil && s.mount == nil && !s.record().closed() {
			s.warn("cannot mount a session again", s.remount(dir))
		}
		if s.mount == nil {
			s.note(func(r *record) { r.Mount = "" })
		}
		s.unlock()
	}
	return busy
}
