package rowstore

import (
	"cmp"
	"context"
	"slices"

	"vendofs/fault"
	"vendofs/mounts"
)

// Logged is a revision of a path, with the commit that made it. By has no Paths.
type Logged struct {
	Revision
	By Commit
}

// history returns the revisions of a path that the caller may read now, newest first. Not even an
// admin finds those of a removed app under the name of a later one.
func (t *tx) history(c Caller, path string) ([]version, error) {
	v, err := t.sightOf(c, appsOf(path))
	if err != nil {
		return nil, err
	}
	if place := mounts.Locate(path); !v.CanView(path) || !place.Stored() {
		if v.CanView(path) && (place.Writable() && place.Rel == "" || path == "/" || path == mounts.OrgsRoot) {
			return nil, nil
		}
		return nil, mounts.Missing(path)
	}
	at := addressOf(c.User, path)
	lists, err := t.histories([]address{at})
	if err != nil {
		return nil, err
	}
	born := v.born[string(at.scope())]
	list := slices.DeleteFunc(lists[0], func(x version) bool { return x.Commit < born && (!x.Exists() || x.until != 0) })
	if len(list) == 0 {
		return nil, mounts.Missing(path)
	}
	slices.Reverse(list)
	return list, nil
}

func limited[T any](list []T, limit int) []T {
	if limit > 0 && len(list) > limit {
		return list[:limit]
	}
	return list
}

// Revisions returns the kept revisions of a path, newest first, and at most limit unless that is 0.
// The root of a mount has none. A path that is hidden or never existed is not found.
func (s *Store) Revisions(ctx context.Context, c Caller, path string, limit int) (log []Logged, err error) {
	err = s.view(ctx, func(t *tx) error {
		list, err := t.history(c, path)
		if err != nil {
			return err
		}
		list = limited(list, limit)
		commits, err := t.commitsOf(list)
		log = make([]Logged, len(commits))
		for i, by := range commits {
			log[i] = Logged{Revision: list[i].Revision, By: by}
		}
		return err
	})
	return log, err
}

func (t *tx) commitsOf(list []version) ([]Commit, error) {
	keys := each(list, func(v version) string { return commitTag + v.Commit.key() })
	if err := t.fetch(slices.Clone(keys)...); err != nil {
		return nil, err
	}
	commits := make([]Commit, len(list))
	for i, key := range keys {
		if t.fetched[key] == nil {
			return nil, Record{Key: key}.damaged()
		}
		commits[i].Number = list[i].Commit
		if err := t.get(key, commits[i].decode); err != nil {
			return nil, err
		}
	}
	return commits, nil
}

// Show returns revision rev of a path, or the newest if rev is 0. It never returns a deletion.
func (s *Store) Show(ctx context.Context, c Caller, path string, rev uint64) (Revision, error) {
	var list []version
	err := s.view(ctx, func(t *tx) (err error) {
		list, err = t.history(c, path)
		return err
	})
	if err != nil {
		return Revision{}, err
	}
	i := slices.IndexFunc(list, func(v version) bool { return v.Rev == rev || rev == 0 })
	switch {
	case len(list) == 0:
		return Revision{}, fault.At(fault.Invalid, path, "it is a directory that always exists, and has no revisions")
	case rev > list[0].Rev:
		return Revision{}, fault.At(fault.NotFound, path, "there is no revision %d: the newest is %d", rev, list[0].Rev)
	case i < 0:
		return Revision{}, fault.At(fault.Gone, path, "revision %d is no longer kept", rev)
	case !list[i].Exists():
		return Revision{}, fault.At(fault.NotFound, path, "revision %d is its deletion: ask for an earlier one", list[i].Rev)
	}
	return list[i].Revision, nil
}

// Log returns the commits that changed path or anything below it, newest first, and at most limit
// unless that is 0. An empty path stands for all that the caller may view.
func (s *Store) Log(ctx context.Context, c Caller, path string, limit int) (log []Commit, err error) {
	err = s.view(ctx, func(t *tx) (err error) {
		log, err = t.log(c, cmp.Or(path, "/"), limit)
		return err
	})
	return log, err
}

