package content

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"runtime/debug"
	"sync/atomic"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"vendofs/fault"
	"vendofs/internal/disk"
)

// The index file has two buckets. Every value ends with a CRC-32C of its key and itself.
const (
	indexName = "index.db"

	piecesBucket = "pieces" // hash: pack, offset and length
	packsBucket  = "packs"  // pack: how many of its bytes are indexed
	tallyKey     = "tally"  // in packsBucket: the sum of all pieces' checksums, which shows a lost entry
)

// errIndexDamaged is cured by a rebuild.
var errIndexDamaged = errors.New("the content index is damaged")

// table is the index's file. bbolt trusts its pages, so every use of it is guarded.
type table struct {
	db    *bolt.DB
	tally uint64      // guarded by the index's writing lock
	stuck atomic.Bool // bbolt panicked with its locks held
}

// guard turns a panic, or a fault in the mapping, into errIndexDamaged.
func guard(fn func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%w: %v", errIndexDamaged, r)
		}
	}()
	return fn()
}

// openTable opens or creates the file, and says how far each pack is indexed.
func openTable(path string) (*table, map[packID]int64, error) {
	if err := disk.CheckBoltFile(path); fault.Is(err, fault.Corrupt) {
		return nil, nil, fmt.Errorf("%w: %w", errIndexDamaged, err)
	} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, err
	}
	t := &table{}
	err := guard(func() (err error) {
		t.db, err = bolt.Open(path, 0o600, &bolt.Options{
			Timeout: time.Second, FreelistType: bolt.FreelistMapType, InitialMmapSize: 16 << 20, NoStatistics: true,
		})
		return err
	})
	if _, denied := errors.AsType[*fs.PathError](err); denied {
		return nil, nil, err
	} else if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, nil, fault.New(fault.Busy, "%s is in use by another process", path)
	} else if err != nil {
		return nil, nil, fmt.Errorf("%w: %w", errIndexDamaged, err)
	}
	t.db.AllocSize = 64 << 10
	marks := map[packID]int64{}
	err = t.transact(false, func(tx *bolt.Tx) error {
		b := tx.Bucket([]byte(packsBucket))
		if b == nil {
			return nil
		}
		return b.ForEach(func(k, v []byte) error {
			if !sound(k, v, 8) {
				return errIndexDamaged
			}
			if n := binary.LittleEndian.Uint64(v); string(k) == tallyKey {
				t.tally = n
			} else {
				marks[packID(binary.BigEndian.Uint32(k))] = int64(n)
			}
			return nil
		})
	})
	if err != nil {
		return nil, nil, errors.Join(err, t.close())
	}
	return t, marks, nil
}

func (t *table) close() error {
	if t == nil || t.stuck.Load() {
		return nil
	}
	return guard(t.db.Close)
}

func (t *table) transact(write bool, fn func(*bolt.Tx) error) error {
	if t.stuck.Load() {
		return errIndexDamaged
	}
	var tx *bolt.Tx
	err := guard(func() (err error) {
		tx, err = t.db.Begin(write)
		return err
	})
	if err != nil {
		t.stuck.Store(errors.Is(err, errIndexDamaged))
		return fmt.Errorf("%w: %w", errIndexDamaged, err)
	}
	return guard(func() error {
		defer func() { _ = tx.Rollback() }() // does nothing after a commit
		if err := fn(tx); err != nil || !write {
			return err
		}
		return tx.Commit()
	})
}

func withChecksum(key, value []byte) []byte {
	return binary.LittleEndian.AppendUint32(value, disk.Checksum(key, value))
}

func sound(key, value []byte, size int) bool {
	return len(value) == size+4 && len(key) <= len(Hash{}) &&
		disk.Checksum(key, value[:size]) == binary.LittleEndian.Uint32(value[size:])
}

func encodeLocation(key []byte, l location) []byte {
	v := binary.LittleEndian.AppendUint32(make([]byte, 0, 16), uint32(l.pack))
	return withChecksum(key, binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(v, l.offset), l.length))
}

