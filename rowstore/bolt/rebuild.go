package bolt

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"go.etcd.io/bbolt"

	"vendofs/fault"
	"vendofs/internal/disk"
	"vendofs/rowstore"
)

// losses are the ranges of keys that damaged pages held, in order and apart. A key that is absent
// from one may have existed. Keys outside them, and keys written since, are as good as any.
type losses []rowstore.Range

// Losses are recorded before the first of the row store's keys and again after its last, so that
// no one page can take both.
const (
	firstKey = "\x00lost"
	lastKey  = "\xff\xfflost"
)

func anyKey() losses { return losses{{From: firstKey, To: lastKey}} }

func (l losses) touch(span rowstore.Range) bool {
	return slices.ContainsFunc(l, func(r rowstore.Range) bool { return max(r.From, span.From) < min(r.To, span.To) })
}

// errLost names no neighbour of what is lost, which its reader may have no right to see.
func errLost() error {
	return fault.New(fault.Corrupt, "the row store lost this with a damaged page; `vendofs check` says what else")
}

func (l losses) merged() (merged losses) {
	slices.SortFunc(l, func(a, b rowstore.Range) int { return strings.Compare(a.From, b.From) })
	for _, r := range l {
		if last := len(merged) - 1; last >= 0 && r.From <= merged[last].To {
			merged[last].To = max(merged[last].To, r.To)
		} else {
			merged = append(merged, r)
		}
	}
	return merged
}

func (l losses) encode() []byte {
	var w disk.Encoder
	for _, r := range l {
		w.Text(r.From)
		w.Text(r.To)
	}
	return binary.LittleEndian.AppendUint32(w, disk.Checksum(w))
}

func decodeLosses(get func(key []byte) []byte) (l losses, err error) {
	for _, key := range []string{firstKey, lastKey} {
		value := get([]byte(key))
		if value == nil {
			continue
		}
		for r := disk.Decode(value[:max(len(value)-4, 0)]); r.Left() > 0; {
			l = append(l, rowstore.Range{From: r.Text(), To: r.Text()})
		}
		if bytes.Equal(l.encode(), value) {
			return l, nil
		}
		l, err = nil, errDamaged(errors.New("its list of lost records is damaged"))
	}
	return nil, err
}

// readLosses takes any key to be lost if the file cannot say which are.
func (d *DB) readLosses() {
	err := d.read(func(tx *bbolt.Tx) error {
		bucket, err := records(tx)
		if err == nil {
			d.lost, err = decodeLosses(bucket.Get)
		}
		return err
	})
	if err != nil {
		d.lost, d.damage = anyKey(), cmp.Or(d.damage, err)
	}
}

// rebuild replaces a damaged file with a sound one that holds what could be read. If anything is
// lost, the damaged file stays under another name.
func rebuild(path string) error {
	return build(path, func(db *bbolt.DB) error {
		s := salvage{db: db, marks: map[string][]byte{}}
		if err := disk.SalvageBoltFile(path, s.found, func() { s.inGap = true }); err != nil {
			return err
		}
		s.closeGap(lastKey)
		earlier, err := s.earlierLosses()
		if err != nil {
			return err
		}
		if lost := append(earlier, s.lost...).merged(); len(lost) > 0 {
			s.batch = append(s.batch, rowstore.Record{Key: firstKey, Value: lost.encode()}, rowstore.Record{Key: lastKey, Value: lost.encode()})
		}
		if s.flush(); s.err != nil || len(s.lost) == 0 {
			return s.err
		}
		return os.Link(path, path+".damaged."+time.Now().UTC().Format("20060102T150405.000000000"))
	})
}

// salvage fills a new file with records that come in order.
type salvage struct {
	db    *bbolt.DB
	batch []rowstore.Record
	size  int
	err   error

	last  string // the newest key
	inGap bool
	lost  losses
	marks map[string][]byte // what the old file says of its own losses
}

func (s *salvage) found(key, value []byte) {
	rec := rowstore.Record{Key: string(key), Value: append([]byte{}, value...)}
	if rec.Key <= s.last && s.err == nil {
		s.err = errDisorder() // so the gaps cannot be placed
	}
	s.closeGap(rec.Key)
	if s.last = rec.Key; rec.Key == firstKey || rec.Key == lastKey {
		s.marks[rec.Key] = rec.Value
		return
	}
	s.batch = append(s.batch, rec)
	if s.size += len(key) + len(value); s.size > txSize {
		s.flush()
	}
}

func (s *salvage) closeGap(next string) {
	if s.inGap {
		s.lost, s.inGap = append(s.lost, rowstore.Range{From: s.last + "\x00", To: next}), false
	}
}

// earlierLosses takes any key to be lost if both places for a list of losses are.
func (s *salvage) earlierLosses() (losses, error) {
	if n := len(s.lost); n > 0 && s.lost[0].From <= firstKey && s.lost[n-1].To == lastKey && len(s.marks) == 0 {
		return anyKey(), nil
	}
	return decodeLosses(func(key []byte) []byte { return s.marks[string(key)] })
}

func (s *salvage) flush() {
	if s.err == nil {
		s.err = s.db.Update(s.put)
	}
	s.batch, s.size = nil, 0
}

func (s *salvage) put(tx *bbolt.Tx) error {
	bucket, err := tx.CreateBucketIfNotExists([]byte(bucketName))
	if err != nil {
		return err
	}
	bucket.FillPercent = fillPercent
	for _, rec := range s.batch {
		if err := bucket.Put([]byte(rec.Key), rec.Value); err != nil {
			return err
		}
	}
	return nil
}
