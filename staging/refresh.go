package staging

import (
	"context"
	"maps"
	"reflect"
	"slices"

	"vendofs/fault"
	"vendofs/mounts"
	"vendofs/rowstore"
)

// Refresh moves the session to the newest commit and the live grants, and reads /host anew. It
// returns what came in. Staged changes stay, each with the revision that it started from.
func (t *Turn) Refresh() ([]rowstore.Difference, error) {
	s, d := t.s, t.beginRewrite()
	if d.err != nil {
		return nil, d.err
	}
	head, err := s.Rows.Head(t.ctx, s.Caller())
	if err != nil {
		return nil, err
	}
	rows := d.moveTo(head)
	d.addRows(rows, s.sealed.lagging.sorted())
	d.catchUp(rows)
	var came []rowstore.Difference
	for _, c := range d.changes() {
		if mounts.Locate(c.Path).Stored() {
			came = append(came, rowstore.Difference{Path: c.Path, From: d.was(c.Path).from, To: d.get(c.Path).from})
		}
	}
	if err := d.rewrite(foreign); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.rescanHost(t.stale)
	return came, nil
}

// Assert gives the session its orgs, teams and admin rights anew. Its base stays. What is staged
// in an org that it leaves stays staged, out of sight.
func (s *Session) Assert(ctx context.Context, id mounts.Identity) error {
	if user := s.Caller().User; id.User != user {
		return fault.New(fault.Invalid, "the session belongs to user %q, not %q", user, id.User)
	}
	return s.Exclusive(ctx, func(t *Turn) error {
		if err := t.settle(); err != nil {
			return err
		}
		caller, err := s.Rows.Assert(ctx, id)
		if err != nil {
			return err
		}
		d := t.newDraft()
		view, err := s.Rows.At(ctx, caller, d.basis.view.Base)
		if err != nil {
			return err
		}
		d.basis.caller, d.rebased, view.Snapshot = caller, true, d.basis.view.Snapshot
		d.catchUp(d.moveTo(view))
		return d.rewrite(foreign)
	})
}

// Expel takes an org from the identity that the session commits and refreshes with.
func (s *Session) Expel(ctx context.Context, org string) error {
	if _, err := s.beginTurn(ctx); err != nil {
		return err
	}
	defer s.endTurn()
	b := s.sealed.basis()
	b.caller.Identity = b.caller.Without(org)
	return s.record(&delta{basis: &b}, durable, nil)
}

// moveTo gives the draft another view, and returns the rows that differ in it.
func (d *draft) moveTo(view rowstore.View) map[string]rowstore.Revision {
	old := d.basis.view
	rows := map[string]rowstore.Revision{}
	if reflect.DeepEqual(old, view) {
		return rows
	}
	differences, err := d.s.Rows.Diff(d.ctx, old, view)
	d.fail(err)
	for _, diff := range differences {
		rows[diff.Path] = diff.To
	}
	d.basis.view, d.rebased = view, true
	d.edits.addFrame(view.Rights.Identity, func(path string) bool { return d.was(path).exists() })
	for _, org := range old.Rights.Orgs {
		if !view.Rights.Member(org) {
			d.leave(mounts.OrgRoot(org))
		}
	}
	return rows
}

// leave pins what the session has in an org, since the rows under it may be others on its return.
func (d *draft) leave(root string) {
	var held []string
	for path := range d.s.sealed.overlaid() {
		if mounts.Within(path, root) {
			held = append(held, path)
		}
	}
	for _, path := range held {
		for ; mounts.Locate(path).Stored() && !d.edits[path].lagging; path = mounts.Parent(path) {
			st := d.get(path)
			st.lagging = true
			d.set(path, st)
		}
	}
}

// addRows adds the view's rows for more paths, leaving out the orgs that it does not have.
func (d *draft) addRows(rows map[string]rowstore.Revision, paths []string) {
	view := d.basis.view
	paths = slices.DeleteFunc(paths, func(path string) bool {
		_, has := rows[path]
		return has || !view.Rights.Mounts(path)
	})
	if len(paths) == 0 || d.err != nil {
		return
	}
	revisions, err := d.s.Rows.Get(d.ctx, view, paths...)
	d.fail(err)
	for i, rev := range revisions {
		rows[paths[i]] = rev
	}
}

// catchUp brings in rows of the draft's view. A path whose row cannot come in, because of the
// session's own work at, above or below it, is left lagging.
func (d *draft) catchUp(rows map[string]rowstore.Revision) {
	paths := slices.Sorted(maps.Keys(rows))
	// Directories are emptied before they go, and made before they are filled.
	for _, path := range slices.Backward(paths) {
		if rows[path].Kind == rowstore.Absent {
			d.bringIn(path, rowstore.Revision{})
		}
	}
	for _, path := range paths {
		if rows[path].Kind != rowstore.Absent {
			d.bringIn(path, rows[path])
		}
	}
}

func (d *draft) bringIn(path string, row rowstore.Revision) {
	st := d.get(path)
	bothDirs := st.isDir() && row.Kind == rowstore.Dir
	private := st.exists() && st.landing().Kind == rowstore.Absent
	st.lagging = false
	switch {
	case row == st.from || row.Kind == rowstore.Absent && st.from.Kind == rowstore.Absent:
		st.from = row
	case row.Same(st.now) && !st.unresolved:
		st = d.arrive(st, row)
	case st.staged(path), private && !bothDirs,
		st.isDir() && !bothDirs && d.holdsAnything(path),
		row.Kind != rowstore.Absent && !d.get(mounts.Parent(path)).isDir():
		st.lagging = true
	default:
		st = d.arrive(st, row).replaced(row.Entry)
	}
	d.set(path, st)
}
