package disk

import (
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"vendofs/fault"
)

func TestFailedReplaceKeepsTheOldBytes(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "file")
	must(t, os.WriteFile(path+TempSuffix, []byte("left by a crash"), 0o600))
	must(t, WriteFile(path, []byte("old")))
	err := Replace(path, func(w io.Writer) error {
		_, err := io.WriteString(w, "half")
		return errors.Join(err, syscall.ENOSPC)
	})
	data, _ := os.ReadFile(path)
	files, _ := os.ReadDir(dir)
	if !fault.Is(err, fault.NoSpace) || string(data) != "old" || len(files) != 1 {
		t.Fatalf("%v, and the directory has %v with %q", err, files, data)
	}
}

func TestMakeDirIsPrivateAndRepeatable(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "dir")
	must(t, errors.Join(MakeDir(dir), MakeDir(dir)))
	if info, err := os.Stat(dir); err != nil || info.Mode() != os.ModeDir|0o700 {
		t.Fatalf("got %v, %v", info, err)
	}
	if err := MakeDir(filepath.Join(dir, "a", "b")); !errors.Is(err, os.ErrNotExist) {
		t.Fatalf("without a parent: %v", err)
	}
}

func FuzzCodecRoundTrip(f *testing.F) {
	f.Add(uint64(0), int64(0), false, "")
	f.Add(uint64(math.MaxUint64), int64(math.MinInt64), true, "\x00\xff")
	f.Add(uint64(128), int64(math.MaxInt64), true, "text")
	f.Fuzz(func(t *testing.T, u uint64, i int64, b bool, s string) {
		var e Encoder
		e.Uint(u)
		e.Int(i)
		e.Bool(b)
		e.Text(s)
		e.Raw([]byte("end"))
		for n := range len(e) + 1 {
			d := Decode(e[:n])
			gotU, gotI, gotB, gotS, raw := d.Uint(), d.Int(), d.Bool(), d.Text(), d.Raw(3)
			if n < len(e) && !fault.Is(d.Err(), fault.Corrupt) {
				t.Fatalf("a record cut to %d of %d bytes gave %v", n, len(e), d.Err())
			}
			if n == len(e) && (gotU != u || gotI != i || gotB != b || gotS != s || string(raw) != "end" || d.Err() != nil || d.Left() != 0) {
				t.Fatalf("read %v %v %v %q %q, %v", gotU, gotI, gotB, gotS, raw, d.Err())
			}
		}
	})
}

func FuzzDecoderStaysWithinItsInput(f *testing.F) {
	f.Add([]byte("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"))
	f.Add([]byte("\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff"))
	f.Add([]byte("\x02\x01a\x05b"))
	f.Fuzz(func(t *testing.T, data []byte) {
		d := Decode(data)
		n, read := d.Count(), 0
		for range min(n, len(data)) {
			read += len(d.Text())
		}
		if n < 0 || n > len(data) || read > len(data) || d.Err() != nil && (d.Left() != 0 || d.Uint() != 0) {
			t.Fatalf("%d items and %d bytes out of %d, %v", n, read, len(data), d.Err())
		}
	})
}
