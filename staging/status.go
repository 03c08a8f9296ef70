package staging

import (
	"slices"

	"vendofs/fault"
	"vendofs/mounts"
	"vendofs/rowstore"
)

// Status is what a commit would land, and what stands in its way.
type Status struct {
	Base      rowstore.Number
	Changes   rowstore.ChangeSet
	Conflicts []string
	Ignored   []string // the topmost ignored paths
	Special   []string // FIFOs and sockets
	Behind    int
	Offline   bool // the store did not answer, so Behind and Conflicts are not known in full
}

// Status describes the session, at the cost of what has changed in it.
func (t *Turn) Status() (Status, error) {
	s, view := t.s, t.s.View()
	changes, err := t.Changes(nil)
	if err != nil {
		return Status{}, err
	}
	status := Status{Base: view.Base, Changes: changes}
	d := t.newDraft()
	for _, path := range s.sealed.unlanded.sorted() {
		if d.get(path).ignored != notIgnored {
			status.Ignored = append(status.Ignored, path)
		} else {
			status.Special = append(status.Special, path)
		}
	}
	if status.Behind, err = s.Rows.Behind(t.ctx, s.Caller(), view.Snapshot); err == nil {
		status.Conflicts, err = t.conflicts(changes, false)
	}
	if fault.Is(err, fault.Unavailable) {
		status.Offline, status.Conflicts, err = true, t.unresolved(changes), nil
	}
	return status, err
}

// conflicts returns the paths that would stop a commit of changes.
func (t *Turn) conflicts(changes rowstore.ChangeSet, strict bool) ([]string, error) {
	// Renaming a directory can take what is below it past the limit. Only a commit refuses that.
	changes = slices.DeleteFunc(slices.Clone(changes), func(c rowstore.Change) bool { return len(c.Path) > mounts.MaxPath })
	if len(changes) == 0 {
		return nil, nil
	}
	races, err := t.s.Rows.Conflicts(t.ctx, t.s.Caller(), changes, strict || t.s.strictRace)
	return union(races, t.unresolved(changes)), err
}
