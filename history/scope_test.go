package history

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"vendofs/content"
	"vendofs/fault"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func expectKind(t testing.TB, err error, want fault.Kind) {
	t.Helper()
	if !fault.Is(err, want) {
		t.Fatalf("got %v (%s), want %s", err, fault.KindOf(err), want)
	}
}

func errOf[T any](_ T, err error) error { return err }

func newStore(t testing.TB) *content.Store { return storeIn(t, t.TempDir()) }

// memoryTree notices its own changes, as a session does.
type memoryTree struct {
	now      map[string]State
	touched  map[string]Observation
	captures int
	failure  error
}

func (m *memoryTree) set(path string, s State, foreign bool) {
	if o, ok := m.touched[path]; !ok || o.Foreign && !foreign {
		m.touched[path] = Observation{Path: path, Before: m.now[path], Foreign: foreign}
	}
	if m.now[path] = s; s == (State{}) {
		delete(m.now, path)
	}
}

func (m *memoryTree) Capture(tracked Tracked) (seen []Observation, err error) {
	if m.captures++; tracked.Unsure {
		for path := range tracked.Paths {
			m.set(path, m.now[path], true)
		}
	}
	for path, o := range m.touched {
		o.Now = m.now[path]
		seen = append(seen, o)
	}
	return seen, m.failure
}

func (m *memoryTree) Captured() error {
	m.touched = map[string]Observation{}
	return nil
}

func (m *memoryTree) Restore(want map[string]State, dryRun bool) (done Restored, err error) {
	for _, path := range slices.Sorted(maps.Keys(want)) {
		done.Changed = append(done.Changed, Difference{path, m.now[path], want[path]})
		if !dryRun {
			m.set(path, want[path], false)
		}
	}
	return done, nil
}

// fixture is a scope with a tree.
type fixture struct {
	*Scope
	t    testing.TB
	tree *memoryTree
}

func newFixture(t testing.TB, opts Options) *fixture {
	if opts.Content == nil {
		opts.Content = newStore(t)
	}
	f := &fixture{t: t, tree: &memoryTree{now: map[string]State{}, touched: map[string]Observation{}}}
	f.open(filepath.Join(t.TempDir(), "history"), opts)
	t.Cleanup(func() { must(t, f.Close()) })
	return f
}

func (f *fixture) open(dir string, opts Options) {
	f.t.Helper()
	s, err := Open(dir, opts)
	must(f.t, err)
	f.Scope = s
}

func (f *fixture) restart() {
	f.t.Helper()
	must(f.t, f.Close())
	f.open(f.dir, f.opts)
}

func (f *fixture) file(text string) State {
	b := f.opts.Content.Begin()
	defer b.Release()
	ref, err := b.Put(strings.NewReader(text))
	must(f.t, errors.Join(err, b.Sync()))
	return State{Kind: File, Mode: 0o644, Content: ref}
}

func (f *fixture) edit(path, text string) { f.tree.set(path, f.file(text), false) }

func (f *fixture) try(id string) (Made, error) { return f.Checkpoint(Request{ID: id}, Held(f.tree)) }

func (f *fixture) mark(id string, class Class) Made {
	f.t.Helper()
	made, err := f.Checkpoint(Request{ID: id, Class: class}, Held(f.tree))
	must(f.t, err)
	return made
}

// steps makes a checkpoint for each id, at which /a holds the id.
func (f *fixture) steps(ids ...string) {
	f.t.Helper()
	for _, id := range ids {
		f.edit("/a", id)
		f.mark(id, Host)
	}
}

func (f *fixture) rewind(id string, paths ...string) Rewound {
	f.t.Helper()
	result, err := f.Rewind(f.tree, RewindRequest{ID: id, Paths: paths, Class: Automatic})
	must(f.t, err)
	return result
}

func (f *fixture) ids() (ids []string) {
	list, _ := f.List()
	for _, c := range list {
		ids = append(ids, c.ID)
	}
	return ids
}

