package history

import (
	"maps"
	"path"
	"slices"
	"strings"

	"vendofs/content"
	"vendofs/fault"
)

// RewindRequest says where to go back to.
type RewindRequest struct {
	ID     string
	Paths  []string // as the scope names them, each with all below it; default: all
	DryRun bool
	Class  Class // of the checkpoint that undoes the rewind
}

// Rewound is what a rewind did, or would do.
type Rewound struct {
	Restored
	Undo      string // empty for a dry run
	Untrimmed error  // as in Made
}

// Rewind checkpoints the present, and puts the tracked paths back as they were at a checkpoint.
// A path that was first changed after it returns to its pristine version.
func (s *Scope) Rewind(tree Tree, req RewindRequest) (Rewound, error) {
	s.using.Lock()
	defer s.using.Unlock()
	target, seen, steps, err := s.since(tree, req.ID)
	if err != nil {
		return Rewound{}, err
	}
	steps = choose(steps, req.Paths)

	pins := s.opts.Content.Begin()
	defer pins.Release()
	var left Restored
	want := make(map[string]State, len(steps))
	for _, p := range slices.Sorted(maps.Keys(steps)) {
		step := steps[p]
		if err := seen.unread[p]; err != nil { // no undo would bring back what is there
			left.Failed = append(left.Failed, err)
			continue
		}
		if step.From.Kind == Unread {
			left.Skipped = append(left.Skipped, p)
			continue
		}
		step.From.refs(pins.Pin)
		want[p] = step.From
		// A Directory reads what it restores, and fails file by file.
		if _, reads := tree.(*Directory); !reads && !req.DryRun {
			if err := s.verifyStep(step); err != nil {
				return Rewound{}, err
			}
		}
	}

	var result Rewound
	if !req.DryRun {
		c, err := Request{Message: "before rewind to " + req.ID, Class: req.Class}.describe()
		if err != nil {
			return Rewound{}, err
		}
		undo, err := s.record(c, tree, seen, target)
		if err != nil {
			return Rewound{}, err
		}
		result.Undo, result.Untrimmed = undo.ID, undo.Untrimmed
	}
	result.Restored, err = tree.Restore(want, req.DryRun)
	result.Failed = append(result.Failed, left.Failed...)
	result.Skipped = append(result.Skipped, left.Skipped...)
	sortByPath(result.Failed)
	slices.Sort(result.Skipped)
	return result, err
}

func sortByPath(errs []error) {
	slices.SortFunc(errs, func(a, b error) int { return strings.Compare(fault.PathOf(a), fault.PathOf(b)) })
}

// since captures a tree, and returns each path that was otherwise at a checkpoint (From) than it
// is now (To). It is called with using.
func (s *Scope) since(tree Tree, id string) (*mark, present, map[string]Difference, error) {
	s.mu.Lock()
	target, err := s.find(id)
	s.mu.Unlock()
	if err != nil {
		return nil, present{}, nil, err
	}
	seen, err := s.capture(tree)
	if err != nil {
		return nil, present{}, nil, err
	}
	steps := map[string]Difference{}
	for c := range s.line.between(target.at, s.line.now) {
		steps[c.path] = Difference{c.path, c.at(target.at), c.newest().State}
	}
	for _, e := range seen.tracks {
		steps[e.path] = Difference{Path: e.path, From: e.State}
	}
	for _, e := range seen.versions {
		step := Difference{e.path, steps[e.path].From, e.State}
		if c := s.line.chains[e.path]; c != nil {
			step.From = c.at(target.at)
		}
		steps[e.path] = step
	}
	maps.DeleteFunc(steps, func(_ string, d Difference) bool { return d.From == d.To })
	for p := range seen.unread { // two unknowns are not known to be equal
		if _, listed := steps[p]; !listed {
			steps[p] = Difference{p, State{Kind: Unread}, State{Kind: Unread}}
		}
	}
	return target, seen, steps, nil
}

// within reports whether p, or a directory above it, is in a set. "." and "/" hold everything
// that is relative, or absolute.
func within(p string, set map[string]bool) bool {
	for ; !set[p]; p = path.Dir(p) {
		if p == "." || p == "/" {
			return false
		}
	}
	return true
}

func setOf(paths []string) map[string]bool {
	set := make(map[string]bool, len(paths))
	for _, p := range paths {
		set[p] = true
	}
	return set
}

