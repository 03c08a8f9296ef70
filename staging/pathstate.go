package staging

import (
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"vendofs/mounts"
	"vendofs/rowstore"
)

// pathState is all that the sealed tree knows of one path. The zero value is a path that neither
// exists nor ever did.
type pathState struct {
	from rowstore.Revision // what a commit compares the store against
	now  rowstore.Entry
	marks
}

// marks is what only the session knows about a path.
type marks struct {
	// arrived tells apart the times that someone else's revision became from. A rewind
	// that would cross one is contested.
	arrived    uint64
	owner      owner
	linked     bool // other names share this file: those with the same now.Ino
	lagging    bool // from may not be the view's row, so the next refresh looks again
	unresolved bool // a merge left conflict markers
	ignored    ignored
}

// owner is the result of a chown.
type owner struct {
	set      bool
	uid, gid uint32
}

type ignored uint8

const (
	notIgnored   ignored = iota
	ignoredHere          // by a pattern
	ignoredAbove         // with a directory that holds it
)

// plain reports whether the path is just its row, so that the session need keep nothing for it.
func (st pathState) plain() bool { return st.now == st.from.Entry && st.marks == marks{} }

func (st pathState) exists() bool { return st.now.Kind != rowstore.Absent }
func (st pathState) isDir() bool  { return st.now.Kind == rowstore.Dir }

// special reports whether the path is of a kind that works in a session and is never stored.
func (st pathState) special() bool {
	return st.now.Kind == rowstore.FIFO || st.now.Kind == rowstore.Socket
}

// landing returns the entry that a commit would leave at the path.
func (st pathState) landing() rowstore.Entry {
	if st.special() || st.ignored != notIgnored {
		return rowstore.Entry{}
	}
	return st.now
}

// staged reports whether a commit has something to do at path.
func (st pathState) staged(path string) bool {
	return (st.unresolved || !st.landing().Same(st.from.Entry)) && mounts.Locate(path).Stored()
}

// replaced returns the state with another entry, put there by the daemon. It carries the time of
// its arrival so that make rebuilds, and is left alone if it is the same but for times.
func (st pathState) replaced(e rowstore.Entry) pathState {
	if e.Same(st.now) {
		return st
	}
	if st.canBecome(e) {
		e.Ino = st.now.Ino // the node stays, for programs that use it
	} else {
		st.owner, st.linked = owner{}, false
		for e.Kind != rowstore.Absent && (e.Ino == 0 || e.Ino == st.now.Ino) {
			e.Ino = rand.Uint32()
		}
	}
	if e.Kind != rowstore.Absent {
		e.Mtime = time.Now().UnixNano()
		e.Ctime = e.Mtime
	}
	st.now = e
	return st
}

// canBecome reports whether an entry differs from the path's in no more than its mode and times.
func (st pathState) canBecome(e rowstore.Entry) bool {
	return e.Kind == st.now.Kind && e.Content == st.now.Content && e.Target == st.now.Target && !st.linked
}

// edits are new states for paths, not yet applied.
type edits map[string]pathState

type edit struct {
	path string
	pathState
}

// paths returns the edited paths in order, so that a directory comes before what it holds.
func (e edits) paths() []string { return slices.Sorted(maps.Keys(e)) }

func (e edits) sorted() []edit {
	list := make([]edit, 0, len(e))
	for _, path := range e.paths() {
		list = append(list, edit{path, e[path]})
	}
	return list
}

var newDirectory = rowstore.Entry{Kind: rowstore.Dir, Mode: 0o755}

// addFrame adds the directories that always exist for an identity, unless has says they are there.
func (e edits) addFrame(id mounts.Identity, has func(path string) bool) {
	roots := []string{mounts.UserRoot}
	for _, org := range id.Orgs {
		roots = append(roots, mounts.OrgRoot(org))
	}
	for _, root := range roots {
		for _, path := range []string{root, mounts.Join(root, mounts.ScratchName)} {
			if !has(path) {
				e[path] = pathState{}.replaced(newDirectory)
			}
		}
	}
}
