package conformance

import (
	"strconv"

	"vendofs/content"
	"vendofs/fault"
	"vendofs/rowstore"
)

func pastTests() []test {
	return []test{
		{"RevisionsCarryTheirCommit", revisionsCarryTheirCommit},
		{"LogNarrowsToAPath", logNarrowsToAPath},
		{"InverseUndoesACommit", inverseUndoesACommit},
		{"InverseRefusesWhatChangedSince", inverseRefusesWhatChangedSince},
		{"NewestRevisionsAreKept", newestRevisionsAreKept},
		{"DeletedPathsExpire", deletedPathsExpire},
		{"SessionsKeepWhatTheyNeed", sessionsKeepWhatTheyNeed},
		{"TrimSparesWhatHappensMeanwhile", trimSparesWhatHappensMeanwhile},
	}
}

func (s *Session) show(path string, rev uint64) string {
	s.w.Helper()
	found, err := s.w.Store.Show(s.w.Context(), s.Caller, path, rev)
	s.w.Must(err)
	return s.w.short(found.Entry)
}

func (s *Session) revisions(path string) (revs []uint64) {
	s.w.Helper()
	log, err := s.w.Store.Revisions(s.w.Context(), s.Caller, path, 0)
	s.w.Must(err)
	for _, entry := range log {
		revs = append(revs, entry.Rev)
	}
	return revs
}

func (s *Session) log(path string, limit int) (paths [][]string) {
	s.w.Helper()
	log, err := s.w.Store.Log(s.w.Context(), s.Caller, path, limit)
	s.w.Must(err)
	for _, c := range log {
		paths = append(paths, c.Paths)
	}
	return paths
}

func (s *Session) inverse(n rowstore.Number) Tree {
	s.w.Helper()
	changes, err := s.w.Store.Inverse(s.w.Context(), s.Caller, n)
	s.w.Must(err)
	tree := Tree{}
	for _, c := range changes {
		tree[c.Path] = s.w.short(c.To)
	}
	return tree
}

// Edit commits the numbers from first to last to a path, one by one.
func (s *Session) Edit(path string, first, last int) {
	s.w.Helper()
	for i := first; i <= last; i++ {
		s.Commit(Tree{path: strconv.Itoa(i)})
	}
}

func revisionsCarryTheirCommit(w *World) {
	w.Member("ann").Edit("/orgs/o/a", 1, 2)
	w.days.Add(1)
	bob := w.Member("bob")
	req := bob.Request(Tree{"/orgs/o/a": Gone})
	req.Message, req.Session = "tidy\x00up \xff", "work"
	w.Must(second(bob.Send(req)))

	log, err := w.Store.Revisions(w.Context(), bob.Caller, "/orgs/o/a", 2)
	w.Must(err)
	last := log[0].By
	w.Equal([]string{last.Author, last.Message, last.Session, log[1].By.Author}, []string{"bob", req.Message, "work", "ann"})
	w.Equal([]bool{len(log) == 2, last.Number == 3, last.Time.Equal(w.now()), !log[0].Exists()}, []bool{true, true, true, true})
	w.Equal(bob.show("/orgs/o/a", 1), "1")
	w.Fails(second(w.Store.Show(w.Context(), bob.Caller, "/orgs/o/a", 0)), fault.NotFound, "deletion")
	w.Fails(second(w.Store.Show(w.Context(), bob.Caller, "/orgs/o/a", 4)), fault.NotFound, "newest is 3")
	w.Fails(second(w.Store.Show(w.Context(), bob.Caller, "/user", 0)), fault.Invalid)
	w.Fails(second(w.Store.At(w.Context(), bob.Caller, 4)), fault.NotFound)
}

func logNarrowsToAPath(w *World) {
	ann := w.Member("ann")
	ann.Commit(Tree{"/user/d": Dir, "/user/d/a": "1", "/user/dd": "1"})
	w.Member("bob").Edit("/user/d", 1, 30)
	ann.Commit(Tree{"/orgs/o/a": "1", "/user/d/a": "2"})
	ann.Commit(Tree{"/user/dd": "2"})
	w.Equal(ann.log("/user/d", 0), [][]string{{"/user/d/a"}, {"/user/d", "/user/d/a"}})
	w.Equal(ann.log("/user/d/a", 0), [][]string{{"/user/d/a"}, {"/user/d/a"}})
	w.Equal(ann.log("/orgs", 0), [][]string{{"/orgs/o/a"}})
	w.Equal(ann.log("", 2), [][]string{{"/user/dd"}, {"/orgs/o/a", "/user/d/a"}})
	w.Equal(len(ann.log("/user", 0)), 3)
	for _, path := range []string{"/user/never", "/user/scratch", "/orgs/other", "/host", "/users/bob/d"} {
		w.Fails(second(w.Store.Log(w.Context(), ann.Caller, path, 0)), fault.NotFound)
	}
}

