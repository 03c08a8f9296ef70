package content

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/iotest"

	"vendofs/fault"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, dir string, opts Options) *Store {
	t.Helper()
	s, err := Open(dir, opts)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

func reopen(t testing.TB, s *Store) *Store {
	t.Helper()
	must(t, s.Close())
	return open(t, s.packs.dir, s.opts)
}

// crashed returns a copy of a store's directory as a kill would leave it.
func crashed(t testing.TB, s *Store) string {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "copy")
	must(t, os.CopyFS(dir, os.DirFS(s.packs.dir)))
	return dir
}

func noise(seed, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8), byte(seed >> 16)}).Read(data)
	return data
}

// put durably stores files in one batch.
func put(t testing.TB, s *Store, files ...[]byte) (refs []Ref) {
	t.Helper()
	b := s.Begin()
	defer b.Release()
	for _, data := range files {
		ref, err := b.Put(bytes.NewReader(data))
		must(t, err)
		refs = append(refs, ref)
	}
	must(t, b.Sync())
	return refs
}

// putPieces is put for very many small files. It takes no buffer from the pool, which the race
// detector keeps emptying.
func putPieces(t testing.TB, s *Store, files [][]byte) {
	t.Helper()
	b := s.Begin()
	defer b.Release()
	for _, data := range files {
		must(t, b.store(hashChunk(data), data))
	}
	must(t, b.Sync())
}

func sum(data []byte) Ref {
	if len(data) < ChunkSize/2 {
		return Ref{hashChunk(data), int64(len(data))}
	}
	ref, _ := Sum(bytes.NewReader(data)) // a bytes.Reader cannot fail
	return ref
}

func expect(t testing.TB, s *Store, files ...[]byte) {
	t.Helper()
	for i, want := range files {
		ref := sum(want)
		got, err := s.ReadAll(ref)
		if err = errors.Join(err, s.Verify(ref)); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("file %d of %d bytes does not read back: %v", i, len(want), err)
		}
	}
}

func expectCorrupt(t testing.TB, s *Store, data []byte) {
	t.Helper()
	if err := s.Verify(sum(data)); !fault.Is(err, fault.Corrupt) {
		t.Fatalf("verifying a file that is lost gave %v", err)
	}
}

func smallFiles(n, size int) (files [][]byte) {
	for i := range n {
		files = append(files, noise(i, size))
	}
	return files
}

func TestRoundTripAroundEveryBoundary(t *testing.T) {
	var files [][]byte
	for i, size := range []int{0, 1, directSize - 1, directSize, bufferSize, ChunkSize - 1, ChunkSize, ChunkSize + 1, 2 * ChunkSize, 7*ChunkSize + 5} {
		files = append(files, noise(i, size))
	}
	s := open(t, t.TempDir(), Options{})
	refs := put(t, s, files...)
	for i, data := range files {
		if refs[i] != sum(data) || refs[i].Size != int64(len(data)) {
			t.Errorf("Put gave %v for %d bytes, and Sum %v", refs[i], len(data), sum(data))
		}
		if len(data) > 0 && len(data) <= ChunkSize && refs[i].Hash != sha256.Sum256(data) {
			t.Errorf("a file of %d bytes is not named by its SHA-256", len(data))
		}
	}
	expect(t, s, files...)
	expect(t, open(t, crashed(t, s), Options{}), files...)
	expect(t, reopen(t, s), files...)
}

func TestReadAtKeepsTheContractOfReaderAt(t *testing.T) {
	s := open(t, t.TempDir(), Options{})
	large := slices.Concat(noise(1, ChunkSize), make([]byte, ChunkSize), noise(2, 6*ChunkSize+100))
	r := rand.New(rand.NewPCG(1, 1))
	for _, data := range [][]byte{nil, make([]byte, 100), noise(3, 100), large} {
		ref := put(t, s, data)[0]
		for range 100 {
			off, n := r.Int64N(ref.Size+10), r.IntN(min(len(data), 2*ChunkSize)+10)+1
			got, want := bytes.Repeat([]byte{7}, n), bytes.Repeat([]byte{7}, n)
			gotN, gotErr := s.ReadAt(ref, got, off)
			wantN, wantErr := bytes.NewReader(data).ReadAt(want, off)
			if gotN != wantN || !errors.Is(gotErr, wantErr) || !bytes.Equal(got, want) {
				t.Fatalf("%d bytes at %d of %d: got %d, %v; want %d, %v", n, off, len(data), gotN, gotErr, wantN, wantErr)
			}
		}
	}
	s = reopen(t, s) // with an empty cache, small reads in order go through read-ahead
	if got, err := io.ReadAll(s.Reader(sum(large))); err != nil || !bytes.Equal(got, large) {
		t.Fatalf("reading in order: %v", err)
	}
	if _, err := s.ReadAt(sum(large), make([]byte, 1), -1); !fault.Is(err, fault.Invalid) {
		t.Fatalf("a negative offset gave %v", err)
	}
}

