package history

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"vendofs/content"
	"vendofs/fault"
	"vendofs/internal/disk"
)

// Adopt copies another scope's history into this one, which must be empty, all at once and with
// no content copied. A target that is not empty is a conflict, and an I/O fault is adopt-failed.
func (s *Scope) Adopt(from *Scope) error {
	if err := s.checkVacant(); err != nil {
		return err
	}
	pins := s.opts.Content.Begin()
	defer pins.Release()
	records, err := from.freeze(pins, "cannot adopt it")
	if err != nil {
		return err
	}
	line := newTimeline()
	for _, r := range records {
		if err := s.admit(line, r); err != nil {
			return err
		}
	}
	return s.fill(line, fault.AdoptFailed)
}

// freeze returns the records of a sound scope, with their content pinned.
func (s *Scope) freeze(pins *content.Batch, refusal string) ([]record, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.sound(refusal); err != nil {
		return nil, err
	}
	s.line.refs(pins.Pin)
	return s.line.snapshot(), nil
}

// admit applies a record from elsewhere to a timeline that is to become the scope's.
func (s *Scope) admit(line *timeline, r record) error {
	if r.op == opTrack && s.opts.Accept != nil {
		for _, e := range r.entries {
			if err := s.opts.Accept(e.path); err != nil {
				return err
			}
		}
	}
	return line.apply(r)
}

func (s *Scope) checkVacant() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.vacant()
}

func (s *Scope) vacant() error {
	if err := s.sound("cannot tell whether the target is empty"); err != nil {
		return err
	}
	if !s.line.empty() {
		return fault.New(fault.Conflict, "the target has a history already: choose an empty one")
	}
	return nil
}

// fill makes line the timeline of an empty scope.
func (s *Scope) fill(line *timeline, failure fault.Kind) error {
	s.using.Lock()
	defer s.using.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.vacant(); err != nil {
		return err
	}
	line.unsure = len(line.chains) > 0
	if err := s.rewrite(line); err != nil {
		return fault.New(failure, "cannot write the history: %w", err)
	}
	return nil
}

// CopyTo durably writes the scope, with any damage, into dir, whose parent exists. It serves a
// backup, where the tree is copied too, and holds still meanwhile. The caller keeps sweeps from
// missing the copy.
func (s *Scope) CopyTo(dir string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.copyTo(dir)
}

func (s *Scope) copyTo(dir string) error {
	if len(s.damage()) > 0 {
		if err := s.copyDamage(dir); err != nil {
			return err
		}
	}
	if s.line.empty() {
		return nil
	}
	log, err := s.copyLog(dir)
	if log != nil {
		err = errors.Join(err, log.Close())
	}
	return err
}

// copyLog takes the records from the scope's own log where that is sound, which is several times
// faster than making them anew.
func (s *Scope) copyLog(dir string) (*disk.Log, error) {
	if s.log != nil {
		log, err := replaceLog(dir, s.log.CopyRecordsTo)
		if !fault.Is(err, fault.Corrupt) {
			return log, err
		}
	}
	return writeLog(dir, s.line.snapshot())
}

func (s *Scope) copyDamage(dir string) error {
	if err := disk.MakeDir(dir); err != nil {
		return err
	}
	names := map[string]string{}
	for _, path := range s.aside {
		names[path] = filepath.Base(path)
	}
	if s.unsound != nil {
		names[s.path()] = asideName()
	}
	for from, name := range names {
		err := disk.Replace(filepath.Join(dir, name), func(w io.Writer) error {
			f, err := os.Open(from)
			if err != nil {
				return err
			}
			defer f.Close()
			_, err = io.Copy(w, f)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
