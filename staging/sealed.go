package staging

import (
	"context"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"vendofs/fault"
	"vendofs/mounts"
	"vendofs/rowstore"
)

// basis is what a session stands on.
type basis struct {
	caller   rowstore.Caller
	view     rowstore.View
	readOnly bool
	arrivals uint64 // the last value given to marks.arrived
}

// sealedTree is the session as of its last seal: the rows of its view, read a directory at a time
// as they are needed, under the states of the paths that differ from their rows.
//
// Only apply changes it, and only a Turn calls that. So a Turn can read the sets below without
// the lock, which is there for the kernel requests that read directories meanwhile.
type sealedTree struct {
	rows    *rowstore.Store
	current atomic.Pointer[basis]

	mu         sync.Mutex
	dirs       map[string]*sealedDir
	staged     pathSet // what a commit would land
	lagging    pathSet
	unresolved pathSet
	unlanded   pathSet // FIFOs, sockets, and the topmost ignored paths
	overlays   pathSet // paths that are not plain
	heldBytes  int64
	touched    map[string]touch // what the next checkpoint has to look at
	intent     *intent          // a commit whose outcome is not recorded yet
	covered    uint64           // journal segments below this number are sealed
}

type pathSet map[string]struct{}

func (set pathSet) mark(path string, in bool) {
	if in {
		set[path] = struct{}{}
	} else {
		delete(set, path)
	}
}

func (set pathSet) sorted() []string { return slices.Sorted(maps.Keys(set)) }

type sealedDir struct {
	loaded bool // slots holds the rows too, and not only what lies over them
	slots  map[string]*slot
}

// slot is a pathState, kept small for the many paths that are plain.
type slot struct {
	from rowstore.Revision
	over *overlay
}

type overlay struct {
	now rowstore.Entry
	marks
}

func (sl *slot) state() pathState {
	switch {
	case sl == nil:
		return pathState{}
	case sl.over == nil:
		return pathState{from: sl.from, now: sl.from.Entry}
	}
	return pathState{from: sl.from, now: sl.over.now, marks: sl.over.marks}
}

func newSealedTree(rows *rowstore.Store) *sealedTree {
	return &sealedTree{
		rows: rows, dirs: map[string]*sealedDir{}, touched: map[string]touch{},
		staged: pathSet{}, lagging: pathSet{}, unresolved: pathSet{}, unlanded: pathSet{}, overlays: pathSet{},
	}
}

func (t *sealedTree) basis() basis { return *t.current.Load() }

// get returns the state of a path other than the root.
func (t *sealedTree) get(path string) (pathState, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.lookup(path)
}

func (t *sealedTree) lookup(path string) (pathState, error) {
	parent, name := mounts.Split(path)
	dir := t.dir(parent)
	if sl := dir.slots[name]; sl != nil {
		return sl.state(), nil
	}
	err := t.load(parent, dir)
	return dir.slots[name].state(), err
}

// list calls visit, in no order, for each path in a directory that exists or has a state.
// visit must not call back into the tree.
func (t *sealedTree) list(path string, visit func(name string, st pathState)) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	dir := t.dir(path)
	if err := t.load(path, dir); err != nil {
		return err
	}
	for name, sl := range dir.slots {
		visit(name, sl.state())
	}
	return nil
}

// child is a name in a directory. Its slot is never changed, only replaced.
type child struct {
	name string
	*slot
}

// children returns what exists in a directory, by name.
func (t *sealedTree) children(path string) ([]child, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	dir := t.dir(path)
	if err := t.load(path, dir); err != nil {
		return nil, err
	}
	found := make([]child, 0, len(dir.slots))
	for name, sl := range dir.slots {
		if sl.state().exists() {
			found = append(found, child{name, sl})
		}
	}
	slices.SortFunc(found, func(a, b child) int { return strings.Compare(a.name, b.name) })
	return found, nil
}

// below returns the states of all that exists under a directory.
func (t *sealedTree) below(path string) ([]edit, error) {
	var found []edit
	collect := func(dir string) error {
		return t.list(dir, func(name string, st pathState) {
			if st.exists() {
				found = append(found, edit{mounts.Join(dir, name), st})
			}
		})
	}
	err := collect(path)
	for i := 0; i < len(found) && err == nil; i++ {
		if found[i].isDir() {
			err = collect(found[i].path)
		}
	}
	return found, err
}

