package history

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"vendofs/content"
	"vendofs/fault"
	"vendofs/internal/disk/disktest"
)

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

// restartWith opens the scope on other bytes.
func (f *fixture) restartWith(log []byte) {
	f.t.Helper()
	must(f.t, os.WriteFile(f.path(), log, 0o600))
	f.restart()
}

func flipped(data []byte, at int) []byte {
	data = bytes.Clone(data)
	data[at] ^= 1
	return data
}

// damageContent flips a bit of some stored text, in the store whose directory is given.
func damageContent(t testing.TB, dir, text string) {
	t.Helper()
	packs, _ := filepath.Glob(filepath.Join(dir, "*.pack"))
	data := readFile(t, packs[0])
	must(t, os.WriteFile(packs[0], flipped(data, bytes.Index(data, []byte(text))), 0o600))
}

func storeIn(t testing.TB, dir string) *content.Store {
	store, err := content.Open(dir, content.Options{})
	must(t, err)
	t.Cleanup(func() { must(t, store.Close()) })
	return store
}

const logHeader = 12

func TestDamageAnywhereIsNeverNoHistory(t *testing.T) {
	f := newFixture(t, Options{})
	f.steps("one", "two")
	sound := readFile(t, f.path())
	for at := range sound {
		for _, log := range [][]byte{sound[:at], flipped(sound, max(at, logHeader))} {
			f.restartWith(log)
			if list, damage := f.List(); len(list) != 0 || len(damage) != 1 || len(Damage(f.dir)) != 1 || len(f.Check()) != 1 {
				t.Fatalf("with damage at byte %d: %v, %v", at, list, damage)
			}
			expectKind(t, errOf(f.Rewind(f.tree, RewindRequest{ID: "one"})), fault.Corrupt)
			expectKind(t, Live(f.dir, func(content.Ref) {}), fault.Corrupt)
			if len(log) >= logHeader && !bytes.Equal(readFile(t, f.path()), log) {
				t.Fatal("reading a damaged log changed it")
			}
		}
	}
	f.restartWith(sound)
	f.expectIDs("one", "two")
}

func TestCheckpointCutByACrashIsWhollyThereOrAbsent(t *testing.T) {
	f := newFixture(t, Options{Keep: 2})
	f.steps("one", "two")
	before := readFile(t, f.path())
	f.edit("/b", "b")
	f.edit("/a", "three")
	touched := f.tree.touched
	f.mark("three", Host)
	after := readFile(t, f.path())
	for n := len(before); n <= len(after); n++ {
		f.restartWith(slices.Concat(before, after[len(before):n]))
		if ids := f.ids(); len(f.Damage()) > 0 || !slices.Contains(ids, "two") {
			t.Fatalf("cut at %d: %v, %v", n, ids, f.Damage())
		}
		f.tree.touched = touched
		diff, err := f.Since(f.tree, "two", nil)
		if err != nil || len(diff) != 2 {
			t.Fatalf("cut at %d: the present differs by %v, %v", n, diff, err)
		}
		if diff, err := f.Since(f.tree, "three", nil); len(diff) != 0 || err != nil && !fault.Is(err, fault.NotFound) {
			t.Fatalf("cut at %d: the new checkpoint differs by %v, %v", n, diff, err)
		}
	}
}

