package staging

import (
	"vendofs/fault"
	"vendofs/mounts"
	"vendofs/rowstore"
)

// Discard drops the staged changes at or below some paths, or all of them, and returns the paths
// that it changed. A new directory that holds ignored files stays.
func (t *Turn) Discard(paths []string) ([]string, error) {
	d := t.beginRewrite()
	dropped := d.staged(paths)
	for _, path := range dropped {
		st := d.get(path).replaced(d.get(path).from.Entry)
		st.unresolved = false
		d.set(path, st)
	}
	d.keepTree()

	// Rows that a refresh had to leave out may come in now.
	above, under := pathSet{}, selectPaths(dropped)
	for _, path := range dropped {
		for dir := mounts.Parent(path); dir != "/"; dir = mounts.Parent(dir) {
			above.mark(dir, true)
		}
	}
	var behind []string
	for path := range t.s.sealed.lagging {
		_, isAbove := above[path]
		if under != nil && (isAbove || under.has(path)) && d.get(path).from.Commit <= d.basis.view.Base {
			behind = append(behind, path)
		}
	}
	rows := map[string]rowstore.Revision{}
	d.addRows(rows, behind)
	for _, path := range dropped {
		// A new directory that stays for someone else's files becomes their directory.
		if st := d.get(path); st.isDir() && st.staged(path) && rows[path].Kind == rowstore.Dir {
			d.put(path, rows[path].Entry)
		}
	}
	d.catchUp(rows)

	changed := d.changes().Paths()
	for _, path := range dropped {
		if !d.get(path).staged(path) {
			changed = append(changed, path)
		}
	}
	return union(changed, nil), d.rewrite(own)
}

// Stage makes a change set the session's own, and returns the paths that it staged. It refuses a
// path at which the session has work already.
func (t *Turn) Stage(changes rowstore.ChangeSet) ([]string, error) {
	d := t.beginRewrite()
	for _, c := range changes {
		st := d.get(c.Path)
		d.fail(d.basis.view.Rights.CanChange(c.Path, c.From.Kind.Shape(), c.To.Kind.Shape()))
		if st.staged(c.Path) || !st.landing().Same(st.now) {
			d.fail(errInTheWay(c.Path))
		}
		if st.from != c.From && (st.from.Kind != rowstore.Absent || c.From.Kind != rowstore.Absent || c.From.Commit > d.basis.view.Base) {
			st = d.adopt(st, c.From)
		}
		d.set(c.Path, st.replaced(c.To))
	}
	for _, c := range changes {
		if c.To.Exists() {
			d.needRoom(c.Path)
		}
	}
	d.keepTree()
	var staged []string
	for _, path := range d.edits.paths() {
		if d.get(path).staged(path) {
			staged = append(staged, path)
		}
	}
	return staged, d.rewrite(own)
}

// needRoom fails the draft if what it puts at path would displace the session's work above or below.
func (d *draft) needRoom(path string) {
	if d.was(path).isDir() && !d.get(path).isDir() && d.holdsAnything(path) {
		d.fail(errInTheWay(path))
	}
	for dir := mounts.Parent(path); mounts.Locate(dir).Stored() && !d.get(dir).isDir(); dir = mounts.Parent(dir) {
		if st := d.get(dir); st.exists() && st.staged(dir) {
			d.fail(errInTheWay(dir))
		}
	}
}

func errInTheWay(path string) error {
	return fault.At(fault.Conflict, path, "it has changes that are not committed: commit, discard or move them first")
}
