package staging

import (
	"errors"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"vendofs/fault"
	"vendofs/internal/disk"
)

const stateName = "state"

// stateLog is the file that holds the sealed tree, as a list of deltas.
type stateLog struct {
	mu  sync.Mutex
	log *disk.Log
	// stale says that the file may not match the tree, since a write to it failed. The journal
	// is replayed over the file, so no write is taken until the file has been written anew.
	stale atomic.Bool
}

func (st *stateLog) close() error {
	if st.log == nil {
		return nil
	}
	st.stale.Store(false) // a closed log refuses writes by itself, and must not be replaced
	return st.log.Close()
}

// durability says how hard record has to try.
type durability uint8

const (
	// replayable: the journal can make the delta again, and is kept until the log is synced.
	replayable durability = iota
	// durable: the delta is applied only once it is synced.
	durable
	// foregone: the delta tells of something that has happened elsewhere. It is applied even
	// if it cannot be written.
	foregone
)

func (s *Session) openState() (err error) {
	path := filepath.Join(s.dir, stateName)
	s.state.log, err = disk.OpenLog(path, s.sealed.replay)
	return s.sealed.replayed(path, err)
}

// readState returns the sealed tree in dir, without its rows, and changes nothing.
func readState(dir string) (*sealedTree, error) {
	tree, path := newSealedTree(nil), filepath.Join(dir, stateName)
	_, err := disk.ReadLog(path, tree.replay)
	return tree, tree.replayed(path, err)
}

func (t *sealedTree) replay(record []byte, _ int64) error {
	d, err := decodeDelta(record)
	if err == nil {
		t.apply(d)
	}
	return err
}

func (t *sealedTree) replayed(path string, err error) error {
	if err == nil && t.current.Load() == nil {
		return fault.New(fault.Corrupt, "%s holds no session", path)
	}
	return err
}

// record writes a delta to the state log and applies it, along with any change to the live tree
// that must be seen at the same instant.
func (s *Session) record(d *delta, how durability, live func()) error {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	err := s.mendState()
	if err == nil {
		_, err = s.state.log.Append(d.encode(), nil)
	}
	if err == nil && how == durable {
		err = s.state.log.Sync()
	}
	if err != nil {
		s.state.stale.Store(s.state.stale.Load() || how == foregone || s.state.log.Broken())
		if how != foregone {
			_ = s.mendState() // or a restart might find the delta that is being refused here
			return err
		}
		s.Log.Warn("session state not written; it will be written anew", "dir", s.dir, "error", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sealed.apply(d)
	if live != nil {
		live()
	}
	return nil
}

// mendState writes the state log anew if it is stale. The caller holds state.mu.
func (s *Session) mendState() error {
	if !s.state.stale.Load() {
		return nil
	}
	return s.rewriteState()
}

// syncState makes the sealed tree durable, and then lets go of the journal that it covers.
func (s *Session) syncState() error {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	if err := s.mendState(); err != nil {
		return err
	}
	if err := s.state.log.Sync(); err != nil {
		s.state.stale.Store(true)
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.journal.removeSealed()
	return nil
}

// compactState writes the state log anew once most of it is deltas that later ones replaced.
func (s *Session) compactState() error {
	const slack, perPath = 256 << 10, 512
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	if s.state.log.Size() < slack+perPath*int64(len(s.sealed.overlays)+len(s.sealed.touched)) {
		return nil
	}
	return s.rewriteState()
}

func (s *Session) rewriteState() error {
	log, err := s.writeState(s.dir)
	if log != nil {
		if s.state.log != nil {
			_ = s.state.log.Close() // its file is gone
		}
		s.state.log = log
		s.state.stale.Store(err != nil)
	}
	return err
}

// writeState writes the whole sealed tree as the state log in dir. The caller holds state.mu.
func (s *Session) writeState(dir string) (*disk.Log, error) {
	const batch = 4096
	t := s.sealed
	return disk.ReplaceLog(filepath.Join(dir, stateName), func(log *disk.Log) (err error) {
		d := delta{covered: t.covered, basis: t.current.Load(), intent: t.intent}
		flush := func(atLeast int) {
			if err == nil && len(d.paths)+len(d.touched) >= atLeast {
				_, err = log.Append(d.encode(), nil)
				d = delta{paths: d.paths[:0], touched: d.touched[:0]}
			}
		}
		for path, st := range t.overlaid() {
			d.paths = append(d.paths, edit{path, st})
			flush(batch)
		}
		for path, touch := range t.touched {
			d.touched = append(d.touched, touchNote{path, touch})
			flush(batch)
		}
		flush(0)
		return err
	})
}

// sync makes every write so far durable.
func (s *Session) sync() error {
	// The journal's segments are listed first: one that is sealed meanwhile is then covered by
	// the state log, and is closed only after that has been synced.
	s.mu.Lock()
	segments := slices.Clone(s.journal.unsealed)
	s.mu.Unlock()
	var errs []error
	for _, seg := range segments {
		if err := seg.log.Sync(); err != nil && !seg.sealed.Load() {
			errs = append(errs, err)
		}
	}
	return errors.Join(append(errs, s.syncState())...)
}
