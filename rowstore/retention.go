package rowstore

import (
	"cmp"
	"context"
	"slices"
	"time"

	"vendofs/content"
	"vendofs/internal/disk"
	"vendofs/mounts"
)

// The retention that applies unless a setting says otherwise.
const (
	DefaultKeepRevisions = 50
	DefaultKeepDeleted   = 90 * 24 * time.Hour
)

// Retention says how much of the past is kept besides what sessions need.
type Retention struct {
	Revisions int           // the newest of each path; all if it is 0 or less
	Deleted   time.Duration // how long a deleted path keeps them
}

// Trim removes the revisions that neither retention nor a session needs, and counts them. It calls
// sessions once, for the snapshot of every session that can still be opened. In a shared store
// it also spares what every daemon has published, this one included.
func (s *Store) Trim(ctx context.Context, keep Retention, sessions func() ([]Snapshot, error)) (removed int, err error) {
	s.upkeep.Lock()
	defer s.upkeep.Unlock()
	own, err := s.gather(ctx, sessions)
	if err != nil {
		return 0, err
	}
	for rest := prefixed(pastTag); rest.From < rest.To; {
		tr := trimming{keep: keep, expired: s.now().Add(-keep.Deleted).UnixNano(), gaps: map[address]gaps{}}
		err := s.update(ctx, func(t *tx) (err error) {
			if tr.needs, err = s.allNeeds(t, own); err != nil {
				return err
			}
			rest.From, err = tr.page(t, rest)
			return err
		})
		if err != nil {
			return removed, err
		}
		removed += tr.removed
	}
	return removed, nil
}

// trimming is one transaction of a Trim.
type trimming struct {
	needs
	keep    Retention
	expired int64 // deletions before this time have had theirs
	gaps    map[address]gaps
	removed int
}

// page trims the first paths in a range, and returns the key at which to go on.
func (tr *trimming) page(t *tx, r Range) (string, error) {
	found, err := t.versions([]Range{r}, Order{Limit: pageSize})
	if err != nil || len(found[0]) == 0 {
		return r.To, err
	}
	addresses := slices.Compact(each(found[0], func(v version) address { return v.at }))
	lists, err := t.histories(addresses)
	if err != nil {
		return "", err
	}
	for _, list := range lists {
		for i, kept := range tr.choose(list) {
			if !kept {
				tr.remove(t, list[i])
			}
		}
	}
	for scope, more := range tr.gaps {
		if err := t.addGaps(scope, more); err != nil {
			return "", err
		}
	}
	return prefixed(pastPrefix(addresses[len(addresses)-1])).To, nil
}

// choose says which of a path's revisions stay.
func (tr *trimming) choose(list []version) []bool {
	kept := make([]bool, len(list))
	last := len(list) - 1
	forgotten := !list[last].Exists() && list[last].deleted <= tr.expired
	for i, v := range list {
		recent := tr.keep.Revisions <= 0 || list[last].Rev-v.Rev < uint64(tr.keep.Revisions)
		// The last one stays for good, so that the count of revisions never starts again.
		kept[i] = i == last || recent && !forgotten || list[i+1].Commit > tr.horizon
	}
	if !slices.Contains(kept, false) {
		return kept
	}
	for _, snap := range tr.snapshots {
		// Its base stays whole too, which is how a reader knows that it was spared.
		for _, snap := range []Snapshot{snap, {Base: snap.Base}} {
			i := last
			for i >= 0 && !snap.Has(list[i].Commit) {
				i--
			}
			if i >= 0 {
				kept[i] = true
			}
		}
	}
	// A deletion stays between a revision and the time when it was absent, and before one that
	// a revert could undo.
	shadows := false
	for i, v := range list[:last] {
		if kept[i] = kept[i] || !v.Exists() && (shadows || kept[i+1] && list[i+1].Exists()); kept[i] {
			shadows = v.Exists()
		}
	}
	return kept
}

func (tr *trimming) remove(t *tx, v version) {
	tr.removed++
	t.delete(v.key())
	if v.Exists() {
		t.delete(endedKey(v.at, v.until))
		tr.gaps[v.at.scope()] = append(tr.gaps[v.at.scope()], gap{v.Commit, v.until})
	}
}

// gap is the commits from one up to, and not including, another.
type gap struct{ from, to Number }

// gaps is the commits at which a scope is no longer whole.
type gaps []gap

func (g *gaps) decode(r *disk.Decoder) {
	for range r.Count() {
		*g = append(*g, gap{Number(r.Uint()), Number(r.Uint())})
	}
}

func (t *tx) addGaps(scope address, all gaps) error {
	if err := t.get(gapTag+string(scope), all.decode); err != nil {
		return err
	}
	slices.SortFunc(all, func(a, b gap) int { return cmp.Compare(a.from, b.from) })
	merged := all[:1]
	for _, g := range all[1:] {
		if last := &merged[len(merged)-1]; g.from <= last.to {
			last.to = max(last.to, g.to)
		} else {
			merged = append(merged, g)
		}
	}
	t.put(record(gapTag+string(scope), func(w *disk.Encoder) {
		w.Uint(uint64(len(merged)))
		for _, g := range merged {
			w.Uint(uint64(g.from))
			w.Uint(uint64(g.to))
		}
	}))
	return nil
}

// checkGaps fails if commit n lies in one of a record's gaps.
func checkGaps(rec Record, n Number) error {
	var all gaps
	if err := rec.read(all.decode); err != nil {
		return err
	}
	if slices.ContainsFunc(all, func(g gap) bool { return g.from <= n && n < g.to }) {
		return errTrimmed(address(rec.Key[len(gapTag):]).path(), n)
	}
	return nil
}

// checkWhole fails if retention has removed any row that the view shows.
func (t *tx) checkWhole(view View) error {
	roots := append(each(view.Rights.Orgs, mounts.OrgRoot), usersRoot+view.Rights.User)
	found, err := t.Scan(each(roots, func(root string) Range { return prefixed(gapTag + root) }), Order{})
	for _, rec := range slices.Concat(found...) {
		if canView(view.Rights, address(rec.Key[len(gapTag):])) {
			if err := checkGaps(rec, view.Base); err != nil {
				return err
			}
		}
	}
	return err
}

// LiveContent gives keep the content of every revision in the store, some more than once. It can
// miss a commit that lands meanwhile, so a sweep asks the sessions first.
func (s *Store) LiveContent(ctx context.Context, keep func(content.Ref)) error {
	// Live rows first: a commit moves a row from those to the past ones, and never back.
	for _, tag := range []string{liveTag, pastTag} {
		err := s.pages(ctx, prefixed(tag), func(_ *tx, page []Record) error {
			for _, rec := range page {
				v, err := rec.version()
				if err != nil {
					return err
				}
				if v.Kind == File {
					keep(v.Content)
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}
