package content

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"sync"
	"testing"

	"vendofs/fault"
)

func keeping(files ...[]byte) func(func(Ref)) error {
	return func(keep func(Ref)) error {
		for _, data := range files {
			keep(sum(data))
		}
		return nil
	}
}

func sweepFor(t testing.TB, s *Store, live ...[]byte) Swept {
	t.Helper()
	swept, err := s.Sweep(t.Context(), keeping(live...))
	must(t, err)
	return swept
}

func TestSweepKeepsExactlyWhatIsLive(t *testing.T) {
	s, shared := open(t, t.TempDir(), Options{}), noise(1, ChunkSize)
	live := [][]byte{noise(2, 100), append(shared[:ChunkSize:ChunkSize], "live"...), nil, make([]byte, 2*ChunkSize)}
	dead := [][]byte{noise(3, ChunkSize), append(shared[:ChunkSize:ChunkSize], "dead"...)}
	put(t, s, append(dead, live...)...)
	before := s.packs.total()
	if swept := sweepFor(t, s, live...); swept.Pieces != 3 || swept.Bytes != before-s.packs.total() || swept.Bytes < ChunkSize {
		t.Fatalf("swept %+v, and the packs went from %d to %d", swept, before, s.packs.total())
	}
	for _, s := range []*Store{open(t, crashed(t, s), Options{}), reopen(t, s)} {
		expect(t, s, live...)
		expectCorrupt(t, s, dead[0])
		expectCorrupt(t, s, dead[1])
		if swept := sweepFor(t, s, live...); swept != (Swept{}) {
			t.Fatalf("a second sweep took %+v", swept)
		}
		put(t, s, dead...)
		expect(t, s, dead...)
		if sweepFor(t, s); s.packs.total() != 0 {
			t.Fatalf("with nothing live, %d bytes are left", s.packs.total())
		}
	}
}

func TestSweepDeletesNothingWithoutACompleteList(t *testing.T) {
	s, garbage, large := open(t, t.TempDir(), Options{}), noise(1, ChunkSize), noise(2, ChunkSize+1)
	put(t, s, garbage, large)
	incomplete := errors.New("a session cannot be read")
	if _, err := s.Sweep(t.Context(), func(func(Ref)) error { return incomplete }); !errors.Is(err, incomplete) {
		t.Fatalf("got %v", err)
	}
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := s.Sweep(ended, keeping()); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v", err)
	}
	damagePiece(t, s, sum(large).Hash)
	if _, err := s.Sweep(t.Context(), keeping(large)); !fault.Is(err, fault.Corrupt) {
		t.Fatalf("with a damaged manifest: %v", err)
	}
	expect(t, s, garbage, large[:ChunkSize])
}

func TestBatchesPinAgainstASweepThatHasBegun(t *testing.T) {
	s := open(t, t.TempDir(), Options{})
	held, stored, pinned, garbage := noise(1, 100), noise(2, ChunkSize+1), noise(3, ChunkSize+1), noise(4, ChunkSize)
	put(t, s, held, stored, pinned, garbage)
	earlier := s.Begin()
	earlier.Pin(sum(held))
	_, err := s.Sweep(t.Context(), func(func(Ref)) error {
		earlier.Release()
		put(t, s, stored)
		b := s.Begin()
		b.Pin(sum(pinned))
		b.Release()
		return nil
	})
	must(t, err)
	expect(t, s, held, stored, pinned)
	expectCorrupt(t, s, garbage)
	sweepFor(t, s)
	expectCorrupt(t, s, held)
}

func TestSweepKeepsAPackWithDamagedLiveContent(t *testing.T) {
	s, live := open(t, t.TempDir(), Options{}), smallFiles(2, 100)
	refs := put(t, s, live[0], live[1], noise(9, 1000))
	damagePiece(t, s, refs[1].Hash)
	sweepFor(t, s, live...)
	_, err := os.Stat(packPath(s.packs.dir, 1))
	must(t, err)
	put(t, s, live[1])
	if sweepFor(t, s, live...); s.packs.has(1) {
		t.Fatal("the pack outlived its healing")
	}
	expect(t, reopen(t, s), live...)
}

func TestCrashBeforeAPackIsRemovedLosesNothing(t *testing.T) {
	s, live := open(t, t.TempDir(), Options{}), noise(1, 100)
	put(t, s, live, noise(2, 1000))
	s = reopen(t, s)
	before := crashed(t, s)
	sweepFor(t, s, live)
	must(t, s.Close())
	must(t, os.Rename(packPath(before, 1), packPath(s.packs.dir, 1)))
	s = reopen(t, s)
	if sweepFor(t, s, live); s.packs.total() != headerSize+100 {
		t.Fatalf("%d bytes are left", s.packs.total())
	}
	expect(t, s, live)
}

func TestChurnBesideMuchLiveContentLeavesNothingBehind(t *testing.T) {
	s, tree := open(t, t.TempDir(), Options{}), noise(1, 3*ChunkSize)
	put(t, s, tree)
	sweepFor(t, s, tree)
	settled := s.packs.total()
	put(t, s, smallFiles(10, 100)...)
	if sweepFor(t, s, tree); s.packs.total() != settled {
		t.Fatalf("the packs went from %d to %d bytes", settled, s.packs.total())
	}
}

func TestSweepMergesThePacksThatRestartsLeave(t *testing.T) {
	s, files := open(t, t.TempDir(), Options{}), smallFiles(maxSmallPacks+2, 100)
	for _, data := range files {
		put(t, s, data)
		s = reopen(t, s)
	}
	if sweepFor(t, s, files...); len(s.packs.list()) != 1 {
		t.Fatalf("%d packs are left", len(s.packs.list()))
	}
	expect(t, reopen(t, s), files...)
}

func TestSweepRacingBatchesThatReuseTheSameBytes(t *testing.T) {
	s, files := open(t, t.TempDir(), Options{}), append(smallFiles(12, 2000), append(make([]byte, ChunkSize), "tail"...))
	var mu sync.Mutex
	var live [4]Ref
	var writers sync.WaitGroup
	for w := range live {
		writers.Go(func() {
			r := rand.New(rand.NewPCG(4, uint64(w)))
			for range 100 {
				data, b := files[r.IntN(len(files))], s.Begin()
				ref, err := b.Put(bytes.NewReader(data))
				err = errors.Join(err, b.Sync())
				mu.Lock()
				live[w] = ref
				mu.Unlock()
				b.Release()
				for range 5 {
					err = errors.Join(err, s.Verify(ref))
				}
				if err != nil {
					t.Errorf("live content was lost: %v", err)
					return
				}
			}
		})
	}
	ctx, stop := context.WithCancel(t.Context())
	go func() { writers.Wait(); stop() }()
	deleted := 0
	for ctx.Err() == nil || deleted == 0 {
		swept, err := s.Sweep(t.Context(), func(keep func(Ref)) error {
			mu.Lock()
			defer mu.Unlock()
			for _, ref := range live {
				keep(ref)
			}
			return nil
		})
		if deleted += swept.Pieces; err != nil || t.Failed() {
			writers.Wait()
			t.Fatal(err)
		}
	}
	s = reopen(t, s)
	for _, ref := range live {
		must(t, s.Verify(ref))
	}
}
