package staging

import (
	"slices"

	"vendofs/fault"
	"vendofs/mounts"
	"vendofs/rowstore"
)

// draft is a change to the sealed tree that a Turn is putting together. It reads as the tree
// will. The first read that fails is kept in err, and fails the whole draft.
type draft struct {
	*Turn
	basis   basis
	rebased bool
	edits   edits
	err     error
}

func (t *Turn) newDraft() *draft {
	return &draft{Turn: t, basis: t.s.sealed.basis(), edits: edits{}}
}

func (d *draft) fail(err error) {
	if d.err == nil {
		d.err = err
	}
}

// was returns a path's state without the draft.
func (d *draft) was(path string) (st pathState) {
	if d.err == nil {
		st, d.err = d.s.sealed.get(path)
	}
	return st
}

func (d *draft) get(path string) pathState {
	if st, ok := d.edits[path]; ok {
		return st
	}
	return d.was(path)
}

func (d *draft) set(path string, st pathState) { d.edits[path] = st }

// put replaces what stands at a path.
func (d *draft) put(path string, e rowstore.Entry) { d.set(path, d.get(path).replaced(e)) }

// sealedBelow returns all that exists under a directory, without the draft.
func (d *draft) sealedBelow(path string) []edit {
	if !d.was(path).isDir() {
		return nil
	}
	found, err := d.s.sealed.below(path)
	d.fail(err)
	return found
}

// holdsAnything reports whether a directory keeps any of the entries that it had.
func (d *draft) holdsAnything(dir string) (holds bool) {
	d.fail(d.s.sealed.list(dir, func(name string, st pathState) {
		if edited, ok := d.edits[mounts.Join(dir, name)]; ok {
			st = edited
		}
		holds = holds || st.exists()
	}))
	return holds
}

// arrive makes someone else's revision the one that a state starts from.
func (d *draft) arrive(st pathState, row rowstore.Revision) pathState {
	d.basis.arrivals, d.rebased = d.s.sealed.basis().arrivals+1, true
	st.from, st.arrived = row, d.basis.arrivals
	return st
}

// adopt is arrive for a revision that the session's view may not have yet.
func (d *draft) adopt(st pathState, row rowstore.Revision) pathState {
	if row.Kind == rowstore.Absent {
		row = rowstore.Revision{Commit: d.basis.view.Base + 1} // only says that it is past the base
	}
	st = d.arrive(st, row)
	st.lagging = true
	return st
}

// keepTree amends the draft so that its result is a tree: a directory that still holds something
// stays, and what exists gets the directories above it.
func (d *draft) keepTree() {
	paths := d.edits.paths()
	for _, path := range slices.Backward(paths) {
		st, was := d.edits[path], d.was(path)
		if !was.isDir() || st.isDir() || !d.holdsAnything(path) {
			continue
		}
		if st.exists() {
			d.fail(fault.At(fault.Exists, path, "this directory is in the way, and holds files that no checkpoint keeps: move it first"))
		}
		st.now, st.owner = was.now, was.owner
		d.set(path, st)
	}
	for _, path := range paths {
		if d.edits[path].exists() {
			d.needDirectory(mounts.Parent(path))
		}
	}
}

func (d *draft) needDirectory(path string) {
	st := d.get(path)
	switch {
	case st.isDir() || mounts.Locate(path).Fixed():
		return
	case st.exists() && st.ignored != notIgnored:
		d.fail(fault.At(fault.Exists, path, "this ignored file is in the way of a directory: move it first"))
	case st.from.Kind == rowstore.Dir:
		d.put(path, st.from.Entry)
	default:
		d.put(path, newDirectory)
	}
	d.needDirectory(mounts.Parent(path))
}

// author says whose doing a change is. History tracks a path from the session's own first change.
type author bool

const (
	own     author = false
	foreign author = true
)

// delta ends the draft.
func (d *draft) delta(by author) (*delta, error) {
	d.classify()
	change := &delta{paths: make([]edit, 0, len(d.edits))}
	if d.rebased {
		change.basis = new(d.basis) // a copy, or the tree would keep the whole draft alive
	}
	for _, path := range d.edits.paths() {
		was, st := d.was(path), d.edits[path]
		if st == was {
			continue
		}
		change.paths = append(change.paths, edit{path, st})
		if note, ok := d.s.sealed.noteTouch(path, was, st, by); ok {
			change.touched = append(change.touched, note)
		}
	}
	return change, d.err
}

// selection is some paths with all that lies below them. Nil selects everything.
type selection pathSet

func selectPaths(paths []string) selection {
	if len(paths) == 0 {
		return nil
	}
	set := pathSet{}
	for _, path := range paths {
		set.mark(path, true)
	}
	return selection(set)
}

func (sel selection) has(path string) bool {
	for ; sel != nil; path = mounts.Parent(path) {
		if _, ok := sel[path]; ok || path == "/" {
			return ok
		}
	}
	return true
}

// among returns the selected members of a set, in order.
func (sel selection) among(set pathSet) []string {
	var found []string
	for path := range set {
		if sel.has(path) {
			found = append(found, path)
		}
	}
	slices.Sort(found)
	return found
}

// staged returns the staged paths at or below the given ones. A path that names nothing, now or
// in the store, is a mistake.
func (d *draft) staged(paths []string) []string {
	for _, path := range paths {
		place := mounts.Locate(path)
		if place.Zone == mounts.Host || path == "/" || path == mounts.OrgsRoot {
			continue
		}
		if st := d.get(path); !st.exists() && !st.staged(path) {
			d.fail(mounts.Missing(path))
		}
	}
	return selectPaths(paths).among(d.s.sealed.staged)
}
