package staging

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"vendofs/fault"
	"vendofs/internal/disk"
)

const segmentPrefix = "journal."

// journal holds the writes since the last seal, and is also where their bytes are read from. A
// seal ends the current segment, so that programs can go on writing while it reads.
type journal struct {
	dir      string
	next     uint64     // the number of the next segment
	current  *segment   // takes appends; nil until the first write after a seal
	unsealed []*segment // oldest first
	sealed   []*segment // still on disk, until the state log is synced
	removed  []*segment // off the disk but open, since a file that was unlinked reads from them
	closed   bool
	head     disk.Encoder
	room     room
}

// segment is one file of the journal. Its first record is the length of the segment before it,
// so that a replay never goes on past a tail that a power cut took.
type segment struct {
	number uint64
	log    *disk.Log
	live   int64 // bytes that some file still reads
	sealed atomic.Bool
}

func segmentPath(dir string, number uint64) string {
	return filepath.Join(dir, fmt.Sprint(segmentPrefix, number))
}

// append adds a record, and returns where data lies.
func (j *journal) append(o *op, data []byte) (source, error) {
	if err := j.room.take(j.dir, len(data)); err != nil {
		return source{}, err
	}
	if j.current == nil || j.current.log.Broken() {
		if err := j.startSegment(); err != nil {
			return source{}, err
		}
	}
	j.head = j.head[:0]
	o.encode(&j.head)
	at, err := j.current.log.Append(j.head, data)
	return source{j.current, at, int32(len(j.head) + len(data)), int32(len(j.head))}, err
}

func (j *journal) startSegment() error {
	if j.closed {
		return os.ErrClosed
	}
	log, err := disk.CreateLog(segmentPath(j.dir, j.next))
	if err != nil {
		return err
	}
	var follows disk.Encoder
	follows.Int(j.lastSize())
	if _, err := log.Append(follows, nil); err != nil {
		return errors.Join(err, log.Close())
	}
	j.current = &segment{number: j.next, log: log}
	j.unsealed = append(j.unsealed, j.current)
	j.next++
	return nil
}

func (j *journal) lastSize() int64 {
	if len(j.unsealed) == 0 {
		return 0
	}
	return j.unsealed[len(j.unsealed)-1].log.Size()
}

// cut ends the current segment, and returns all that a seal starting now will cover.
func (j *journal) cut() []*segment {
	j.current = nil
	return slices.Clone(j.unsealed)
}

// markSealed notes that the state log covers the segments that cut returned.
func (j *journal) markSealed(segments []*segment) {
	for _, seg := range segments {
		seg.sealed.Store(true)
	}
	j.sealed = append(j.sealed, segments...)
	j.unsealed = slices.Delete(j.unsealed, 0, len(segments))
}

// removeSealed deletes the segments that a durable state log covers.
func (j *journal) removeSealed() {
	for _, seg := range j.sealed {
		_ = os.Remove(segmentPath(j.dir, seg.number)) // the next replay tries again
	}
	j.removed, j.sealed = append(j.removed, j.sealed...), nil
	j.closeUnread()
}

func (j *journal) closeUnread() {
	j.removed = slices.DeleteFunc(j.removed, func(seg *segment) bool {
		if seg.live == 0 {
			go seg.log.Close() // freeing a large file's blocks takes the kernel a while
		}
		return seg.live == 0
	})
}

// weight returns the size of the unsealed segments, and how much of that files still read.
func (j *journal) weight() (size, live int64) {
	for _, seg := range j.unsealed {
		size, live = size+seg.log.Size(), live+seg.live
	}
	return size, live
}

// wasteful reports whether a seal would free enough to be worth doing unasked.
func (j *journal) wasteful() bool {
	slack := int64(256 << 20)
	if j.room.short {
		slack = reserve
	}
	size, live := j.weight()
	return size-live > max(slack, live)
}

// lingering reports whether sealed segments hold enough to be worth a sync of the state log.
func (j *journal) lingering() bool {
	const most, largest = 16, 1 << 20
	return len(j.sealed) > most || slices.ContainsFunc(j.sealed, func(seg *segment) bool { return seg.log.Size() > largest })
}

func (j *journal) close() error {
	var errs []error
	for _, seg := range slices.Concat(j.unsealed, j.sealed, j.removed) {
		errs = append(errs, seg.log.Close())
	}
	*j = journal{closed: true}
	return errors.Join(errs...)
}

// segmentNumbers lists the segments in dir, oldest first.
func segmentNumbers(dir string) ([]uint64, error) {
	entries, err := os.ReadDir(dir)
	var numbers []uint64
	for _, e := range entries {
		if digits, ok := strings.CutPrefix(e.Name(), segmentPrefix); ok {
			if n, err := strconv.ParseUint(digits, 10, 64); err == nil {
				numbers = append(numbers, n)
			}
		}
	}
	slices.SortFunc(numbers, cmp.Compare)
	return numbers, err
}

var errGap = errors.New("the segment before this one is not whole")

// replayJournal does again each write that the state log does not cover.
func (s *Session) replayJournal() error {
	j := &s.journal
	j.next = s.sealed.covered
	numbers, err := segmentNumbers(s.dir)
	if err != nil {
		return err
	}
	var useless []uint64
	for _, number := range numbers {
		err := errGap
		if number == j.next {
			err = s.replaySegment()
		}
		switch {
		case errors.Is(err, errGap):
			useless = append(useless, number)
		case err != nil:
			return err
		}
	}
	// What was read may only be in the page cache. Nothing is deleted on the strength of it, and
	// no later segment is synced, until it is durable too.
	if err := s.sync(); err != nil || len(useless) == 0 {
		return err
	}
	for _, number := range useless {
		if err := os.Remove(segmentPath(s.dir, number)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return disk.SyncDir(s.dir)
}

func (s *Session) replaySegment() (err error) {
	j := &s.journal
	seg := &segment{number: j.next}
	path, started := segmentPath(s.dir, seg.number), false
	seg.log, err = disk.OpenLog(path, func(record []byte, at int64) error {
		r := disk.Decode(record)
		if !started {
			started = true
			if follows := r.Int(); len(j.unsealed) > 0 && follows != j.lastSize() {
				return errGap
			}
			return r.Err()
		}
		o := decodeOp(r)
		if err := r.Err(); err != nil {
			return fault.New(fault.Corrupt, "%s, at byte %d: %w", path, at, err)
		}
		if o.code == opWrite {
			o.length = int64(r.Left())
		}
		return s.replay(o, source{seg, at, int32(len(record)), int32(len(record) - r.Left())})
	})
	if err != nil {
		return err
	}
	if !started {
		return errors.Join(errGap, seg.log.Close())
	}
	j.unsealed = append(j.unsealed, seg)
	j.next++
	return nil
}