func TestDamagedScopeGoesOnUntrimmedAndSaysSo(t *testing.T) {
	var log strings.Builder
	f := newFixture(t, Options{Keep: 1, Log: slog.New(slog.NewTextHandler(&log, nil))})
	f.steps("reaped", "one")
	f.edit("/b", "b")
	at := int(f.Size())
	f.steps("two")
	damaged := flipped(readFile(t, f.path()), at+1)
	if f.restartWith(damaged); !strings.Contains(log.String(), "damaged") {
		t.Fatalf("the log has %q", log.String())
	}
	var made []string
	for i := range 3 {
		m := f.mark("", Host)
		expectKind(t, m.Untrimmed, fault.Corrupt)
		made = append(made, m.ID)
		f.edit("/a", fmt.Sprint(i))
		f.edit("/b", fmt.Sprint(i))
		expectKind(t, errOf(f.try("two")), fault.Corrupt)
		expectKind(t, errOf(f.Reap(nil)), fault.Corrupt)
		expectKind(t, errOf(f.sweep()), fault.Corrupt)
		expectKind(t, f.Export(io.Discard), fault.Corrupt)
		expectKind(t, newFixture(t, f.opts).Adopt(f.Scope), fault.Corrupt)
		f.moveOn(i % 2 * 3)
	}
	f.expectIDs(made...)
	f.rewind(made[0])
	f.expectTree("/a=two /b=b")
	if n := strings.Count(log.String(), "not trimmed"); n != 4 {
		t.Fatalf("%d of 4 passes said that they trimmed nothing", n)
	}

	if !bytes.Equal(readFile(t, f.aside[0]), damaged) || !strings.Contains(f.Damage()[0].Error(), f.aside[0]) {
		t.Fatalf("the damaged log was not kept and named: %v", f.Damage())
	}
	must(t, os.Remove(f.aside[0]))
	must(t, errors.Join(f.mark("named", Host).Untrimmed, errOf(f.sweep())))
	expectKind(t, errOf(f.try("reaped")), fault.Gone)
	expectKind(t, errOf(f.try("one")), fault.Gone)
}

func TestOpenScopeMendsALogThatCheckFoundDamaged(t *testing.T) {
	for _, damage := range []func(path string) error{os.Remove, func(path string) error { return os.Truncate(path, 30) }} {
		f := newFixture(t, Options{})
		f.steps("one")
		must(t, damage(f.path()))
		expectKind(t, errors.Join(f.Check()...), fault.Corrupt)
		must(t, errors.Join(f.Check()...))
		f.restart()
		f.expectIDs("one")
	}
}

func TestCopyOfAnOpenScopeLeavesLaterDamageBehind(t *testing.T) {
	for name, harm := range map[string]func([]byte) []byte{
		"flipped": func(log []byte) []byte { return flipped(log, len(log)-1) },
		"emptied": func([]byte) []byte { return nil },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, Options{})
			f.steps("a", "b")
			must(t, os.WriteFile(f.path(), harm(readFile(t, f.path())), 0o600))
			f.moveOn(0)
			f.expectIDs("a", "b")
			if damage := f.Damage(); len(damage) > 0 {
				t.Errorf("the copy is damaged: %v", damage)
			}
		})
	}
}

func TestRewindOverDamagedContentFailsWhole(t *testing.T) {
	for _, padding := range []string{"", strings.Repeat("x", content.ChunkSize)} {
		dir := t.TempDir()
		f := newFixture(t, Options{Content: storeIn(t, dir)})
		f.edit("/b", padding+"precious")
		f.steps("one")
		f.edit("/b", padding+"later")
		f.steps("two")
		damageContent(t, dir, "precious")
		_, rewound := f.Rewind(f.tree, RewindRequest{ID: "one"})
		for _, err := range []error{rewound, f.Restorable("one"), f.Export(io.Discard), errors.Join(f.Check()...), errors.Join(Check(f.dir, f.opts.Content)...)} {
			if expectKind(t, err, fault.Corrupt); fault.PathOf(err) != "/b" {
				t.Fatalf("%v does not name the path", err)
			}
		}
		f.expectIDs("one", "two")
		f.expectTree("/a=two /b=" + padding + "later")
		must(t, f.Restorable("two"))
	}
}

func TestDiskFullAtEveryPointOfACheckpoint(t *testing.T) {
	if !disktest.OwnProcess(t) {
		return
	}
	store, untrimmed := newStore(t), 0
	for room := int64(0); ; room += 5 {
		f := newFixture(t, Options{Keep: 1, Content: store})
		f.steps("one")
		f.edit("/a", "two")
		f.edit("/b", "two")
		var made Made
		var err error
		disktest.WithFileLimit(t, f.Size()+room, func() {
			made, err = f.try("two")
			must(t, f.Live(func(content.Ref) {}))
		})
		if err != nil {
			f.expectIDs("one")
			expectKind(t, errOf(f.try("two")), fault.Conflict)
			made = f.mark("three", Host)
		}
		f.restart()
		f.edit("/b", "later")
		f.rewind(made.ID)
		f.expectTree("/a=two /b=two")
		if made.Untrimmed != nil {
			untrimmed++
		} else if err == nil {
			break
		}
	}
	if untrimmed == 0 {
		t.Fatal("no checkpoint outlived the failure of its trimming")
	}
}
