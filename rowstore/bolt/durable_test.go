package bolt_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"vendofs/integration/faultdisk"
	"vendofs/rowstore"
	"vendofs/rowstore/bolt"
)

// The store runs in a second process, since none may map a file that it serves.
func TestFailedSyncLeavesAnOpenReaderItsState(t *testing.T) {
	const marker = "VENDOFS_TEST_DISK"
	if dir := os.Getenv(marker); dir != "" {
		readAcrossAFailedSync(t, dir)
		return
	}
	dir := t.TempDir()
	disk := must(faultdisk.Mount(dir, faultdisk.Image{}))
	defer func() {
		if err := disk.Unmount(); err != nil {
			t.Error(err)
		}
	}()
	syncsLeft := -1
	disk.SetHook(func(op faultdisk.Op, _ func(faultdisk.Survival) faultdisk.Image) (v faultdisk.Verdict) {
		if op.Kind == faultdisk.Create && filepath.Base(op.Path) == "fail" {
			syncsLeft = 2 // a commit syncs its pages, and then its meta page
		} else if op.Kind == faultdisk.Sync {
			if syncsLeft--; syncsLeft == 0 {
				v.Errno = syscall.EIO
			}
		}
		return v
	})
	cmd := exec.Command(must(os.Executable()), "-test.timeout=30s", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), marker+"="+dir)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

func readAcrossAFailedSync(t *testing.T, dir string) {
	db := must(bolt.Open(filepath.Join(dir, "rows.db")))
	defer db.Close()
	keys := make([]string, 100)
	for i := range keys {
		keys[i] = fmt.Sprintf("%03d", i)
	}
	fill := func(letter string) error {
		return db.Update(context.Background(), func(rowstore.Reader) (writes []rowstore.Record, _ error) {
			for _, key := range keys {
				writes = append(writes, rowstore.Record{Key: key, Value: []byte(strings.Repeat(letter, 100))})
			}
			return writes, nil
		})
	}
	if err := fill("a"); err != nil {
		t.Fatal(err)
	}
	var failed, next error
	written := make(chan struct{})
	err := db.View(t.Context(), func(r rowstore.Reader) error {
		must(os.Create(filepath.Join(dir, "fail"))).Close()
		go func() {
			defer close(written)
			failed, next = fill("b"), fill("c")
		}()
		select {
		case <-written:
		case <-time.After(500 * time.Millisecond): // the writer may wait for this reader
		}
		for i, value := range must(r.Get(keys)) {
			if string(value) != strings.Repeat("a", 100) {
				return fmt.Errorf("the key %s changed under its reader to %q", keys[i], value)
			}
		}
		return nil
	})
	if <-written; err != nil || failed == nil || next != nil {
		t.Fatalf("the reader got %v, the update whose sync failed %v, and the next %v", err, failed, next)
	}
}
