package bolt_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"vendofs/fault"
	"vendofs/internal/disk"
	"vendofs/rowstore"
	"vendofs/rowstore/bolt"
)

const (
	pageSize   = 4096
	sampleKeys = 300
	keysInPage = 20 // at most
)

// Long keys make a tree of three levels from few records.
func sampleKey(i int) string { return fmt.Sprintf("r%0200d", i) }

func put(t *testing.T, db *bolt.DB, value string, keys ...int) error {
	var writes []rowstore.Record
	for _, i := range keys {
		writes = append(writes, rowstore.Record{Key: sampleKey(i), Value: []byte(value)})
	}
	return db.Update(t.Context(), func(rowstore.Reader) ([]rowstore.Record, error) { return writes, nil })
}

// sample returns a file whose values are all "new", with "old" ones in its free pages.
func sample(t *testing.T) []byte {
	path := tempFile(t)
	db := must(bolt.Open(path))
	keys := make([]int, sampleKeys)
	for i := range keys {
		keys[i] = i
	}
	for _, value := range []string{"old", "new"} {
		must(0, put(t, db, value, keys...))
	}
	must(0, db.Close())
	file := must(os.ReadFile(path))
	return file[:(len(bytes.TrimRight(file, "\x00"))/pageSize+1)*pageSize]
}

func write(t *testing.T, file []byte) string {
	path := tempFile(t)
	must(0, os.WriteFile(path, file, 0o600))
	return path
}

// missing returns the keys that give an error. The others must be right, and a scan must agree.
func missing(t *testing.T, db *bolt.DB) (keys []int) {
	t.Helper()
	must(0, db.View(t.Context(), func(r rowstore.Reader) error {
		for i := range sampleKeys {
			values, err := r.Get([]string{sampleKey(i)})
			if fault.Is(err, fault.Corrupt) {
				keys = append(keys, i)
			} else if err != nil || string(values[0]) != "new" {
				t.Fatalf("key %d: got %q, %v", i, values, err)
			}
		}
		for _, order := range []rowstore.Order{{}, {Backward: true}, {Limit: sampleKeys}} {
			found, err := r.Scan([]rowstore.Range{{From: "r", To: "s"}}, order)
			if err == nil && len(found[0]) != sampleKeys || err != nil && db.Damage().Err == nil {
				t.Fatalf("a scan gave %v where %d keys are missing", err, len(keys))
			}
		}
		return nil
	}))
	return keys
}

func TestDamagedPageCostsOnlyItsOwnRecords(t *testing.T) {
	sound, random := sample(t), rand.NewChaCha8([32]byte{})
	mended, lossy := 0, 0
	for page := 2; page < len(sound)/pageSize; page++ {
		const kind, leaf = 8, 2
		at := page * pageSize
		for name, harm := range map[string]func([]byte){
			"zeros":       func(p []byte) { clear(p) },
			"noise":       func(p []byte) { must(random.Read(p[16:])) },
			"lower count": func(p []byte) { binary.NativeEndian.PutUint16(p[10:], max(binary.NativeEndian.Uint16(p[10:]), 2)-1) },
		} {
			file := bytes.Clone(sound)
			harm(file[at:][:pageSize])
			path := write(t, file)
			db := must(bolt.Open(path))
			lost, kept := missing(t, db), must(filepath.Glob(path+".damaged.*"))
			if len(lost) > keysInPage || len(lost) > 0 && sound[at+kind] != leaf || (len(lost) > 0) != (len(kept) == 1) {
				t.Errorf("%s in page %d of kind %d lost %d keys, and kept %v", name, page, sound[at+kind], len(lost), kept)
			}
			if len(lost) > 0 {
				lossy++
			} else if db.Mended() != nil {
				mended++
			}
			must(0, put(t, db, "new", lost...))
			if still := missing(t, db); len(still) > 0 {
				t.Errorf("%s in page %d: keys %v were written again, and cannot be read", name, page, still)
			}
			must(0, db.Close())
		}
	}
	if mended < 8 || lossy < 30 {
		t.Errorf("only %d cases were mended, and %d lost records", mended, lossy)
	}
}

func TestFileCutShortServesNothingWrong(t *testing.T) {
	sound := sample(t)
	for size := 2 * pageSize; size < len(sound); size += 3 * pageSize {
		db := must(bolt.Open(write(t, sound[:size])))
		if missing(t, db); db.Mended() == nil {
			t.Errorf("a cut at %d went unnoticed", size)
		}
		must(0, db.Close())
	}
}

// clearPagesWith zeroes each leaf that holds mark.
func clearPagesWith(path, mark string) {
	const kind, leaf = 8, 2
	file := must(os.ReadFile(path))
	for at := 2 * pageSize; at < len(file); at += pageSize {
		if page := file[at:][:pageSize]; page[kind] == leaf && bytes.Contains(page, []byte(mark)) {
			clear(page)
		}
	}
	must(0, os.WriteFile(path, file, 0o600))
}

func TestLossesOutliveMoreDamageABackupAndCompaction(t *testing.T) {
	path, lost := write(t, sample(t)), 0
	for _, key := range []int{150, 1, sampleKeys - 2} { // the last two share pages with the list of losses
		clearPagesWith(path, sampleKey(key)+"new")
		db, backup := must(bolt.Open(path)), tempFile(t)
		must(0, db.Backup(backup))
		must(0, db.Close())
		must(0, bolt.Compact(backup))
		path, db = backup, must(bolt.Open(backup))
		now := len(missing(t, db))
		if now <= lost || now > lost+keysInPage {
			t.Errorf("%d keys are missing, after %d", now, lost)
		}
		lost = now
		must(0, db.Close())
	}
}

func TestFileThatCannotBeRebuiltIsReadOnlyAndUntouched(t *testing.T) {
	path := write(t, sample(t))
	clearPagesWith(path, sampleKey(150)+"new")
	before := must(os.ReadFile(path))
	must(0, os.MkdirAll(filepath.Join(path+disk.TempSuffix, "in the way"), 0o700))
	db := must(bolt.Open(path))
	defer db.Close()
	if err := put(t, db, "x", 0); !fault.Is(err, fault.Corrupt) || !bytes.Equal(must(os.ReadFile(path)), before) {
		t.Errorf("a write gave %v, want a corrupt error and the file as it was", err)
	}
	must(0, db.View(t.Context(), func(r rowstore.Reader) error {
		if got := must(r.Get([]string{sampleKey(0)})); string(got[0]) != "new" {
			t.Errorf("got %q", got)
		}
		return nil
	}))
}

func TestLossOfBothListsOfLossesHidesNone(t *testing.T) {
	path := write(t, sample(t))
	clearPagesWith(path, sampleKey(150)+"new")
	must(0, must(bolt.Open(path)).Close())
	clearPagesWith(path, "\x00lost")
	clearPagesWith(path, "\xff\xfflost")
	db := must(bolt.Open(path))
	defer db.Close()
	if lost := missing(t, db); !slices.Contains(lost, 150) || len(lost) > 3*keysInPage {
		t.Errorf("the missing keys are %v", lost)
	}
}
