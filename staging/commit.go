package staging

import (
	"errors"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"vendofs/fault"
	"vendofs/mounts"
	"vendofs/rowstore"
)

// Changes returns what a commit of some paths would land, with the directories that they need.
// No paths means all.
func (t *Turn) Changes(paths []string) (rowstore.ChangeSet, error) {
	d := t.newDraft()
	chosen := d.staged(paths)
	if len(paths) > 0 {
		for _, path := range chosen {
			if d.get(path).landing().Kind == rowstore.Absent {
				continue
			}
			for dir := mounts.Parent(path); d.get(dir).from.Kind != rowstore.Dir && d.get(dir).staged(dir); dir = mounts.Parent(dir) {
				chosen = append(chosen, dir)
			}
		}
		slices.Sort(chosen)
		chosen = slices.Compact(chosen)
	}
	changes := make(rowstore.ChangeSet, len(chosen))
	for i, path := range chosen {
		st := d.get(path)
		changes[i] = rowstore.Change{Path: path, From: st.from, To: st.landing()}
	}
	return changes, d.err
}

// Can returns the error that a commit of a path would get from access rules now. For a path with
// nothing staged, it asks about an edit.
func (t *Turn) Can(path string) error {
	was, now := mounts.Nothing, mounts.Leaf
	if t.s.ReadOnly() {
		return errReadOnly()
	}
	if mounts.Locate(path).Stored() {
		st, err := t.s.sealed.get(path)
		if err != nil {
			return err
		}
		if was = st.from.Kind.Shape(); st.exists() || st.staged(path) {
			now = st.now.Kind.Shape()
		}
	}
	return t.s.Rows.Can(t.ctx, t.s.Caller(), path, was, now)
}

// Commit lands req.Changes, which Changes returned in this turn or an earlier one. What has been
// changed since stays staged, and starts from the revisions that land.
func (t *Turn) Commit(req rowstore.Request) (rowstore.Result, error) {
	s := t.s
	if err := t.settle(); err != nil || len(req.Changes) == 0 {
		return rowstore.Result{}, err
	}
	if req.Caller = s.Caller(); req.ID == uuid.Nil {
		req.ID = uuid.Must(uuid.NewV7())
	}
	if marked := t.unresolved(req.Changes); len(marked) > 0 {
		return rowstore.Result{}, t.refuseUnresolved(req, marked)
	}
	in := &intent{id: req.ID, paths: make([]intended, len(req.Changes))}
	for i, c := range req.Changes {
		in.paths[i] = intended{c.Path, c.To.Kind == rowstore.Absent}
	}
	if err := s.record(&delta{intent: in}, durable, nil); err != nil {
		return rowstore.Result{}, err
	}
	result, err := s.Rows.Commit(t.ctx, req)
	switch {
	case err == nil:
		s.strictRace = false
		if err := t.landed(result.Commit, result.Now); err != nil {
			s.Log.Warn("commit landed, but the session has yet to note it", "dir", s.dir, "error", err)
		}
		return result, nil
	case landedNothing(err):
		s.strictRace = s.strictRace || (req.Strict || req.Approved) && fault.Is(err, fault.Conflict)
		return result, errors.Join(err, s.record(&delta{settled: true}, foregone, nil))
	}
	if found, unknown := t.findOutcome(); found.Commit != 0 {
		return found, nil
	} else if s.Remote && fault.Is(unknown, fault.Unavailable) {
		err = fmt.Errorf("%w; the commit may have landed: commit again once the store is back, and it lands only if it has not", err)
	}
	return result, err
}

func landedNothing(err error) bool {
	_, gated := errors.AsType[*rowstore.GateError](err)
	return gated || slices.Contains([]fault.Kind{fault.Conflict, fault.Forbidden, fault.NotFound, fault.TooLarge, fault.Invalid}, fault.KindOf(err))
}

