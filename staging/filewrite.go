package staging

import (
	"context"
	"io"
	"time"

	"vendofs/content"
	"vendofs/fault"
	"vendofs/mounts"
	"vendofs/rowstore"
)

// This file holds the calls that change a session by path, for callers with no mount. Each is all
// or nothing, and a mount shows it when it returns. Symlinks are not followed.

// change cleans paths in place, and applies what fn makes of them.
func (s *Session) change(ctx context.Context, fn func(*draft), paths ...*string) (err error) {
	for _, path := range paths {
		if *path, err = mounts.Clean(*path); err != nil {
			return err
		}
	}
	s.use()
	return s.Exclusive(ctx, func(t *Turn) error {
		d := t.newDraft()
		if s.ReadOnly() {
			return errReadOnly()
		}
		fn(d)
		return d.rewrite(own)
	})
}

// permit fails the draft unless the session may change a path from one kind to another.
func (d *draft) permit(path string, was, now rowstore.Kind) {
	if _, err := mounts.Clean(path); err != nil {
		d.fail(err)
	}
	d.fail(d.basis.view.Rights.CanChange(path, was.Shape(), now.Shape()))
}

// create puts an entry at a path, and makes the directories above it.
func (d *draft) create(path string, e rowstore.Entry) {
	if d.permit(path, d.get(path).now.Kind, e.Kind); d.err == nil {
		d.makeDirectory(mounts.Parent(path))
		d.put(path, e)
	}
}

func (d *draft) makeDirectory(path string) {
	switch st := d.get(path); {
	case st.isDir() && d.basis.view.Rights.Mounts(path):
	case st.exists() && !st.isDir():
		d.fail(errNotDirectory(path))
	default:
		d.create(path, newDirectory)
	}
}

// existing returns what stands at a path and below it, or fails the draft.
func (d *draft) existing(path string) []edit {
	if !mounts.Locate(path).Writable() {
		d.permit(path, rowstore.Dir, rowstore.Absent)
	}
	st := d.get(path)
	if !st.exists() || !d.basis.view.Rights.Mounts(path) {
		d.fail(mounts.Missing(path))
	}
	return append([]edit{{path, st}}, d.sealedBelow(path)...)
}

// WriteOptions say how WriteFile writes.
type WriteOptions struct {
	Append bool
	Mode   uint16 // 0 keeps a file's mode, and gives a new one 0644
}

// WriteFile replaces a file or appends to it, and makes the directories above it.
func (s *Session) WriteFile(ctx context.Context, path string, body io.Reader, o WriteOptions) (Info, error) {
	if o.Mode > 0o7777 {
		return Info{}, fault.At(fault.Invalid, path, "bad mode %#o: the most is 07777", o.Mode)
	}
	path, err := mounts.Clean(path)
	if err == nil { // before a body that may be large is taken in
		err = s.View().Rights.CanChange(path, mounts.Leaf, mounts.Leaf)
	}
	if err != nil {
		return Info{}, err
	}
	batch := s.Content.Begin()
	defer batch.Release()
	ref, err := batch.Put(body)
	if err == nil {
		err = batch.Sync()
	}
	if err != nil {
		return Info{}, fault.WithPath(path, err)
	}
	var info Info
	err = s.change(ctx, func(d *draft) {
		e := rowstore.Entry{Kind: rowstore.File, Mode: 0o644, Content: ref}
		if was := d.get(path).now; was.Kind == rowstore.File {
			if e.Mode = was.Mode; o.Append {
				e.Content, err = concatenate(s.Content, batch, was.Content, ref)
				d.fail(fault.WithPath(path, err))
			}
		} else if was.Kind != rowstore.Absent {
			d.fail(errNotFile(path, was.Kind))
		}
		if o.Mode != 0 {
			e.Mode = o.Mode
		}
		d.create(path, e)
		_, name := mounts.Split(path)
		info = Info{Name: name, Kind: e.Kind, Mode: e.Mode, Size: e.Content.Size, Mtime: time.Unix(0, d.get(path).now.Mtime)}
	})
	return info, err
}

// concatenate durably stores one file followed by another, reading only the end of the first.
func concatenate(store *content.Store, batch *content.Batch, head, tail content.Ref) (content.Ref, error) {
	size := head.Size + tail.Size
	var dirty []int64
	for index := head.Size / content.ChunkSize; index*content.ChunkSize < size; index++ {
		dirty = append(dirty, index)
	}
	ref, err := batch.Patch(head, head.Size, size, dirty, joined{store, head, tail})
	if err != nil {
		return ref, err
	}
	return ref, batch.Sync()
}

