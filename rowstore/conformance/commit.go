package conformance

import (
	"strconv"
	"strings"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"vendofs/fault"
	"vendofs/mounts"
	"vendofs/rowstore"
)

func commitTests() []test {
	return []test{
		{"OwnersShareNothing", ownersShareNothing},
		{"ConflictLandsNothing", conflictLandsNothing},
		{"EveryRaceConflictsInAnOrg", everyRaceConflictsInAnOrg},
		{"EqualResultsDoNotConflict", equalResultsDoNotConflict},
		{"OnlyDifferencesAreWritten", onlyDifferencesAreWritten},
		{"RevisionsNeverRepeat", revisionsNeverRepeat},
		{"LastWriteWinsUnderUser", lastWriteWinsUnderUser},
		{"OversizedFileFailsTheCommit", oversizedFileFailsTheCommit},
		{"MalformedChangesAreRefused", malformedChangesAreRefused},
		{"RequestLandsOnce", requestLandsOnce},
		{"FindFencesALostRequest", findFencesALostRequest},
		{"RacingIncrementsAllCount", racingIncrementsAllCount},
	}
}

func ownersShareNothing(w *World) {
	w.Member("o").Commit(Tree{"/user/a": "user o", "/orgs/o/a": "org o"})
	w.As(mounts.Identity{User: "oo", Orgs: []string{"oo"}}).Commit(Tree{"/user/a": "user oo", "/orgs/oo/a": "org oo"})
	w.Equal(w.Member("o").Tree(), Tree{"/user/a": "user o", "/orgs/o/a": "org o"})
	w.Equal(w.Member("ann").Tree(), Tree{"/orgs/o/a": "org o"})

	outsider := w.As(mounts.Identity{User: "eve"})
	rows, err := w.Store.List(w.Context(), outsider.View, "/orgs/o")
	w.Must(err)
	w.Equal(len(rows), 0)
	got, err := w.Store.Get(w.Context(), outsider.View, "/orgs/o/a", "/users/o/a", "/user/a")
	w.Must(err)
	w.Equal(got, make([]rowstore.Revision, 3))
	w.Fails(outsider.try(Tree{"/orgs/o/b": "x"}), fault.NotFound)
	w.Fails(outsider.try(Tree{"/users/o/a": "x"}), fault.Forbidden)
}

func conflictLandsNothing(w *World) {
	w.Member("ann").Commit(Tree{"/orgs/o/a": "1", "/orgs/o/b": "1", "/orgs/o/c": "1"})
	ann, bob := w.Member("ann"), w.Member("bob")
	bob.Commit(Tree{"/orgs/o/a": "bob", "/orgs/o/c": "bob"})
	req := ann.Request(Tree{"/orgs/o/a": Gone, "/orgs/o/b": "ann", "/orgs/o/c": "ann", "/user/a": "1"})
	w.conflicts(ann.refused(req), "/orgs/o/a", "/orgs/o/c")
	foreseen, err := w.Store.Conflicts(w.Context(), ann.Caller, req.Changes, false)
	w.Must(err)
	w.paths(foreseen, "/orgs/o/a", "/orgs/o/c")
	w.Equal(w.Member("ann").Tree(), Tree{"/orgs/o/a": "bob", "/orgs/o/b": "1", "/orgs/o/c": "bob"})
}

func everyRaceConflictsInAnOrg(w *World) {
	for i, race := range []struct {
		before string
		theirs []string
		mine   string
	}{
		{"old", []string{"theirs"}, "mine"},
		{"old", []string{"theirs"}, Gone},
		{"old", []string{Gone}, "mine"},
		{Gone, []string{"theirs"}, "mine"},
		{"old", []string{"theirs", "old"}, "mine"},
		{"old", []string{Gone, "old"}, "mine"},
		{"-> old", []string{"-> theirs"}, "-> mine"},
		{Gone, []string{"theirs"}, Dir},
	} {
		path := "/orgs/o/" + strconv.Itoa(i)
		w.Member("ann").Commit(Tree{path: race.before})
		ann, bob := w.Member("ann"), w.Member("bob")
		for _, text := range race.theirs {
			bob.Commit(Tree{path: text})
		}
		w.conflicts(ann.try(Tree{path: race.mine}), path)
	}
}