// unresolved returns the paths of a change set that a merge left with conflict markers.
func (t *Turn) unresolved(changes rowstore.ChangeSet) (paths []string) {
	for _, c := range changes {
		if _, ok := t.s.sealed.unresolved[c.Path]; ok {
			paths = append(paths, c.Path)
		}
	}
	return paths
}

// refuseUnresolved returns the error of a commit that holds conflict markers: a refusal if the
// store has one, and otherwise every conflict.
func (t *Turn) refuseUnresolved(req rowstore.Request, marked []string) error {
	err := t.s.Rows.Precheck(t.ctx, req)
	if races, ok := errors.AsType[*rowstore.ConflictError](err); ok {
		marked = union(marked, races.Paths)
	} else if _, gated := errors.AsType[*rowstore.GateError](err); err != nil && !gated {
		return err
	}
	return &fault.Error{Kind: fault.Conflict, Err: &rowstore.ConflictError{Paths: marked}}
}

func union(a, b []string) []string {
	all := slices.Concat(a, b)
	slices.Sort(all)
	return slices.Compact(all)
}

// settle makes the session agree with the store about a commit whose outcome it does not know.
func (t *Turn) settle() error {
	if t.s.sealed.intent == nil {
		return nil
	}
	_, err := t.findOutcome()
	return err
}

func (t *Turn) findOutcome() (result rowstore.Result, err error) {
	s, in := t.s, t.s.sealed.intent
	if result.Commit, err = s.Rows.Find(t.ctx, in.id); err != nil {
		return rowstore.Result{}, err
	}
	if result.Commit == 0 {
		return result, s.record(&delta{settled: true}, foregone, nil)
	}
	asked := pathSet{}
	for _, p := range in.paths {
		for path := p.path; mounts.Locate(path).Stored(); path = mounts.Parent(path) {
			asked.mark(path, true) // the commit may have brought a directory back
		}
	}
	paths := asked.sorted()
	then := rowstore.View{Snapshot: rowstore.Snapshot{Base: result.Commit}, Rights: s.View().Rights}
	revisions, err := s.Rows.Get(t.ctx, then, paths...)
	if err != nil {
		return result, err
	}
	for i, rev := range revisions {
		result.Now = append(result.Now, rowstore.Row{Path: paths[i], Revision: rev})
		if rev.Commit == result.Commit {
			result.Changed = append(result.Changed, paths[i])
		}
	}
	return result, t.landed(result.Commit, result.Now)
}

// landed notes the outcome of the intended commit. Nothing that programs see changes.
func (t *Turn) landed(commit rowstore.Number, rows []rowstore.Row) error {
	d := t.newDraft()
	if commit != 0 {
		d.basis.view.Snapshot, d.rebased = d.basis.view.With(commit), true
	}
	deleted := make(map[string]bool, len(t.s.sealed.intent.paths))
	for _, p := range t.s.sealed.intent.paths {
		deleted[p.path] = p.deleted
	}
	for _, row := range rows {
		st, rev := d.get(row.Path), row.Revision
		gone, intended := deleted[row.Path]
		ours := commit != 0 && rev.Commit == commit
		switch {
		case ours && intended && gone:
			st.from, st.lagging = rowstore.Revision{}, false
		case ours && (intended || rev.Same(st.from.Entry) && rev.Kind == rowstore.Dir):
			st.from, st.lagging = rev, false
		case ours: // a directory came back, or what the session never saw went with one
			st.lagging = st.lagging || rev.Kind != rowstore.Absent || st.from.Kind != rowstore.Absent
		case !intended:
			continue
		case gone: // someone else deleted it too, or keeps the directory in use
			st = d.adopt(st, rowstore.Revision{})
		default: // someone else landed the same
			if rev.Kind == rowstore.Dir && st.isDir() {
				rev.Mode = st.now.Mode // two new directories are the same whatever their modes
			}
			st = d.adopt(st, rev)
		}
		d.set(row.Path, st)
	}
	change, err := d.delta(foreign)
	if err != nil {
		return err
	}
	change.settled = true
	return t.s.record(change, foregone, nil)
}
