package content

import (
	"bytes"
	"errors"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"vendofs/fault"
	"vendofs/internal/disk"
)

const (
	// Recent entries are written out a little after they pass either of these, which bounds what
	// an Open after a crash has to scan.
	flushEntries = 1 << 10
	flushBytes   = 16 << 20
	flushDelay   = time.Second

	maxRecent = 1 << 16 // at this many, appends wait for them to be written
)

// index maps the hash of each durable piece to its newest copy. Recent entries are in memory
// only, which is safe because the table says how far into each pack it goes.
type index struct {
	path  string
	packs *packs
	log   *slog.Logger

	writing sync.Mutex // held to write or walk the table
	audited time.Time

	swap     sync.RWMutex // held to read the table, and exclusively, with writing, to replace it
	table    *table       // nil until the first flush
	partial  bool         // a rebuild failed
	rebuilds int
	closed   bool

	mu      sync.Mutex
	recent  map[Hash]location // the zero location stands for a deletion
	marks   map[packID]int64  // how far into each pack the table and recent go together
	changed map[packID]int64  // the marks that the table lacks
	unsaved int64             // bytes of pieces in recent
	timer   *time.Timer
}

func openIndex(ps *packs, log *slog.Logger) (*index, error) {
	x := &index{path: filepath.Join(ps.dir, indexName), packs: ps, log: log}
	x.clear()
	if _, err := os.Stat(x.path); !errors.Is(err, os.ErrNotExist) {
		t, marks, err := openTable(x.path)
		if err == nil {
			x.table, x.marks = t, marks
		} else if errors.Is(err, errIndexDamaged) {
			log.Warn("rebuilding the content index from the packs", "cause", err)
		} else {
			return nil, err
		}
	}
	var err error
	for _, p := range ps.list() {
		if err == nil && x.marks[p.id] < p.size {
			err = ps.sync(p.id)
		}
	}
	if err == nil {
		if err = x.catchUp(); errors.Is(err, errIndexDamaged) {
			err = x.rebuild(err)
		}
	}
	if err != nil {
		return nil, errors.Join(err, x.table.close())
	}
	return x, nil
}

func (x *index) clear() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.recent, x.marks, x.changed = map[Hash]location{}, map[packID]int64{}, map[packID]int64{}
}

// catchUp takes in what the packs hold beyond their marks. The caller has the index to itself.
func (x *index) catchUp() error {
	for _, p := range x.packs.list() {
		if x.marks[p.id] >= p.size {
			continue
		}
		var found []entry
		if err := x.packs.scan(p, x.marks[p.id], func(e entry) { found = append(found, e) }); err != nil {
			return err
		}
		if x.note(found, p) < maxRecent {
			continue
		}
		// With the disk full the entries stay in memory, so that all can still be read and swept.
		if err := x.save(func(t *table) { x.table = t }); errors.Is(err, errIndexDamaged) {
			return err
		}
	}
	return nil
}

// discard drops the table and all entries. The caller has the index to itself.
func (x *index) discard() error {
	_ = x.table.close() // of no more use
	x.table = nil
	x.clear()
	if err := os.Remove(x.path); err != nil && !errors.Is(err, os.ErrNotExist) {
		return err
	}
	return nil
}

// rebuild is called with writing held.
func (x *index) rebuild(cause error) error {
	x.log.Warn("rebuilding the content index from the packs", "cause", cause)
	x.swap.Lock()
	defer x.swap.Unlock()
	x.rebuilds++
	err := x.discard()
	if err == nil {
		err = x.catchUp()
	}
	x.partial = err != nil
	return err
}

// exclusively runs fn as the table's only writer, and again after a rebuild if it meets damage.
func (x *index) exclusively(fn func() error) error {
	x.writing.Lock()
	defer x.writing.Unlock()
	if x.closed {
		return errClosed()
	}
	err := errIndexDamaged
	if !x.partial {
		err = fn()
	}
	if errors.Is(err, errIndexDamaged) {
		if err = x.rebuild(err); err == nil {
			err = fn()
		}
	}
	if errors.Is(err, errIndexDamaged) {
		return fault.New(fault.Corrupt, "%w", err)
	}
	return err
}

