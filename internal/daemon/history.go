package daemon

import (
	"context"
	"io"

	"vendofs/control"
	"vendofs/fault"
	"vendofs/history"
	"vendofs/staging"
)

// classOf keeps what is made inside a sandbox from pushing out any checkpoint of the host's.
func classOf(ctx context.Context, automatic bool) history.Class {
	switch {
	case sandboxOf(ctx) != nil:
		return history.Sandbox
	case automatic:
		return history.Automatic
	}
	return history.Host
}

func (d *Daemon) checkpoint(ctx context.Context, c control.Caller, r control.CheckpointRequest) (info control.CheckpointInfo, err error) {
	err = d.about(ctx, c, r.Scope, func(s subject) error {
		if _, err := s.directory(); s.plain() && err != nil { // before the id is spent
			return err
		}
		made, err := s.Checkpoint(history.Request{ID: r.ID, Message: r.Message, Class: classOf(ctx, r.Automatic)}, s.access(ctx, false))
		info = checkpointInfo(made.Checkpoint)
		info.Existed, info.Warning = made.Existed, warningOf(made.Untrimmed)
		return err
	})
	return info, err
}

// checkpointForUndo records the present in a turn, and returns the id that brings it back.
func (s *session) checkpointForUndo(ctx context.Context, t *staging.Turn, message string) (id string, err error) {
	err = s.history.use(func(scope *history.Scope) error {
		made, err := scope.Checkpoint(history.Request{Message: message, Class: classOf(ctx, true)}, history.Held(turnTree{t}))
		id = made.ID
		return err
	})
	return id, err
}

func (s *session) checkpointBeforeRun(ctx context.Context) (id string, err error) {
	err = s.work.Do(ctx, nil, func(t *staging.Turn) error {
		id, err = s.checkpointForUndo(ctx, t, "before run")
		return err
	})
	return id, err
}

func warningOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func checkpointInfo(c history.Checkpoint) control.CheckpointInfo {
	return control.CheckpointInfo{ID: c.ID, Time: c.Time, Message: c.Message, Class: c.Class.String(), Changed: c.Changed}
}

func (s subject) list() (list control.CheckpointList) {
	checkpoints, damage := s.List()
	for _, c := range checkpoints {
		list.Checkpoints = append(list.Checkpoints, checkpointInfo(c))
	}
	for _, err := range damage {
		list.Damage = append(list.Damage, err.Error())
	}
	return list
}

// byName drops the root from a call that reads no files, since the directory may have gone.
func byName(s control.Scope) control.Scope {
	if s.Name != "" {
		s.Root = ""
	}
	return s
}

func (d *Daemon) checkpoints(ctx context.Context, c control.Caller, r control.Scope) (list control.CheckpointList, err error) {
	err = d.about(ctx, c, byName(r), func(s subject) error {
		list = s.list()
		return nil
	})
	return list, err
}

func (d *Daemon) restorable(ctx context.Context, c control.Caller, r control.RestorableRequest) (result control.RestorableResult, err error) {
	if err := history.CheckID(r.ID); err != nil {
		return result, err
	}
	err = d.about(ctx, c, byName(r.Scope), func(s subject) error {
		why := s.Restorable(r.ID)
		if result.Restorable = why == nil; why != nil {
			result.Why = control.ErrorOf(why)
		}
		return nil
	})
	return result, err
}

func (d *Daemon) rewind(ctx context.Context, c control.Caller, r control.RewindRequest) (result control.RewindResult, err error) {
	p := d.newPatch()
	defer p.release()
	err = d.about(ctx, c, r.Scope, func(s subject) error {
		paths, err := s.names(r.Paths)
		if err != nil {
			return err
		}
		return s.access(ctx, !r.DryRun)(func(tree history.Tree) error {
			done, err := s.Rewind(tree, history.RewindRequest{ID: r.ID, Paths: paths, DryRun: r.DryRun, Class: classOf(ctx, true)})
			if err != nil {
				return err
			}
			result = rewindResult(done)
			if changes := changesOf(done.Changed); r.DryRun {
				p.add(changes)
			} else if !s.plain() {
				s.withdraw(append(changes.Paths(), done.Contested...))
			}
			return nil
		})
	})
	if err == nil && r.DryRun {
		result.Stat = new(control.DiffSummary)
		*result.Stat, err = p.write(ctx, io.Discard, "/")
	}
	return result, err
}

func rewindResult(done history.Rewound) control.RewindResult {
	result := control.RewindResult{
		Undo: done.Undo, Contested: control.Paths(done.Contested), Skipped: control.Paths(done.Skipped), Complete: done.Complete(),
		Warning: warningOf(done.Untrimmed),
	}
	for _, ch := range done.Changed {
		path := control.Path(ch.Path)
		if result.Changed = append(result.Changed, path); ch.To.Kind == history.Absent {
			result.Deleted = append(result.Deleted, path)
		} else {
			result.Restored = append(result.Restored, path)
		}
	}
	for _, err := range done.Failed {
		result.Failed = append(result.Failed, control.ErrorOf(err))
	}
	return result
}

func (d *Daemon) track(ctx context.Context, c control.Caller, r control.TrackRequest) (control.TrackResult, error) {
	return d.onTracks(ctx, c, r, (*history.Scope).Track)
}

func (d *Daemon) annul(ctx context.Context, c control.Caller, r control.TrackRequest) (control.TrackResult, error) {
	return d.onTracks(ctx, c, r, (*history.Scope).Annul)
}

func (d *Daemon) onTracks(ctx context.Context, c control.Caller, r control.TrackRequest,
	act func(*history.Scope, *history.Directory, []string) ([]string, error),
) (result control.TrackResult, err error) {
	err = d.about(ctx, c, r.Scope, func(s subject) error {
		dir, err := s.directory()
		if err != nil {
			return err
		}
		names, err := act(s.Scope, dir, s.inRoot(r.Paths))
		result.Paths = control.Paths(names)
		return err
	})
	return result, err
}

func (d *Daemon) reap(ctx context.Context, c control.Caller, r control.ReapRequest) (result control.ReapResult, err error) {
	err = d.about(ctx, c, byName(r.Scope), func(s subject) error {
		result.Removed, err = s.Reap(r.Keep)
		return err
	})
	return result, err
}

func (d *Daemon) adopt(ctx context.Context, c control.Caller, r control.AdoptRequest) (list control.CheckpointList, err error) {
	if (r.FromScope == "") == (r.FromSession == "") {
		return list, fault.New(fault.Invalid, "adopt takes one history to copy: a scope's or a session's")
	}
	err = d.about(ctx, control.Caller{Session: r.FromSession}, control.Scope{Name: r.FromScope}, func(from subject) error {
		if err := from.checkSource(r.FromScope); err != nil {
			return err
		}
		return d.about(ctx, c, byName(r.Scope), func(s subject) error {
			if s.Scope == from.Scope {
				return fault.New(fault.Invalid, "a history cannot adopt itself")
			}
			err := s.Adopt(from.Scope)
			list = s.list()
			return err
		})
	})
	return list, err
}

func (d *Daemon) exportHistory(ctx context.Context, c control.Caller, r control.Scope, w io.Writer) error {
	return d.about(ctx, c, byName(r), func(s subject) error {
		if err := s.checkSource(r.Name); err != nil {
			return err
		}
		return s.Export(w)
	})
}

func (d *Daemon) importHistory(ctx context.Context, c control.Caller, r control.Scope, body io.Reader) (list control.CheckpointList, err error) {
	err = d.about(ctx, c, byName(r), func(s subject) error {
		err := s.Import(body)
		list = s.list()
		return err
	})
	return list, err
}
