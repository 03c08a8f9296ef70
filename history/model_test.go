package history

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
)

// TestAgainstWholeCopies mixes every operation, and compares with a full copy of the tree for
// each checkpoint.
func TestAgainstWholeCopies(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { runModel(t, rand.New(rand.NewPCG(seed, 0))) })
	}
}

func runModel(t *testing.T, r *rand.Rand) {
	f := newFixture(t, Options{Keep: 1 + r.IntN(5)})
	f.tree.now["/0"], f.tree.now["/1"] = f.file("0"), f.file("pristine")
	copies := map[string]map[string]State{}
	for range 350 {
		ids := f.ids()
		pick := func() string { return ids[r.IntN(len(ids))] }
		switch n := r.IntN(40); {
		case n < 10:
			f.edit(fmt.Sprint("/", r.IntN(6)), fmt.Sprint(r.IntN(3)))
		case n < 18:
			f.tree.set(fmt.Sprint("/", r.IntN(6)), State{}, false)
		case n < 28 || len(ids) == 0:
			copies[f.mark("", Class(r.IntN(3))).ID] = maps.Clone(f.tree.now)
		case n < 32:
			id, before := pick(), maps.Clone(f.tree.now)
			diff, err := f.Since(f.tree, id, nil)
			expectDiff(t, diff, err, copies[id], before)
			copies[f.rewind(id).Undo] = before
			if !maps.Equal(f.tree.now, copies[id]) {
				t.Fatalf("rewound to %v, want %v", f.tree.now, copies[id])
			}
		case n < 35:
			a, b := pick(), pick()
			diff, err := f.Diff(a, b, nil)
			expectDiff(t, diff, err, copies[a], copies[b])
		case n == 35:
			must(t, errOf(f.Reap(slices.DeleteFunc(ids, func(string) bool { return r.IntN(2) == 0 }))))
		case n == 36:
			must(t, errors.Join(f.Compact(), errOf(f.sweep()), errors.Join(f.Check()...)))
		case n == 37:
			f.restart()
		default:
			f.moveOn(r.IntN(4))
		}
		stored, err := peek(f.dir)
		must(t, err)
		if got, want := stored.line.snapshot(), f.line.snapshot(); !reflect.DeepEqual(got, want) {
			t.Fatalf("the log gives\n%v\nand memory has\n%v", got, want)
		}
		for _, id := range f.ids() {
			states, err := f.States(id, nil)
			must(t, err)
			for path, s := range states {
				if s != copies[id][path] {
					t.Fatalf("%s at %s is %v, want %v", path, id, s, copies[id][path])
				}
			}
		}
	}
}

// moveOn goes on in a copy of the scope, made in one of four ways.
func (f *fixture) moveOn(way int) {
	old, dir := f.Scope, filepath.Join(f.t.TempDir(), "history")
	switch way {
	case 0:
		must(f.t, old.CopyTo(dir))
	case 3:
		must(f.t, old.ForkTo(dir))
	}
	f.open(dir, old.opts)
	switch way {
	case 1:
		must(f.t, f.Adopt(old))
	case 2:
		var archive bytes.Buffer
		must(f.t, errors.Join(old.Export(&archive), f.Import(&archive)))
	}
	must(f.t, old.Close())
}

func expectDiff(t *testing.T, got []Difference, err error, from, to map[string]State) {
	t.Helper()
	var want []Difference
	for i := range 6 {
		if path := fmt.Sprint("/", i); from[path] != to[path] {
			want = append(want, Difference{path, from[path], to[path]})
		}
	}
	if err != nil || !slices.Equal(got, want) {
		t.Fatalf("the diff is %v, %v; want %v", got, err, want)
	}
}