func equalResultsDoNotConflict(w *World) {
	w.Member("ann").Commit(Tree{"/orgs/o/edited": "1", "/orgs/o/removed": "1"})
	ann, bob := w.Member("ann"), w.Member("bob")
	same := Tree{"/orgs/o/d": Dir, "/orgs/o/edited": "2", "/orgs/o/removed": Gone}
	theirs := bob.Commit(same)
	bob.Commit(Tree{"/orgs/o/new": "brief"})
	bob.Commit(Tree{"/orgs/o/new": Gone})

	req := ann.Request(same)
	req.Changes[0].To.Mode = 0o700
	mine, err := ann.Send(req)
	w.Must(err)
	w.Equal(mine, rowstore.Result{Now: theirs.Now})
	w.paths(ann.Commit(Tree{"/orgs/o/d": Dir, "/orgs/o/d/x": "1", "/orgs/o/new": "1"}).Changed, "/orgs/o/d/x", "/orgs/o/new")
}

func onlyDifferencesAreWritten(w *World) {
	ann := w.Member("ann")
	first := ann.Commit(Tree{"/user/d": Dir, "/user/mode": "1", "/user/touched": "1"})
	req := ann.Request(Tree{"/user/d/child": "1", "/user/mode": "1", "/user/never": Gone, "/user/touched": "1"})
	req.Changes[1].To.Mode = 0o755
	req.Changes[3].To.Mtime, req.Changes[3].To.Ino = 99, 7
	result, err := ann.Send(req)
	w.Must(err)
	w.paths(result.Changed, "/user/d/child", "/user/mode")
	got, err := w.Store.Get(w.Context(), ann.View, "/user/d", "/user/touched")
	w.Must(err)
	w.Equal(got, []rowstore.Revision{first.Now[0].Revision, first.Now[2].Revision})

	// The same bytes, written by a session that is behind, must not undo a newer edit.
	stale := w.Member("ann")
	ann.Commit(Tree{"/user/touched": "2"})
	head := w.Head()
	w.Equal(stale.Commit(Tree{"/user/touched": "1"}).Commit, rowstore.Number(0))
	w.Equal(stale.Commit(Tree{}).Commit, rowstore.Number(0))
	w.Equal(w.Head(), head)
}

func revisionsNeverRepeat(w *World) {
	for i, text := range []string{"a", Gone, Dir, Gone, "-> x", "b"} {
		s := w.Member("ann")
		req := s.Request(Tree{"/orgs/o/a": text})
		if !req.Changes[0].From.Exists() {
			req.Changes[0].From = rowstore.Revision{}
		}
		result, err := s.Send(req)
		w.Must(err)
		w.Equal(result.Now, []rowstore.Row{{Path: "/orgs/o/a", Revision: rowstore.Revision{
			Rev: uint64(i + 1), Commit: rowstore.Number(i + 1), Entry: w.entry(text),
		}}})
	}
}

func lastWriteWinsUnderUser(w *World) {
	w.Member("ann").Commit(Tree{"/user/a": "1", "/user/b": "1", "/user/c": "1", "/user/d": "1"})
	early, late := w.Member("ann"), w.Member("ann")
	early.Commit(Tree{"/user/a": "early", "/user/b": "early", "/user/c": Gone})
	req := late.Request(Tree{"/user/a": "late", "/user/b": Gone, "/user/c": "late", "/user/d": "late"})

	strict, approved := req, req
	strict.Strict, approved.Approved = true, true
	w.conflicts(late.refused(strict), "/user/a", "/user/b", "/user/c")
	w.conflicts(late.refused(approved), "/user/a", "/user/b", "/user/c")
	for strict, count := range map[bool]int{false: 0, true: 3} {
		paths, err := w.Store.Conflicts(w.Context(), late.Caller, req.Changes, strict)
		w.Must(err)
		w.Equal(len(paths), count)
	}

	result, err := late.Send(req)
	w.Must(err)
	w.paths(result.Overwrote, "/user/a", "/user/b", "/user/c")
	w.Equal(w.Member("ann").Tree(), Tree{"/user/a": "late", "/user/c": "late", "/user/d": "late"})
	w.Equal(late.show("/user/a", 2), "early")
}