func (f *fixture) expectIDs(want ...string) {
	f.t.Helper()
	if got := f.ids(); !slices.Equal(got, want) {
		f.t.Fatalf("the checkpoints are %v, want %v", got, want)
	}
}

// expectTree compares the tree with pairs of path=text.
func (f *fixture) expectTree(want string) {
	f.t.Helper()
	var got []string
	for _, path := range slices.Sorted(maps.Keys(f.tree.now)) {
		data, err := f.opts.Content.ReadAll(f.tree.now[path].Content)
		must(f.t, err)
		got = append(got, path+"="+string(data))
	}
	if strings.Join(got, " ") != want {
		f.t.Fatalf("the tree is %v, want %s", got, want)
	}
}

func (f *fixture) sweep() (content.Swept, error) {
	return f.opts.Content.Sweep(f.t.Context(), func(keep func(content.Ref)) error {
		for _, s := range f.tree.now {
			s.refs(keep)
		}
		for _, o := range f.tree.touched {
			o.Before.refs(keep)
		}
		return f.Live(keep)
	})
}

func TestScopeWithNoHistoryIsSimplyEmpty(t *testing.T) {
	f := newFixture(t, Options{})
	list, damage := f.List()
	if len(list)+len(damage)+len(f.Check()) > 0 || f.Size() != 0 {
		t.Fatalf("got %v, %v", list, damage)
	}
	must(t, Live(f.dir, func(ref content.Ref) { t.Errorf("%v is live", ref) }))
	expectKind(t, f.Restorable("x"), fault.NotFound)
}

func TestMalformedRequestChangesNothing(t *testing.T) {
	f := newFixture(t, Options{})
	for _, id := range []string{".", "..", "a/b", "a b", "é", "a\n", "a\x00", strings.Repeat("x", 129)} {
		expectKind(t, errOf(f.try(id)), fault.Invalid)
		expectKind(t, errOf(f.Rewind(f.tree, RewindRequest{ID: id})), fault.Invalid)
		expectKind(t, errOf(f.Reap([]string{id})), fault.Invalid)
	}
	expectKind(t, errOf(f.Checkpoint(Request{ID: "a", Message: strings.Repeat("m", MaxMessage+1)}, Held(f.tree))), fault.TooLarge)
	if f.tree.captures != 0 || f.Size() != 0 {
		t.Fatal("a refused request read or wrote something")
	}
	f.steps("a", "...", "-_.Az09", strings.Repeat("x", 128))
	if id := f.mark("", Host).ID; len(id) != 36 || id[14] != '7' {
		t.Fatalf("%q is no UUIDv7", id)
	}
}

func TestAskingAgainChangesNothing(t *testing.T) {
	f := newFixture(t, Options{})
	f.edit("/a", "first")
	first := f.mark("one", Host)
	f.edit("/a", "later")
	f.restart()
	if again := f.mark("one", Sandbox); !again.Existed || again.Checkpoint != first.Checkpoint || f.tree.captures != 1 {
		t.Fatalf("got %+v, then %+v, in %d captures", first, again, f.tree.captures)
	}
	f.rewind("one")
	f.expectTree("/a=first")
}

func TestIDWhoseCaptureFailedOrIsUnderWayIsRefusedUnread(t *testing.T) {
	f := newFixture(t, Options{})
	f.tree.failure = errors.New("unreadable")
	expectKind(t, errOf(f.try("failed")), fault.Failed)
	f.tree.failure = nil
	never := func(func(Tree) error) error { return errors.New("the tree was accessed") }
	_, err := f.Checkpoint(Request{ID: "slow"}, func(use func(Tree) error) error {
		expectKind(t, errOf(f.Checkpoint(Request{ID: "slow"}, never)), fault.Conflict)
		if killed, _ := peek(f.dir); killed.line.spent["slow"] != claimed {
			t.Error("a kill now would free the id")
		}
		f.expectIDs()
		return use(f.tree)
	})
	must(t, err)
	for range 2 {
		expectKind(t, errOf(f.Checkpoint(Request{ID: "failed"}, never)), fault.Conflict)
		f.expectIDs("slow")
		f.restart()
	}
}

