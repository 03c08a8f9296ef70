package bolt_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"vendofs/fault"
	"vendofs/rowstore"
	"vendofs/rowstore/bolt"
	"vendofs/rowstore/conformance"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func tempFile(t testing.TB) string { return filepath.Join(t.TempDir(), "rows.db") }

func TestConformance(t *testing.T) {
	conformance.Run(t, func(t *testing.T) rowstore.Backend { return must(bolt.Open(tempFile(t))) })
}

func links(n int, target string) conformance.Tree {
	tree := conformance.Tree{}
	for i := range n {
		tree["/user/"+strconv.Itoa(i)] = target
	}
	return tree
}

// use opens the file for the length of a subtest.
func use(t *testing.T, path string, run func(*conformance.World)) {
	t.Helper()
	if !t.Run("open", func(t *testing.T) { run(conformance.NewWorld(t, must(bolt.Open(path)))) }) {
		t.FailNow()
	}
}

func TestNothingToLandWritesNothing(t *testing.T) {
	path := tempFile(t)
	use(t, path, func(w *conformance.World) {
		ann, bob := w.Member("ann"), w.Member("bob")
		ann.Commit(conformance.Tree{"/orgs/o/a": "1"})
		before := must(os.ReadFile(path))
		bob.Commit(conformance.Tree{"/orgs/o/a": "1"})
		_, err := bob.Send(bob.Request(conformance.Tree{"/orgs/o/a": "2"}))
		w.Fails(err, fault.Conflict)
		must(w.Store.At(t.Context(), w.Member("cy").Caller, 1))
		w.Trim(1)
		w.Equal(bytes.Equal(must(os.ReadFile(path)), before), true)
	})
}

func TestSecondOpenIsRefused(t *testing.T) {
	path := tempFile(t)
	use(t, path, func(w *conformance.World) { w.Fails(bolt.Compact(path), fault.Busy, path) })
}

func TestBackupAndCompactKeepEverything(t *testing.T) {
	path, backup := tempFile(t), tempFile(t)
	use(t, path, func(w *conformance.World) {
		ann := w.Member("ann")
		for i := range 10 {
			ann.Commit(links(1000, "-> "+strconv.Itoa(i)))
		}
		w.Trim(1)
		w.Must(w.Backend.(*bolt.DB).Backup(backup))
		ann.Commit(conformance.Tree{"/user/after": "-> x"})
	})
	before := must(os.Stat(backup)).Size()
	if err := bolt.Compact(backup); err != nil {
		t.Fatal(err)
	}
	if after := must(os.Stat(backup)).Size(); after > before/2 {
		t.Errorf("compacting took the file from %d to %d bytes", before, after)
	}
	use(t, backup, func(w *conformance.World) { w.Equal(w.Member("ann").Tree(), links(1000, "-> 9")) })
}

func TestOtherFileIsRefusedUntouched(t *testing.T) {
	for _, lines := range []int{0, 1, 2000} {
		path, text := tempFile(t), bytes.Repeat([]byte("not a database\n"), lines)
		if err := os.WriteFile(path, text, 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := bolt.Open(path); !fault.Is(err, fault.Corrupt) || !bytes.Equal(must(os.ReadFile(path)), text) {
			t.Errorf("%d lines: got %v, want a corrupt error and the file as it was", lines, err)
		}
	}
}
