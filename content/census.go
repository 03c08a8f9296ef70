package content

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

const auditEvery = time.Minute

// census is every entry of the index, in the order in which the pieces were written.
type census struct {
	entries  []entry
	rebuilds int // a later rebuild may pick other copies
}

// census lists the index, having proved that none of it was lost.
func (x *index) census() (c census, err error) {
	err = x.exclusively(func() error {
		x.mu.Lock()
		recent := maps.Clone(x.recent)
		x.mu.Unlock()
		c = census{rebuilds: x.rebuilds}
		for h, l := range recent {
			if l.pack != 0 {
				c.entries = append(c.entries, entry{h, l})
			}
		}
		return x.table.walk(func(e entry) {
			if _, newer := recent[e.hash]; !newer {
				c.entries = append(c.entries, e)
			}
		})
	})
	slices.SortFunc(c.entries, func(a, b entry) int {
		return cmp.Or(cmp.Compare(a.pack, b.pack), cmp.Compare(a.offset, b.offset))
	})
	return c, err
}

// in returns the entries of one pack.
func (c census) in(id packID) []entry {
	byPack := func(e entry, id packID) int { return cmp.Compare(e.pack, id) }
	from, _ := slices.BinarySearchFunc(c.entries, id, byPack)
	to, _ := slices.BinarySearchFunc(c.entries, id+1, byPack)
	return c.entries[from:to]
}

func (x *index) rebuiltSince(c census) bool {
	x.swap.RLock()
	defer x.swap.RUnlock()
	return x.rebuilds != c.rebuilds
}

// audit is for a piece that should be there and is not: a damaged key looks like no key at all.
// It rebuilds the index if that is the cause. Many lost pieces share one audit.
func (x *index) audit() error {
	return x.exclusively(func() error {
		if time.Since(x.audited) < auditEvery {
			return nil
		}
		x.audited = time.Now()
		return x.table.walk(func(entry) {})
	})
}

// prune deletes those of c's entries that still point into a pack that is gone.
func (x *index) prune(c census) error {
	for entries := range slices.Chunk(c.entries, maxRecent) {
		err := x.exclusively(func() error {
			for _, e := range entries {
				if x.packs.has(e.pack) {
					continue
				}
				saved, err := x.table.get(e.hash)
				if err != nil {
					return err
				}
				x.mu.Lock()
				if l, ok := x.recent[e.hash]; ok && l == e.location || !ok && saved == e.location {
					x.recent[e.hash] = location{}
				}
				x.mu.Unlock()
			}
			return x.save(x.install)
		})
		if err != nil {
			return err
		}
	}
	return x.exclusively(func() error {
		x.mu.Lock()
		ids := slices.Sorted(maps.Keys(x.marks))
		for i, id := range ids {
			if !x.packs.has(id) && i < len(ids)-1 { // the last mark keeps its id from being used again
				delete(x.marks, id)
				x.changed[id] = 0
			}
		}
		x.mu.Unlock()
		return x.save(x.install)
	})
}

// rewrite moves the entries to a new, tight file. Nothing else may be using the store.
func (x *index) rewrite() error {
	c, err := x.census()
	if err == nil {
		err = x.discard() // after a crash from here on, the packs give it all back
	}
	if err != nil {
		return err
	}
	for _, p := range x.packs.list() {
		x.note(c.in(p.id), p)
	}
	return x.flush()
}
