package content

import (
	"bytes"
	"context"
	"errors"
	"sync/atomic"
	"testing"

	"vendofs/fault"
	"vendofs/internal/disk/disktest"
)

// fakeRemote serves the pieces of another store.
type fakeRemote struct {
	from  *Store
	calls atomic.Int64
	down  atomic.Bool
	lying atomic.Bool
}

func (r *fakeRemote) Fetch(_ context.Context, hashes []Hash, found func(Hash, []byte) error) error {
	if r.calls.Add(1); r.down.Load() {
		return fault.New(fault.Unavailable, "the server is down")
	}
	for _, h := range hashes {
		data, err := r.from.Piece(h)
		if err != nil {
			continue
		}
		if r.lying.Load() {
			data[0] ^= 1
		}
		if err := found(h, data); err != nil {
			return err
		}
	}
	return nil
}

func cacheOf(t *testing.T, size int64, files ...[]byte) (*Store, *fakeRemote) {
	remote := &fakeRemote{from: open(t, t.TempDir(), Options{})}
	put(t, remote.from, files...)
	return open(t, t.TempDir(), Options{Remote: remote, CacheSize: size}), remote
}

func TestRemoteIsAskedOnceAndInBatches(t *testing.T) {
	large, small := noise(1000, 2*fetchWindow*ChunkSize), smallFiles(100, 50)
	s, remote := cacheOf(t, 0, append(small, large)...)
	var refs []Ref
	for _, data := range small {
		refs = append(refs, sum(data))
	}
	must(t, s.Prefetch(t.Context(), append(refs, sum(large), Ref{})))
	if expect(t, s, small...); remote.calls.Load() != 1 {
		t.Fatalf("%d calls for a directory of small files", remote.calls.Load())
	}
	if must(t, s.Verify(sum(large))); remote.calls.Load() != 4 {
		t.Fatalf("%d calls for a manifest and two windows of chunks", remote.calls.Load()-1)
	}
	remote.down.Store(true)
	expect(t, reopen(t, s), append(small, large)...)
}

func TestRemoteFaultsAreToldApartAndPass(t *testing.T) {
	small, large := noise(1, 50), noise(2, ChunkSize+50)
	s, remote := cacheOf(t, 0, small, large)
	_, err := s.Pieces(sum(large))
	must(t, err)
	for flag, want := range map[*atomic.Bool]fault.Kind{&remote.down: fault.Unavailable, &remote.lying: fault.Corrupt} {
		flag.Store(true)
		for _, data := range [][]byte{small, large} {
			if _, err := s.ReadAt(sum(data), make([]byte, 5), 1); !fault.Is(err, want) {
				t.Errorf("got %v, want %s", err, want)
			}
		}
		flag.Store(false)
	}
	expect(t, s, small, large)
	expectCorrupt(t, s, []byte("stored nowhere"))
}

func TestRemoteHealsTheCache(t *testing.T) {
	data := noise(1, 50)
	s, remote := cacheOf(t, 0, data)
	expect(t, s, data)
	s = reopen(t, s)
	damagePiece(t, s, sum(data).Hash)
	expect(t, s, data)
	remote.down.Store(true)
	expect(t, s, data)
}

func TestRemoteReadsGoOnWithTheDiskFull(t *testing.T) {
	if !disktest.OwnProcess(t) {
		return
	}
	data := noise(1, ChunkSize+50)
	s, _ := cacheOf(t, 0, data)
	disktest.WithFileLimit(t, 0, func() { expect(t, s, data) })
}

func TestSweepBoundsTheCacheAndKeepsWhatIsOnlyHere(t *testing.T) {
	files, staged, absent := smallFiles(40, 1000), noise(98, 20000), noise(99, ChunkSize+1)
	s, remote := cacheOf(t, 10000, append(files, absent)...)
	put(t, s, staged)
	if expect(t, s, files...); !s.CacheFull() {
		t.Fatal("the cache does not call for a sweep")
	}
	if sweepFor(t, s, staged, absent); s.CacheFull() || s.packs.total() > 30000 {
		t.Fatalf("%d bytes are left", s.packs.total())
	}
	remote.down.Store(true)
	expect(t, s, staged, files[39])
	if _, err := s.ReadAll(sum(files[0])); !fault.Is(err, fault.Unavailable) {
		t.Fatalf("the oldest file gave %v", err)
	}
}

func TestFetchesDuringASweepCountAsCache(t *testing.T) {
	files := smallFiles(40, 1000)
	s, _ := cacheOf(t, 10000, files...)
	_, err := s.Sweep(t.Context(), func(func(Ref)) error {
		expect(t, s, files...)
		return nil
	})
	if must(t, err); !s.CacheFull() {
		t.Fatalf("%d bytes do not call for another sweep", s.packs.total())
	}
}

func TestPinnedDuringHasPinsThatCameAndWent(t *testing.T) {
	s, ref := open(t, t.TempDir(), Options{}), sum([]byte("elsewhere"))
	pinned := s.PinnedDuring(func() {
		b := s.Begin()
		b.Pin(ref)
		b.Release()
	})
	if later := s.PinnedDuring(func() {}); len(pinned) != 1 || pinned[0] != ref || len(later) != 0 {
		t.Fatalf("pinned %v, and later %v", pinned, later)
	}
}

func TestPatchOfARemoteFileFetchesOnlyItsManifest(t *testing.T) {
	data := noise(1, 3*ChunkSize)
	s, remote := cacheOf(t, 0, data)
	base, b := sum(data), s.Begin()
	defer b.Release()
	data[0]++
	ref, err := b.Patch(base, base.Size, base.Size, []int64{0}, bytes.NewReader(data))
	if must(t, errors.Join(err, b.Sync())); remote.calls.Load() != 1 {
		t.Fatalf("%d calls", remote.calls.Load())
	}
	sweepFor(t, s, data)
	must(t, s.Verify(ref))
}
