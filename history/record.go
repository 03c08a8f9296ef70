package history

import (
	"path"
	"strings"
	"time"

	"vendofs/content"
	"vendofs/fault"
	"vendofs/internal/disk"
)

const (
	format = 1

	// MaxMessage is the length of the longest message that a checkpoint takes.
	MaxMessage = 64 << 10

	maxID       = 128
	recordBytes = 256 << 10 // longer lists are split, so that no reader needs a large buffer
	recordIDs   = recordBytes / maxID
)

// op is the type of a record. A log and an archive are both a sequence of records.
type op uint8

const (
	opFormat     op = iota + 1 // starts a log
	opTrack                    // entries: pristine versions
	opVersions                 // entries: versions, which the next checkpoint makes visible
	opCheckpoint               // checkpoint
	opSpend                    // ids and fate: ids that cannot be used again
	opUntrack                  // entries: paths to forget
	opDrop                     // ids: checkpoints to reap
	opUnsure                   // see Tracked.Unsure; holds until the next checkpoint
)

// fate is why an id that names no checkpoint cannot be used.
type fate uint8

const (
	reaped  fate = iota + 1
	claimed      // its capture began, and has not succeeded
	lost         // its log was damaged
)

type entry struct {
	path string
	State
}

// size is about what an entry takes in a record.
func (e entry) size() int { return len(e.path) + len(e.Target) + len(e.Origin) + 48 }

type record struct {
	op         op
	entries    []entry
	ids        []string
	fate       fate
	checkpoint Checkpoint
}

// entryRecords splits entries over records of a bounded size.
func entryRecords(op op, entries []entry) (records []record) {
	for len(entries) > 0 {
		n := 0
		for size := 0; n < len(entries) && size < recordBytes; n++ {
			size += entries[n].size()
		}
		records, entries = append(records, record{op: op, entries: entries[:n]}), entries[n:]
	}
	return records
}

func idRecords(op op, fate fate, ids []string) (records []record) {
	for len(ids) > 0 {
		n := min(len(ids), recordIDs)
		records, ids = append(records, record{op: op, fate: fate, ids: ids[:n]}), ids[n:]
	}
	return records
}

func (r record) encode() []byte {
	var e disk.Encoder
	e.Uint(uint64(r.op))
	switch r.op {
	case opFormat:
		e.Uint(format)
	case opTrack, opVersions, opUntrack:
		e.Uint(uint64(len(r.entries)))
		for _, en := range r.entries {
			e.Text(en.path)
			e.Uint(uint64(en.Kind))
			e.Uint(uint64(en.Mode))
			en.Content.Encode(&e)
			e.Text(en.Target)
			e.Text(en.Origin)
			en.Holds.Encode(&e)
		}
	case opSpend, opDrop:
		e.Uint(uint64(r.fate))
		e.Uint(uint64(len(r.ids)))
		for _, id := range r.ids {
			e.Text(id)
		}
	case opCheckpoint:
		c := r.checkpoint
		e.Text(c.ID)
		e.Int(c.Time.UnixNano())
		e.Text(c.Message)
		e.Uint(uint64(c.Class))
		e.Uint(uint64(c.Changed))
	}
	return e
}

// decodeRecord reads a record, and checks all that can be checked without its neighbours.
func decodeRecord(body []byte) (r record, err error) {
	d := disk.Decode(body)
	upTo := func(limit uint64) uint64 {
		v := d.Uint()
		if v > limit {
			d.Fail()
		}
		return v
	}
	switch r.op = op(upTo(uint64(opUnsure))); r.op {
	case opFormat:
		if v := d.Uint(); v != format {
			return r, fault.New(fault.Invalid, "history format %d is not one that this build reads", v)
		}
	case opTrack, opVersions, opUntrack:
		for n := d.Count(); n > 0 && d.Err() == nil; n-- {
			r.entries = append(r.entries, entry{d.Text(), State{
				Kind: Kind(upTo(uint64(Unread))), Mode: uint16(upTo(0o7777)), Content: content.DecodeRef(d),
				Target: d.Text(), Origin: d.Text(), Holds: content.DecodeRef(d),
			}})
		}
	case opSpend, opDrop:
		r.fate = fate(upTo(uint64(lost)))
		for n := int(upTo(recordIDs)); n > 0 && d.Err() == nil; n-- {
			r.ids = append(r.ids, d.Text())
		}
		if r.fate == 0 {
			d.Fail()
		}
	case opCheckpoint:
		r.checkpoint = Checkpoint{
			ID: d.Text(), Time: time.Unix(0, d.Int()).UTC(), Message: d.Text(),
			Class: Class(upTo(uint64(Sandbox))), Changed: int(upTo(1<<31 - 1)),
		}
	case opUnsure:
	default:
		d.Fail()
	}
	if d.Left() > 0 {
		d.Fail()
	}
	if err := d.Err(); err != nil {
		return r, err
	}
	return r, r.check()
}

func (r record) check() error {
	for _, e := range r.entries {
		if err := e.check(); err != nil {
			return err
		}
	}
	for _, id := range r.ids {
		if err := CheckID(id); err != nil {
			return err
		}
	}
	if r.op != opCheckpoint {
		return nil
	}
	return r.checkpoint.check()
}

func (e entry) check() error {
	p := e.path
	if p != path.Clean(p) || p == "." || p == "/" || hasDotDot(p) || strings.IndexByte(p, 0) >= 0 {
		return fault.New(fault.Invalid, "%.200q is not a clean path", p)
	}
	if e.Mode > 0o7777 || e.Kind != File && e.Content != (content.Ref{}) ||
		(e.Kind == Symlink) != (e.Target != "") || strings.IndexByte(e.Target, 0) >= 0 {
		return fault.New(fault.Invalid, "the state of %.200q does not fit its kind", p)
	}
	return nil
}

func hasDotDot(p string) bool { return strings.Contains("/"+p+"/", "/../") }

// CheckID says why id cannot name a checkpoint, if it cannot.
func CheckID(id string) error {
	foreign := func(c rune) bool {
		return (c < 'a' || c > 'z') && (c < 'A' || c > 'Z') && (c < '0' || c > '9') && c != '_' && c != '.' && c != '-'
	}
	if id == "" || id == "." || id == ".." || len(id) > maxID || strings.ContainsFunc(id, foreign) {
		return fault.New(fault.Invalid,
			"%.200q is not a checkpoint id: use 1 to %d letters, digits, '_', '.' or '-', other than '.' and '..'", id, maxID)
	}
	return nil
}