func TestOrderIsThatOfMaking(t *testing.T) {
	f := newFixture(t, Options{})
	f.steps("z", "1", "m")
	f.line.marks[0].Time = f.line.marks[0].Time.AddDate(1, 0, 0)
	must(t, f.rewrite(f.line))
	f.restart()
	f.expectIDs("z", "1", "m")
}

func TestRewindGoesBackAndForward(t *testing.T) {
	f := newFixture(t, Options{})
	f.tree.now["/late"], f.tree.now["/untouched"] = f.file("pristine"), f.file("same")
	f.steps("one")
	f.edit("/late", "edited")
	f.edit("/new", "new")
	f.steps("two")
	f.edit("/a", "present")
	f.tree.set("/untouched", f.file("theirs"), true)

	dry, err := f.Rewind(f.tree, RewindRequest{ID: "one", DryRun: true})
	must(t, err)
	f.expectIDs("one", "two")
	f.expectTree("/a=present /late=edited /new=new /untouched=theirs")
	back := f.rewind("one")
	f.expectTree("/a=one /late=pristine /untouched=theirs")
	if len(back.Changed) != 3 || !slices.Equal(dry.Changed, back.Changed) || dry.Undo != "" {
		t.Fatalf("the dry run gave %+v, and the rewind %+v", dry, back)
	}
	f.rewind("two")
	f.expectTree("/a=two /late=edited /new=new /untouched=theirs")
	f.rewind(back.Undo)
	f.expectTree("/a=present /late=edited /new=new /untouched=theirs")
}

func TestRewindByPathBringsBackTheDirectoriesItNeeds(t *testing.T) {
	f := newFixture(t, Options{})
	f.tree.set("/d", State{Kind: Dir, Mode: 0o750}, false)
	paths := []string{"/d/x", "/d/xy", "/e"}
	for _, path := range paths {
		f.edit(path, "old")
	}
	f.mark("one", Host)
	for _, path := range append(paths, "/d") {
		f.tree.set(path, State{}, false)
	}
	f.rewind("one", "/d/x")
	f.expectTree("/d= /d/x=old")
	f.rewind("one", "/d")
	f.expectTree("/d= /d/x=old /d/xy=old")
}

func TestOriginIsPartOfAVersionButNotOfADiff(t *testing.T) {
	f := newFixture(t, Options{})
	base, s := f.file("merge base"), f.file("text")
	s.Origin, s.Holds = "first", base.Content
	f.tree.set("/a", s, false)
	f.mark("one", Host)
	f.tree.set("/a", f.file("text"), true)
	changed := f.mark("two", Host).Changed
	if diff, err := f.Diff("one", "two", nil); err != nil || len(diff)+changed != 0 {
		t.Fatalf("got %v, %v", diff, err)
	}
	f.restart()
	must(t, errOf(f.sweep()))
	if f.rewind("one"); f.tree.now["/a"] != s {
		t.Fatalf("restored %+v", f.tree.now["/a"])
	}
}

func TestClassesAreRetainedApart(t *testing.T) {
	f := newFixture(t, Options{Keep: 2})
	f.steps("h1", "h2", "h3")
	for i := range 5 {
		f.mark(fmt.Sprint("a", i), Automatic)
		f.mark(fmt.Sprint("s", i), Sandbox)
	}
	f.restart()
	f.expectIDs("h2", "h3", "a3", "s3", "a4", "s4")
	expectKind(t, errOf(f.try("h1")), fault.Gone)
	expectKind(t, f.Restorable("h1"), fault.Gone)
}

func TestDefaultAndUnboundedRetention(t *testing.T) {
	for keep, want := range map[int]int{0: 100, Unbounded: 103} {
		f := newFixture(t, Options{Keep: keep})
		for range 103 {
			f.mark("", Host)
		}
		if got := len(f.ids()); got != want {
			t.Errorf("with Keep %d, %d checkpoints are left", keep, got)
		}
	}
}

