package conformance

import (
	"context"
	"maps"
	"strconv"
	"strings"
	"time"

	"vendofs/content"
	"vendofs/fault"
	"vendofs/mounts"
	"vendofs/rowstore"
)

func readTests() []test {
	return []test{
		{"SessionSeesItsBaseAndItsOwnCommits", sessionSeesItsBaseAndItsOwnCommits},
		{"DiffGoesBothWays", diffGoesBothWays},
		{"LongestPathsWork", longestPathsWork},
		{"LargeCommitIsWhole", largeCommitIsWhole},
		{"WatchResumesFromACursor", watchResumesFromACursor},
		{"DamagedRowIsNamed", damagedRowIsNamed},
		{"CheckFindsMissingRecords", checkFindsMissingRecords},
	}
}

func (s *Session) behind() int {
	s.w.Helper()
	n, err := s.w.Store.Behind(s.w.Context(), s.Caller, s.View.Snapshot)
	s.w.Must(err)
	return n
}

func sessionSeesItsBaseAndItsOwnCommits(w *World) {
	w.Member("ann").Commit(Tree{"/orgs/o/a": "1", "/orgs/o/b": "1", "/orgs/o/c": "1"})
	ann, bob := w.Member("ann"), w.Member("bob")
	for i := range 20 {
		bob.Commit(Tree{"/orgs/o/a": "bob" + strconv.Itoa(i), "/orgs/o/b": Gone, "/orgs/o/new": "bob"})
	}
	bob.Commit(Tree{"/user/private": "bob"})
	ann.Commit(Tree{"/orgs/o/c": Gone, "/orgs/o/mine": "1"})
	ann.Commit(Tree{"/orgs/o/mine": "2"})
	w.Equal(ann.Tree(), Tree{"/orgs/o/a": "1", "/orgs/o/b": "1", "/orgs/o/mine": "2"})
	w.Equal(ann.behind(), 20)
	w.Equal(ann.Refresh(), Tree{"/orgs/o/a": "bob19", "/orgs/o/b": Gone, "/orgs/o/new": "bob"})
	w.Equal(ann.behind(), 0)
}

func diffGoesBothWays(w *World) {
	ann := w.Member("ann")
	ann.Commit(Tree{"/user/a": "1", "/user/same": "1"})
	old := ann.View
	ann.Commit(Tree{"/user/a": "2", "/user/brief": "1", "/user/new": "1", "/orgs/o/a": "1"})
	ann.Commit(Tree{"/user/brief": Gone})
	w.Equal(w.diff(old, ann.View), Tree{"/orgs/o/a": "1", "/user/a": "2", "/user/new": "1"})
	w.Equal(w.diff(ann.View, old), Tree{"/orgs/o/a": Gone, "/user/a": "1", "/user/new": Gone})
	w.Equal(w.diff(old, w.As(mounts.Identity{User: "ann"}).View), Tree{"/user/a": "2", "/user/new": "1"})
}

func longestPathsWork(w *World) {
	ann := w.As(mounts.Identity{User: strings.Repeat("u", mounts.MaxName)})
	tree, dir := Tree{}, mounts.UserRoot
	for i := 0; len(dir)+2+mounts.MaxName < mounts.MaxPath; i++ {
		tree[dir+"/"+strings.Repeat("\xff", mounts.MaxName)] = "1"
		dir += "/" + strings.Repeat(string(rune('a'+i%26)), 100)
		tree[dir] = Dir
	}
	deepest := dir + "/" + strings.Repeat("z", mounts.MaxPath-len(dir)-1)
	tree[deepest] = "1"
	ann.Commit(tree)
	old := ann.View
	ann.Commit(Tree{deepest: "2"})
	w.Equal(w.tree(old), tree)
	w.Equal(w.diff(old, ann.View), Tree{deepest: "2"})
	w.Equal(w.Trim(1), 1)
}

func largeCommitIsWhole(w *World) {
	const files = 2500
	ann := w.Member("ann")
	empty := ann.View
	tree, removal := Tree{}, Tree{}
	for i := range files {
		path := "/user/" + strconv.Itoa(i)
		tree[path], removal[path] = "-> "+strconv.Itoa(i), Gone
	}
	ann.Commit(tree)
	full := ann.View
	ann.Commit(removal)
	w.Equal(maps.Equal(w.tree(full), tree), true)
	w.Equal(maps.Equal(w.diff(empty, full), tree), true)
	w.Equal(ann.Tree(), Tree{})
	w.Equal(w.Trim(1), files)
}

