package disk

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"syscall"
	"testing"

	"vendofs/fault"
	"vendofs/internal/disk/disktest"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func collect(into *[]string) Visit {
	return func(body []byte, _ int64) error {
		*into = append(*into, string(body))
		return nil
	}
}

// sample is the bytes of a log whose first records were synced.
type sample struct {
	data    []byte
	records []string
	ends    []int
	synced  int
}

func newSample(t testing.TB) sample {
	path := filepath.Join(t.TempDir(), "log")
	s := sample{records: []string{"first", "", "\x00\x00\x00\x00\x00\x00\x00\x00\x00", "after the sync", "last"}}
	l, err := CreateLog(path)
	must(t, err)
	for i, r := range s.records {
		_, err := l.Append([]byte(r[:len(r)/2]), []byte(r[len(r)/2:]))
		must(t, err)
		if s.ends = append(s.ends, int(l.Size())); i == 2 {
			must(t, l.Sync())
			s.synced = int(l.Size())
		}
	}
	must(t, l.Close())
	s.data, err = os.ReadFile(path)
	must(t, err)
	return s
}

// before returns the records that end at or before an offset.
func (s sample) before(offset int) []string {
	n, _ := slices.BinarySearch(s.ends, offset+1)
	return s.records[:n:n]
}

// expectReplay opens data as a log. A damaged one stays as it is, and any other takes a new record.
func expectReplay(t *testing.T, path, label string, data []byte, want []string, damaged bool) {
	t.Helper()
	must(t, os.WriteFile(path, data, 0o600))
	var got []string
	l, err := OpenLog(path, collect(&got))
	if fault.Is(err, fault.Corrupt) != damaged || !damaged && err != nil || !slices.Equal(got, want) {
		t.Fatalf("%s: replayed %q, %v; want %q, damaged: %v", label, got, err, want, damaged)
	}
	if damaged {
		if after, _ := os.ReadFile(path); !bytes.Equal(after, data) {
			t.Fatalf("%s: opening a damaged log changed it", label)
		}
		return
	}
	_, err = l.Append([]byte("new"), nil)
	must(t, errors.Join(err, l.Close()))
	got = nil
	if _, err := ReadLog(path, collect(&got)); err != nil || !slices.Equal(got, append(want, "new")) {
		t.Fatalf("%s: after an append, replayed %q, %v", label, got, err)
	}
}

func TestCutAtEveryOffset(t *testing.T) {
	s, path := newSample(t), filepath.Join(t.TempDir(), "log")
	for n := range len(s.data) + 1 {
		expectReplay(t, path, fmt.Sprint("cut at ", n), s.data[:n], s.before(n), n >= headerSize && n < s.synced)
	}
}

func TestFlipOfEveryBit(t *testing.T) {
	s, path := newSample(t), filepath.Join(t.TempDir(), "log")
	for bit := range len(s.data) * 8 {
		data, at := bytes.Clone(s.data), bit/8
		data[at] ^= 1 << (bit % 8)
		want := s.before(at)
		if at < headerSize {
			want = s.records
		}
		expectReplay(t, path, fmt.Sprint("flip in byte ", at), data, want, at >= headerSize && at < s.synced)
	}
}

func TestZerosLeftByAPowerCutAreNoRecords(t *testing.T) {
	s, path := newSample(t), filepath.Join(t.TempDir(), "log")
	expectReplay(t, path, "zero tail", append(s.data[:s.synced:s.synced], make([]byte, 4096)...), s.before(s.synced), false)
	expectReplay(t, path, "all zeros", make([]byte, 4096), nil, false)
}

func TestDamagedHeaderDoesNotOutliveAnOpen(t *testing.T) {
	s, path := newSample(t), filepath.Join(t.TempDir(), "log")
	s.data[0] ^= 1
	expectReplay(t, path, "damaged header", s.data, s.records, false)
	data, err := os.ReadFile(path)
	must(t, err)
	expectReplay(t, path, "then a torn tail", data[:len(data)-1], s.records, false)
}

func TestVisitErrorEndsTheReplay(t *testing.T) {
	s, path := newSample(t), filepath.Join(t.TempDir(), "log")
	must(t, os.WriteFile(path, s.data, 0o600))
	stop := errors.New("stop")
	if _, err := OpenLog(path, func([]byte, int64) error { return stop }); !errors.Is(err, stop) {
		t.Fatalf("got %v", err)
	}
	if after, _ := os.ReadFile(path); !bytes.Equal(after, s.data) {
		t.Fatal("the log was changed")
	}
}

