package conformance

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"vendofs/content"
	"vendofs/fault"
	"vendofs/mounts"
	"vendofs/rowstore"
)

// Tree gives paths their entries in short: a file's text, "-> target", Dir or Gone.
type Tree map[string]string

// The entries in a Tree that are neither a file nor a symlink.
const (
	Dir  = "<dir>"
	Gone = "<gone>"
)

const maxFileSize = 4 * content.ChunkSize

// World is a store under test, with a clock that the test moves.
type World struct {
	*testing.T
	Backend rowstore.Backend
	Files   *content.Store
	Store   *rowstore.Store

	days    atomic.Int64
	damaged bool
}

// NewWorld puts a store on a backend. When the test ends, it checks the store and closes it.
func NewWorld(t *testing.T, backend rowstore.Backend) *World {
	w := &World{T: t, Backend: backend}
	remote, _ := backend.(content.Remote)
	var err error
	w.Files, err = content.Open(filepath.Join(t.TempDir(), "content"), content.Options{Remote: remote})
	w.Must(err)
	self := rowstore.Daemon{ID: uuid.New(), Name: t.Name()}
	w.Store = rowstore.New(backend, w.Files, rowstore.Options{MaxFileSize: maxFileSize, Now: w.now, Self: self})
	t.Cleanup(func() {
		if !w.damaged {
			for _, err := range w.Store.Check(context.Background()) {
				t.Errorf("check: %v", err)
			}
		}
		w.Must(errors.Join(w.Store.Close(), w.Files.Close()))
	})
	return w
}

// Damaged leaves out the check at the end of a test that harms the store on purpose.
func (w *World) Damaged() { w.damaged = true }

func (w *World) now() time.Time { return time.Unix(1_700_000_000+w.days.Load()*24*3600, 0) }

// Must ends the test on an error.
func (w *World) Must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// Equal ends the test unless got is want. An empty list equals a nil one.
func (w *World) Equal(got, want any) {
	w.Helper()
	g, v := reflect.ValueOf(got), reflect.ValueOf(want)
	if g.Kind() == reflect.Slice && v.Kind() == reflect.Slice && g.Len()+v.Len() == 0 {
		return
	}
	if !reflect.DeepEqual(got, want) {
		w.Fatalf("got  %+v\nwant %+v", got, want)
	}
}

// Fails ends the test unless err is of the given kind and mentions each of the words.
func (w *World) Fails(err error, kind fault.Kind, words ...string) {
	w.Helper()
	if !fault.Is(err, kind) || slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(err.Error(), word) }) {
		w.Fatalf("got error %v (%s), want one of kind %s that mentions %q", err, fault.KindOf(err), kind, words)
	}
}

func (w *World) conflicts(err error, paths ...string) {
	w.Helper()
	w.Fails(err, fault.Conflict)
	conflict, _ := errors.AsType[*rowstore.ConflictError](err)
	w.Equal(conflict, &rowstore.ConflictError{Paths: paths})
}

func (w *World) paths(got []string, want ...string) {
	w.Helper()
	w.Equal(got, want)
}

// Head returns the number of the last commit.
func (w *World) Head() rowstore.Number {
	w.Helper()
	n, err := w.Store.Newest(w.Context())
	w.Must(err)
	return n
}

func (w *World) entry(short string) rowstore.Entry {
	if target, ok := strings.CutPrefix(short, "-> "); ok {
		return rowstore.Entry{Kind: rowstore.Symlink, Mode: 0o777, Target: target}
	}
	switch short {
	case Gone:
		return rowstore.Entry{}
	case Dir:
		return rowstore.Entry{Kind: rowstore.Dir, Mode: 0o755}
	}
	batch := w.Files.Begin()
	defer batch.Release()
	ref, err := batch.Put(strings.NewReader(short))
	w.Must(err)
	return rowstore.Entry{Kind: rowstore.File, Mode: 0o644, Content: ref}
}

func (w *World) short(e rowstore.Entry) string {
	w.Helper()
	switch e.Kind {
	case rowstore.Absent:
		return Gone
	case rowstore.Dir:
		return Dir
	case rowstore.Symlink:
		return "-> " + e.Target
	}
	text, err := w.Files.ReadAll(e.Content)
	w.Must(err)
	return string(text)
}

// Session is as much of a session as the store sees: a caller and a view.
type Session struct {
	w      *World
	Caller rowstore.Caller
	View   rowstore.View
	Holds  []content.Ref // content that it needs besides its view's
}

// As starts a session at the newest commit.
func (w *World) As(id mounts.Identity) *Session {
	w.Helper()
	caller, err := w.Store.Assert(w.Context(), id)
	w.Must(err)
	s := &Session{w: w, Caller: caller}
	s.Refresh()
	return s
}

