package daemon

import (
	"context"
	"errors"

	"vendofs/control"
	"vendofs/fault"
	"vendofs/rowstore"
	"vendofs/staging"
)

func (c call) status(ctx context.Context, _ control.None) (control.StatusResult, error) {
	var status staging.Status
	err := c.work.Do(ctx, c.progress, func(t *staging.Turn) (err error) {
		status, err = t.Status()
		return err
	})
	result := control.StatusResult{
		Session: c.name(), SessionID: c.id, Base: uint64(status.Base), Behind: status.Behind, Offline: status.Offline,
		Conflicts: control.Paths(status.Conflicts), Ignored: control.Paths(status.Ignored), Special: control.Paths(status.Special),
	}
	for _, ch := range status.Changes {
		result.Changes = append(result.Changes, changeOf(ch.Path, ch.From.Entry, ch.To))
	}
	for _, q := range c.questions() {
		if q.IsCommit() {
			result.Waiting = append(result.Waiting, q.ID)
		}
	}
	return result, err
}

func changeOf(path string, from, to rowstore.Entry) control.Change {
	change := control.Change{Path: control.Path(path), Change: control.Modified, Kind: kindOf(to.Kind)}
	if !from.Exists() {
		change.Change = control.Added
	} else if !to.Exists() {
		change.Change, change.Kind = control.Deleted, kindOf(from.Kind)
	}
	return change
}

func kindOf(kind rowstore.Kind) control.Kind {
	return [...]control.Kind{
		rowstore.File: control.KindFile, rowstore.Dir: control.KindDir, rowstore.Symlink: control.KindSymlink,
		rowstore.FIFO: control.KindFIFO, rowstore.Socket: control.KindSocket,
	}[kind]
}

func (c call) discard(ctx context.Context, r control.DiscardRequest) (control.DiscardResult, error) {
	var result control.DiscardResult
	if r.All == (len(r.Paths) > 0) {
		return result, fault.New(fault.Invalid, "discard takes either paths or all")
	}
	paths, err := c.workspacePaths(r.Paths)
	if err != nil {
		return result, err
	}
	err = c.work.Exclusive(ctx, func(t *staging.Turn) (err error) {
		if result.Undo, err = c.checkpointForUndo(ctx, t, "before discard"); err != nil {
			return err
		}
		dropped, err := t.Discard(paths)
		if err != nil {
			return err
		}
		if result.Changed = control.Paths(dropped); r.All {
			paths = []string{"/"}
		}
		c.withdraw(append(dropped, paths...)) // a question can outlive the staged change that it is about
		return nil
	})
	return result, err
}

func (c call) refresh(ctx context.Context, _ control.None) (control.RefreshResult, error) {
	var result control.RefreshResult
	err := c.work.Exclusive(ctx, func(t *staging.Turn) error {
		came, err := t.Refresh()
		for _, d := range came {
			result.Changes = append(result.Changes, changeOf(d.Path, d.From.Entry, d.To.Entry))
		}
		result.Base = uint64(c.work.View().Base)
		return err
	})
	c.mu.Lock()
	defer c.mu.Unlock()
	c.rereadHost()
	return result, err
}

func (c call) resolve(ctx context.Context, r control.ResolveRequest) (control.ResolveResult, error) {
	var result control.ResolveResult
	how, known := map[control.Resolution]staging.Resolution{
		control.Mine: staging.Mine, control.Theirs: staging.Theirs, control.Merge: staging.Merge,
	}[r.How]
	if !known {
		return result, fault.New(fault.Invalid, "a conflict is resolved with mine, theirs or merge, not with %q", r.How)
	}
	paths, err := c.workspacePaths(r.Paths)
	if err != nil {
		return result, err
	}
	err = c.work.Exclusive(ctx, func(t *staging.Turn) error {
		resolved, undo, err := c.resolveIn(ctx, t, how, paths, r.Strict)
		result = control.ResolveResult{Settled: control.Paths(resolved.Settled), Unsettled: control.Paths(resolved.Unsettled), Undo: undo}
		c.withdraw(resolved.Unsettled)
		return err
	})
	return result, err
}

func (c call) resolveIn(ctx context.Context, t *staging.Turn, how staging.Resolution, paths []string, strict bool,
) (resolved staging.Resolved, undo string, err error) {
	if undo, err = c.checkpointForUndo(ctx, t, "before resolve"); err != nil {
		return resolved, "", err
	}
	resolved, err = t.Resolve(how, paths, strict)
	c.withdraw(resolved.Settled)
	return resolved, undo, err
}

func (c call) revert(ctx context.Context, r control.RevertRequest) (control.RevertResult, error) {
	var result control.RevertResult
	err := c.work.Exclusive(ctx, func(t *staging.Turn) error {
		inverse, err := c.d.stores.Rows.Inverse(ctx, c.work.Caller(), rowstore.Number(r.Commit))
		if err != nil {
			return err
		}
		staged, err := t.Stage(inverse)
		result.Changed = control.Paths(staged)
		return err
	})
	if conflict, ok := errors.AsType[*rowstore.ConflictError](err); ok {
		failure := control.ErrorOf(err)
		failure.Paths = control.Paths(conflict.Paths)
		return result, failure
	}
	return result, err
}

func (c call) can(ctx context.Context, r control.PathRequest) (control.CanResult, error) {
	path, err := c.workspacePath(r.Path)
	if err == nil {
		err = c.work.Do(ctx, nil, func(t *staging.Turn) error { return t.Can(path) })
	}
	return control.CanResult{Path: control.Path(path), Allowed: err == nil}, err
}
