package daemon

import (
	"context"
	"path/filepath"

	"vendofs/control"
	"vendofs/fault"
	"vendofs/history"
	"vendofs/staging"
)

func (c call) fork(ctx context.Context, r control.ForkRequest) (control.Session, error) {
	d, from := c.d, c.record()
	if from.ReadOnly {
		return control.Session{}, fault.New(fault.Invalid, "the session %q shows an old commit, and cannot be forked", from.Name)
	}
	if err := checkNewName(r.Name); err != nil {
		return control.Session{}, err
	}
	var then func(*session) (func(), error)
	if r.Mount != "" {
		dir, err := d.mountPoint(string(r.Mount), c.caller.Cwd)
		if err != nil {
			return control.Session{}, err
		}
		defer d.mounting.lock(dir)()
		if s := d.sessions.mountedAt(dir); s != nil && s.mounted() {
			return control.Session{}, errOccupied(dir, s)
		}
		if err := checkMountPoint(dir); err != nil {
			return control.Session{}, err
		}
		then = mountAt(dir)
	}

	d.copying.RLock()
	defer d.copying.RUnlock()
	s, err := d.reserve(record{Name: r.Name, Identity: from.Identity, Host: from.Host, Approve: from.Approve})
	if err != nil {
		return control.Session{}, err
	}
	return s.create(func() error {
		if err := c.copyTo(ctx, s.dir, (*history.Scope).ForkTo, c.progress); err != nil {
			return err
		}
		if err := s.load(ctx); err != nil || r.From == "" {
			return err
		}
		return s.history.use(func(scope *history.Scope) error {
			return s.work.Exclusive(ctx, func(t *staging.Turn) error {
				_, err := scope.Rewind(turnTree{t}, history.RewindRequest{ID: r.From, Class: history.Automatic})
				return err
			})
		})
	}, then)
}

// copyTo writes one instant of the loaded session's work and history into dir.
func (s *session) copyTo(ctx context.Context, dir string, copyHistory func(*history.Scope, string) error, progress func(done, total int64)) error {
	return s.history.use(func(scope *history.Scope) error {
		return s.work.Do(ctx, progress, func(t *staging.Turn) error {
			if err := t.CopyTo(filepath.Join(dir, stagingDir)); err != nil {
				return err
			}
			return copyHistory(scope, filepath.Join(dir, historyDir))
		})
	})
}
