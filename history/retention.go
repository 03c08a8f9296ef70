package history

import (
	"slices"

	"vendofs/content"
)

// surplus returns the checkpoints that have to go when one of a class is added.
func (s *Scope) surplus(added Class, spare *mark) (ids []string) {
	if s.opts.Keep < 0 {
		return nil
	}
	var newer [Sandbox + 1]int
	newer[added]++
	for _, m := range slices.Backward(s.line.marks) {
		if newer[m.Class]++; newer[m.Class] > s.opts.Keep && m != spare {
			ids = append(ids, m.ID)
		}
	}
	slices.Reverse(ids)
	return ids
}

// Reap removes every checkpoint but those in keep, and returns how many it removed. An id that
// the scope never had is refused: the checkpoint that was meant would be lost.
func (s *Scope) Reap(keep []string) (int, error) {
	s.using.Lock()
	defer s.using.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.sound("nothing was reaped"); err != nil {
		return 0, err
	}
	kept := make(map[string]bool, len(keep))
	for _, id := range keep {
		if _, err := s.find(id); err != nil && s.line.spent[id] == 0 {
			return 0, err
		}
		kept[id] = true
	}
	var ids []string
	for _, m := range s.line.marks {
		if !kept[m.ID] {
			ids = append(ids, m.ID)
		}
	}
	if err := s.write(idRecords(opDrop, reaped, ids)...); err != nil {
		return 0, err
	}
	return len(ids), nil
}

// Compact gives back to the disk what reaped checkpoints still take in the log.
func (s *Scope) Compact() error {
	s.using.Lock()
	defer s.using.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.line.waste == 0 {
		return nil
	}
	return s.rewrite(s.line)
}

// Live calls keep with all the content that the scope needs. It fails if the scope is damaged.
func (s *Scope) Live(keep func(content.Ref)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.log == nil {
		// A write that failed may yet be there after a restart.
		stored, err := peek(s.dir)
		if err != nil {
			return err
		}
		stored.line.refs(keep)
	}
	return s.live(keep)
}

// Live is Scope.Live for a scope that is not open. It reads the log once, and writes nothing.
func Live(dir string, keep func(content.Ref)) error {
	s, err := peek(dir)
	if err != nil {
		return err
	}
	return s.live(keep)
}

func (s *Scope) live(keep func(content.Ref)) error {
	s.line.refs(keep)
	return s.sound("cannot tell which content is in use")
}
