package staging

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"vendofs/fault"
	"vendofs/mounts"
	"vendofs/rowstore"
)

// Sessions race over a handful of names, so that every shape of conflict comes up.
func TestRacingSessionsKeepTheirInvariants(t *testing.T) {
	seeds := []uint64{2104, 3329} // a discard below a directory that both sides made
	for seed := range uint64(modelSeeds) {
		seeds = append(seeds, seed)
	}
	for _, seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			w, rng := newWorld(t), rand.New(rand.NewPCG(seed, 0))
			racers := []*racer{{user: w.session("a")}, {user: w.session("b")}}
			for range 250 {
				r := racers[rng.IntN(len(racers))]
				r.rng, r.ignoring = rng, seed%3 == 0
				if rng.IntN(3) > 0 {
					r.edit()
				} else {
					r.turn()
					r.checkInvariants()
				}
			}
		})
	}
}

type racer struct {
	*user
	rng      *rand.Rand
	ignoring bool
}

func (r *racer) note(format string, args ...any) {
	r.Logf(r.Session.dir[len(r.world.dir):]+": "+format, args...)
}

func (r *racer) path() string {
	path := roots[r.rng.IntN(len(roots))]
	for range 1 + r.rng.IntN(3) {
		path += "/" + string(rune('a'+r.rng.IntN(2)))
	}
	return path
}

// edit makes a change that may well be refused.
func (r *racer) edit() {
	path, other := r.path(), r.path()
	var err error
	kind := r.rng.IntN(12)
	switch kind {
	case 0, 1, 2:
		err = r.write(path, fmt.Sprintf("%d\n-\n-\n-\n%d\n", r.rng.IntN(2), r.rng.IntN(3)))
	case 3, 4:
		err = r.make(path, unix.S_IFDIR|0o755)
	case 5:
		if r.id(path) != 0 {
			err = r.removeAll(path)
		}
	case 6:
		err = r.rename(path, other, uint32(r.rng.IntN(2)*unix.RENAME_EXCHANGE))
	case 7:
		_, err = r.tree.SetAttr(r.id(path), AttrChange{Mode: Optional[uint32]{0o700 + uint32(r.rng.IntN(2))*0o55, true}})
	case 8:
		dir, name := mounts.Split(other)
		_, err = r.tree.Link(r.id(path), r.id(dir), name)
	case 9:
		_, err = r.WriteFile(r.Context(), path, strings.NewReader("more\n"), WriteOptions{Append: true})
	case 10:
		err = r.Move(r.Context(), path, other)
	case 11:
		if r.ignoring && r.rng.IntN(2) == 0 {
			err = r.write(mounts.Join(mounts.Parent(path), ignoreName), []string{"a\n", "b/\n", ""}[r.rng.IntN(3)])
		} else if r.ignoring {
			err = r.make(path, unix.S_IFIFO|0o644)
		}
	}
	if err == nil {
		r.note("edit %d %s %s", kind, path, other)
	}
}

func (r *racer) turn() {
	before := r.live()
	kind := r.rng.IntN(8)
	r.note("turn %d", kind)
	switch kind {
	case 0:
		r.crash()
		r.same("after a crash", before, r.live())
	case 1:
		staged := r.status().Changes
		r.refresh()
		after := r.live()
		for _, c := range staged {
			if after[c.Path] != before[c.Path] && c.To.Exists() {
				r.Fatalf("refresh changed the staged %s from [%s] to [%s]", c.Path, before[c.Path], after[c.Path])
			}
		}
	case 2:
		if changes := r.status().Changes; len(changes) > 0 {
			path := changes[r.rng.IntN(len(changes))].Path
			r.note("commit %s", path)
			if err := r.commit(false, path); !fault.Is(err, fault.Conflict) {
				check(r, err)
			}
			r.same("after committing one path", before, r.live())
		}
	case 3:
		var paths []string
		if changes := r.status().Changes; len(changes) > 0 && r.rng.IntN(2) == 0 {
			paths = []string{changes[r.rng.IntN(len(changes))].Path}
		}
		r.note("discard %v", paths)
		r.rewrite(func(t *Turn) error {
			_, err := t.Discard(paths)
			return err
		})
		if left := r.status().Changes; paths == nil && !r.ignoring && len(left) > 0 {
			r.Fatalf("still staged after a discard: %v", left.Paths())
		}
	case 4:
		r.resolve(Merge, false)
	default:
		r.land(r.rng.IntN(3) == 0)
	}
}