// Member starts a session of a member of the org "o".
func (w *World) Member(user string) *Session {
	return w.As(mounts.Identity{User: user, Orgs: []string{"o"}})
}

func (w *World) admin() *Session { return w.As(mounts.Identity{User: "boss", Admin: []string{"o"}}) }

// Refresh moves the session to the newest commit, and returns what came in.
func (s *Session) Refresh() Tree {
	s.w.Helper()
	old := s.View
	var err error
	s.View, err = s.w.Store.Head(s.w.Context(), s.Caller)
	s.w.Must(err)
	if old.Rights.User == "" {
		return nil
	}
	return s.w.diff(old, s.View)
}

func (w *World) diff(from, to rowstore.View) Tree {
	w.Helper()
	differences, err := w.Store.Diff(w.Context(), from, to)
	w.Must(err)
	tree := Tree{}
	for i, d := range differences {
		if tree[d.Path] = w.short(d.To.Entry); i > 0 && differences[i-1].Path >= d.Path {
			w.Fatalf("differences are out of order at %s", d.Path)
		}
	}
	return tree
}

// Request returns the request that lands edits made over the session's view.
func (s *Session) Request(edits Tree) rowstore.Request {
	s.w.Helper()
	paths := slices.Sorted(maps.Keys(edits))
	from, err := s.w.Store.Get(s.w.Context(), s.View, paths...)
	s.w.Must(err)
	req := rowstore.Request{Caller: s.Caller}
	for i, path := range paths {
		req.Changes = append(req.Changes, rowstore.Change{Path: path, From: from[i], To: s.w.entry(edits[path])})
	}
	return req
}

// Send commits a request, and adds what lands to the session's view.
func (s *Session) Send(req rowstore.Request) (rowstore.Result, error) {
	result, err := s.w.Store.Commit(s.w.Context(), req)
	s.View.Snapshot = s.View.With(result.Commit)
	return result, err
}

// Commit lands edits, which must succeed.
func (s *Session) Commit(edits Tree) rowstore.Result {
	s.w.Helper()
	result, err := s.Send(s.Request(edits))
	s.w.Must(err)
	return result
}

// refused sends a request that must fail alike in Precheck and Commit, and land nothing.
func (s *Session) refused(req rowstore.Request) error {
	s.w.Helper()
	head := s.w.Head()
	foreseen := s.w.Store.Precheck(s.w.Context(), req)
	_, err := s.Send(req)
	if err == nil || foreseen == nil || err.Error() != foreseen.Error() {
		s.w.Fatalf("Precheck gave %v and Commit %v, want one refusal", foreseen, err)
	}
	s.w.Equal(s.w.Head(), head)
	return err
}

func (s *Session) try(edits Tree) error {
	s.w.Helper()
	return s.refused(s.Request(edits))
}

// Tree returns all that the session sees.
func (s *Session) Tree() Tree {
	s.w.Helper()
	return s.w.tree(s.View)
}

func (w *World) tree(view rowstore.View) Tree {
	w.Helper()
	tree := Tree{}
	dirs := []string{mounts.UserRoot}
	for _, org := range view.Rights.Orgs {
		dirs = append(dirs, mounts.OrgRoot(org))
	}
	for i := 0; i < len(dirs); i++ {
		rows, err := w.Store.List(w.Context(), view, dirs[i])
		w.Must(err)
		for j, row := range rows {
			if j > 0 && rows[j-1].Path >= row.Path {
				w.Fatalf("a listing is out of order at %s", row.Path)
			}
			if tree[row.Path] = w.short(row.Entry); row.Kind == rowstore.Dir {
				dirs = append(dirs, row.Path)
			}
		}
	}
	return tree
}

// Trim applies retention for the given sessions, and returns how many revisions it removed.
func (w *World) Trim(revisions int, sessions ...*Session) int {
	w.Helper()
	w.Publish(sessions...)
	keep := rowstore.Retention{Revisions: revisions, Deleted: rowstore.DefaultKeepDeleted}
	removed, err := w.Store.Trim(w.Context(), keep, func() ([]rowstore.Snapshot, error) { return snapshots(sessions), nil })
	w.Must(err)
	return removed
}

// Publish tells other daemons what the sessions need.
func (w *World) Publish(sessions ...*Session) {
	w.Helper()
	w.Must(w.Store.Publish(w.Context(), func(keep func(content.Ref)) ([]rowstore.Snapshot, error) {
		for _, s := range sessions {
			for _, ref := range s.Holds {
				keep(ref)
			}
		}
		return snapshots(sessions), nil
	}))
}

func snapshots(sessions []*Session) (list []rowstore.Snapshot) {
	for _, s := range sessions {
		list = append(list, s.View.Snapshot)
	}
	return list
}

func second[T any](_ T, err error) error { return err }
