package daemon

import (
	"errors"
	"os"
	"sync"
	"time"

	"vendofs/content"
	"vendofs/fault"
	"vendofs/history"
	"vendofs/mounts"
)

// scope is a history that is opened on first use: a session's, or a plain directory's.
type scope struct {
	d      *Daemon
	dir    string
	accept func(path string) error

	mu       sync.Mutex
	open     *history.Scope
	users    int
	lastUsed time.Time
	damage   []error // as last seen
}

// use runs fn with the scope open.
func (s *scope) use(fn func(*history.Scope) error) error {
	s.mu.Lock()
	if s.open == nil {
		opts := history.Options{Content: s.d.stores.Content, Keep: s.d.settings.keepCheckpoints, Accept: s.accept, Log: s.d.log}
		if opts.Keep == unbounded {
			opts.Keep = history.Unbounded
		}
		var err error
		if s.open, err = history.Open(s.dir, opts); err != nil {
			s.mu.Unlock()
			return err
		}
	}
	open := s.open
	s.users++
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.users--
		s.lastUsed = time.Now()
	}()
	return fn(open)
}

// closeIdle closes the scope if nothing has used it for that long.
func (s *scope) closeIdle(idle time.Duration) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	open := s.open
	if open == nil || s.users > 0 || time.Since(s.lastUsed) < idle {
		return nil
	}
	s.open, s.damage = nil, open.Damage()
	return open.Close()
}

func (s *scope) close() error { return s.closeIdle(0) }

// live lists the content that the scope needs, and gives back the space of its reaped checkpoints.
func (s *scope) live(keep func(content.Ref)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open != nil {
		s.d.warn("cannot compact a history", s.open.Compact())
		return s.open.Live(keep)
	}
	err := history.Live(s.dir, keep)
	if s.damage = nil; err != nil {
		s.damage = []error{err}
	}
	return err
}

func (s *scope) check() []error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.open != nil {
		return s.open.Check()
	}
	s.damage = history.Damage(s.dir)
	return history.Check(s.dir, s.d.stores.Content)
}

// knownDamage reads nothing.
func (s *scope) knownDamage() []error {
	if !s.mu.TryLock() { // a check is reading it all; a status must not wait for that
		return nil
	}
	defer s.mu.Unlock()
	if s.open != nil {
		return s.open.Damage()
	}
	return s.damage
}

// acceptWorkspacePath keeps a history that was not made in a session out of one.
func acceptWorkspacePath(path string) error {
	if clean, err := mounts.Clean(path); err != nil || clean != path || !mounts.Locate(path).Stored() {
		return fault.At(fault.Invalid, path, "a session cannot hold this path: give this history to a --scope instead")
	}
	return nil
}

// scopes holds the histories of plain directories, by name.
type scopes struct{ byName sync.Map }

func (d *Daemon) namedScope(name string) (*scope, error) {
	if err := mounts.CheckID("scope", name); err != nil {
		return nil, err
	}
	s, _ := d.scopes.byName.LoadOrStore(name, &scope{d: d, dir: d.home.path(scopesDir, name)})
	return s.(*scope), nil
}

// checkSource refuses to copy from a scope that was never used, whose name is likely misspelt. The
// empty name stands for a session's history.
func (s subject) checkSource(name string) error {
	if name == "" || s.Size() > 0 || len(s.Damage()) > 0 {
		return nil
	}
	return fault.New(fault.NotFound, "the scope %q has no history: check its name", name)
}

// eachScope visits every plain directory's history that is on disk.
func (d *Daemon) eachScope(visit func(name string, s *scope) error) error {
	entries, err := os.ReadDir(d.home.path(scopesDir))
	for _, entry := range entries {
		if s, bad := d.namedScope(entry.Name()); bad == nil && entry.IsDir() {
			err = errors.Join(err, visit(entry.Name(), s))
		}
	}
	return err
}

func (ss *scopes) closeIdle(idle time.Duration) (err error) {
	for _, s := range ss.byName.Range {
		err = errors.Join(err, s.(*scope).closeIdle(idle))
	}
	return err
}