func inverseUndoesACommit(w *World) {
	ann := w.Member("ann")
	before := Tree{"/orgs/o/d": Dir, "/orgs/o/d/a": "1", "/user/a": "1"}
	ann.Commit(before)
	ann.Commit(Tree{"/orgs/o/d": "file", "/orgs/o/d/a": Gone, "/user/a": "2", "/user/new": "1"})
	ann.Commit(Tree{"/user/a": "3"})
	for _, n := range []rowstore.Number{3, 2} {
		changes, err := w.Store.Inverse(w.Context(), ann.Caller, n)
		w.Must(err)
		w.Must(second(ann.Send(rowstore.Request{Caller: ann.Caller, Changes: changes, Strict: true})))
	}
	w.Equal(ann.Tree(), before)
	w.Fails(second(w.Store.Inverse(w.Context(), ann.Caller, 0)), fault.NotFound)
}

func inverseRefusesWhatChangedSince(w *World) {
	ann := w.Member("ann")
	ann.Commit(Tree{"/user/a": "1", "/user/b": "1"})
	ann.Commit(Tree{"/user/d": Dir})
	ann.Commit(Tree{"/user/a": "2", "/user/d/later": "1"})
	w.conflicts(second(w.Store.Inverse(w.Context(), ann.Caller, 1)), "/user/a")
	w.conflicts(second(w.Store.Inverse(w.Context(), ann.Caller, 2)), "/user/d")
	w.Trim(1)
	w.Fails(second(w.Store.Inverse(w.Context(), ann.Caller, 3)), fault.Gone, "/user/a")
}

func (w *World) liveContent() map[string]bool {
	texts := map[string]bool{}
	var refs []content.Ref
	w.Must(w.Store.LiveContent(w.Context(), func(ref content.Ref) { refs = append(refs, ref) }))
	for _, ref := range refs {
		texts[w.short(rowstore.Entry{Kind: rowstore.File, Content: ref})] = true
	}
	return texts
}

func newestRevisionsAreKept(w *World) {
	ann := w.Member("ann")
	ann.Commit(Tree{"/user/calm": "calm"})
	ann.Edit("/user/a", 1, 5)
	w.Equal(w.Trim(0), 0)
	w.Equal(w.Trim(3), 2)
	w.Equal(w.Trim(3), 0)
	w.Equal(ann.revisions("/user/a"), []uint64{5, 4, 3})
	w.Equal(w.liveContent(), map[string]bool{"calm": true, "3": true, "4": true, "5": true})
	w.Fails(second(w.Store.Show(w.Context(), ann.Caller, "/user/a", 2)), fault.Gone)
	for n, kind := range []fault.Kind{"", "", fault.Gone, fault.Gone, "", "", ""} {
		w.Fails(second(w.Store.At(w.Context(), ann.Caller, rowstore.Number(n))), kind)
	}
	w.Must(second(w.Store.At(w.Context(), w.Member("an").Caller, 2)))

	lost := rowstore.View{Snapshot: rowstore.Snapshot{Base: 2}, Rights: ann.View.Rights}
	w.Fails(second(w.Store.List(w.Context(), lost, "/user")), fault.Gone)
}

func deletedPathsExpire(w *World) {
	ann := w.Member("ann")
	ann.Edit("/user/a", 1, 2)
	ann.Commit(Tree{"/user/a": Gone, "/user/old": "old"})
	w.days.Add(89)
	w.Equal(w.Trim(50), 0)
	w.days.Add(2)
	w.Equal(w.Trim(50), 2)
	w.Equal(w.liveContent(), map[string]bool{"old": true})
	again := ann.Commit(Tree{"/user/a": "again"})
	w.Equal(again.Now[0].Rev, uint64(4))
	w.Trim(1)
	w.Equal(ann.inverse(again.Commit), Tree{"/user/a": Gone})
}

func sessionsKeepWhatTheyNeed(w *World) {
	busy := w.Member("ann")
	busy.Commit(Tree{"/user/a": "0", "/user/b": "0"})
	idle := w.Member("ann")
	busy.Edit("/user/a", 1, 3)
	idle.Commit(Tree{"/user/b": Gone, "/user/own": "own"})
	busy.Refresh()
	busy.Edit("/user/own", 1, 3)
	busy.Edit("/user/b", 1, 3)
	w.Trim(1, idle, busy)
	w.Equal(idle.Tree(), Tree{"/user/a": "0", "/user/own": "own"})
	w.Equal(busy.revisions("/user/a"), []uint64{4, 1})
	w.Trim(1, busy)
	w.Equal(busy.revisions("/user/a"), []uint64{4})
}

func trimSparesWhatHappensMeanwhile(w *World) {
	ann := w.Member("ann")
	ann.Edit("/user/a", 1, 3)
	w.Publish()
	var opened, refreshed rowstore.View
	removed, err := w.Store.Trim(w.Context(), rowstore.Retention{Revisions: 1}, func() (_ []rowstore.Snapshot, err error) {
		ann.Edit("/user/a", 4, 4)
		refreshed = ann.View
		ann.Edit("/user/a", 5, 6)
		opened, err = w.Store.At(w.Context(), ann.Caller, 1)
		return nil, err
	})
	w.Must(err)
	w.Equal(removed, 1)
	w.Equal([]Tree{w.tree(opened), w.tree(refreshed)}, []Tree{{"/user/a": "1"}, {"/user/a": "4"}})
}