func (t *tx) log(c Caller, path string, limit int) ([]Commit, error) {
	list, err := t.history(c, path)
	if err != nil {
		return nil, err
	}
	if len(list) > 0 && !slices.ContainsFunc(list, func(v version) bool { return v.Kind == Dir }) {
		commits, err := t.commitsOf(limited(list, limit))
		for i := range commits {
			commits[i].Paths = []string{path}
		}
		return commits, err
	}
	v, err := t.sight(&c)
	if err != nil {
		return nil, err
	}
	st, err := t.state()
	if err != nil {
		return nil, err
	}
	wanted := func(scope address, n Number) bool {
		inside := mounts.Within(path, scope.path())
		return v.sees(scope, n) && (inside && n >= v.born[string(scope)] || !inside && mounts.Within(scope.path(), path))
	}
	var log []Commit
	// The pages grow, so that a short log does not read the paths of many commits.
	for last, page := st.head, Number(8); last > 0 && (limit <= 0 || len(log) < limit); page = min(2*page, pageSize) {
		after := last - min(last, page)
		commits, err := t.commits(after, last)
		if err != nil {
			return nil, err
		}
		if commits, err = t.withPaths(commits, wanted); err != nil {
			return nil, err
		}
		for _, c := range slices.Backward(commits) {
			if c.Paths = slices.DeleteFunc(c.Paths, func(p string) bool { return !mounts.Within(p, path) }); len(c.Paths) > 0 {
				log = append(log, c)
			}
		}
		last = after
	}
	return limited(log, limit), nil
}

// Inverse returns the changes that undo what the caller may view of a commit. It is a conflict if
// one of those paths is no longer as the commit left it.
func (s *Store) Inverse(ctx context.Context, c Caller, n Number) (changes ChangeSet, err error) {
	// An update, as in At: another daemon must not remove the old content before this one has
	// published that a session holds it.
	err = s.update(ctx, func(t *tx) error {
		paths, err := t.pathsOf(c, n)
		if err != nil {
			return err
		}
		if changes, err = t.invert(c.User, n, paths); err != nil {
			return err
		}
		if paths, err = t.conflicts(c, changes); len(paths) > 0 {
			return errConflict(paths)
		} else if err != nil {
			return err
		}
		return s.spare(t, n-1)
	})
	if err != nil {
		return nil, err
	}
	return changes, nil
}

func (t *tx) pathsOf(c Caller, n Number) ([]string, error) {
	v, err := t.sight(&c)
	if err != nil {
		return nil, err
	}
	if n == 0 {
		return nil, errNoCommit(n)
	}
	if err := t.checkCommitted(n); err != nil {
		return nil, err
	}
	commits, err := t.commits(n-1, n)
	if err != nil {
		return nil, err
	}
	if commits, err = t.withPaths(commits, v.sees); err != nil {
		return nil, err
	}
	if len(commits) == 0 {
		return nil, errNoCommit(n)
	}
	// An org's apps directory is never removed, so that its making is not undone.
	return slices.DeleteFunc(commits[0].Paths, func(path string) bool {
		place := mounts.Locate(path)
		return place.Zone == mounts.Org && place.Rel == mounts.AppsName
	}), nil
}

func (t *tx) invert(user string, n Number, paths []string) (ChangeSet, error) {
	lists, err := t.histories(each(paths, func(path string) address { return addressOf(user, path) }))
	if err != nil {
		return nil, err
	}
	changes := make(ChangeSet, 0, len(paths))
	var moved []string
	for i, list := range lists {
		made := slices.IndexFunc(list, func(v version) bool { return v.Commit == n })
		switch {
		case made < 0 || !list[made].Same(list[len(list)-1].Entry):
			moved = append(moved, paths[i])
		case list[made].Rev == 1:
			changes = append(changes, Change{Path: paths[i], From: list[len(list)-1].Revision})
		case made == 0 || list[made-1].Rev != list[made].Rev-1:
			return nil, fault.At(fault.Gone, paths[i], "the revision before commit %d is no longer kept", n)
		default:
			changes = append(changes, Change{Path: paths[i], From: list[len(list)-1].Revision, To: list[made-1].Entry})
		}
	}
	if len(moved) > 0 {
		return nil, errConflict(moved)
	}
	return changes, nil
}