func (t *sealedTree) dir(path string) *sealedDir {
	dir := t.dirs[path]
	if dir == nil {
		dir = &sealedDir{slots: map[string]*slot{}}
		t.dirs[path] = dir
	}
	return dir
}

func (t *sealedTree) load(path string, dir *sealedDir) error {
	if dir.loaded {
		return nil
	}
	place := mounts.Locate(path)
	hasRows := place.Writable() && !place.Scratch() && t.current.Load().view.Rights.CanView(path)
	if hasRows && place.Stored() {
		st, err := t.lookup(path)
		if err != nil {
			return err
		}
		hasRows = st.from.Kind == rowstore.Dir || st.lagging
	}
	if hasRows {
		// The store bounds the wait, and a kernel request is never abandoned.
		rows, err := t.rows.List(context.Background(), t.basis().view, path)
		if err != nil {
			return fault.WithPath(path, err)
		}
		if len(dir.slots) == 0 {
			dir.slots = make(map[string]*slot, len(rows))
		}
		for _, row := range rows {
			if _, name := mounts.Split(row.Path); dir.slots[name] == nil {
				dir.slots[name] = &slot{from: row.Revision}
			}
		}
	}
	dir.loaded = true
	return nil
}

// apply is the one way that the tree changes, in a running session and in a replay.
func (t *sealedTree) apply(d *delta) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if d.basis != nil {
		before := t.current.Swap(d.basis)
		if before != nil && !slices.Equal(before.view.Rights.Orgs, d.basis.view.Rights.Orgs) {
			defer t.forgetRows()
		}
	}
	for _, e := range d.paths {
		t.put(e.path, e.pathState)
	}
	if d.captured {
		t.touched = map[string]touch{}
	}
	for _, note := range d.touched {
		t.touched[note.path] = note.touch
	}
	if d.intent != nil || d.settled {
		t.intent = d.intent
	}
	t.covered = max(t.covered, d.covered)
}

func (t *sealedTree) put(path string, st pathState) {
	parent, name := mounts.Split(path)
	dir := t.dir(parent)
	if old := dir.slots[name]; old != nil && old.over != nil {
		t.heldBytes -= old.state().heldBytes()
	}
	switch {
	case !st.plain():
		dir.slots[name] = &slot{from: st.from, over: &overlay{st.now, st.marks}}
		t.heldBytes += st.heldBytes()
	case st.exists() && dir.loaded:
		dir.slots[name] = &slot{from: st.from}
	default:
		delete(dir.slots, name)
	}
	t.dropIfEmpty(parent)
	t.dropIfEmpty(path)
	t.overlays.mark(path, !st.plain())
	t.staged.mark(path, st.staged(path))
	t.lagging.mark(path, st.lagging)
	t.unresolved.mark(path, st.unresolved)
	t.unlanded.mark(path, st.ignored == ignoredHere || st.special() && st.ignored == notIgnored && mounts.Locate(path).Stored())
}

// heldBytes is the size of the content that the path has beyond its row's.
func (st pathState) heldBytes() int64 {
	if st.now.Content == st.from.Content {
		return 0
	}
	return st.now.Content.Size
}

// dropIfEmpty frees the listing of a directory that is gone, or was never more than asked about.
func (t *sealedTree) dropIfEmpty(path string) {
	if dir := t.dirs[path]; dir == nil || len(dir.slots) > 0 {
		return
	}
	parent, name := mounts.Split(path)
	if above := t.dirs[parent]; above == nil || above.slots[name] == nil {
		delete(t.dirs, path)
	}
}

// forgetRows drops the rows read under /orgs. Nothing says what changed in an org while the
// session was not in it.
func (t *sealedTree) forgetRows() {
	for path, dir := range t.dirs {
		if mounts.Locate(path).Zone == mounts.Org {
			dir.loaded = false
			maps.DeleteFunc(dir.slots, func(_ string, sl *slot) bool { return sl.over == nil })
		}
	}
}

// overlaid yields each path that is not plain. The loop must not call back into the tree.
func (t *sealedTree) overlaid() iter.Seq2[string, pathState] {
	return func(yield func(string, pathState) bool) {
		t.mu.Lock()
		defer t.mu.Unlock()
		for path := range t.overlays {
			parent, name := mounts.Split(path)
			if !yield(path, t.dirs[parent].slots[name].state()) {
				return
			}
		}
	}
}