func TestUnsyncedFilesCanBeRead(t *testing.T) {
	s := open(t, t.TempDir(), Options{})
	b := s.Begin()
	defer b.Release()
	for _, data := range [][]byte{noise(1, 10), noise(2, ChunkSize+10)} {
		_, err := b.Put(iotest.HalfReader(iotest.DataErrReader(bytes.NewReader(data))))
		must(t, err)
		expect(t, s, data)
	}
}

func TestEqualBytesAreStoredOnce(t *testing.T) {
	s := open(t, t.TempDir(), Options{})
	chunk := noise(1, ChunkSize)
	put(t, s, chunk, chunk, bytes.Repeat(chunk, 3))
	s = reopen(t, s)
	put(t, s, chunk, bytes.Repeat(chunk, 3), make([]byte, 3*ChunkSize))
	if got, want := s.packs.total(), int64(ChunkSize+3*manifestEntrySize+2*headerSize); got != want {
		t.Fatalf("the packs hold %d bytes, want %d", got, want)
	}
}

func TestPutReportsItsReadersError(t *testing.T) {
	b := open(t, t.TempDir(), Options{}).Begin()
	defer b.Release()
	for _, size := range []int{10, 2*ChunkSize + 10} {
		_, err := b.Put(io.MultiReader(bytes.NewReader(noise(1, size)), iotest.ErrReader(io.ErrUnexpectedEOF)))
		if !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Fatalf("an upload cut after %d bytes gave %v", size, err)
		}
	}
}

func TestMorePiecesThanFitInMemoryTables(t *testing.T) {
	files := slices.Collect(slices.Chunk(noise(1, 8*(maxRecent+10)), 8))
	s := open(t, t.TempDir(), Options{})
	putPieces(t, s, files)
	if len(s.packs.list()) < 3 {
		t.Fatalf("%d pieces went into %d packs", len(files), len(s.packs.list()))
	}
	must(t, s.Close())
	must(t, os.Remove(s.index.path))
	s = reopen(t, s)
	for i := 0; i < len(files); i += 997 {
		expect(t, s, files[i])
	}
}

func TestMorePacksThanAreHeldOpen(t *testing.T) {
	s, files := open(t, t.TempDir(), Options{}), smallFiles(maxOpenPacks+5, 10)
	for _, data := range files {
		put(t, s, data)
		must(t, s.writer.seal(s.writer.last))
	}
	expect(t, s, slices.Concat(files, files)...)
	if n := len(s.packs.open); n > maxOpenPacks {
		t.Fatalf("%d packs are open", n)
	}
}

func TestClosedStoreRefuses(t *testing.T) {
	s := open(t, t.TempDir(), Options{})
	ref := put(t, s, noise(1, 10))[0]
	must(t, s.Close())
	_, read := s.ReadAll(ref)
	_, stored := s.Begin().Put(bytes.NewReader(noise(2, 10)))
	_, swept := s.Sweep(t.Context(), keeping())
	for _, err := range []error{read, stored, swept, s.Backup(filepath.Join(t.TempDir(), "backup"))} {
		if !fault.Is(err, fault.Unavailable) {
			t.Errorf("got %v", err)
		}
	}
}

func TestBackupUnderConcurrentWrites(t *testing.T) {
	s, files := open(t, t.TempDir(), Options{}), append(smallFiles(20, 1000), noise(99, 2*ChunkSize))
	put(t, s, files[:10]...)
	s = reopen(t, s)
	put(t, s, files[10:]...)
	dir, done := filepath.Join(t.TempDir(), "backup"), make(chan error)
	go func() { done <- s.Backup(dir) }()
	for i := range 20 {
		put(t, s, noise(100+i, 1000))
	}
	must(t, <-done)
	backup := open(t, dir, Options{})
	put(t, backup, noise(200, 10))
	expect(t, reopen(t, backup), append(files, noise(200, 10))...)
}

func TestCompactShrinksTheIndex(t *testing.T) {
	s, files := open(t, t.TempDir(), Options{}), smallFiles(5000, 8)
	putPieces(t, s, files)
	s = reopen(t, s)
	sweepFor(t, s, files[:10]...)
	must(t, s.Close())
	before := s.Size()
	must(t, Compact(s.packs.dir))
	if s = reopen(t, s); s.Size() > before/3 {
		t.Fatalf("the store went from %d to %d bytes", before, s.Size())
	}
	expect(t, s, files[:10]...)
}
