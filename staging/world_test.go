package staging

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"vendofs/content"
	"vendofs/mounts"
	"vendofs/rowstore"
	"vendofs/rowstore/bolt"
)

// world is one store, and the sessions that a test opens on it.
type world struct {
	*testing.T
	dir    string
	stores Stores
}

func newWorld(t *testing.T) *world {
	t.Helper()
	dir, err := os.MkdirTemp("/dev/shm", "vendofs-staging") // syncs cost nothing there
	check(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	files, err := content.Open(filepath.Join(dir, "content"), content.Options{})
	check(t, err)
	backend, err := bolt.Open(filepath.Join(dir, "rows.db"))
	check(t, err)
	rows := rowstore.New(backend, files, rowstore.Options{})
	t.Cleanup(func() {
		for _, problem := range rows.Check(context.Background()) {
			t.Error(problem)
		}
		check(t, rows.Close())
		check(t, files.Close())
	})
	return &world{t, dir, Stores{Rows: rows, Content: files}}
}

type failer interface {
	Helper()
	Fatal(...any)
}

func check(t failer, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// user drives a session as the kernel would.
type user struct {
	*world
	*Session
	tree *Tree
}

type noKernel struct{}

func (noKernel) DropName(NodeID, string) {}
func (noKernel) DropAttr(NodeID)         {}
func (noKernel) DropNode(NodeID)         {}

func (w *world) session(name string) *user {
	w.Helper()
	s, err := Create(w.Context(), filepath.Join(w.dir, name), w.stores, mounts.Identity{User: "u", Orgs: []string{"o"}}, nil)
	check(w, err)
	u := &user{world: w}
	u.attach(s)
	w.Cleanup(func() { check(w, u.Close()) })
	return u
}

func (u *user) attach(s *Session) {
	tree, err := s.Attach(noKernel{})
	check(u, err)
	u.Session, u.tree = s, tree
}

// crash opens the session anew from its files, without closing it in good order.
func (u *user) crash() {
	u.Helper()
	check(u, u.closeFiles())
	s, err := Open(u.Context(), u.Session.dir, u.stores)
	check(u, err)
	u.attach(s)
}

func (u *user) id(path string) NodeID {
	if path == "/" {
		return RootID
	}
	dir, name := mounts.Split(path)
	a, _ := u.tree.Lookup(u.id(dir), name)
	return a.ID
}

func (u *user) make(path string, mode uint32) error {
	dir, name := mounts.Split(path)
	_, err := u.tree.Make(u.id(dir), name, mode, "")
	return err
}

func (u *user) write(path, data string) error {
	if u.id(path) == 0 {
		if err := u.make(path, unix.S_IFREG|0o644); err != nil {
			return err
		}
	}
	if a, _ := u.tree.Attr(u.id(path)); a.Mode&unix.S_IFMT != unix.S_IFREG {
		return unix.EISDIR
	}
	if _, err := u.tree.SetAttr(u.id(path), AttrChange{Size: Optional[int64]{0, true}}); err != nil {
		return err
	}
	return u.tree.Write(u.id(path), []byte(data), 0, false)
}

func (u *user) rename(from, to string, flags uint32) error {
	u.id(from)
	u.id(to)
	fromDir, fromName := mounts.Split(from)
	toDir, toName := mounts.Split(to)
	return u.tree.Rename(u.id(fromDir), fromName, u.id(toDir), toName, flags)
}

func (u *user) removeAll(path string) error {
	list, err := u.List(u.Context(), path)
	for _, child := range list {
		check(u, u.removeAll(mounts.Join(path, child.Name)))
	}
	u.id(path)
	dir, name := mounts.Split(path)
	return u.tree.Remove(u.id(dir), name, err == nil)
}

func (u *user) read(path string) string {
	u.Helper()
	a, err := u.tree.Attr(u.id(path))
	check(u, err)
	buf := bytes.Repeat([]byte{'?'}, int(a.Size))
	_, err = u.tree.Read(a.ID, buf, 0)
	check(u, err)
	return string(buf)
}

func (u *user) do(fn func(*Turn) error) {
	u.Helper()
	check(u, u.Exclusive(u.Context(), fn))
}

func (u *user) commit(strict bool, paths ...string) error {
	return u.Do(u.Context(), nil, func(t *Turn) error {
		changes, err := t.Changes(paths)
		if err == nil {
			_, err = t.Commit(rowstore.Request{Changes: changes, Strict: strict, Session: u.Session.dir})
		}
		return err
	})
}

func (u *user) status() (status Status) {
	u.Helper()
	u.do(func(t *Turn) (err error) {
		status, err = t.Status()
		return err
	})
	return status
}

func (u *user) refresh() {
	u.Helper()
	u.do(func(t *Turn) error {
		_, err := t.Refresh()
		return err
	})
}

// picture is a tree in a form that can be compared and printed.
type picture map[string]string

var roots = []string{"/user", "/orgs/o"}

func describe(kind rowstore.Kind, mode uint16, data string) string {
	return fmt.Sprintf("%d %o %q", kind, mode, data)
}

func (w *world) describeEntry(e rowstore.Entry) string {
	data, err := w.stores.Content.ReadAll(e.Content)
	check(w, err)
	return describe(e.Kind, e.Mode, string(data))
}

// live returns what programs see.
func (u *user) live() picture {
	p := picture{}
	for dirs := slices.Clone(roots); len(dirs) > 0; dirs = dirs[1:] {
		list, err := u.List(u.Context(), dirs[0])
		check(u, err)
		for _, info := range list {
			path, data := mounts.Join(dirs[0], info.Name), ""
			switch info.Kind {
			case rowstore.Dir:
				dirs = append(dirs, path)
			case rowstore.File:
				data = u.read(path)
			}
			p[path] = describe(info.Kind, info.Mode, data)
		}
	}
	return p
}

// committed returns the store's newest tree.
func (u *user) committed() picture {
	head, err := u.Rows.Head(u.Context(), u.Caller())
	check(u, err)
	p := picture{}
	for dirs := slices.Clone(roots); len(dirs) > 0; dirs = dirs[1:] {
		rows, err := u.Rows.List(u.Context(), head, dirs[0])
		check(u, err)
		for _, row := range rows {
			if p[row.Path] = u.describeEntry(row.Entry); row.Kind == rowstore.Dir {
				dirs = append(dirs, row.Path)
			}
		}
	}
	return p
}

func (w *world) same(what string, want, got picture) {
	w.Helper()
	for _, path := range union(slices.Collect(maps.Keys(want)), slices.Collect(maps.Keys(got))) {
		if want[path] != got[path] {
			w.Fatalf("%s: %s is [%s], want [%s]", what, path, got[path], want[path])
		}
	}
}