type joined struct {
	store      *content.Store
	head, tail content.Ref
}

func (j joined) ReadAt(buf []byte, off int64) (int, error) {
	cut := min(max(j.head.Size-off, 0), int64(len(buf)))
	if n, err := j.store.ReadAt(j.head, buf[:cut], off); int64(n) < cut {
		return n, err
	}
	n, err := j.store.ReadAt(j.tail, buf[cut:], max(off-j.head.Size, 0))
	return int(cut) + n, err
}

// Mkdir makes a directory and those above it.
func (s *Session) Mkdir(ctx context.Context, path string) error {
	return s.change(ctx, func(d *draft) { d.makeDirectory(path) }, &path)
}

// Remove removes a file or an empty directory, or with recursive any directory.
func (s *Session) Remove(ctx context.Context, path string, recursive bool) error {
	return s.change(ctx, func(d *draft) {
		tree := d.existing(path)
		d.remove(tree)
		if len(tree) > 1 && !recursive {
			d.fail(fault.At(fault.Invalid, path, "the directory is not empty"))
		}
	}, &path)
}

func (d *draft) remove(tree []edit) {
	for _, e := range tree {
		d.permit(e.path, e.now.Kind, rowstore.Absent)
		d.put(e.path, rowstore.Entry{})
	}
}

// Move renames a file or a tree. It replaces a file, or an empty directory, as rename does.
func (s *Session) Move(ctx context.Context, from, to string) error {
	return s.change(ctx, func(d *draft) {
		tree := d.existing(from)
		if from == to {
			return
		}
		d.transfer(tree, to)
		d.remove(tree)
		for _, e := range tree {
			path := to + e.path[len(from):]
			st := d.get(path)
			st.now.Mtime = e.now.Mtime
			d.set(path, st)
		}
	}, &from, &to)
}

// Copy copies a file or a tree, from /host too. It replaces what Move would.
func (s *Session) Copy(ctx context.Context, from, to string) error {
	from, err := mounts.Clean(from)
	if err != nil {
		return err
	}
	if mounts.Locate(from).Zone != mounts.Host {
		return s.change(ctx, func(d *draft) { d.transfer(d.existing(from), to) }, &to)
	}
	batch := s.Content.Begin()
	defer batch.Release()
	tree, err := s.storeHostTree(ctx, from, batch)
	if err == nil {
		err = batch.Sync()
	}
	if err != nil {
		return err
	}
	return s.change(ctx, func(d *draft) { d.transfer(tree, to) }, &to)
}

// transfer puts a copy of a tree, whose top comes first, at a path.
func (d *draft) transfer(tree []edit, to string) {
	top := tree[0]
	d.permit(to, d.get(to).now.Kind, top.now.Kind)
	switch there := d.get(to); {
	case mounts.Within(to, top.path):
		d.fail(fault.At(fault.Invalid, to, "cannot put %s inside or in place of itself", top.path))
	case there.exists() && there.isDir() != top.isDir():
		d.fail(fault.At(fault.Exists, to, "a directory and a file cannot replace each other"))
	case there.isDir() && d.holdsAnything(to):
		d.fail(fault.At(fault.Exists, to, "the directory is not empty"))
	}
	for _, e := range tree {
		e.now.Ino = 0
		d.create(to+e.path[len(top.path):], e.now)
	}
}

// storeHostTree stores the files at and below a path of /host, and makes them writable.
func (s *Session) storeHostTree(ctx context.Context, path string, batch *content.Batch) ([]edit, error) {
	info, err := s.Stat(ctx, path)
	if err != nil {
		return nil, err
	}
	tree := []edit{{path, pathState{now: rowstore.Entry{Kind: info.Kind, Mode: info.Mode | 0o200, Target: info.Target}}}}
	switch info.Kind {
	case rowstore.File:
		file, err := s.openHostFile(path)
		if err != nil {
			return nil, err
		}
		tree[0].now.Content, err = batch.Put(file)
		return tree, fault.WithPath(path, err)
	case rowstore.Symlink:
		tree[0].now.Mode = 0o777
		return tree, nil
	}
	list, err := s.List(ctx, path)
	for i := 0; i < len(list) && err == nil; i++ {
		var below []edit
		if err = ctx.Err(); err == nil {
			below, err = s.storeHostTree(ctx, mounts.Join(path, list[i].Name), batch)
		}
		tree = append(tree, below...)
	}
	return tree, err
}
