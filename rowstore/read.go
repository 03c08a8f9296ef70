package rowstore

import (
	"context"
	"maps"
	"slices"
	"strings"

	"vendofs/fault"
	"vendofs/mounts"
)

// Head returns the newest commit with the caller's live rights. An org that the caller was
// expelled from is gone from them.
func (s *Store) Head(ctx context.Context, c Caller) (view View, err error) {
	err = s.view(ctx, func(t *tx) error {
		v, err := t.sight(&c)
		if err != nil {
			return err
		}
		st, err := t.state()
		view = View{Snapshot: Snapshot{Base: st.head}, Rights: v.Rights}
		return err
	})
	return view, err
}

// At returns an earlier commit with the caller's live rights. It refuses one from which retention
// has removed anything that the caller could view.
func (s *Store) At(ctx context.Context, c Caller, n Number) (view View, err error) {
	// An update, even if it writes nothing, so that it falls before or after each step of a Trim.
	err = s.update(ctx, func(t *tx) error {
		v, err := t.sight(&c)
		if err != nil {
			return err
		}
		if err := t.checkCommitted(n); err != nil {
			return err
		}
		maps.DeleteFunc(v.Apps, func(app string, _ mounts.Level) bool { return v.born[app] > n })
		view = View{Snapshot: Snapshot{Base: n}, Rights: v.Rights}
		if err := t.checkWhole(view); err != nil {
			return err
		}
		return s.spare(t, n)
	})
	return view, err
}

func (t *tx) checkCommitted(n Number) error {
	st, err := t.state()
	if err == nil && n > st.head {
		return errNoCommit(n)
	}
	return err
}

func errNoCommit(n Number) error { return fault.New(fault.NotFound, "there is no commit %d", n) }

// List returns the rows that exist in a directory, sorted by name. A directory that is absent or
// hidden has none.
func (s *Store) List(ctx context.Context, view View, dir string) (rows []Row, err error) {
	if !mounts.Locate(dir).Writable() || !view.Rights.CanView(dir) {
		return nil, nil
	}
	err = s.view(ctx, func(t *tx) error {
		rows, err = t.list(view.Snapshot, []address{addressOf(view.Rights.User, dir)})
		return err
	})
	if mounts.Locate(dir).Rel == mounts.AppsName {
		rows = slices.DeleteFunc(rows, func(row Row) bool { return !view.Rights.CanView(row.Path) })
	}
	return rows, err
}

// list returns the rows in directories of one scope, sorted by path.
func (t *tx) list(snap Snapshot, dirs []address) ([]Row, error) {
	scope := dirs[0].scope()
	ranges := []Range{{gapTag + string(scope), gapTag + string(scope) + "\x00"}}
	for _, dir := range dirs {
		ended := prefixed(dirKey(endedTag, dir))
		ended.From += (snap.Base + 1).key()
		ranges = append(ranges, prefixed(dirKey(liveTag, dir)), ended)
	}
	found, err := t.Scan(ranges, Order{})
	if err != nil {
		return nil, err
	}
	// Retention spares what sessions need. One that it was not told of gets an error, not a short listing.
	for _, rec := range found[0] {
		if err := checkGaps(rec, snap.Base); err != nil {
			return nil, err
		}
	}
	var rows []Row
	var replaced []address
	for i, dir := range dirs {
		live, ended := found[2*i+1], found[2*i+2]
		later := map[address]bool{}
		for _, rec := range ended {
			if !rec.intact() {
				return nil, fault.WithPath(dir.path(), rec.damaged())
			}
			later[dir+"/"+address(rec.Key[len(ranges[2*i+2].From):])] = true
		}
		rows = slices.Grow(rows, len(live))
		for _, rec := range live {
			v, err := rec.version()
			if err != nil {
				return nil, err
			}
			if snap.Has(v.Commit) {
				rows = append(rows, v.row())
				delete(later, v.at)
			}
		}
		replaced = slices.AppendSeq(replaced, maps.Keys(later))
	}
	if len(replaced) > 0 {
		slices.Sort(replaced)
		revisions, err := t.at(snap, replaced)
		if err != nil {
			return nil, err
		}
		for i, rev := range revisions {
			if rev.Exists() {
				rows = append(rows, Row{Path: replaced[i].path(), Revision: rev})
			}
		}
	}
	slices.SortFunc(rows, func(a, b Row) int { return strings.Compare(a.Path, b.Path) })
	return rows, nil
}

// Get returns a revision for each path. For one that is absent or hidden, that is a deletion or
// the zero Revision.
func (s *Store) Get(ctx context.Context, view View, paths ...string) (revisions []Revision, err error) {
	if len(paths) == 0 {
		return nil, nil
	}
	err = s.view(ctx, func(t *tx) error {
		revisions, err = t.revisions(view, paths)
		return err
	})
	return revisions, err
}

func (t *tx) revisions(view View, paths []string) ([]Revision, error) {
	var shown []int
	var addresses []address
	for i, path := range paths {
		if mounts.Locate(path).Stored() && view.Rights.CanView(path) {
			shown, addresses = append(shown, i), append(addresses, addressOf(view.Rights.User, path))
		}
	}
	found, err := t.at(view.Snapshot, addresses)
	revisions := make([]Revision, len(paths))
	for i, rev := range found {
		revisions[shown[i]] = rev
	}
	return revisions, err
}