// choose keeps the steps within paths, and those that bring back the directories that they need.
func choose(steps map[string]Difference, paths []string) map[string]Difference {
	if len(paths) == 0 {
		return steps
	}
	named, chosen := setOf(paths), map[string]Difference{}
	for p, step := range steps {
		if !within(p, named) {
			continue
		}
		chosen[p] = step
		for dir := path.Dir(p); step.From.Kind != Absent && dir != "." && dir != "/"; dir = path.Dir(dir) {
			if above, ok := steps[dir]; ok && above.From.Kind == Dir && above.To.Kind != Dir {
				chosen[dir] = above
			}
		}
	}
	return chosen
}

// verifyStep reads the content that going back would bring in. Of a large file, that is only the
// chunks that differ.
func (s *Scope) verifyStep(step Difference) error {
	store, old := s.opts.Content, step.From
	if old.Content == step.To.Content || s.readsOver(step.To.Content, old.Content) {
		old.Content = content.Ref{}
	}
	return (&verifier{store: store}).state(step.Path, old)
}

func (s *Scope) readsOver(base, ref content.Ref) bool {
	if min(base.Size, ref.Size) <= content.ChunkSize {
		return false
	}
	_, dirty, err := s.opts.Content.Delta(base, ref)
	for _, chunk := range dirty {
		if err == nil {
			_, err = s.opts.Content.ReadAt(ref, make([]byte, 1), chunk*content.ChunkSize)
		}
	}
	return err == nil
}

// Restorable returns why a rewind to a checkpoint could not succeed, or nil. It reads all the
// content that the checkpoint has.
func (s *Scope) Restorable(id string) error {
	pins := s.opts.Content.Begin()
	defer pins.Release()
	states, err := s.States(id, pins)
	if err != nil {
		return err
	}
	verified := verifier{store: s.opts.Content}
	for _, p := range slices.Sorted(maps.Keys(states)) {
		if states[p].Kind == Unread {
			return fault.At(fault.NotFound, p, "could not be read when checkpoint %s was made", id)
		}
		if err := verified.state(p, states[p]); err != nil {
			return err
		}
	}
	return nil
}

// States returns every tracked path as it was at a checkpoint. Like Diff and Since, it pins the
// content of its result in pins, unless that is nil.
func (s *Scope) States(id string, pins *content.Batch) (map[string]State, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m, err := s.find(id)
	if err != nil {
		return nil, err
	}
	states := make(map[string]State, len(s.line.chains))
	for p, c := range s.line.chains {
		if states[p] = c.at(m.at); pins != nil {
			states[p].refs(pins.Pin)
		}
	}
	return states, nil
}

// Diff compares two checkpoints, in either order, at the cost of what changed between them.
func (s *Scope) Diff(from, to string, pins *content.Batch) ([]Difference, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	a, err := s.find(from)
	if err != nil {
		return nil, err
	}
	b, err := s.find(to)
	if err != nil {
		return nil, err
	}
	var diff []Difference
	for c := range s.line.between(min(a.at, b.at), max(a.at, b.at)) {
		diff = append(diff, Difference{c.path, c.at(a.at), c.at(b.at)})
	}
	return visible(diff, pins), nil
}

// Since compares a checkpoint with the present, and records nothing.
func (s *Scope) Since(tree Tree, id string, pins *content.Batch) ([]Difference, error) {
	s.using.Lock()
	defer s.using.Unlock()
	_, seen, steps, err := s.since(tree, id)
	if err == nil {
		err = seen.firstUnread()
	}
	if err != nil {
		return nil, err
	}
	return visible(slices.Collect(maps.Values(steps)), pins), nil
}

// visible sorts and pins the differences that a diff can show.
func visible(diff []Difference, pins *content.Batch) []Difference {
	diff = slices.DeleteFunc(diff, func(d Difference) bool {
		return d.From.Same(d.To) || d.From.Kind == Unread || d.To.Kind == Unread
	})
	slices.SortFunc(diff, func(a, b Difference) int { return strings.Compare(a.Path, b.Path) })
	for _, d := range diff {
		if pins != nil {
			d.From.refs(pins.Pin)
			d.To.refs(pins.Pin)
		}
	}
	return diff
}