// decodeLocation gives the zero location for a nil value. It also returns the value's share of the tally.
func decodeLocation(key, v []byte) (l location, share uint64, err error) {
	if v == nil {
		return l, 0, nil
	}
	if !sound(key, v, 12) {
		return l, 0, errIndexDamaged
	}
	le := binary.LittleEndian
	return location{packID(le.Uint32(v)), le.Uint32(v[4:]), le.Uint32(v[8:])}, uint64(le.Uint32(v[12:])), nil
}

func (t *table) get(h Hash) (l location, err error) {
	if t == nil {
		return l, nil
	}
	err = t.transact(false, func(tx *bolt.Tx) (err error) {
		if b := tx.Bucket([]byte(piecesBucket)); b != nil {
			l, _, err = decodeLocation(h[:], b.Get(h[:]))
		}
		return err
	})
	return l, err
}

// walk visits every entry. It fails unless each can be looked up and none has been lost.
func (t *table) walk(visit func(entry)) error {
	if t == nil {
		return nil
	}
	return t.transact(false, func(tx *bolt.Tx) error {
		var tally uint64
		if b := tx.Bucket([]byte(piecesBucket)); b != nil {
			var last []byte
			cursor := b.Cursor()
			for k, v := cursor.First(); k != nil; k, v = cursor.Next() {
				l, share, err := decodeLocation(k, v)
				if err != nil || bytes.Compare(last, k) >= 0 {
					return errIndexDamaged
				}
				if b.Get(k) == nil { // not Seek, which goes on to the next page and so gets past a damaged branch
					return errIndexDamaged
				}
				last, tally = k, tally+share
				visit(entry{Hash(k), l})
			}
		}
		if tally != t.tally {
			return errIndexDamaged
		}
		return nil
	})
}

// update writes entries, sorted by hash, and marks, all at once. An entry with the zero location
// is deleted, and so is a mark of zero.
func (t *table) update(entries []entry, marks map[packID]int64) error {
	tally := t.tally
	err := t.transact(true, func(tx *bolt.Tx) error {
		pieces, err1 := tx.CreateBucketIfNotExists([]byte(piecesBucket))
		packs, err2 := tx.CreateBucketIfNotExists([]byte(packsBucket))
		if err1 != nil || err2 != nil {
			return errIndexDamaged
		}
		var failed error
		set := func(b *bolt.Bucket, key, value []byte) {
			if value == nil {
				failed = errors.Join(failed, b.Delete(key))
			} else {
				failed = errors.Join(failed, b.Put(key, value))
			}
		}
		number := func(key []byte, n uint64) []byte {
			if n == 0 {
				return nil
			}
			return withChecksum(key, binary.LittleEndian.AppendUint64(nil, n))
		}
		// bbolt falls back to the transaction before, silently, when a meta page is damaged.
		if !bytes.Equal(packs.Get([]byte(tallyKey)), number([]byte(tallyKey), tally)) {
			return errIndexDamaged
		}
		if tally == 0 {
			pieces.FillPercent = 0.9
		}
		for i := range entries {
			key, value := entries[i].hash[:], []byte(nil)
			if entries[i].pack != 0 {
				value = encodeLocation(key, entries[i].location)
			}
			_, was, err := decodeLocation(key, pieces.Get(key))
			_, now, _ := decodeLocation(key, value)
			failed, tally = errors.Join(failed, err), tally-was+now
			set(pieces, key, value)
		}
		for id, size := range marks {
			key := binary.BigEndian.AppendUint32(nil, uint32(id))
			set(packs, key, number(key, uint64(size)))
		}
		set(packs, []byte(tallyKey), number([]byte(tallyKey), tally))
		if failed != nil {
			return errIndexDamaged
		}
		return nil
	})
	if err == nil {
		t.tally = tally
	}
	return err
}

func (t *table) writeTo(w io.Writer) error {
	return t.transact(false, func(tx *bolt.Tx) error {
		_, err := tx.WriteTo(w)
		return err
	})
}
