package conformance

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"

	"vendofs/fault"
	"vendofs/mounts"
	"vendofs/rowstore"
)

func modelTests() (tests []test) {
	for seed := range uint64(3) {
		tests = append(tests, test{"AgreesWithAModel/" + strconv.Itoa(int(seed)), func(w *World) { runModel(w, seed) }})
	}
	return tests
}

// model is the store as plain maps: the whole tree after each commit.
type model struct {
	*World
	random  *rand.Rand
	trees   []Tree
	changed map[string]rowstore.Number // the last commit of each path
}

// modelSession is a session with the tree that it should see, and the commit that it has of each path.
type modelSession struct {
	*Session
	tree    Tree
	changed map[string]rowstore.Number
}

func (m *model) head() Tree { return m.trees[len(m.trees)-1] }

func runModel(w *World, seed uint64) {
	m := &model{World: w, random: rand.New(rand.NewPCG(seed, 1)), trees: []Tree{{}}, changed: map[string]rowstore.Number{}}
	var sessions []*modelSession
	var plain []*Session
	for range 3 {
		s := w.Member("ann")
		sessions, plain = append(sessions, &modelSession{s, Tree{}, map[string]rowstore.Number{}}), append(plain, s)
	}
	for range 250 {
		s := sessions[m.random.IntN(len(sessions))]
		switch m.random.IntN(10) {
		case 0, 1:
			apply(s.tree, s.Refresh())
			w.Equal(s.tree, m.head())
			s.changed = maps.Clone(m.changed)
		case 2:
			w.days.Add(30)
			w.Trim(1+m.random.IntN(4), plain...)
		case 3:
			n := m.random.IntN(len(m.trees))
			if view, err := w.Store.At(w.Context(), s.Caller, rowstore.Number(n)); !fault.Is(err, fault.Gone) {
				w.Must(err)
				w.Equal(w.tree(view), m.trees[n])
			}
		default:
			m.commit(s, m.edits(s.tree))
		}
		m.checkView(s)
	}
}

func apply(tree, edits Tree) {
	maps.Copy(tree, edits)
	maps.DeleteFunc(tree, func(_, short string) bool { return short == Gone })
}

func (tree Tree) at(path string) string {
	if short, ok := tree[path]; ok {
		return short
	}
	return Gone
}

// differences returns the edits that turn one tree into another.
func differences(from, to Tree) Tree {
	edits := Tree{}
	for _, tree := range []Tree{from, to} {
		for path := range tree {
			if from.at(path) != to.at(path) {
				edits[path] = to.at(path)
			}
		}
	}
	return edits
}

// place puts an entry at a path as mkdir -p and rm -r would let it.
func (tree Tree) place(path, short string) {
	if short != Dir {
		maps.DeleteFunc(tree, func(p, _ string) bool { return mounts.Within(p, path) })
	}
	for p := path; short != Gone && mounts.Locate(p).Stored(); p, short = mounts.Parent(p), Dir {
		tree[p] = short
	}
}

func (tree Tree) isTree() bool {
	for path := range tree {
		if dir := mounts.Parent(path); mounts.Locate(dir).Stored() && tree[dir] != Dir {
			return false
		}
	}
	return true
}

func (m *model) edits(view Tree) Tree {
	pick := func(from ...string) string { return from[m.random.IntN(len(from))] }
	next := maps.Clone(view)
	for range 1 + m.random.IntN(2) {
		path := pick("/user", "/orgs/o")
		for range 1 + m.random.IntN(3) {
			path += pick("/a", "/a.b")
		}
		next.place(path, pick("1", "2", "3", "-> x", Dir, Gone, Gone))
	}
	return differences(view, next)
}

// outcome returns the tree after a session's edits, or nil if they conflict.
func (m *model) outcome(s *modelSession, edits Tree) Tree {
	next := maps.Clone(m.head())
	paths := slices.Sorted(maps.Keys(edits))
	for _, path := range slices.Backward(paths) {
		mine, theirs := edits[path], m.head().at(path)
		hasChild := slices.ContainsFunc(slices.Collect(maps.Keys(next)), func(p string) bool { return mounts.Parent(p) == path })
		switch {
		case mine == theirs:
		case mounts.Locate(path).Zone == mounts.Org:
			if s.changed[path] != m.changed[path] && (theirs != Gone || s.tree.at(path) != Gone) {
				return nil
			}
			apply(next, Tree{path: mine})
		case mine != Gone || !hasChild:
			next.place(path, mine)
		}
	}
	if !next.isTree() {
		return nil
	}
	return next
}

func (m *model) commit(s *modelSession, edits Tree) {
	next := m.outcome(s, edits)
	result, err := s.Send(s.Request(edits))
	if next == nil {
		m.Fails(err, fault.Conflict)
		return
	}
	m.Must(err)
	landed := differences(m.head(), next)
	m.Equal(result.Changed, slices.Sorted(maps.Keys(landed)))
	if len(landed) == 0 {
		return
	}
	m.Equal(result.Commit, rowstore.Number(len(m.trees)))
	m.trees = append(m.trees, next)
	apply(s.tree, landed)
	for path := range landed {
		s.changed[path], m.changed[path] = result.Commit, result.Commit
	}
	// Rows laid over an older base need not form a tree. A real session mends that from Result.Now.
	if !s.tree.isTree() {
		s.Refresh()
		s.tree, s.changed = maps.Clone(next), maps.Clone(m.changed)
	}
}

func (m *model) checkView(s *modelSession) {
	m.Equal(s.Tree(), s.tree)
	paths := slices.Sorted(maps.Keys(m.changed))
	got, err := m.Store.Get(m.Context(), s.View, paths...)
	m.Must(err)
	for i, path := range paths {
		m.Equal(path+" "+m.short(got[i].Entry), path+" "+s.tree.at(path))
	}
}
