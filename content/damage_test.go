package content

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"os"
	"slices"
	"syscall"
	"testing"

	"vendofs/fault"
	"vendofs/internal/disk"
	"vendofs/internal/disk/disktest"
)

func errOf[T any](_ T, err error) error { return err }

func edit(t testing.TB, path string, change func([]byte) []byte) {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	must(t, os.WriteFile(path, change(data), 0o600))
}

// damagePiece flips a bit in the stored copy of a piece.
func damagePiece(t testing.TB, s *Store, h Hash) {
	t.Helper()
	l, found, err := s.locate(h)
	if !found {
		t.Fatalf("piece %s is not stored: %v", h, err)
	}
	edit(t, packPath(s.packs.dir, l.pack), func(data []byte) []byte {
		data[l.end()-1] ^= 1
		return data
	})
}

func TestPackCutAtEveryOffset(t *testing.T) {
	s, files := open(t, t.TempDir(), Options{}), smallFiles(2, 6)
	put(t, s, files...)
	for n := range int(s.packs.total()) {
		dir := crashed(t, s)
		edit(t, packPath(dir, 1), func(data []byte) []byte { return data[:n] })
		cut, whole := open(t, dir, Options{}), n/(headerSize+6)
		expect(t, cut, files[:whole]...)
		expectCorrupt(t, cut, files[whole])
		put(t, cut, files...)
		expect(t, cut, files...)
		must(t, cut.Close())
	}
}

func TestScanLosesOnlyTheDamagedPiece(t *testing.T) {
	s, files := open(t, t.TempDir(), Options{}), smallFiles(3, 20)
	refs := put(t, s, files...)
	pack, err := os.ReadFile(packPath(s.packs.dir, 1))
	must(t, err)
	for at := range pack {
		data := bytes.Clone(pack)
		data[at] ^= 0x10
		var got []Ref
		must(t, scanPack(bytes.NewReader(data), 1, 0, int64(len(data)), func(e entry) { got = append(got, Ref{e.hash, int64(e.length)}) }))
		hit := at / (headerSize + 20)
		if want := slices.Concat(refs[:hit], refs[hit+1:]); !slices.Equal(got, want) {
			t.Fatalf("with byte %d flipped the scan found %v, want %v", at, got, want)
		}
	}
}

func TestDamagedContentIsRefusedAndHealedByStoringItAgain(t *testing.T) {
	small, large := noise(1, 100), noise(2, 2*ChunkSize+5)
	for name, c := range map[string]struct {
		file  []byte
		piece Hash
	}{"small": {small, sum(small).Hash}, "chunk": {large, sum(large[ChunkSize:][:ChunkSize]).Hash}, "manifest": {large, sum(large).Hash}} {
		t.Run(name, func(t *testing.T) {
			s := open(t, t.TempDir(), Options{})
			ref := put(t, s, c.file, []byte("neighbour"))[0]
			damagePiece(t, s, c.piece)
			for _, off := range []int{0, len(c.file) / 2} {
				got := make([]byte, len(c.file)-off)
				n, err := s.ReadAt(ref, got, int64(off))
				if !fault.Is(err, fault.Corrupt) || !bytes.Equal(got[:n], c.file[off:][:n]) || !hashChunk(got[n:]).IsZero() {
					t.Fatalf("reading from %d gave %d bytes and %v", off, n, err)
				}
			}
			expectCorrupt(t, s, c.file)
			expect(t, s, []byte("neighbour"))
			put(t, s, c.file)
			expect(t, s, c.file)
			expect(t, open(t, crashed(t, s), Options{}), c.file)
			expect(t, reopen(t, s), c.file)
		})
	}
}

func TestVerifyIsNotFooledByTheCacheOrAnOpenFile(t *testing.T) {
	s, data := open(t, t.TempDir(), Options{}), noise(1, 100)
	_, err := s.ReadAt(put(t, s, data)[0], make([]byte, 1), 0)
	must(t, errors.Join(err, os.Remove(packPath(s.packs.dir, 1))))
	expectCorrupt(t, s, data)
}

func TestWrongSizeIsCorrupt(t *testing.T) {
	s := open(t, t.TempDir(), Options{})
	for _, ref := range put(t, s, noise(1, 100), noise(2, ChunkSize+100)) {
		for _, size := range []int64{ref.Size - 1, ref.Size + 1, 50, 2 * ChunkSize} {
			_, err := s.ReadAll(Ref{ref.Hash, size})
			if verified := s.Verify(Ref{ref.Hash, size}); !fault.Is(err, fault.Corrupt) || !fault.Is(verified, fault.Corrupt) {
				t.Errorf("%d bytes taken for %d: %v, %v", ref.Size, size, err, verified)
			}
		}
	}
}

