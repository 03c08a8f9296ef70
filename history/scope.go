// Package history keeps checkpoints of a tree, and rewinds it to them.
//
// A Scope is one line of history: tracked paths, a chain of versions for each, and named
// checkpoints. It is held in memory, and on disk as one append-only log that is rewritten when
// enough of it is waste. File bytes are in a content store.
//
// The package promises that a checkpoint that is listed survives a power cut, that an id names
// one state for ever, and that damage is never taken for an empty history. It leaves to its
// callers to have one Scope per directory, and to give sweeps what Live lists.
package history

import (
	"cmp"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"sync"

	"vendofs/content"
	"vendofs/fault"
	"vendofs/internal/disk"
)

const (
	// DefaultKeep is the Keep of a scope that names none.
	DefaultKeep = 100
	// Unbounded is the Keep that turns trimming off.
	Unbounded = -1

	logName  = "log"
	minWaste = 16 << 10 // a log is rewritten once this much of it, and an eighth, is waste
)

// Options configure a scope.
type Options struct {
	Content *content.Store
	Keep    int // how many checkpoints of each class are kept
	// Accept, if set, vets each path that comes by Adopt or Import.
	Accept func(path string) error
	Log    *slog.Logger
}

// Scope is one line of history. It is safe for concurrent use.
//
// Locks are taken in the order: the tree's own, using, mu.
type Scope struct {
	dir  string
	opts Options

	// Held from a capture until it is recorded, and by whatever else changes chains or
	// checkpoints. Its holder may read those without mu.
	using sync.Mutex

	mu        sync.Mutex
	line      *timeline
	log       *disk.Log   // nil before the first write, and whenever the file may differ from line
	inherited inheritance // what stands for the log until the first write
	closed    bool
	unsound   error    // why the log, which is still in place, cannot be read
	aside     []string // damaged logs that were set aside
}

// Open opens the scope kept in dir, which is made, in a parent that exists, by the first write.
// A damaged scope opens too: see Damage.
func Open(dir string, opts Options) (*Scope, error) {
	opts.Keep = cmp.Or(opts.Keep, DefaultKeep)
	opts.Log = cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	s := &Scope{dir: dir, opts: opts}
	err := s.load(func(path string, visit disk.Visit) (err error) {
		s.log, err = disk.OpenLog(path, visit)
		return err
	})
	if err == nil && s.unsound == nil && s.log != nil {
		if err = s.log.Sync(); err == nil { // what a killed process wrote is about to be listed
			s.disinherit()
		}
	}
	if err != nil || s.unsound != nil {
		s.dropLog()
	}
	if err != nil {
		return nil, err
	}
	for _, damage := range s.damage() {
		opts.Log.Error("a history is damaged", "error", damage)
	}
	return s, nil
}

// peek reads a scope that is not open, and changes nothing.
func peek(dir string) (*Scope, error) {
	s := &Scope{dir: dir}
	return s, s.load(func(path string, visit disk.Visit) error {
		_, err := disk.ReadLog(path, visit)
		return err
	})
}

// path returns the file that holds the scope's records.
func (s *Scope) path() string {
	if s.inherited != 0 {
		return s.inherited.path(s.dir)
	}
	return filepath.Join(s.dir, logName)
}

func (s *Scope) load(replay func(string, disk.Visit) error) (err error) {
	s.line = newTimeline()
	files, err := os.ReadDir(s.dir)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	if s.aside, s.inherited = asideAmong(s.dir, files), inheritedAmong(files); s.inherited != 0 {
		replay = s.inherited.replay
	}
	begun := false
	err = replay(s.path(), func(body []byte, at int64) error {
		r, err := decodeRecord(body)
		if err == nil && begun == (r.op == opFormat) {
			err = errors.New("it is out of place")
		}
		if begun = true; err == nil {
			err = s.line.apply(r)
		}
		if err != nil {
			return fault.New(fault.Corrupt, "%s has a bad record at byte %d: %w", s.path(), at, err)
		}
		return nil
	})
	if err == nil && !begun { // a log gets its name only once its first record is durable
		err = fault.New(fault.Corrupt, "%s has lost its records", s.path())
	}
	if fault.Is(err, fault.Corrupt) {
		s.line, s.unsound = s.line.salvage(), err
	} else if err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

// Close closes the log. Later changes to the scope fail.
func (s *Scope) Close() error {
	s.using.Lock()
	defer s.using.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.dropLog()
	return nil
}

func (s *Scope) dropLog() {
	if s.log != nil {
		_ = s.log.Close() // all that was acknowledged is synced
		s.log = nil
	}
}

// write appends records, makes them durable, and only then applies them. It is called with mu.
func (s *Scope) write(records ...record) error {
	if len(records) == 0 {
		return nil
	}
	if err := s.append(records); err != nil {
		return err
	}
	return s.publish(records)
}

func (s *Scope) append(records []record) error {
	for _, r := range records {
		if err := r.check(); err != nil {
			return err
		}
	}
	if s.log == nil {
		if err := s.rewrite(s.line); err != nil {
			return err
		}
	}
	for i, r := range records {
		if _, err := s.log.Append(r.encode(), nil); err != nil {
			if i > 0 || s.log.Broken() {
				s.dropLog()
			}
			return err
		}
	}
	return nil
}

func (s *Scope) publish(appended []record) error {
	err := s.log.Sync()
	for _, r := range appended {
		if err == nil {
			err = s.line.apply(r)
		}
	}
	if err != nil {
		s.dropLog()
		return err
	}
	if waste := s.line.waste; waste >= minWaste && int64(waste) >= s.log.Size()/8 {
		if err := s.rewrite(s.line); err != nil {
			s.opts.Log.Warn("cannot compact a history", "error", err)
		}
	}
	return nil
}

// rewrite replaces the log with one that gives line, which becomes the scope's.
func (s *Scope) rewrite(line *timeline) error {
	if s.closed {
		return fault.New(fault.Unavailable, "the history is closed")
	}
	if err := s.setAside(); err != nil {
		return err
	}
	log, err := writeLog(s.dir, line.snapshot())
	if log != nil {
		s.dropLog()
		if s.log, s.inherited = log, 0; err != nil {
			s.dropLog()
		}
	}
	if err != nil {
		return err
	}
	s.disinherit()
	if line != s.line { // otherwise using may not be held
		s.line = line
	}
	s.unsound, line.waste = nil, 0
	return nil
}

func replaceLog(dir string, fill func(*disk.Log) error) (*disk.Log, error) {
	if err := disk.MakeDir(dir); err != nil {
		return nil, err
	}
	return disk.ReplaceLog(filepath.Join(dir, logName), fill)
}

func writeLog(dir string, records []record) (*disk.Log, error) {
	return replaceLog(dir, func(l *disk.Log) error {
		for _, r := range append([]record{{op: opFormat}}, records...) {
			if _, err := l.Append(r.encode(), nil); err != nil {
				return err
			}
		}
		return nil
	})
}

// Size returns the bytes that the scope's log takes on disk.
func (s *Scope) Size() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.inherited != 0 {
		return int64(s.inherited)
	}
	info, err := os.Stat(s.path())
	if err != nil {
		return 0
	}
	return info.Size()
}
