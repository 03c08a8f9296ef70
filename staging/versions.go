package staging

import (
	"maps"
	"slices"

	"vendofs/content"
	"vendofs/fault"
	"vendofs/internal/disk"
	"vendofs/mounts"
	"vendofs/rowstore"
)

// This file is the session's side of file history: it says what has changed since the last
// checkpoint, and puts old versions back. Keeping them is left to the caller.

// Version is one state of a path, as history keeps it.
type Version struct {
	Entry  rowstore.Entry // only its kind, mode, content and target count
	Origin string         // the revision that it started from, in a form that only Restore reads
	Holds  content.Ref    // that revision's content, which a merge needs
}

// Touch is a path that has changed since the last checkpoint.
type Touch struct {
	Path        string
	Before, Now Version
	Foreign     bool // the session did not write to it, and Before is not set
}

func (st pathState) sameOrigin(other pathState) bool {
	return st.from == other.from && st.arrived == other.arrived && st.unresolved == other.unresolved
}

func (st pathState) version() Version {
	v := Version{Entry: st.landing(), Holds: st.from.Content}
	if !st.sameOrigin(pathState{}) {
		var e disk.Encoder
		st.encodeOrigin(&e)
		v.Origin = string(e)
	}
	return v
}

func decodeOrigin(origin string) (st pathState, err error) {
	if origin == "" {
		return st, nil
	}
	r := disk.Decode([]byte(origin))
	st.decodeOrigin(r)
	return st, r.Err()
}

// noteTouch returns what the next checkpoint has to be told about a change, if anything.
func (t *sealedTree) noteTouch(path string, was, st pathState, by author) (touchNote, bool) {
	if st.ignored != notIgnored || !mounts.Locate(path).Stored() {
		return touchNote{}, false
	}
	wrote := !st.landing().Same(was.landing()) || st.unresolved != was.unresolved
	if !wrote && st.sameOrigin(was) {
		return touchNote{}, false
	}
	note := touchNote{path, touch{foreign: by == foreign}}
	if earlier, ok := t.touched[path]; ok && (!earlier.foreign || note.foreign) {
		return touchNote{}, false
	}
	if was.ignored != notIgnored {
		was = st // no checkpoint holds an ignored file, so none may take it away
	}
	if before := was.version(); !note.foreign && before != (Version{}) {
		note.before = &before
	}
	return note, true
}

// Touched returns the paths that have changed since the last call of Captured. Those in also are
// returned whether or not they have, as foreign.
func (t *Turn) Touched(also ...string) ([]Touch, error) {
	// A checkpoint must not outlive, through a power cut, the writes that it holds.
	if err := t.s.syncState(); err != nil {
		return nil, err
	}
	d, touched := t.newDraft(), t.s.sealed.touched
	touches := make([]Touch, 0, len(touched))
	for _, path := range union(slices.Collect(maps.Keys(touched)), also) {
		st := d.get(path)
		note, changed := touched[path]
		if st.ignored != notIgnored {
			continue
		}
		touch := Touch{Path: path, Now: st.version(), Foreign: note.foreign || !changed}
		if note.before != nil {
			touch.Before = *note.before
		}
		touches = append(touches, touch)
	}
	return touches, d.err
}

// Captured notes that a checkpoint holds what Touched returned in this turn.
func (t *Turn) Captured() error {
	if len(t.s.sealed.touched) == 0 {
		return nil
	}
	return t.s.record(&delta{captured: true}, replayable, nil)
}

// Restored is the outcome of Restore.
type Restored struct {
	Changed   rowstore.ChangeSet // From.Entry is what stood at the path before
	Contested []string           // someone else's revision has come in since the version
}

// Restore stages old versions, all or none. It leaves alone what is ignored or out of sight.
func (t *Turn) Restore(want map[string]Version, dryRun bool) (done Restored, err error) {
	d := t.newDraft()
	if !dryRun {
		d = t.beginRewrite()
	}
	for _, path := range slices.Sorted(maps.Keys(want)) {
		v := want[path]
		then, err := decodeOrigin(v.Origin)
		if err != nil || then.from.Content != v.Holds || !mounts.IsClean(path) || !mounts.Locate(path).Stored() {
			return done, fault.At(fault.Invalid, path, "the history of this path was not made in a session, and cannot be restored in one")
		}
		st := d.get(path)
		inSight := d.basis.view.Rights.CanView(path) || st.lagging
		if !inSight || st.ignored != notIgnored || st.special() && v.Entry.Kind == rowstore.Absent {
			continue
		}
		if then.arrived != st.arrived {
			// A rewind never hides a race: the next commit meets it again.
			if then.arrived < st.arrived {
				done.Contested = append(done.Contested, path)
			}
			st.from, st.arrived, st.lagging = then.from, then.arrived, true
		}
		st.unresolved = then.unresolved
		e := v.Entry
		d.set(path, st.replaced(rowstore.Entry{Kind: e.Kind, Mode: e.Mode, Content: e.Content, Target: e.Target}))
	}
	d.keepTree()
	if done.Changed = d.changes(); dryRun {
		return done, d.err
	}
	return done, d.rewrite(own)
}
