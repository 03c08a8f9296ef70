package staging

import (
	"time"

	"vendofs/fault"
	"vendofs/mounts"
	"vendofs/rowstore"
)

// beginRewrite starts a draft that changes what programs see.
func (t *Turn) beginRewrite() *draft {
	if t.stale == nil {
		panic("staging: the tree can be changed only in an exclusive turn")
	}
	err := t.settle()
	if t.s.ReadOnly() {
		err = errReadOnly()
	}
	d := t.newDraft()
	d.err = err
	return d
}

func errReadOnly() error {
	return fault.New(fault.Forbidden, "the session shows an earlier commit, and is read-only")
}

// changes lists the paths at which the draft puts something else.
func (d *draft) changes() rowstore.ChangeSet {
	var changes rowstore.ChangeSet
	for _, path := range d.edits.paths() {
		if was, now := d.was(path).now, d.edits[path].now; !now.Same(was) {
			changes = append(changes, rowstore.Change{Path: path, From: rowstore.Revision{Entry: was}, To: now})
		}
	}
	return changes
}

// rewrite applies the draft to the sealed tree and the live one, all or nothing.
func (d *draft) rewrite(by author) error {
	s := d.s
	pins := s.Content.Begin() // a sweep under way may have listed this session already
	defer pins.Release()
	now := time.Now().UnixNano()
	for _, path := range d.edits.paths() {
		st := d.edits[path]
		pins.Pin(st.now.Content)
		pins.Pin(st.from.Content)
		if dir := mounts.Parent(path); st.now.Ino != d.was(path).now.Ino && mounts.Locate(dir).Writable() {
			if parent := d.get(dir); parent.isDir() && parent.now.Ino == d.was(dir).now.Ino {
				parent.now.Mtime, parent.now.Ctime = now, now
				d.set(dir, parent)
			}
		}
	}
	change, err := d.delta(by)
	if err != nil || len(change.paths) == 0 && change.basis == nil {
		return err
	}
	var shown []edit
	var inPlace []bool
	for _, e := range change.paths {
		if was := d.was(e.path); was.now != e.now {
			shown, inPlace = append(shown, e), append(inPlace, was.now.Ino == e.now.Ino && was.canBecome(e.now))
		}
	}
	// Durable, since the journal from here on is replayed over it.
	return s.record(change, durable, func() {
		for i, e := range shown {
			s.show(e, inPlace[i], d.stale)
		}
		s.syncFrame(d.stale)
	})
}

// show makes the live tree agree with a new state. What it has not read yet it will read anew.
func (s *Session) show(e edit, inPlace bool, stale *invalidation) {
	dir, name := mounts.Split(e.path)
	parent := s.known(dir)
	if parent == nil || parent.dir == nil || !parent.dir.loaded {
		return
	}
	l := parent.dir.names[name]
	if l != nil && inPlace {
		l.node.mode, l.node.mtime, l.node.ctime = e.now.Mode, e.now.Mtime, e.now.Ctime
		stale.node(l.node)
		return
	}
	if l != nil {
		s.evict(l, stale)
	}
	if e.exists() {
		s.instantiate(parent, name, e.pathState)
		stale.name(parent, name)
	}
}
