package daemon

import (
	"slices"

	"vendofs/history"
	"vendofs/rowstore"
	"vendofs/staging"
)

// turnTree is a session, during one turn, as history sees it.
type turnTree struct{ turn *staging.Turn }

func (t turnTree) Capture(tracked history.Tracked) ([]history.Observation, error) {
	var also []string
	if tracked.Unsure {
		also = slices.Collect(tracked.Paths)
	}
	touches, err := t.turn.Touched(also...)
	seen := make([]history.Observation, len(touches))
	for i, touch := range touches {
		seen[i] = history.Observation{Path: touch.Path, Before: stateOf(touch.Before), Now: stateOf(touch.Now), Foreign: touch.Foreign}
	}
	return seen, err
}

func (t turnTree) Captured() error { return t.turn.Captured() }

func (t turnTree) Restore(want map[string]history.State, dryRun bool) (history.Restored, error) {
	versions := make(map[string]staging.Version, len(want))
	for path, state := range want {
		versions[path] = staging.Version{Entry: entryOf(state), Origin: state.Origin, Holds: state.Holds}
	}
	done, err := t.turn.Restore(versions, dryRun)
	restored := history.Restored{Contested: done.Contested}
	for _, ch := range done.Changed {
		from, to := staging.Version{Entry: ch.From.Entry}, staging.Version{Entry: ch.To}
		restored.Changed = append(restored.Changed, history.Difference{Path: ch.Path, From: stateOf(from), To: stateOf(to)})
	}
	return restored, err
}

func stateOf(v staging.Version) history.State {
	state := history.State{Mode: v.Entry.Mode, Content: v.Entry.Content, Target: v.Entry.Target, Origin: v.Origin, Holds: v.Holds}
	switch v.Entry.Kind {
	case rowstore.File:
		state.Kind = history.File
	case rowstore.Dir:
		state.Kind = history.Dir
	case rowstore.Symlink:
		state.Kind = history.Symlink
	default: // history has no FIFOs or sockets
		state.Mode = 0
	}
	return state
}

func entryOf(s history.State) rowstore.Entry {
	kind := [...]rowstore.Kind{
		history.File: rowstore.File, history.Dir: rowstore.Dir, history.Symlink: rowstore.Symlink, history.Unread: rowstore.Absent,
	}[s.Kind]
	return rowstore.Entry{Kind: kind, Mode: s.Mode, Content: s.Content, Target: s.Target}
}

func changesOf(diff []history.Difference) rowstore.ChangeSet {
	changes := make(rowstore.ChangeSet, len(diff))
	for i, d := range diff {
		changes[i] = rowstore.Change{Path: d.Path, From: rowstore.Revision{Entry: entryOf(d.From)}, To: entryOf(d.To)}
	}
	return changes
}