// find returns where a piece is, if it is anywhere.
func (x *index) find(h Hash) (l location, ok bool, err error) {
	for {
		was := l
		if l, err = x.peek(h); errors.Is(err, errIndexDamaged) {
			err = x.exclusively(func() (err error) {
				l, err = x.peek(h)
				return err
			})
		}
		if err != nil || l == was {
			return location{}, false, err
		}
		if x.packs.has(l.pack) {
			return l, true, nil
		}
		// Look again: a sweep may have moved the piece, and then removed the pack, just now.
	}
}

func (x *index) peek(h Hash) (location, error) {
	x.swap.RLock()
	defer x.swap.RUnlock()
	if x.closed {
		return location{}, errClosed()
	} else if x.partial {
		return location{}, errIndexDamaged
	}
	x.mu.Lock()
	l, ok := x.recent[h]
	x.mu.Unlock()
	if ok {
		return l, nil
	}
	return x.table.get(h)
}

// add takes in pieces that have become durable, and are all that p holds beyond its mark.
func (x *index) add(entries []entry, p pack) {
	x.swap.RLock() // after any rebuild, so that the newest copy wins
	defer x.swap.RUnlock()
	x.note(entries, p)
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.timer == nil && (len(x.recent) >= flushEntries || x.unsaved >= flushBytes) {
		x.timer = time.AfterFunc(flushDelay, x.flushOrLog)
	}
}

func (x *index) note(entries []entry, p pack) (recent int) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, e := range entries {
		x.recent[e.hash] = e.location
		x.unsaved += e.span()
	}
	x.marks[p.id], x.changed[p.id] = p.size, p.size
	return len(x.recent)
}

// makeRoom keeps the entries in memory bounded.
func (x *index) makeRoom() error {
	x.mu.Lock()
	full := len(x.recent) >= maxRecent
	x.mu.Unlock()
	if !full {
		return nil
	}
	return x.flush()
}

func (x *index) flush() error { return x.exclusively(func() error { return x.save(x.install) }) }

// flushOrLog is for callers that lose nothing but time if the table lags.
func (x *index) flushOrLog() {
	x.mu.Lock()
	if x.timer != nil {
		x.timer.Stop()
		x.timer = nil
	}
	x.mu.Unlock()
	if err := x.flush(); err != nil && !fault.Is(err, fault.Unavailable) {
		x.log.Warn("cannot write the content index", "error", err)
	}
}

func (x *index) install(t *table) {
	x.swap.Lock()
	defer x.swap.Unlock()
	x.table = t
}

// save moves the recent entries to the table. If there is none, it makes one and calls install.
func (x *index) save(install func(*table)) error {
	x.mu.Lock()
	entries, marks := make([]entry, 0, len(x.recent)), maps.Clone(x.changed)
	for h, l := range x.recent {
		entries = append(entries, entry{h, l})
	}
	x.unsaved = 0
	x.mu.Unlock()
	if len(entries)+len(marks) == 0 {
		return nil
	}
	if x.table == nil {
		if err := os.Remove(x.path); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
		t, _, err := openTable(x.path)
		if err != nil {
			return err
		}
		install(t)
	}
	slices.SortFunc(entries, func(a, b entry) int { return bytes.Compare(a.hash[:], b.hash[:]) })
	if err := x.table.update(entries, marks); err != nil {
		return err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, e := range entries {
		if x.recent[e.hash] == e.location {
			delete(x.recent, e.hash)
		}
	}
	if len(x.recent) == 0 {
		x.recent = map[Hash]location{} // a map never shrinks
	}
	maps.DeleteFunc(x.changed, func(id packID, size int64) bool {
		saved, ok := marks[id]
		return ok && saved == size
	})
	return nil
}

// lastPack returns the highest id that a pack, or an entry for one that is gone, may have.
func (x *index) lastPack() (last packID) {
	for _, p := range x.packs.list() {
		last = p.id
	}
	for id := range x.marks {
		last = max(last, id)
	}
	return last
}

func (x *index) copyTo(path string) error {
	return x.exclusively(func() error {
		if x.table == nil {
			return nil
		}
		return disk.Replace(path, x.table.writeTo)
	})
}

func (x *index) close() error {
	x.flushOrLog()
	x.writing.Lock()
	defer x.writing.Unlock()
	x.swap.Lock()
	defer x.swap.Unlock()
	x.closed = true
	return x.table.close()
}
