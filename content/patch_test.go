package content

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"testing"

	"vendofs/fault"
)

type readerAtFunc func(p []byte, off int64) (int, error)

func (f readerAtFunc) ReadAt(p []byte, off int64) (int, error) { return f(p, off) }

// nearBoundary picks an offset at, beside or between the ends of chunks.
func nearBoundary(r *rand.Rand) int64 {
	return max(r.Int64N(4)*ChunkSize+[]int64{-1, 0, 0, 1, 5000}[r.IntN(5)], 0)
}

func TestPatchAgreesWithPut(t *testing.T) {
	s, r := open(t, t.TempDir(), Options{}), rand.New(rand.NewPCG(2, 2))
	b := s.Begin()
	defer b.Release()
	var base Ref
	var model []byte
	resize := func(size int64) {
		model = append(model, make([]byte, max(int(size)-len(model), 0))...)[:size]
	}
	for step := range 120 {
		keep, dirty := base.Size, []int64(nil)
		for range r.IntN(4) {
			at := nearBoundary(r)
			if r.IntN(3) == 0 {
				resize(at)
				keep = min(keep, at)
				continue
			}
			data := [][]byte{noise(step, 3), make([]byte, ChunkSize), make([]byte, 3)}[r.IntN(3)]
			end := at + int64(len(data))
			resize(max(end, int64(len(model))))
			copy(model[at:], data)
			dirty = append(dirty, at/ChunkSize, (end-1)/ChunkSize)
		}
		slices.Sort(dirty)
		last := int64(-1)
		ref, err := b.Patch(base, keep, int64(len(model)), dirty, readerAtFunc(func(p []byte, off int64) (int, error) {
			i := off / ChunkSize
			if i <= last || !slices.Contains(dirty, i) && i != keep/ChunkSize {
				t.Errorf("step %d: read chunk %d after %d, with %v dirty and %d kept", step, i, last, dirty, keep)
			}
			last = i
			return bytes.NewReader(model).ReadAt(p, off)
		}))
		if err != nil || ref != sum(model) {
			t.Fatalf("step %d: %d bytes from %d of %d with %v dirty: %v", step, len(model), keep, base.Size, dirty, err)
		}
		if step%10 == 0 {
			expect(t, s, model)
		}
		keep, dirty, err = s.Delta(base, ref)
		must(t, err)
		if again, err := b.Patch(base, keep, ref.Size, dirty, s.Reader(ref)); err != nil || again != ref {
			t.Fatalf("step %d: Delta does not lead to the same file: %v", step, err)
		}
		base = ref
	}
}

func TestSparseFileCostsWhatItHolds(t *testing.T) {
	s := open(t, t.TempDir(), Options{})
	b := s.Begin()
	defer b.Release()
	marked := readerAtFunc(func(p []byte, off int64) (int, error) {
		clear(p)
		p[0], p[1] = 1, byte(off/ChunkSize)
		return len(p), nil
	})
	last := int64(MaxSize/ChunkSize - 1)
	ref, err := b.Patch(Ref{}, 0, MaxSize, []int64{last}, marked)
	must(t, err)
	ref, err = b.Patch(ref, MaxSize, MaxSize, []int64{7}, marked)
	must(t, errors.Join(err, b.Sync(), s.Verify(ref)))
	chunks, err := s.Chunks(ref)
	if err != nil || !slices.Equal(chunks, []int64{7, last}) || s.packs.total() > 2*ChunkSize+1000 {
		t.Fatalf("chunks %v in %d bytes, %v", chunks, s.packs.total(), err)
	}
	got := []byte{9, 9, 9, 9}
	if _, err := s.ReadAt(ref, got, last*ChunkSize-2); err != nil || !bytes.Equal(got, []byte{0, 0, 1, 0xff}) {
		t.Fatalf("read %v, %v", got, err)
	}
}

func TestPatchRefusesNonsense(t *testing.T) {
	s := open(t, t.TempDir(), Options{})
	base, b := put(t, s, noise(1, 10))[0], s.Begin()
	defer b.Release()
	for _, c := range []struct {
		keep, size int64
		dirty      []int64
		want       fault.Kind
	}{
		{0, MaxSize + 1, nil, fault.TooLarge},
		{11, 20, nil, fault.Invalid},
		{-1, 20, nil, fault.Invalid},
		{0, -1, nil, fault.Invalid},
		{0, 20, []int64{1, 0}, fault.Invalid},
		{0, 20, []int64{-1}, fault.Invalid},
	} {
		if _, err := b.Patch(base, c.keep, c.size, c.dirty, nil); !fault.Is(err, c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
	if _, err := b.Patch(base, 0, 20, []int64{0}, bytes.NewReader([]byte("short"))); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("a short source gave %v", err)
	}
}

func TestPatchMakesAnUnsyncedBaseDurable(t *testing.T) {
	s, data := open(t, t.TempDir(), Options{}), noise(1, ChunkSize+10)
	first, second := s.Begin(), s.Begin()
	defer first.Release()
	defer second.Release()
	base, err := first.Put(bytes.NewReader(data))
	must(t, err)
	_, err = second.Patch(base, base.Size, base.Size, nil, nil)
	must(t, errors.Join(err, second.Sync()))
	if p, end := s.writer.current(); p.synced != end {
		t.Fatalf("%d of %d bytes are durable", p.synced, end)
	}
}