// rewrite runs a turn that only ignored files in its way may stop.
func (r *racer) rewrite(fn func(*Turn) error) bool {
	err := r.Exclusive(r.Context(), fn)
	if !r.ignoring || !fault.Is(err, fault.Exists) {
		check(r, err)
	}
	return err == nil
}

func (r *racer) resolve(how Resolution, strict bool) bool {
	r.note("resolve %d", how)
	return r.rewrite(func(t *Turn) error {
		_, err := t.Resolve(how, nil, strict)
		return err
	})
}

// land commits, settling conflicts, and checks that a refresh then shows the store's tree.
func (r *racer) land(strict bool) {
	for try := 0; ; try++ {
		before, store, foreseen := r.live(), r.committed(), r.status()
		err := r.commit(strict)
		r.same("after a commit", before, r.live())
		if err == nil {
			if len(foreseen.Conflicts) > 0 && strict {
				r.Fatalf("status foresaw conflicts in %v, and the commit landed", foreseen.Conflicts)
			}
			after := r.committed()
			for _, c := range foreseen.Changes {
				if c.To.Kind == rowstore.File && after[c.Path] != before[c.Path] {
					r.Fatalf("%s landed as [%s], want [%s]", c.Path, after[c.Path], before[c.Path])
				}
			}
			break
		}
		if !fault.Is(err, fault.Conflict) || try == 2 { // one try more for a path that held markers
			r.Fatalf("try %d: %v", try, err)
		}
		r.note("strict=%v %v", strict, err)
		r.same("store after a conflict", store, r.committed())
		how := Resolution(r.rng.IntN(2))
		if !r.resolve(how, strict) || r.ignoring && how == Theirs {
			return
		}
		if how == Mine {
			r.same("after keeping mine", before, r.live())
		}
		r.checkInvariants()
	}
	if left := r.status().Changes; len(left) > 0 && !r.ignoring {
		r.Fatalf("still staged after a commit: %v", left.Paths())
	}
	if r.rng.IntN(2) == 0 && !r.ignoring {
		r.note("refresh")
		r.refresh()
		live := r.live()
		maps.DeleteFunc(live, func(path, _ string) bool { return mounts.Locate(path).Scratch() })
		r.same("after commit and refresh", r.committed(), live)
		if len(r.sealed.lagging) > 0 {
			r.Fatalf("still lagging: %v", r.sealed.lagging.sorted())
		}
	}
}

// checkInvariants holds the live tree against the sealed one, and that against the rows.
func (r *racer) checkInvariants() {
	r.do(func(*Turn) error { return nil })
	sealed := picture{}
	var paths []string
	for _, root := range roots {
		below, err := r.sealed.below(root)
		check(r, err)
		for _, e := range below {
			sealed[e.path], paths = r.describeEntry(e.now), append(paths, e.path)
		}
	}
	r.same("live tree", sealed, r.live())
	for path := range r.sealed.overlaid() {
		paths = append(paths, path)
	}
	paths = slices.DeleteFunc(paths, func(path string) bool { return !mounts.Locate(path).Stored() })
	rows, err := r.Rows.Get(r.Context(), r.View(), paths...)
	check(r, err)
	for i, path := range paths {
		st, err := r.sealed.get(path)
		check(r, err)
		if _, reachable := sealed[path]; st.exists() != reachable {
			r.Fatalf("%s exists without its directory", path)
		}
		if !st.lagging && st.from != rows[i] && (st.from.Exists() || rows[i].Exists()) {
			r.Fatalf("%s starts from %v, but its row is %v", path, st.from, rows[i])
		}
	}
}
