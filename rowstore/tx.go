package rowstore

import (
	"context"
	"slices"
	"strings"

	"vendofs/fault"
	"vendofs/internal/disk"
)

// tx is a transaction. Its reads do not see its own writes.
type tx struct {
	Reader
	fetched map[string][]byte
	writes  [tags][]Record // by tag, each of which comes nearly sorted
}

func (s *Store) view(ctx context.Context, read func(*tx) error) error {
	return s.backend.View(ctx, func(r Reader) error { return read(&tx{Reader: r}) })
}

func (s *Store) update(ctx context.Context, change func(*tx) error) error {
	return s.backend.Update(ctx, deciding(change))
}

func deciding(change func(*tx) error) Decide {
	return func(r Reader) ([]Record, error) {
		t := &tx{Reader: r}
		if err := change(t); err != nil {
			return nil, err
		}
		for _, writes := range t.writes {
			slices.SortFunc(writes, func(a, b Record) int { return strings.Compare(a.Key, b.Key) })
		}
		return slices.Concat(t.writes[:]...), nil
	}
}

func (t *tx) put(rec Record) {
	tag := rec.Key[0] - firstTag
	t.writes[tag] = append(t.writes[tag], rec)
}

func (t *tx) delete(key string) { t.put(Record{Key: key}) }

// fetch reads keys in one batch, so that a later get of each costs no round trip.
func (t *tx) fetch(keys ...string) error {
	keys = slices.DeleteFunc(keys, func(key string) bool {
		_, have := t.fetched[key]
		return have
	})
	if len(keys) == 0 {
		return nil
	}
	values, err := t.Get(keys)
	if t.fetched == nil {
		t.fetched = make(map[string][]byte, len(keys))
	}
	for i, value := range values {
		t.fetched[keys[i]] = value
	}
	return err
}

// get gives the value of key to parse, unless there is none.
func (t *tx) get(key string, parse func(*disk.Decoder)) error {
	if err := t.fetch(key); err != nil {
		return err
	}
	return Record{Key: key, Value: t.fetched[key]}.read(parse)
}

func (t *tx) scan(r Range, order Order) ([]Record, error) {
	found, err := t.Scan([]Range{r}, order)
	if err != nil {
		return nil, err
	}
	return found[0], nil
}

// pageSize is how many records a job over the whole store reads in one transaction.
const pageSize = 2048

// pages visits a range a page at a time. Each page has its own transaction, so that none is long.
func (s *Store) pages(ctx context.Context, r Range, visit func(*tx, []Record) error) error {
	for more := true; more; {
		err := s.view(ctx, func(t *tx) error {
			page, err := t.scan(r, Order{Limit: pageSize})
			if more = len(page) > 0; !more {
				return err
			}
			if err := visit(t, page); err != nil {
				return err
			}
			r.From = page[len(page)-1].Key + "\x00"
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// state is the store's two counters.
type state struct {
	head  Number
	epoch Epoch
}

func (t *tx) state() (st state, err error) {
	err = t.get(stateTag, func(r *disk.Decoder) { st = state{Number(r.Uint()), Epoch(r.Uint())} })
	return st, err
}

func (t *tx) putState(st state) {
	t.put(record(stateTag, func(w *disk.Encoder) {
		w.Uint(uint64(st.head))
		w.Uint(uint64(st.epoch))
	}))
}

// live returns the revision that exists now at each address, or the zero Revision.
func (t *tx) live(addresses []address) ([]Revision, error) {
	keys := each(addresses, liveKey)
	values, err := t.Get(keys)
	if err != nil {
		return nil, err
	}
	revisions := make([]Revision, len(keys))
	for i, value := range values {
		v, err := Record{Key: keys[i], Value: value}.version()
		if err != nil {
			return nil, err
		}
		revisions[i] = v.Revision
	}
	return revisions, nil
}

// versions returns the rows in each range.
func (t *tx) versions(ranges []Range, order Order) ([][]version, error) {
	if len(ranges) == 0 {
		return nil, nil
	}
	found, err := t.Scan(ranges, order)
	if err != nil {
		return nil, err
	}
	lists := make([][]version, len(found))
	for i, records := range found {
		lists[i] = make([]version, len(records))
		for j, rec := range records {
			if lists[i][j], err = rec.version(); err != nil {
				return nil, err
			}
		}
	}
	return lists, nil
}

// children returns what exists now in each directory.
func (t *tx) children(dirs []address) ([][]version, error) {
	return t.versions(each(dirs, func(dir address) Range { return prefixed(dirKey(liveTag, dir)) }), Order{})
}

// histories returns all the revisions that are kept of each address, oldest first.
func (t *tx) histories(addresses []address) ([][]version, error) {
	lists, err := t.versions(each(addresses, func(a address) Range { return prefixed(pastPrefix(a)) }), Order{})
	if err != nil {
		return nil, err
	}
	live, err := t.live(addresses)
	for i, rev := range live {
		if rev.Exists() {
			lists[i] = append(lists[i], version{at: addresses[i], Revision: rev})
		}
	}
	return lists, err
}

// at returns each address's revision in a snapshot.
func (t *tx) at(snap Snapshot, addresses []address) ([]Revision, error) {
	revisions, err := t.live(addresses)
	if err != nil {
		return nil, err
	}
	var open []int
	var ranges []Range
	for i, rev := range revisions {
		if !rev.Exists() || !snap.Has(rev.Commit) {
			revisions[i] = Revision{}
			prefix := pastPrefix(addresses[i])
			open, ranges = append(open, i), append(ranges, Range{prefix, prefix + (snap.Newest() + 1).key()})
		}
	}
	// The first round settles all but the paths that others changed between a session's own commits.
	for limit := 1; len(open) > 0; limit *= 8 {
		found, err := t.versions(ranges, Order{Backward: true, Limit: limit})
		if err != nil {
			return nil, err
		}
		still := 0
		for j, list := range found {
			k := slices.IndexFunc(list, func(v version) bool { return snap.Has(v.Commit) })
			switch {
			case k >= 0 && list[k].Exists() && snap.Has(list[k].until):
				return nil, errTrimmed(list[k].at.path(), snap.Base)
			case k >= 0:
				revisions[open[j]] = list[k].Revision
			case len(list) == limit:
				open[still], ranges[still] = open[j], Range{ranges[j].From, list[limit-1].key()}
				still++
			}
		}
		open, ranges = open[:still], ranges[:still]
	}
	return revisions, nil
}

func errTrimmed(path string, n Number) error {
	return fault.At(fault.Gone, path, "retention has removed revisions that commit %d needs", n)
}

func each[T, U any](list []T, f func(T) U) []U {
	out := make([]U, len(list))
	for i, item := range list {
		out[i] = f(item)
	}
	return out
}

func sortedSet[T ~string](list []T) []T {
	slices.Sort(list)
	return slices.Compact(list)
}