func TestAppendThatDoesNotFitLeavesNoTrace(t *testing.T) {
	if !disktest.OwnProcess(t) {
		return
	}
	path := filepath.Join(t.TempDir(), "log")
	l, err := CreateLog(path)
	must(t, err)
	defer l.Close()
	for room := range int64(frameSize + 20) {
		disktest.WithFileLimit(t, headerSize+room, func() { _, err = l.Append(make([]byte, 10), make([]byte, 10)) })
		if info, _ := os.Stat(path); !errors.Is(err, syscall.EFBIG) || l.Broken() || info.Size() != headerSize {
			t.Fatalf("with room for %d bytes: %v, and the file has %d", room, err, info.Size())
		}
	}
	_, err = l.Append([]byte("fits"), nil)
	must(t, errors.Join(err, l.Sync()))
	var got []string
	if _, err := ReadLog(path, collect(&got)); err != nil || !slices.Equal(got, []string{"fits"}) {
		t.Fatalf("replayed %q, %v", got, err)
	}
}

func TestFailedSyncIsNeverRetriedIntoSuccess(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "dir")
	must(t, MakeDir(dir))
	l, err := CreateLog(filepath.Join(dir, "log"))
	must(t, err)
	defer l.Close()
	must(t, os.Rename(dir, dir+".away")) // so that the name cannot be synced
	failure := l.Sync()
	must(t, os.Rename(dir+".away", dir))
	_, appended := l.Append([]byte("x"), nil)
	if failure == nil || !l.Broken() || l.Sync() == nil || appended == nil {
		t.Fatalf("sync: %v, append: %v, broken: %v", failure, appended, l.Broken())
	}
}

func TestReplaceLogIsAllOrNothing(t *testing.T) {
	s, path := newSample(t), filepath.Join(t.TempDir(), "log")
	must(t, os.WriteFile(path, s.data, 0o600))
	fill := func(result error) func(*Log) error {
		return func(l *Log) error {
			_, err := l.Append([]byte("compact"), nil)
			return errors.Join(err, result)
		}
	}
	if l, err := ReplaceLog(path, fill(syscall.ENOSPC)); l != nil || !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("got %v, %v", l, err)
	}
	files, _ := os.ReadDir(filepath.Dir(path))
	if after, _ := os.ReadFile(path); !bytes.Equal(after, s.data) || len(files) != 1 {
		t.Fatalf("a failed replacement left %v", files)
	}
	l, err := ReplaceLog(path, fill(nil))
	must(t, err)
	must(t, l.Close())
	data, err := os.ReadFile(path)
	must(t, err)
	expectReplay(t, path, "replaced", data, []string{"compact"}, false)
	expectReplay(t, path, "replaced, then cut", data[:len(data)-1], nil, true)
}

func TestConcurrentAppendsSyncsAndReads(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	l, err := CreateLog(path)
	must(t, err)
	defer l.Close()
	var writers sync.WaitGroup
	for w := range 4 {
		writers.Go(func() {
			for i := range 50 {
				body := fmt.Append(nil, w, i)
				got := make([]byte, len(body))
				at, err := l.Append(body, nil)
				if err == nil {
					_, err = l.ReadAt(got, at)
				}
				if err == nil && i%10 == 0 {
					_, err = ReadLog(path, func([]byte, int64) error { return nil })
					err = errors.Join(err, l.Sync())
				}
				if err != nil || !bytes.Equal(got, body) {
					t.Errorf("wrote %q, read %q, %v", body, got, err)
				}
			}
		})
	}
	writers.Wait()
	var got []string
	_, err = ReadLog(path, collect(&got))
	if slices.Sort(got); err != nil || len(slices.Compact(got)) != 200 {
		t.Fatalf("replayed %d records, %v", len(got), err)
	}
}

func FuzzOpenLog(f *testing.F) {
	s := newSample(f)
	f.Add(s.data)
	f.Add(s.data[:s.synced+3])
	f.Add(append(make([]byte, headerSize), 0xff, 0xff, 0xff, 0xff, 0, 0, 0, 0))
	path := filepath.Join(f.TempDir(), "log")
	f.Fuzz(func(t *testing.T, data []byte) {
		must(t, os.WriteFile(path, data, 0o600))
		var read []string
		_, err := ReadLog(path, collect(&read))
		expectReplay(t, path, "opening what was read", data, read, err != nil)
	})
}
