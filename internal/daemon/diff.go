package daemon

import (
	"context"
	"io"
	"maps"
	"slices"
	"strconv"
	"strings"

	"vendofs/control"
	"vendofs/fault"
	"vendofs/history"
	"vendofs/mounts"
	"vendofs/rowstore"
	"vendofs/staging"
)

// moment is one side of a diff. With neither field it is the default for its side.
type moment struct {
	checkpoint string
	commit     *rowstore.View
}

func (d *Daemon) diff(ctx context.Context, c control.Caller, r control.DiffRequest, w io.Writer) error {
	_, err := d.writeDiff(ctx, c, r, w)
	return err
}

func (d *Daemon) diffStat(ctx context.Context, c control.Caller, r control.DiffRequest) (control.DiffSummary, error) {
	return d.writeDiff(ctx, c, r, io.Discard)
}

func (d *Daemon) writeDiff(ctx context.Context, c control.Caller, r control.DiffRequest, w io.Writer) (summary control.DiffSummary, err error) {
	p := d.newPatch()
	defer p.release()
	err = d.about(ctx, c, r.Scope, func(s subject) error {
		paths, err := s.names(r.Paths)
		if err != nil {
			return err
		}
		dir := "/"
		if r.Relative {
			here, err := s.names([]control.Path{"."})
			if err != nil {
				return err
			}
			dir = here[0]
		}
		if err := s.compare(ctx, r, p); err != nil {
			return err
		}
		within := func(path, dir string) bool { return dir == "." || dir == "/" || mounts.Within(path, dir) }
		p.changes = slices.DeleteFunc(p.changes, func(ch rowstore.Change) bool {
			named := len(paths) == 0 || slices.ContainsFunc(paths, func(dir string) bool { return within(ch.Path, dir) })
			return !named || ch.Path == dir || !within(ch.Path, dir)
		})
		summary, err = p.write(ctx, w, dir)
		return err
	})
	return summary, err
}

// compare adds to p what lies between the two sides of a request.
func (s subject) compare(ctx context.Context, r control.DiffRequest, p *patch) error {
	from, err := s.moment(ctx, r.From)
	if err != nil {
		return err
	}
	to, err := s.moment(ctx, r.To)
	switch {
	case err != nil:
		return err
	case from.checkpoint != "" && to.checkpoint != "":
		diff, err := s.Diff(from.checkpoint, to.checkpoint, p.pins)
		p.add(s.inSight(changesOf(diff)))
		return err
	case from.commit != nil && to.commit != nil:
		diff, err := s.d.stores.Rows.Diff(ctx, *from.commit, *to.commit)
		for _, d := range diff {
			p.add(rowstore.ChangeSet{{Path: d.Path, From: d.From, To: d.To.Entry}})
		}
		return err
	case s.plain() && from.checkpoint == "":
		return fault.New(fault.Invalid, "a plain directory is compared with a checkpoint: name one with --from")
	}
	return s.access(ctx, false)(func(tree history.Tree) error {
		changes, err := s.untilNow(ctx, tree, from, p)
		if err == nil && r.To != "" {
			var beyond rowstore.ChangeSet
			beyond, err = s.untilNow(ctx, tree, to, p)
			changes = between(changes, beyond)
		}
		p.add(changes)
		return err
	})
}

func (s subject) moment(ctx context.Context, name string) (moment, error) {
	if name == "" {
		return moment{}, nil
	}
	number, isCommit := strings.CutPrefix(name, "commit:")
	n, notNumber := strconv.ParseUint(number, 10, 64)
	if !isCommit {
		if _, err := s.Find(name); !fault.Is(err, fault.NotFound) || notNumber != nil || s.plain() {
			return moment{checkpoint: name}, err
		}
	}
	if notNumber != nil {
		return moment{}, fault.New(fault.Invalid, "%q is not a commit's number", number)
	}
	if s.plain() {
		return moment{}, fault.New(fault.Invalid, "a plain directory has checkpoints, and no commits")
	}
	view, err := s.d.stores.Rows.At(ctx, s.work.Caller(), rowstore.Number(n))
	return moment{commit: &view}, err
}

// untilNow returns the changes that lead from a moment to the present.
func (s subject) untilNow(ctx context.Context, tree history.Tree, m moment, p *patch) (rowstore.ChangeSet, error) {
	if m.checkpoint != "" {
		diff, err := s.Since(tree, m.checkpoint, p.pins)
		return s.inSight(changesOf(diff)), err
	}
	turn := tree.(turnTree).turn // only a session has commits
	staged, err := turn.Changes(nil)
	if err != nil || m.commit == nil {
		return staged, err
	}
	return s.sinceCommit(ctx, turn, *m.commit, staged.Paths())
}

func (s subject) sinceCommit(ctx context.Context, t *staging.Turn, at rowstore.View, paths []string) (rowstore.ChangeSet, error) {
	rows, view := s.d.stores.Rows, s.work.View()
	diff, err := rows.Diff(ctx, at, rowstore.View{Snapshot: view.Snapshot, Rights: at.Rights})
	if err != nil {
		return nil, err
	}
	for _, d := range diff {
		if view.Rights.CanView(d.Path) {
			paths = append(paths, d.Path)
		}
	}
	slices.Sort(paths)
	paths = slices.Compact(paths)
	then, err := rows.Get(ctx, at, paths...)
	if err != nil {
		return nil, err
	}
	changes := make(rowstore.ChangeSet, len(paths))
	for i, path := range paths {
		now, err := t.Entry(path)
		if err != nil {
			return nil, err
		}
		changes[i] = rowstore.Change{Path: path, From: then[i], To: now}
	}
	return changes, nil
}

// between returns the changes from one moment to another, given those from each to the present.
func between(from, to rowstore.ChangeSet) rowstore.ChangeSet {
	byPath := map[string]rowstore.Change{}
	for _, ch := range from {
		byPath[ch.Path] = ch
	}
	for _, ch := range to {
		joined, both := byPath[ch.Path]
		if !both {
			joined = rowstore.Change{Path: ch.Path, From: rowstore.Revision{Entry: ch.To}}
		}
		joined.To = ch.From.Entry
		byPath[ch.Path] = joined
	}
	return slices.SortedFunc(maps.Values(byPath), func(a, b rowstore.Change) int { return strings.Compare(a.Path, b.Path) })
}

// inSight drops what a session's history holds of orgs and apps that it can no longer view.
func (s subject) inSight(changes rowstore.ChangeSet) rowstore.ChangeSet {
	if s.plain() {
		return changes
	}
	rights := s.work.View().Rights
	return slices.DeleteFunc(changes, func(ch rowstore.Change) bool { return !rights.CanView(ch.Path) })
}
