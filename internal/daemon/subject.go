package daemon

import (
	"context"
	"path"

	"vendofs/control"
	"vendofs/fault"
	"vendofs/history"
	"vendofs/mounts"
	"vendofs/staging"
)

// subject is what a history call is about: the caller's session, or a plain directory.
type subject struct {
	*history.Scope
	call // its session is nil for a plain directory
	d    *Daemon
	root string             // of a plain directory, if the request gave it
	dir  *history.Directory // likewise
}

// about runs fn on the history that a request names.
func (d *Daemon) about(ctx context.Context, c control.Caller, named control.Scope, fn func(subject) error) error {
	s := subject{d: d, call: call{caller: c}}
	use := func(open *history.Scope) error {
		s.Scope = open
		return fn(s)
	}
	if named == (control.Scope{}) {
		var err error
		if s.call, err = d.enter(ctx, c); err != nil {
			return err
		}
		defer s.release()
		return s.history.use(use)
	}
	if sandboxOf(ctx) != nil {
		return errSandboxed("name a directory of the host")
	}
	if named.Name == "" {
		return fault.New(fault.Invalid, "a root needs a scope: name one with --scope")
	}
	scope, err := d.namedScope(named.Name)
	if err != nil {
		return err
	}
	if named.Root != "" {
		if s.root, err = d.outsideMounts(string(named.Root), c.Cwd); err != nil {
			return err
		}
		defer func() {
			if s.dir != nil {
				d.warn("cannot close a directory", s.dir.Close())
			}
		}()
		if s.dir, err = history.OpenDirectory(s.root, d.stores.Content, d.allowHostPath); err != nil {
			return err
		}
	}
	return scope.use(use)
}

func (d *Daemon) allowHostPath(path string) error {
	if mounts.Within(path, d.home.dir) {
		return fault.At(fault.Invalid, path, "it is inside the data directory")
	}
	for dir := path; dir != "/"; dir = mounts.Parent(dir) {
		if s := d.sessions.mountedAt(dir); s != nil {
			return fault.At(fault.Invalid, path, "it is inside the mount of the session %q, which has a history of its own", s.name())
		}
	}
	return nil
}

func (s subject) plain() bool { return s.session == nil }

func (s subject) directory() (*history.Directory, error) {
	if !s.plain() {
		return nil, fault.New(fault.Invalid, "a session tracks what it changes by itself: this is for a plain directory, with --scope and --root")
	}
	if s.dir == nil {
		return nil, fault.New(fault.Invalid, "this needs the scope's directory: name it with --root")
	}
	return s.dir, nil
}

// access gives history the subject's tree. With exclusive, the tree may be changed.
func (s subject) access(ctx context.Context, exclusive bool) history.Access {
	return func(use func(history.Tree) error) error {
		inTurn := func(t *staging.Turn) error { return use(turnTree{t}) }
		switch {
		case s.plain():
			dir, err := s.directory()
			if err != nil {
				return err
			}
			return use(dir)
		case exclusive:
			return s.work.Exclusive(ctx, inTurn)
		}
		return s.work.Do(ctx, s.progress, inTurn)
	}
}

// names turns PATH arguments into the names by which the history knows them.
func (s subject) names(args []control.Path) ([]string, error) {
	if !s.plain() {
		return s.workspacePaths(args)
	}
	names := s.inRoot(args)
	for i := range names {
		dir, err := s.directory()
		if err != nil {
			return nil, err
		}
		if names[i], err = dir.Name(names[i]); err != nil {
			return nil, err
		}
	}
	return names, nil
}

// inRoot starts relative paths at the working directory, if that is inside the root.
func (s subject) inRoot(args []control.Path) (paths []string) {
	var below string
	if at, err := s.d.hostPath(s.caller.Cwd, ""); err == nil && s.root != "" && at.path != s.root && mounts.Within(at.path, s.root) {
		below = path.Join(".", at.path[len(s.root):])
	}
	for _, arg := range args {
		if p := string(arg); below != "" && p != "" && !path.IsAbs(p) {
			paths = append(paths, path.Join(below, p))
		} else {
			paths = append(paths, p)
		}
	}
	return paths
}