func oversizedFileFailsTheCommit(w *World) {
	ann := w.Member("ann")
	largest := strings.Repeat("x", maxFileSize)
	err := ann.try(Tree{"/user/a": "1", "/user/big": largest + "x"})
	w.Fails(err, fault.TooLarge, "4.0 MiB")
	w.Equal(fault.PathOf(err), "/user/big")
	w.Fails(ann.try(Tree{"/orgs/o/apps/hidden/big": largest + "x"}), fault.NotFound)
	ann.Commit(Tree{"/user/big": largest})
}

func malformedChangesAreRefused(w *World) {
	ann := w.Member("ann")
	file := w.entry("1")
	for kind, sets := range map[fault.Kind][]rowstore.ChangeSet{
		fault.Invalid: {
			{{Path: "/user/b", To: file}, {Path: "/user/a", To: file}},
			{{Path: "/user/a", To: file}, {Path: "/user/a", To: file}},
			{{Path: "/user/a", To: file}, {Path: "/user/a/x", To: file}},
			{{Path: "/user/../orgs/other/a", To: file}},
			{{Path: "/user/a\x00b", To: file}},
			{{Path: "user/a", To: file}},
			{{Path: "/user/scratch/a", To: file}},
			{{Path: "/user/pipe", To: rowstore.Entry{Kind: rowstore.FIFO}}},
		},
		fault.TooLarge:  {{{Path: "/user/" + strings.Repeat("n", mounts.MaxName+1), To: file}}},
		fault.Forbidden: {{{Path: "/host/a", To: file}}, {{Path: "/orgs/o", To: file}}, {{Path: "/a", To: file}}},
	} {
		for _, changes := range sets {
			w.Fails(ann.refused(rowstore.Request{Caller: ann.Caller, Changes: changes}), kind)
		}
	}
}

func (w *World) find(id uuid.UUID) rowstore.Number {
	w.Helper()
	n, err := w.Store.Find(w.Context(), id)
	w.Must(err)
	return n
}

func requestLandsOnce(w *World) {
	ann := w.Member("ann")
	req := ann.Request(Tree{"/user/a": "1"})
	req.ID = uuid.New()
	result, err := ann.Send(req)
	w.Must(err)
	ann.Commit(Tree{"/user/a": "2"})
	w.Fails(second(ann.Send(req)), fault.Exists)
	w.Equal(w.find(req.ID), result.Commit)
	w.Equal(w.find(req.ID), result.Commit)
	w.Equal(w.Member("ann").Tree(), Tree{"/user/a": "2"})
}

func findFencesALostRequest(w *World) {
	ann := w.Member("ann")
	req := ann.Request(Tree{"/user/a": "1"})
	req.ID = uuid.New()
	w.Equal(w.find(req.ID), rowstore.Number(0))
	w.Fails(second(ann.Send(req)), fault.Exists)
	w.Equal(w.Head(), rowstore.Number(0))
}

// Increment adds one to the number in each of the files, in one commit, and retries on a conflict.
func (s *Session) Increment(paths ...string) error {
	for {
		s.Refresh()
		now, err := s.w.Store.Get(s.w.Context(), s.View, paths...)
		if err != nil {
			return err
		}
		// Its name goes in too: two sessions that wrote the same bytes would not conflict.
		edits := Tree{}
		for i, path := range paths {
			count, _, _ := strings.Cut(s.w.short(now[i].Entry), " ")
			n, err := strconv.Atoi(count)
			if err != nil {
				return err
			}
			edits[path] = strconv.Itoa(n+1) + " " + s.Caller.User
		}
		if _, err := s.Send(s.Request(edits)); !fault.Is(err, fault.Conflict) {
			return err
		}
	}
}

func racingIncrementsAllCount(w *World) {
	const sessions, each = 8, 8
	w.Member("ann").Commit(Tree{"/orgs/o/a": "0", "/orgs/o/b": "0"})
	var group errgroup.Group
	for i := range sessions {
		s := w.Member(strconv.Itoa(i))
		group.Go(func() (err error) {
			for n := 0; n < each && err == nil; n++ {
				err = s.Increment("/orgs/o/a", "/orgs/o/b")
			}
			return err
		})
	}
	w.Must(group.Wait())
	tree := w.Member("ann").Tree()
	w.Equal(strings.Fields(tree["/orgs/o/a"])[0], strconv.Itoa(sessions*each))
	w.Equal(tree["/orgs/o/b"], tree["/orgs/o/a"])
	w.Equal(w.Head(), rowstore.Number(sessions*each+1))
}
