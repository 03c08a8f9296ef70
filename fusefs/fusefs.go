// Package fusefs mounts a session. It turns the kernel's requests into calls on a staging.Tree,
// errors into errno, and the session's invalidations into notifications. What is allowed, and
// what a change means, is left to staging.
//
// The kernel is told to cache everything for as long as it likes, and to send no request for
// opening or closing a file. Only the mounting user can enter a mount.
//
// The process that serves a mount must not open, map or run anything in it: the thread that
// waits for the answer may be one that the runtime needs in order to give it.
package fusefs

import (
	"errors"
	"log/slog"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"vendofs/fault"
	"vendofs/staging"
)

const subtype = "vendofs"

// Type is the filesystem type that /proc/mounts shows.
const Type = "fuse." + subtype

// Options are the settings of one mount.
type Options struct {
	Source string // shown in /proc/mounts
	Log    *slog.Logger
}

// Mounted is a session that is mounted, or was.
type Mounted struct {
	dir     string
	mounter mounter
	id      mountID
	server  *server

	unmounting sync.Mutex
}

// Mount shows a session at dir, and returns once it can be used. A user other than root needs
// write permission on dir at that moment.
func Mount(dir string, s *staging.Session, o Options) (*Mounted, error) {
	return mountWith(defaultMounter(), dir, s, o)
}

func mountWith(how mounter, dir string, s *staging.Session, o Options) (*Mounted, error) {
	if o.Log == nil {
		o.Log = slog.Default()
	}
	if o.Source == "" {
		o.Source = subtype
	}
	dir, err := mountPoint(dir)
	if err != nil {
		return nil, err
	}
	log := o.Log.With("mount", dir)
	kernel := &notifier{log: log}
	tree, err := s.Attach(kernel)
	if err != nil {
		return nil, err
	}
	fd, err := how.mount(dir, o.Source)
	if err != nil {
		tree.Detach()
		return nil, fault.WithPath(dir, err)
	}
	m := &Mounted{dir: dir, mounter: how}
	if m.id, err = identify(dir); err == nil {
		m.server, err = newServer(fd, newFilesystem(tree, kernel, log))
	}
	if err != nil {
		tree.Detach()
		return nil, fault.WithPath(dir, errors.Join(err, unix.Close(fd), how.unmount(dir, lazily)))
	}
	m.id.widenReadAhead()
	go m.server.run()
	return m, nil
}

// mountPoint returns the path of a directory as the kernel will show it.
func mountPoint(dir string) (string, error) {
	var st unix.Stat_t
	if err := unix.Stat(dir, &st); err != nil {
		return "", fault.At(fault.Invalid, dir, "cannot mount here: %w", err)
	}
	if st.Mode&unix.S_IFMT != unix.S_IFDIR {
		return "", fault.At(fault.Invalid, dir, "cannot mount here: %w", unix.ENOTDIR)
	}
	abs, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(abs)
}

// Unmount removes the mount and waits for its end. If it is in use the error is fault.Busy, and
// the mount stays.
func (m *Mounted) Unmount() error { return m.unmount(ifUnused) }

// Abort removes the mount even if it is in use. Programs that still hold it get ENOTCONN.
func (m *Mounted) Abort() error { return m.unmount(lazily) }

func (m *Mounted) unmount(when urgency) error {
	m.unmounting.Lock()
	defer m.unmounting.Unlock()
	select {
	case <-m.Done():
		return Clear(m.dir) // a connection that was aborted leaves its mount behind
	default:
	}
	dir, err := m.id.locate()
	if dir != "" {
		err = m.mounter.unmount(dir, when)
	}
	if err == nil || when == lazily {
		// A copy of the mount in another namespace would keep the session writable.
		m.server.stop()
	}
	return fault.WithPath(m.dir, err)
}

// Done is closed once the mount has ended, whoever ended it, and the session is free again.
func (m *Mounted) Done() <-chan struct{} { return m.server.done }

// Clear removes the mounts that dead daemons left at dir. It leaves anything else alone.
func Clear(dir string) error {
	for dead(dir) {
		id, err := identify(dir)
		if err != nil {
			return fault.WithPath(dir, err)
		}
		at, err := id.locate()
		if at == "" {
			return fault.WithPath(dir, err)
		}
		if err := defaultMounter().unmount(at, lazily); err != nil {
			return fault.WithPath(dir, err)
		}
	}
	return nil
}

// dead reports whether dir is on a mount that nobody serves. Unlike stat, statfs is never
// answered from a cache.
func dead(dir string) bool {
	err := unix.Statfs(dir, new(unix.Statfs_t))
	return errors.Is(err, unix.ENOTCONN) || errors.Is(err, unix.ECONNABORTED)
}
