package staging

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"vendofs/fault"
	"vendofs/internal/disk"
)

// journalled returns a session with a few unsealed writes, and the path of their segment.
func journalled(t *testing.T) (*user, string) {
	u := newWorld(t).session("a")
	check(t, u.make("/user/d", unix.S_IFDIR|0o755))
	check(t, u.write("/user/d/f", "first"))
	check(t, u.rename("/user/d", "/user/e", 0))
	check(t, u.write("/user/g", "second"))
	return u, segmentPath(u.Session.dir, 0)
}

func TestTornJournalKeepsWhatPrecedesTheTear(t *testing.T) {
	u, path := journalled(t)
	whole, err := os.ReadFile(path)
	check(t, err)
	var seen []string
	for size := range len(whole) + 1 {
		check(t, os.WriteFile(path, whole[:size], 0o600))
		u.crash()
		state := "nothing"
		for _, path := range []string{"/user/d", "/user/d/f", "/user/e/f", "/user/g"} {
			if _, ok := u.live()[path]; ok {
				state = path
			}
		}
		seen = slices.Compact(append(seen, state))
	}
	if want := []string{"nothing", "/user/d", "/user/d/f", "/user/e/f", "/user/g"}; !slices.Equal(seen, want) {
		t.Fatalf("ever longer journals gave %v, want %v", seen, want)
	}
}

func TestDamagedJournalIsKeptAndCanBeSalvaged(t *testing.T) {
	u, path := journalled(t)
	dir := u.Session.dir
	check(t, u.Close())
	data, err := os.ReadFile(path)
	check(t, err)
	data[len(data)-1] ^= 1
	check(t, os.WriteFile(path, data, 0o600))

	if _, err := Open(t.Context(), dir, u.stores); !fault.Is(err, fault.Corrupt) {
		t.Fatalf("Open gave %v", err)
	}
	if problems := Check(t.Context(), dir, u.stores); len(problems) != 1 {
		t.Fatalf("Check gave %v", problems)
	}
	kept, err := Salvage(dir)
	check(t, err)
	if aside, _ := os.ReadFile(kept[0]); !slices.Equal(aside, data) {
		t.Fatal("the damaged journal was not kept whole")
	}
	s, err := Open(t.Context(), dir, u.stores)
	check(t, err)
	u.attach(s)
	if f, g := u.read("/user/e/f"), u.read("/user/g"); f != "first" || g != "" {
		t.Fatalf("salvaged %q and %q", f, g)
	}
}

// Any record that passes its checksum must either replay and seal, or be refused.
func FuzzJournal(f *testing.F) {
	for _, o := range []op{
		{code: opMake, path: "/user/new", kind: 1}, {code: opMake, path: "/user/\x00", kind: 1},
		{code: opRemove, path: "/user/e"}, {code: opRemove, path: "/user"},
		{code: opRename, path: "/user/e", to: "/user/e/x"}, {code: opExchange, path: "/user/e", to: "/user/g"},
		{code: opLink, path: "/user/g", to: "/user/h"}, {code: opLink, path: "/user/g"}, {code: opMake, path: "/user/x", kind: 99},
		{code: opAttr, path: "/user/g", length: 9}, {code: opWrite, path: "/user/g", offset: 3}, {code: opPunch, path: "/user/g", length: 2},
	} {
		var e disk.Encoder
		o.encode(&e)
		f.Add([]byte(e))
	}
	f.Fuzz(func(t *testing.T, record []byte) {
		u, _ := journalled(t)
		_, err := u.journal.current.log.Append(record, nil)
		check(t, err)
		check(t, u.Close())
		s, err := Open(t.Context(), u.Session.dir, u.stores)
		if fault.Is(err, fault.Corrupt) {
			return
		}
		check(t, err)
		u.attach(s)
		for id := range u.nodes {
			_, err := u.tree.Attr(id)
			check(t, err)
		}
		u.status()
	})
}

func FuzzStateRecord(f *testing.F) {
	touched := touch{before: &Version{Entry: newDirectory}}
	f.Add((&delta{basis: &basis{}, paths: []edit{{"/user/a", pathState{now: newDirectory}}}}).encode())
	f.Add((&delta{touched: []touchNote{{"/user/a", touched}}, intent: &intent{paths: []intended{{"/user/a", true}}}}).encode())
	f.Fuzz(func(t *testing.T, record []byte) {
		d, err := decodeDelta(record)
		if err != nil {
			return
		}
		newSealedTree(nil).apply(d)
		again, err := decodeDelta(d.encode())
		if err != nil || len(again.paths) != len(d.paths) || len(again.touched) != len(d.touched) {
			t.Fatalf("%+v came back as %+v, %v", d, again, err)
		}
	})
}

func TestSealedJournalIsRemoved(t *testing.T) {
	u, _ := journalled(t)
	err := u.commit(false)
	check(t, err)
	u.crash()
	if left, _ := filepath.Glob(filepath.Join(u.Session.dir, segmentPrefix+"*")); len(left) > 0 {
		t.Fatalf("left behind: %v", left)
	}
}
