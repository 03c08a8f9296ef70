package staging

import (
	"bytes"
	"slices"

	"vendofs/content"
	"vendofs/fault"
	"vendofs/internal/text"
	"vendofs/mounts"
	"vendofs/rowstore"
)

// Resolution is a way to settle a conflict.
type Resolution uint8

// The resolutions.
const (
	Mine       Resolution = iota
	Theirs                // drops the session's change
	Merge                 // leaves markers where the changes overlap
	MergeClean            // changes nothing unless every conflict merges cleanly
)

// Resolved says what became of each conflict.
type Resolved struct {
	Settled, Unsettled []string
}

// resolver is a draft that settles conflicts against the newest commit.
type resolver struct {
	*draft
	head   rowstore.View
	merged *content.Batch
}

// Resolve settles the conflicts at or below some paths, or all of them. With strict, races under
// /user are conflicts too, as they are for a path that is named, except to MergeClean.
func (t *Turn) Resolve(how Resolution, paths []string, strict bool) (done Resolved, err error) {
	s := t.s
	r := resolver{draft: t.beginRewrite(), merged: s.Content.Begin()}
	defer r.merged.Release()
	if r.err != nil {
		return done, r.err
	}
	// The head is read first: what lands after it then conflicts again, and is not lost.
	if r.head, err = s.Rows.Head(t.ctx, s.Caller()); err != nil {
		return done, err
	}
	changes, err := t.Changes(paths)
	if err != nil {
		return done, err
	}
	conflicts, err := t.conflicts(changes, strict || len(paths) > 0 && how != MergeClean)
	if err != nil {
		return done, err
	}
	conflicts = slices.DeleteFunc(conflicts, func(path string) bool { return !r.head.Rights.CanView(path) })
	theirs, err := s.Rows.Get(t.ctx, r.head, conflicts...)
	if err != nil {
		return done, err
	}
	for i, path := range conflicts {
		settled := true
		switch how {
		case Mine:
			r.keepMine(path, theirs[i])
		case Theirs:
			r.takeTheirs(path, theirs[i])
		default:
			settled = r.merge(path, theirs[i])
		}
		if settled {
			done.Settled = append(done.Settled, path)
		} else {
			done.Unsettled = append(done.Unsettled, path)
		}
	}
	if how == MergeClean && len(done.Unsettled) > 0 {
		return Resolved{Unsettled: done.Unsettled}, r.err
	}
	r.keepTree()
	r.fail(r.merged.Sync())
	return done, r.rewrite(own)
}

// rebase makes a path start from a revision of the head, unless it does already.
func (r resolver) rebase(path string, theirs rowstore.Revision) {
	st := r.get(path)
	if st.from != theirs && (st.from.Kind != rowstore.Absent || theirs.Kind != rowstore.Absent) {
		r.set(path, r.adopt(st, theirs))
		if theirs.Kind != rowstore.Absent {
			r.adoptDirectories(mounts.Parent(path))
		}
	}
}

// adoptDirectories takes the head's rows for the directories at and above a path that both sides
// made. A discard keeps them for the revision inside, and must not leave them staged.
func (r resolver) adoptDirectories(path string) {
	for ; mounts.Locate(path).Stored(); path = mounts.Parent(path) {
		st := r.get(path)
		if !st.isDir() || st.from.Kind == rowstore.Dir {
			continue
		}
		rows, err := r.s.Rows.Get(r.ctx, r.head, path)
		if r.fail(err); err == nil && rows[0].Kind == rowstore.Dir {
			rows[0].Mode = st.now.Mode // two new directories are the same whatever their modes
			r.set(path, r.adopt(st, rows[0]))
		}
	}
}

// theirsBelow returns the head's rows under a directory.
func (r resolver) theirsBelow(path string) []rowstore.Row {
	rows, err := r.s.Rows.List(r.ctx, r.head, path)
	r.fail(err)
	for _, row := range rows {
		if row.Kind == rowstore.Dir && r.err == nil {
			rows = append(rows, r.theirsBelow(row.Path)...)
		}
	}
	return rows
}

func (r resolver) keepMine(path string, theirs rowstore.Revision) {
	if st := r.get(path); st.unresolved {
		// The user has seen only the revision that was merged. A later one must conflict again.
		st.unresolved = false
		r.set(path, st)
		return
	}
	r.rebase(path, theirs)
	st := r.get(path)
	if theirs.Kind == rowstore.Dir && !st.isDir() {
		for _, row := range r.theirsBelow(path) {
			r.rebase(row.Path, row.Revision)
		}
	}
	for dir := mounts.Parent(path); st.exists() && mounts.Locate(dir).Stored(); dir = mounts.Parent(dir) {
		above, err := r.s.Rows.Get(r.ctx, r.head, dir)
		if r.fail(err); err != nil || above[0].Kind == rowstore.Dir {
			return
		}
		r.rebase(dir, above[0])
	}
}

func (r resolver) takeTheirs(path string, theirs rowstore.Revision) {
	wasDir := r.was(path).isDir()
	r.take(path, theirs)
	switch {
	case theirs.Kind == rowstore.Dir && !wasDir:
		for _, row := range r.theirsBelow(path) {
			r.take(row.Path, row.Revision)
		}
	case theirs.Kind != rowstore.Dir:
		for _, below := range r.sealedBelow(path) {
			if below.ignored == notIgnored {
				r.take(below.path, rowstore.Revision{})
			}
		}
	}
}

func (r resolver) take(path string, theirs rowstore.Revision) {
	r.rebase(path, theirs)
	st := r.get(path).replaced(theirs.Entry)
	st.unresolved = false
	r.set(path, st)
}

// merge reports whether the path could be merged cleanly.
func (r resolver) merge(path string, theirs rowstore.Revision) bool {
	st := r.get(path)
	if st.now.Kind != rowstore.File || theirs.Kind != rowstore.File || st.from == theirs {
		return false
	}
	var sides [3][]byte
	for i, ref := range []content.Ref{st.from.Content, st.now.Content, theirs.Content} {
		if ref.Size > text.MaxSize {
			return false
		}
		data, err := r.s.Content.ReadAll(ref)
		if r.fail(fault.WithPath(path, err)); text.IsBinary(data) {
			return false
		}
		sides[i] = data
	}
	merged, clean := text.Merge(sides[0], sides[1], sides[2])
	ref, err := r.merged.Put(bytes.NewReader(merged))
	r.fail(fault.WithPath(path, err))
	result := rowstore.Entry{Kind: rowstore.File, Mode: st.now.Mode, Content: ref}
	if st.now.Mode == st.from.Mode {
		result.Mode = theirs.Mode
	}
	st = r.adopt(st, theirs).replaced(result)
	st.unresolved = st.unresolved || !clean
	r.set(path, st)
	r.adoptDirectories(mounts.Parent(path))
	return !st.unresolved
}
