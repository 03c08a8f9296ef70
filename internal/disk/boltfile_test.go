package disk

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"vendofs/fault"
)

// boltSample returns a file with branches, values of several pages, an inline bucket and free
// pages, and where the root of its large bucket lies.
func boltSample(t testing.TB) (data []byte, branch int) {
	path := filepath.Join(t.TempDir(), "db")
	db, err := bolt.Open(path, 0o600, &bolt.Options{NoSync: true})
	must(t, err)
	for round := range 3 {
		must(t, db.Update(func(tx *bolt.Tx) error {
			large, err1 := tx.CreateBucketIfNotExists([]byte("large"))
			small, err2 := tx.CreateBucketIfNotExists([]byte("small"))
			must(t, errors.Join(err1, err2))
			for i := range 200 {
				must(t, large.Put(fmt.Append(nil, i, round), make([]byte, 20)))
			}
			return errors.Join(small.Put([]byte("a"), []byte("b")), large.Put([]byte("z"), make([]byte, 10000)))
		}))
		must(t, CheckBoltFile(path))
	}
	must(t, db.View(func(tx *bolt.Tx) error {
		var copied bytes.Buffer
		_, err := tx.WriteTo(&copied)
		data, branch = copied.Bytes(), int(tx.Bucket([]byte("large")).Root())*db.Info().PageSize
		return err
	}))
	must(t, db.Close())
	return data, branch
}

func TestCheckBoltFileFindsWhatBoltCannotSurvive(t *testing.T) {
	sound, branch := boltSample(t)
	path := filepath.Join(t.TempDir(), "db")
	for name, damage := range map[string]func([]byte) []byte{
		"cycle":       func(d []byte) []byte { copy(d[branch+24:], d[branch:][:8]); return d },
		"huge span":   func(d []byte) []byte { d[branch+15] = 0x80; return d },
		"huge key":    func(d []byte) []byte { d[branch+23] = 0x7f; return d },
		"huge count":  func(d []byte) []byte { binary.NativeEndian.PutUint16(d[branch+10:], 0xffff); return d },
		"wrong id":    func(d []byte) []byte { d[branch] ^= 1; return d },
		"cut":         func(d []byte) []byte { return d[:len(d)-1] },
		"both metas":  func(d []byte) []byte { clear(d[:2*os.Getpagesize()]); return d },
		"not a store": func([]byte) []byte { return []byte("text") },
	} {
		must(t, os.WriteFile(path, damage(bytes.Clone(sound)), 0o600))
		if err := CheckBoltFile(path); !fault.Is(err, fault.Corrupt) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func FuzzCheckBoltFile(f *testing.F) {
	sound, branch := boltSample(f)
	f.Add(uint32(0), []byte{})
	f.Add(uint32(branch+8), []byte{boltLeaf})
	f.Add(uint32(branch+12), []byte{1})
	path := filepath.Join(f.TempDir(), "db")
	f.Fuzz(func(t *testing.T, at uint32, patch []byte) {
		data := bytes.Clone(sound)
		copy(data[int(at)%len(data):], patch)
		must(t, os.WriteFile(path, data, 0o600))
		if err := CheckBoltFile(path); err != nil && (!fault.Is(err, fault.Corrupt) || bytes.Equal(data, sound)) {
			t.Fatal(err)
		}
	})
}

func TestCheckBoltFileAcceptsWhateverBoltLeaves(t *testing.T) {
	path, random := filepath.Join(t.TempDir(), "db"), rand.New(rand.NewPCG(1, 2))
	db, err := bolt.Open(path, 0o600, &bolt.Options{NoSync: true, FreelistType: bolt.FreelistMapType, MaxSize: 4 << 20})
	must(t, err)
	defer db.Close()
	for round := range 400 {
		err := db.Update(func(tx *bolt.Tx) error {
			bucket, err := tx.CreateBucketIfNotExists([]byte("records"))
			must(t, err)
			from, size, remove := random.IntN(600), 1<<random.IntN(14), random.IntN(2) == 0
			for i := range 1 << random.IntN(10) {
				if key := fmt.Appendf(nil, "%0200d", from+i); remove {
					must(t, bucket.Delete(key))
				} else {
					must(t, bucket.Put(key, make([]byte, random.IntN(size))))
				}
			}
			if round%20 == 19 { // so that the commit fails
				return bucket.Put([]byte("huge"), make([]byte, 4<<20))
			}
			return nil
		})
		if !errors.Is(err, bolterrors.ErrMaxSizeReached) {
			must(t, err)
		}
		must(t, CheckBoltFile(path))
	}
}