func watchResumesFromACursor(w *World) {
	ann, bob := w.Member("ann"), w.Member("bob")
	bob.Commit(Tree{"/orgs/o/before": "1"})
	cursor := w.Head()
	bob.Commit(Tree{"/orgs/o/missed": "1", "/user/private": "1"})

	events := w.Follow(&ann.Caller, cursor)
	w.paths((<-events).Paths, "/orgs/o/missed")
	bob.Commit(Tree{"/user/private": "2"})
	bob.Commit(Tree{"/orgs/o/live": "1"})
	live := <-events
	w.paths(live.Paths, "/orgs/o/live")
	w.Equal(live.Number, w.Head())

	all, next, err := w.Store.Since(w.Context(), nil, cursor)
	w.Must(err)
	w.Equal([]int{len(all), int(next)}, []int{3, int(w.Head())})
	w.paths(all[0].Paths, "/orgs/o/missed", "/user/private")
	_, _, err = w.Store.Since(w.Context(), nil, next+1)
	w.Fails(err, fault.NotFound)
}

// Follow yields the commits after a cursor for up to a minute. It looks again only when the store
// announces a change, so a missed announcement shows as a missing commit.
func (w *World) Follow(c *rowstore.Caller, cursor rowstore.Number) <-chan rowstore.Commit {
	ctx, cancel := context.WithTimeout(w.Context(), time.Minute)
	events, ended := make(chan rowstore.Commit, 64), make(chan struct{})
	w.Cleanup(func() { cancel(); <-ended })
	go func() {
		defer close(ended)
		defer close(events)
		for ctx.Err() == nil {
			changed := w.Store.Changed()
			commits, next, _ := w.Store.Since(ctx, c, cursor) // an outage ends with an announcement
			for _, commit := range commits {
				events <- commit
			}
			if next == cursor {
				select {
				case <-changed:
				case <-ctx.Done():
				}
			}
			cursor = next
		}
	}()
	return events
}

// stored returns the last record whose key starts with prefix and ends with word.
func (w *World) stored(prefix, word string) (found rowstore.Record) {
	w.Helper()
	w.Must(w.Backend.View(w.Context(), func(r rowstore.Reader) error {
		all, err := r.Scan([]rowstore.Range{{From: prefix, To: prefix + "\xff"}}, rowstore.Order{})
		w.Must(err)
		for _, rec := range all[0] {
			if strings.HasSuffix(rec.Key, word) {
				found = rowstore.Record{Key: rec.Key, Value: []byte(string(rec.Value))}
			}
		}
		return nil
	}))
	return found
}

func (w *World) problems() (paths []string) {
	for _, err := range w.Store.Check(w.Context()) {
		w.Fails(err, fault.Corrupt)
		paths = append(paths, fault.PathOf(err))
	}
	return paths
}

func damagedRowIsNamed(w *World) {
	ann := w.Member("ann")
	ann.Commit(Tree{"/orgs/o/sound": "1", "/user/hurt": "1"})
	sound := w.stored("r", "hurt")
	for i := range sound.Value {
		hurt := []byte(string(sound.Value))
		hurt[i] ^= 1
		w.Write(rowstore.Record{Key: sound.Key, Value: hurt})
		w.Fails(second(w.Store.Get(w.Context(), ann.View, "/user/hurt")), fault.Corrupt, "/user/hurt")
	}
	w.Fails(second(w.Store.List(w.Context(), ann.View, "/user")), fault.Corrupt, "/user/hurt")
	w.Fails(w.Store.LiveContent(w.Context(), func(content.Ref) {}), fault.Corrupt)
	w.paths(w.problems(), "/user/hurt")
	w.Equal(w.Member("bob").Tree(), Tree{"/orgs/o/sound": "1"})
	w.Write(sound)
}

func checkFindsMissingRecords(w *World) {
	ann := w.Member("ann")
	ann.Commit(Tree{"/user/dir": Dir, "/user/dir/a": "1"})
	ann.Commit(Tree{"/user/dir/a": "2"})
	for _, loss := range []struct {
		prefix, word string
		blamed       []string
	}{
		{"r", "dir", []string{"/user/dir/a"}},
		{"e", "a", []string{"/user/dir/a"}},
		{"c", "\x02", []string{"", "/user/dir/a"}},
		{"l", "", []string{""}},
		{"h", "", []string{""}},
	} {
		rec := w.stored(loss.prefix, loss.word)
		w.Write(rowstore.Record{Key: rec.Key})
		w.Equal(w.problems(), loss.blamed)
		w.Write(rec)
	}
}
