package content

import (
	"bytes"
	"io"
	"maps"
	"slices"
	"sync"

	"vendofs/fault"
)

// Batch stores files, and keeps them from any sweep until it is released. It is safe for
// concurrent use. It holds no file data, only the name of each piece.
type Batch struct {
	s *Store

	mu    sync.Mutex
	needs map[*activePack]int64 // how far each pack must be synced
}

// Begin starts a batch, which must be released.
func (s *Store) Begin() *Batch { return &Batch{s: s} }

// Put stores all that r gives.
func (b *Batch) Put(r io.Reader) (Ref, error) { return stream(r, b.store) }

// Sum returns the Ref of all that r gives, and stores nothing.
func Sum(r io.Reader) (Ref, error) { return stream(r, func(Hash, []byte) error { return nil }) }

// Patch stores a file of the given size that equals base below the offset keep and is zero from
// there on, except in the chunks whose sorted indexes are in dirty. From src, which serves the
// whole new file, it reads only the dirty chunks and one that keep cuts, each once and in order.
func (b *Batch) Patch(base Ref, keep, size int64, dirty []int64, src io.ReaderAt) (Ref, error) {
	if size > MaxSize {
		return Ref{}, errTooLarge()
	}
	if size < 0 || keep < 0 || keep > base.Size || !slices.IsSorted(dirty) || len(dirty) > 0 && dirty[0] < 0 {
		return Ref{}, fault.New(fault.Invalid, "cannot make %d bytes from %d of %d and those chunks", size, keep, base.Size)
	}
	keep = min(keep, size)
	inside, _ := slices.BinarySearch(dirty, chunkCount(size))
	dirty = slices.Compact(slices.Clone(dirty[:inside]))
	shared := keep / ChunkSize // the chunks before this one are base's, unless they are dirty
	if keep == size && keep == base.Size {
		shared = chunkCount(keep)
	} else if at, listed := slices.BinarySearch(dirty, shared); keep%ChunkSize != 0 && !listed {
		dirty = slices.Insert(dirty, at, shared)
	}

	var old manifest
	if replaced, _ := slices.BinarySearch(dirty, shared); int64(replaced) < shared {
		b.Pin(base)
		m, err := b.s.manifest(base)
		if err != nil {
			return Ref{}, err
		}
		old = m.between(0, shared)
		// Another batch may have put base, and not synced it yet.
		for _, h := range old.all() {
			b.need(b.s.writer.holding(h))
		}
	}

	file := builder{store: b.store}
	for n, index := range dirty {
		buf := buffers.Get().(*[ChunkSize]byte)
		length := chunkLen(size, index)
		if got, err := src.ReadAt(buf[:length], index*ChunkSize); got < length {
			if err == nil || err == io.EOF {
				err = io.ErrUnexpectedEOF
			}
			return Ref{}, file.abort(err)
		}
		if !file.add(index, buf, length, n == len(dirty)-1) {
			break
		}
	}
	return file.finish(old, size)
}

// store keeps one piece, unless a sound copy is there already.
func (b *Batch) store(h Hash, data []byte) error {
	// Before the look-up: a sweep either sees the pin, or has hidden the pack from the look-up.
	b.s.pins.add(b, Ref{h, min(int64(len(data)), ChunkSize)})
	l, found, err := b.s.index.find(h)
	if err != nil || found && b.s.holds(l, data) {
		return err
	}
	return b.append(h, data)
}

// holds reports whether the bytes at a location are data.
func (s *Store) holds(l location, data []byte) bool {
	if int(l.length) != len(data) {
		return false
	}
	buf := buffers.Get().(*[ChunkSize]byte)
	defer buffers.Put(buf)
	for part := range slices.Chunk(data, ChunkSize) {
		if stored := buf[:len(part)]; s.packs.read(l, stored) != nil || !bytes.Equal(stored, part) {
			return false
		}
		l.offset += ChunkSize
	}
	return true
}

func (b *Batch) append(h Hash, data []byte) error {
	p, end, err := b.s.writer.append(h, data)
	b.need(p, end)
	return err
}

func (b *Batch) need(p *activePack, end int64) {
	if p == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.needs == nil {
		b.needs = map[*activePack]int64{}
	}
	b.needs[p] = max(b.needs[p], end)
}

// Pin keeps a stored file from any sweep until Release.
func (b *Batch) Pin(ref Ref) {
	if !ref.Hash.IsZero() {
		b.s.pins.add(b, ref)
	}
}

// Sync makes all that the batch has stored durable. Once it has failed it fails for good: the
// files have to be put again, in another batch.
func (b *Batch) Sync() error {
	b.mu.Lock()
	needs := maps.Clone(b.needs)
	b.mu.Unlock()
	for p, end := range needs {
		if err := b.s.writer.sync(p, end); err != nil {
			return err
		}
	}
	return nil
}

// Release ends the batch's pins. Call it once its files are where the live list will find them.
// A sweep that has begun still spares them.
func (b *Batch) Release() { b.s.pins.release(b) }
