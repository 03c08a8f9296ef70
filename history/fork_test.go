package history

import (
	"maps"
	"os"
	"path/filepath"
	"testing"

	"vendofs/fault"
)

func (f *fixture) fork() *fixture {
	dir := filepath.Join(f.t.TempDir(), "history")
	must(f.t, f.ForkTo(dir))
	other := newFixture(f.t, f.opts)
	must(f.t, other.Close())
	other.open(dir, f.opts)
	maps.Copy(other.tree.now, f.tree.now)
	return other
}

func TestForkSharesItsRecordsAndSeesNothingLater(t *testing.T) {
	f := newFixture(t, Options{})
	f.edit("/a", "one")
	f.mark("one", Host)
	child := f.fork()
	f.edit("/a", "two")
	f.mark("two", Host)
	grandchild := child.fork()
	own, err1 := os.Stat(f.path())
	shared, err2 := os.Stat(grandchild.path())
	if err1 != nil || err2 != nil || !os.SameFile(own, shared) {
		t.Fatalf("the log was copied: %v, %v", err1, err2)
	}

	child.restart()
	child.expectIDs("one")
	child.edit("/a", "three")
	child.mark("two", Host)
	child.restart()
	child.rewind("one")
	child.expectTree("/a=one")
	if files, err := os.ReadDir(child.dir); len(files) != 1 {
		t.Errorf("the fork holds %v (%v), want only its own log", files, err)
	}

	f.restart()
	f.expectIDs("one", "two")
	must(t, errOf(f.Reap(nil)))
	must(t, f.Compact())
	grandchild.restart()
	grandchild.expectIDs("one")
}

func TestInheritedRecordsThatAreCutShortAreDamage(t *testing.T) {
	f := newFixture(t, Options{})
	f.edit("/a", "one")
	f.mark("one", Host)
	child := f.fork()
	must(t, os.Truncate(child.path(), child.Size()-1))
	child.restart()
	expectKind(t, errOf(child.Find("one")), fault.Corrupt)
}

func TestForkCopiesRecordsThatCannotBeLinked(t *testing.T) {
	f := newFixture(t, Options{})
	f.edit("/a", "one")
	f.mark("one", Host)
	dir := t.TempDir()
	must(t, os.Mkdir(inheritance(f.Size()).path(dir), 0o700)) // stands for a disk without hard links
	must(t, f.ForkTo(dir))
	must(t, f.Close())
	f.open(dir, f.opts)
	f.expectIDs("one")
}

func TestCheckWritesDamagedInheritedRecordsAnew(t *testing.T) {
	f := newFixture(t, Options{})
	f.edit("/a", "one")
	f.mark("one", Host)
	child := f.fork()
	must(t, os.Truncate(child.path(), child.Size()-1))
	if problems := child.Check(); len(problems) != 1 {
		t.Errorf("got %v", problems)
	}
	child.restart()
	child.expectIDs("one")
}
