package bolt_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"testing"

	"vendofs/internal/disk"
	"vendofs/rowstore/bolt"
)

// salvaged counts the sample's keys that a file no longer gives, and those of them that fall in no
// gap or have an old value.
func salvaged(path string) (lost, hidden int) {
	var keys []string // with "" for a gap
	must(0, disk.SalvageBoltFile(path, func(key, value []byte) {
		if keys = append(keys, string(key)); string(value) != "new" {
			hidden++
		}
	}, func() { keys = append(keys, "") }))
	for i := range sampleKeys {
		key := sampleKey(i)
		switch next := slices.IndexFunc(append(keys, "z"), func(k string) bool { return k >= key }); {
		case next < len(keys) && keys[next] == key:
		case next > 0 && keys[next-1] == "":
			lost++
		default:
			hidden++
		}
	}
	return lost, hidden
}

// A wrong number can leave every page looking sound, and a free page looks like any other.
func TestOneWrongNumberHidesNoLoss(t *testing.T) {
	const branch, freelist = 0x01, 0x10
	sound, ne := sample(t), binary.NativeEndian
	pages, path := len(sound)/pageSize, write(t, sound)
	file := must(os.OpenFile(path, os.O_WRONLY, 0))
	defer file.Close()
	try := func(what string, at, value int) {
		must(file.WriteAt([]byte{byte(value)}, int64(at)))
		if lost, hidden := salvaged(path); hidden > 0 || lost > keysInPage {
			t.Errorf("%s of page %d as %d: %d keys are lost, and %d wrong", what, at/pageSize, value, lost, hidden)
		}
		must(file.WriteAt(sound[at:at+1], int64(at)))
	}
	for at := 2 * pageSize; at < len(sound); at += pageSize {
		page := sound[at:][:pageSize]
		if bytes.Contains(page, []byte("old")) {
			continue
		}
		for more := 1; more <= 4; more++ {
			try("the span", at+12, more)
		}
		count := int(ne.Uint16(page[10:]))
		for _, i := range []int{0, count / 2, count - 1} {
			for id := 2; id < pages; id++ {
				switch page[8] {
				case freelist:
					try(fmt.Sprint("free page ", i), at+16+8*i, id)
				case branch:
					try(fmt.Sprint("child ", i), at+16+16*i+8, id)
				}
			}
		}
		try("the count", at+10, 0)
	}
}

func TestRecordFlaggedAsABucketIsNotAbsent(t *testing.T) {
	path, value := write(t, sample(t)), "long enough to be taken for a bucket"
	db := must(bolt.Open(path))
	must(0, put(t, db, value, 150))
	must(0, db.Close())
	file := must(os.ReadFile(path))
	at := bytes.Index(file, []byte(sampleKey(150)+value))
	page := file[at/pageSize*pageSize:]
	page[16+16*bytes.Count(page[:at%pageSize], []byte("new"))] = 1
	db = must(bolt.Open(write(t, file)))
	defer db.Close()
	if lost := missing(t, db); !slices.Contains(lost, 150) {
		t.Errorf("lost %v", lost)
	}
}
