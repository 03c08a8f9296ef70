package rowstore

import (
	"context"
	"maps"
	"slices"

	"vendofs/mounts"
)

// Diff returns, sorted, the paths whose revision differs between two views of one user, in the
// mounts that both have. An app that only one of them may view differs as a whole. It costs what
// changed, and the views may come in either order.
func (s *Store) Diff(ctx context.Context, from, to View) (differences []Difference, err error) {
	err = s.view(ctx, func(t *tx) error {
		paths, err := t.changedBetween(from, to)
		if err != nil {
			return err
		}
		for _, pair := range [][2]View{{from, to}, {to, from}} {
			only, err := t.shownOnlyBy(pair[0], pair[1])
			if err != nil {
				return err
			}
			paths = append(paths, only...)
		}
		differences, err = t.compare(from, to, sortedSet(paths))
		return err
	})
	return differences, err
}

func (t *tx) compare(from, to View, paths []string) ([]Difference, error) {
	before, err := t.revisions(from, paths)
	if err != nil {
		return nil, err
	}
	after, err := t.revisions(to, paths)
	if err != nil {
		return nil, err
	}
	var differences []Difference
	for i, path := range paths {
		if before[i] != after[i] && (before[i].Exists() || after[i].Exists()) {
			differences = append(differences, Difference{Path: path, From: before[i], To: after[i]})
		}
	}
	return differences, nil
}

// changedBetween returns the paths, among those that both views show, of the commits that only
// one of them has.
func (t *tx) changedBetween(a, b View) ([]string, error) {
	shown := func(scope address, _ Number) bool { return canView(a.Rights, scope) && canView(b.Rights, scope) }
	paths := map[string]bool{}
	for after, last := min(a.Base, b.Base), max(a.Newest(), b.Newest()); after < last; after += pageSize {
		commits, err := t.commits(after, min(after+pageSize, last))
		if err != nil {
			return nil, err
		}
		commits = slices.DeleteFunc(commits, func(c Commit) bool { return a.Has(c.Number) == b.Has(c.Number) })
		if commits, err = t.withPaths(commits, shown); err != nil {
			return nil, err
		}
		for _, c := range commits {
			for _, path := range c.Paths {
				paths[path] = true
			}
		}
	}
	return slices.Collect(maps.Keys(paths)), nil
}

// shownOnlyBy returns all the paths in the apps that view shows and other, though it has their
// org, does not.
func (t *tx) shownOnlyBy(view, other View) ([]string, error) {
	apps := slices.Collect(maps.Keys(view.Rights.Apps))
	for _, org := range view.Rights.Admin {
		if other.Rights.Member(org) && !other.Rights.Administers(org) {
			rows, err := t.list(view.Snapshot, []address{address(mounts.Join(mounts.OrgRoot(org), mounts.AppsName))})
			if err != nil {
				return nil, err
			}
			apps = append(apps, each(rows, func(row Row) string { return row.Path })...)
		}
	}
	var paths []string
	for _, app := range sortedSet(apps) {
		if !view.Rights.CanView(app) || other.Rights.CanView(app) || !mapped(other.Rights.Identity, address(app)) {
			continue
		}
		paths = append(paths, app)
		for dirs := []address{address(app)}; len(dirs) > 0; {
			rows, err := t.list(view.Snapshot, dirs)
			if err != nil {
				return nil, err
			}
			dirs = nil
			for _, row := range rows {
				if paths = append(paths, row.Path); row.Kind == Dir {
					dirs = append(dirs, address(row.Path))
				}
			}
		}
	}
	return paths, nil
}

// Behind counts the commits that a snapshot lacks and that have a path the caller may view now.
func (s *Store) Behind(ctx context.Context, c Caller, snap Snapshot) (behind int, err error) {
	err = s.view(ctx, func(t *tx) error {
		behind = 0
		if err := t.fetch(accessKeys(c, nil)...); err != nil {
			return err
		}
		st, err := t.state()
		if err != nil || st.head <= snap.Base {
			return err
		}
		v, err := t.sight(&c)
		for after := snap.Base; after < st.head && err == nil; after += pageSize {
			var commits []Commit
			commits, err = t.commits(after, min(after+pageSize, st.head))
			for _, c := range commits {
				if !snap.Has(c.Number) && c.touches(v.sees) {
					behind++
				}
			}
		}
		return err
	})
	return behind, err
}