func TestDamagedIndexLosesNothing(t *testing.T) {
	s, files := open(t, t.TempDir(), Options{}), smallFiles(300, 16)
	put(t, s, files[:200]...)
	s = reopen(t, s)
	put(t, s, files[200:]...)
	must(t, s.Close())
	index, err := os.ReadFile(s.index.path)
	must(t, err)
	page, r := os.Getpagesize(), rand.New(rand.NewPCG(3, 3))
	try := func(change func([]byte) []byte) {
		dir := crashed(t, s)
		edit(t, dir+"/"+indexName, change)
		damaged := open(t, dir, Options{})
		if r.IntN(2) == 0 {
			sweepFor(t, damaged, files...)
		}
		put(t, damaged, []byte("new"))
		for _, data := range files {
			must(t, errOf(damaged.ReadAll(sum(data))))
		}
		damaged = reopen(t, damaged)
		expect(t, damaged, files[0], files[299], []byte("new"))
		must(t, damaged.Close())
	}
	// The first key of a leaf is in its branch too, where a greater one hides it from look-ups.
	for _, data := range files {
		if h := sum(data).Hash; bytes.Count(index, h[:]) > 2 {
			try(func(data []byte) []byte {
				for page := range slices.Chunk(data, page) {
					if at := bytes.Index(page, h[:]); at >= 0 && binary.NativeEndian.Uint16(page[8:]) == 1 {
						page[at+31] = 0xff
					}
				}
				return data
			})
		}
	}
	for at := 0; at < len(bytes.TrimRight(index, "\x00")); at += page {
		try(func(data []byte) []byte { return data[:at] })
		try(func(data []byte) []byte { clear(data[at:][:page]); return data })
		try(func(data []byte) []byte { copy(data[at:], noise(at, page)); return data })
		for _, within := range []int{16, 64, page} {
			try(func(data []byte) []byte { data[at+r.IntN(within)] ^= 1 << r.IntN(8); return data })
		}
	}
}

func TestFailedWriteFailsEveryBatchThatSharedIt(t *testing.T) {
	if !disktest.OwnProcess(t) {
		return
	}
	s, kept, lost := open(t, t.TempDir(), Options{}), noise(1, 100), noise(2, 100)
	put(t, s, kept)
	bystander, writer := s.Begin(), s.Begin()
	defer bystander.Release()
	defer writer.Release()
	_, err := bystander.Put(bytes.NewReader(lost))
	must(t, err)
	disktest.WithFileLimit(t, 200, func() { _, err = writer.Put(bytes.NewReader(noise(3, ChunkSize))) })
	if !errors.Is(err, syscall.EFBIG) || bystander.Sync() == nil || bystander.Sync() == nil {
		t.Fatalf("the write gave %v, and the other batch's sync %v", err, bystander.Sync())
	}
	put(t, s, lost)
	expect(t, reopen(t, s), kept, lost)
}

func TestFullDiskStillOpensReadsAndSweeps(t *testing.T) {
	if !disktest.OwnProcess(t) {
		return
	}
	s, kept := open(t, t.TempDir(), Options{}), noise(1, 100)
	put(t, s, kept)
	must(t, s.writer.seal(1))
	put(t, s, noise(2, 100))
	dir := crashed(t, s)
	var swept Swept
	disktest.WithFileLimit(t, 0, func() {
		s = open(t, dir, Options{})
		swept = sweepFor(t, s, kept)
		expect(t, s, kept)
	})
	if swept.Pieces != 1 {
		t.Fatalf("swept %+v", swept)
	}
	put(t, s, noise(3, 100))
	expect(t, reopen(t, s), kept, noise(3, 100))
}

func FuzzScanPack(f *testing.F) {
	piece := append(appendHeader(nil, entry{sum([]byte("abc")).Hash, location{1, 0, 3}}), "abc"...)
	f.Add(piece)
	f.Add(slices.Concat(piece, piece, []byte(magic)))
	f.Add(appendHeader(nil, entry{Hash{1}, location{1, 0, maxPiece}}))
	f.Fuzz(func(t *testing.T, data []byte) {
		var end int64
		must(t, scanPack(bytes.NewReader(data), 1, 0, int64(len(data)), func(e entry) {
			verified := readFunc(func(l location, p []byte) error {
				_, err := bytes.NewReader(append(data, 0)).ReadAt(p, int64(l.offset)+headerSize)
				return err
			}).verified
			if _, err := verified(e, nil); err != nil || int64(e.offset) < end {
				t.Fatalf("found %+v after byte %d: %v", e, end, err)
			}
			end = e.end()
		}))
	})
}

// FuzzManifest reads any stored bytes as if they were the manifest of a file.
func FuzzManifest(f *testing.F) {
	s, tail := open(f, f.TempDir(), Options{}), []byte("tail")
	h := put(f, s, tail)[0].Hash
	f.Add([]byte(manifest(nil).with(1, h)), uint32(len(tail)-1))
	f.Add([]byte(manifest(nil).with(9, h).with(0, h).with(1, h)), uint32(0))
	f.Add([]byte(manifest(nil).with(1<<32-1, h).with(1, h)), uint32(ChunkSize))
	f.Add([]byte("short"), uint32(0))
	f.Fuzz(func(t *testing.T, data []byte, extra uint32) {
		b := s.Begin()
		defer b.Release()
		stored, err := b.Put(bytes.NewReader(data))
		must(t, err)
		ref := Ref{stored.Hash, ChunkSize + 1 + int64(extra)}
		_, read := s.ReadAt(ref, make([]byte, 2), ChunkSize-1)
		_, _, delta := s.Delta(ref, ref)
		_, listed := s.Pieces(ref)
		for _, err := range []error{read, delta, listed, s.Verify(ref)} {
			if err != nil && !fault.Is(err, fault.Corrupt) {
				t.Fatal(err)
			}
		}
	})
}

func FuzzDecodeRef(f *testing.F) {
	for _, ref := range []Ref{{}, {Size: MaxSize}, {Size: MaxSize + 1}, {Hash{1}, 1}, {Hash{1}, 0}} {
		var e disk.Encoder
		ref.Encode(&e)
		f.Add([]byte(e))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		ref := DecodeRef(disk.Decode(data))
		var e disk.Encoder
		ref.Encode(&e)
		if ref.Size < 0 || ref.Size > MaxSize || ref.Size == 0 && !ref.Hash.IsZero() || DecodeRef(disk.Decode(e)) != ref {
			t.Fatalf("decoded %+v", ref)
		}
	})
}