func TestTrimmingSparesARewindsTarget(t *testing.T) {
	f := newFixture(t, Options{Keep: 1})
	f.edit("/a", "old")
	f.mark("target", Automatic)
	f.edit("/a", "new")
	f.expectIDs("target", f.rewind("target").Undo)
}

func TestReapKeepsExactlyWhatItIsGiven(t *testing.T) {
	f := newFixture(t, Options{})
	f.tree.now["/a"] = f.file("pristine")
	f.mark("start", Host)
	f.steps("one", "two", "three", "four")
	expectKind(t, errOf(f.Reap([]string{"start", "tow"})), fault.NotFound)
	if n, err := f.Reap([]string{"two", "start", "two"}); err != nil || n != 3 {
		t.Fatalf("reaped %d, %v", n, err)
	}
	if n, err := f.Reap([]string{"start", "one", "two"}); err != nil || n != 0 {
		t.Fatalf("keeping one that is gone already reaped %d, %v", n, err)
	}
	must(t, f.Compact())
	f.restart()
	f.expectIDs("start", "two")
	if swept, err := f.sweep(); err != nil || swept.Pieces != 2 {
		t.Fatalf("swept %+v, %v; want the content of one and three", swept, err)
	}
	expectKind(t, errOf(f.try("four")), fault.Gone)
	f.rewind("two")
	f.expectTree("/a=two")
	f.rewind("start")
	f.expectTree("/a=pristine")
}

func TestLogStopsGrowingApartFromReapedIDs(t *testing.T) {
	f := newFixture(t, Options{Keep: 5})
	const rounds = 600
	for i := range rounds {
		f.tree.set(fmt.Sprint("/temp", i), State{Kind: Dir}, false)
		f.tree.set(fmt.Sprint("/temp", i-1), State{}, false)
		f.tree.set("/a", State{Kind: Symlink, Target: fmt.Sprintf("%200d", i)}, false)
		f.mark("", Host)
	}
	if size := f.Size(); size > rounds*37+minWaste+3000 || len(f.line.chains) > 8 {
		t.Fatalf("the log has %d bytes and %d paths", size, len(f.line.chains))
	}
}

func TestOneFileCostsTheSameBesideManyPaths(t *testing.T) {
	cost := func(paths int) (allocs float64, written int64) {
		f := newFixture(t, Options{Keep: 3})
		for i := range paths {
			f.tree.set(fmt.Sprint("/tree/", i), State{Kind: Dir}, false)
		}
		f.mark("", Host)
		round, before := 0, f.Size()
		allocs = testing.AllocsPerRun(10, func() {
			round++
			id := f.mark("", Host).ID
			f.tree.set("/a", State{Kind: Symlink, Target: fmt.Sprint(round)}, false)
			f.rewind(id)
		})
		for _, m := range f.line.marks {
			if len(m.ends) > 1 {
				t.Fatalf("trimming %s would visit %d paths", m.ID, len(m.ends))
			}
		}
		return allocs, f.Size() - before
	}
	smallAllocs, smallWritten := cost(10)
	if allocs, written := cost(30_000); allocs > smallAllocs+10 || written > smallWritten+100 {
		t.Fatalf("%v allocations and %d bytes, against %v and %d", allocs, written, smallAllocs, smallWritten)
	}
}

func TestContentThatMovesDuringASweepSurvivesIt(t *testing.T) {
	f := newFixture(t, Options{Keep: 1})
	f.steps("old")
	f.edit("/b", "only in the tree")
	_, err := f.opts.Content.Sweep(t.Context(), func(keep func(content.Ref)) error {
		err := f.Live(keep)
		f.mark("moved", Host)
		f.tree.set("/b", State{}, false)
		return err
	})
	must(t, errors.Join(err, f.Restorable("moved")))

	_, err = f.opts.Content.Sweep(t.Context(), func(keep func(content.Ref)) error {
		f.rewind("moved")
		must(t, errOf(f.Reap(nil)))
		return f.Live(keep)
	})
	must(t, err)
	f.expectTree("/a=old /b=only in the tree")
}
