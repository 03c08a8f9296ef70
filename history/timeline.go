package history

import (
	"cmp"
	"maps"
	"slices"
	"sort"
	"strings"

	"vendofs/content"
	"vendofs/fault"
)

// moment orders checkpoints. A version holds from its moment until the next version's.
type moment uint64

type version struct {
	from moment // 0 for the pristine version
	State
}

// chain is the versions of one path: the pristine one, the newest, and those that a checkpoint
// sees. No two neighbours are equal.
type chain struct {
	path     string
	tracked  moment
	versions []version
}

func (c *chain) index(at moment) int {
	return sort.Search(len(c.versions), func(i int) bool { return c.versions[i].from > at }) - 1
}

func (c *chain) at(m moment) State { return c.versions[c.index(m)].State }

func (c *chain) newest() version { return c.versions[len(c.versions)-1] }

// mark is a checkpoint in its timeline.
type mark struct {
	Checkpoint
	at moment
	// The chains whose version here is gone by the next checkpoint, or by now. Reaping and
	// comparing look only at these, which keeps their cost apart from the number of paths.
	ends map[*chain]struct{}
}

func (m *mark) end(c *chain) {
	if m.ends == nil {
		m.ends = map[*chain]struct{}{}
	}
	m.ends[c] = struct{}{}
}

// timeline is a scope in memory. Only apply changes it, so that a replay gives the same.
type timeline struct {
	chains map[string]*chain
	marks  []*mark // oldest first
	byID   map[string]*mark
	spent  map[string]fate
	now    moment // of the next checkpoint
	unsure bool
	waste  int // about how many bytes of the applied records no longer matter
}

func newTimeline() *timeline {
	return &timeline{chains: map[string]*chain{}, byID: map[string]*mark{}, spent: map[string]fate{}, now: 1}
}

func (t *timeline) empty() bool { return len(t.chains)+len(t.marks)+len(t.spent) == 0 }

// last returns the newest checkpoint, or nil.
func (t *timeline) last() *mark { return lastOf(t.marks) }

func lastOf(marks []*mark) *mark {
	if len(marks) == 0 {
		return nil
	}
	return marks[len(marks)-1]
}

// position returns the index of the first checkpoint that is not before a moment.
func (t *timeline) position(at moment) int {
	i, _ := slices.BinarySearchFunc(t.marks, at, func(m *mark, at moment) int { return cmp.Compare(m.at, at) })
	return i
}

// apply fails for a record that contradicts those before it.
func (t *timeline) apply(r record) error {
	for _, e := range r.entries {
		c := t.chains[e.path]
		switch {
		case r.op == opTrack && c == nil:
			t.chains[e.path] = &chain{path: e.path, tracked: t.now, versions: []version{{State: e.State}}}
		case r.op == opVersions && c != nil:
			t.add(c, e.State)
		case r.op == opUntrack && c != nil && len(c.versions) == 1:
			t.forget(c)
		default:
			return fault.New(fault.Invalid, "the versions of %.200q are out of order", e.path)
		}
	}
	for _, id := range r.ids {
		if (t.byID[id] != nil) != (r.op == opDrop) {
			return errReused(id)
		}
		t.spent[id] = r.fate
	}
	switch r.op {
	case opCheckpoint:
		m := &mark{Checkpoint: r.checkpoint, at: t.now}
		if fate := t.spent[m.ID]; t.byID[m.ID] != nil || fate != 0 && fate != claimed {
			return errReused(m.ID)
		}
		delete(t.spent, m.ID)
		t.marks, t.byID[m.ID], t.now, t.unsure = append(t.marks, m), m, t.now+1, false
	case opDrop:
		t.drop()
	case opUnsure:
		t.unsure = true
	}
	return nil
}

func errReused(id string) error { return fault.New(fault.Invalid, "the id %s is used twice", id) }

func (t *timeline) add(c *chain, s State) {
	newest, last := c.newest(), t.last()
	if newest.State == s {
		return
	}
	c.versions = append(c.versions, version{t.now, s})
	if last != nil && newest.from <= last.at {
		last.end(c)
	} else if newest.from != 0 {
		t.remove(c, len(c.versions)-2, last)
	}
}

// remove takes out a version that no checkpoint sees. Before is the last checkpoint before it.
func (t *timeline) remove(c *chain, i int, before *mark) {
	t.waste += entry{c.path, c.versions[i].State}.size()
	end := i + 1
	if c.versions[i-1].State == c.versions[i+1].State {
		t.waste += entry{c.path, c.versions[i+1].State}.size()
		if end++; before != nil {
			delete(before.ends, c)
		}
	}
	c.versions = slices.Delete(c.versions, i, end)
}

func (t *timeline) forget(c *chain) {
	t.waste += entry{c.path, c.versions[0].State}.size()
	delete(t.chains, c.path)
}

// drop removes the checkpoints whose ids are spent, and the versions that only they see.
func (t *timeline) drop() {
	kept := t.marks[:0]
	for _, m := range t.marks {
		if t.spent[m.ID] == 0 {
			kept = append(kept, m)
			continue
		}
		delete(t.byID, m.ID)
		t.waste += 2*len(m.ID) + len(m.Message) + 64
		before := lastOf(kept)
		for c := range m.ends {
			if i := c.index(m.at); before != nil && c.versions[i].from <= before.at {
				before.end(c)
			} else if i > 0 {
				if t.remove(c, i, before); len(c.versions) == 1 && c.versions[0].Kind == Absent {
					t.forget(c)
				}
			}
		}
	}
	clear(t.marks[len(kept):])
	t.marks = kept
}

// between returns the chains that may differ between two moments. The first is a checkpoint's.
func (t *timeline) between(from, to moment) map[*chain]struct{} {
	chains := map[*chain]struct{}{}
	for _, m := range t.marks[t.position(from):t.position(to)] {
		maps.Copy(chains, m.ends)
	}
	return chains
}

func (t *timeline) refs(keep func(content.Ref)) {
	for _, c := range t.chains {
		for _, v := range c.versions {
			v.refs(keep)
		}
	}
}

func (t *timeline) sortedChains() []*chain {
	return slices.SortedFunc(maps.Values(t.chains), func(a, b *chain) int { return strings.Compare(a.path, b.path) })
}

// snapshot returns the fewest records that give this timeline.
func (t *timeline) snapshot() (records []record) {
	spent := map[fate][]string{}
	for id, fate := range t.spent {
		spent[fate] = append(spent[fate], id)
	}
	for fate := reaped; fate <= lost; fate++ {
		slices.Sort(spent[fate])
		records = append(records, idRecords(opSpend, fate, spent[fate])...)
	}
	steps := make([]struct{ tracks, versions []entry }, len(t.marks)+1)
	for _, c := range t.sortedChains() {
		step := &steps[t.position(c.tracked)]
		step.tracks = append(step.tracks, entry{c.path, c.versions[0].State})
		for _, v := range c.versions[1:] {
			step := &steps[t.position(v.from)]
			step.versions = append(step.versions, entry{c.path, v.State})
		}
	}
	for i, step := range steps {
		records = append(records, entryRecords(opTrack, step.tracks)...)
		records = append(records, entryRecords(opVersions, step.versions)...)
		if i < len(t.marks) {
			records = append(records, record{op: opCheckpoint, checkpoint: t.marks[i].Checkpoint})
		}
	}
	if t.unsure {
		records = append(records, record{op: opUnsure})
	}
	return records
}
