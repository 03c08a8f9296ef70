package history

import (
	"slices"

	"vendofs/content"
	"vendofs/fault"
)

// Track records paths of a plain directory as they are, or that they do not exist, ahead of an
// edit. A directory stands for all that is in it now. Paths that are tracked already stay as they
// are. It tracks all or none, and returns their names.
func (s *Scope) Track(d *Directory, paths []string) ([]string, error) {
	s.using.Lock()
	defer s.using.Unlock()
	names, err := d.expand(paths)
	if err != nil {
		return nil, err
	}
	var tracks []entry
	for _, name := range names {
		if s.line.chains[name] != nil {
			continue
		}
		state, err := d.read(name, d.batch.Put)
		if err != nil {
			return nil, err
		}
		tracks = append(tracks, entry{name, state})
	}
	if err := d.batch.Sync(); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return names, s.write(entryRecords(opTrack, tracks)...)
}

// Annul withdraws tracks whose edits never happened, all or none, and returns their names. It is
// a conflict if a file now differs, or a checkpoint has recorded it.
func (s *Scope) Annul(d *Directory, paths []string) ([]string, error) {
	s.using.Lock()
	defer s.using.Unlock()
	names, err := s.trackedWithin(d, paths)
	if err != nil {
		return nil, err
	}
	clear(d.parents)
	var untracks []entry
	for _, name := range names {
		c := s.line.chains[name]
		now, err := d.read(name, content.Sum)
		if err != nil {
			return nil, err
		}
		if !now.Same(c.versions[0].State) {
			return nil, fault.At(fault.Conflict, name, "has changed since it was tracked, so its track stays")
		}
		if last := s.line.last(); len(c.versions) > 1 || last != nil && last.at >= c.tracked {
			return nil, fault.At(fault.Conflict, name, "a checkpoint depends on its track")
		}
		untracks = append(untracks, entry{path: name})
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return names, s.write(entryRecords(opUntrack, untracks)...)
}

// trackedWithin returns the tracked paths that lie within paths, each of which must have some.
func (s *Scope) trackedWithin(d *Directory, paths []string) (names []string, err error) {
	for _, p := range paths {
		name, err := d.Name(p)
		if err != nil {
			return nil, err
		}
		if c := s.line.chains[name]; c != nil && c.versions[0].Kind != Dir {
			names = append(names, name)
			continue
		}
		before, named := len(names), map[string]bool{name: true}
		for tracked := range s.line.chains {
			if within(tracked, named) {
				names = append(names, tracked)
			}
		}
		if len(names) == before {
			if damage := s.Damage(); len(damage) > 0 {
				return nil, damage[0]
			}
			return nil, fault.At(fault.NotFound, name, "is not tracked")
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}
