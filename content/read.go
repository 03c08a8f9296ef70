package content

import (
	"errors"
	"io"

	"vendofs/fault"
)

// readAhead is how many chunks past a sequential read are loaded in the background.
const readAhead = 4

// errAbsent says that the packs lack a piece, which is no damage if there is a Remote.
var errAbsent = errors.New("missing")

// ReadAt reads from a file as io.ReaderAt does. Bytes that fail their hash are a corrupt error,
// and never reach p.
func (s *Store) ReadAt(ref Ref, p []byte, off int64) (n int, err error) {
	if off < 0 {
		return 0, fault.New(fault.Invalid, "cannot read at the negative offset %d", off)
	}
	want := p[:min(int64(len(p)), max(ref.Size-off, 0))]
	switch {
	case ref.Hash.IsZero() || len(want) == 0:
		clear(want)
	case ref.chunked():
		if n, err = s.readChunked(ref, want, off); err != nil {
			return n, err
		}
	default:
		if err := s.readChunk(chunk{hash: ref.Hash, size: int(ref.Size)}, want, int(off)); err != nil {
			return 0, err
		}
	}
	if len(want) < len(p) {
		err = io.EOF
	}
	return len(want), err
}

// chunk is one chunk of a file.
type chunk struct {
	hash  Hash
	size  int
	index int64
	of    manifest // nil if it is the whole file
}

func (m manifest) describe(ref Ref, index int64) chunk {
	return chunk{m.chunk(index), chunkLen(ref.Size, index), index, m}
}

func (s *Store) readChunked(ref Ref, p []byte, off int64) (n int, err error) {
	item, err := s.cache.load(ref.Hash, func() ([]byte, error) { return s.Piece(ref.Hash) })
	if err != nil {
		return 0, err
	}
	m, err := asManifest(ref, item.data)
	// A whole chunk goes straight into p, and loading it ahead would cost a copy.
	ahead := len(p) < ChunkSize || s.opts.Remote != nil
	for err == nil && n < len(p) {
		c, within := m.describe(ref, off/ChunkSize), int(off%ChunkSize)
		if item.next.Swap(c.index+1) == c.index && c.index > 0 && ahead {
			s.loadAhead(ref, m, c.index+1)
		}
		part := p[n:min(len(p), n+c.size-within)]
		if err = s.readChunk(c, part, within); err == nil {
			n, off = n+len(part), off+int64(len(part))
		}
	}
	return n, err
}

// readChunk fills p from an offset in a chunk.
func (s *Store) readChunk(c chunk, p []byte, off int) error {
	if c.hash.IsZero() {
		clear(p)
		return nil
	}
	if len(p) == c.size && !s.cache.has(c.hash) {
		_, err := s.load(c, p, s.packs.read)
		return err
	}
	item, err := s.cacheChunk(c)
	if err != nil {
		return err
	}
	if len(item.data) != c.size {
		return wrongLength(c.hash, len(item.data), c.size)
	}
	copy(p, item.data[off:])
	return nil
}

func (s *Store) cacheChunk(c chunk) (*cached, error) {
	return s.cache.load(c.hash, func() ([]byte, error) { return s.load(c, nil, s.packs.read) })
}

func (s *Store) loadAhead(ref Ref, m manifest, first int64) {
	for i, h := range m.between(first, first+readAhead).all() {
		if s.cache.has(h) {
			continue
		}
		select {
		case s.ahead <- struct{}{}:
			go func() {
				_, _ = s.cacheChunk(m.describe(ref, i)) // the reader that gets there meets any error itself
				<-s.ahead
			}()
		default:
			return
		}
	}
}

// load reads a verified piece into p, or into a new slice if p is nil, from wherever it is.
func (s *Store) load(c chunk, p []byte, read readFunc) ([]byte, error) {
	data, err := s.loadLocal(c.hash, p, read)
	if s.opts.Remote != nil && fault.Is(err, fault.Corrupt) {
		data, err = s.loadRemote(c, p, err)
	}
	if errors.Is(err, errAbsent) {
		if err := s.index.audit(); err != nil {
			return nil, err
		}
		return s.loadLocal(c.hash, p, read)
	}
	return data, err
}

// loadLocal is load from the packs alone.
func (s *Store) loadLocal(h Hash, p []byte, read readFunc) ([]byte, error) {
	l, found, err := s.index.find(h)
	var tried location
	var failure error
	for err == nil {
		if found {
			var data []byte
			if data, failure = read.verified(entry{h, l}, p); !fault.Is(failure, fault.Corrupt) {
				return data, failure
			}
			tried = l
		}
		// It may not be synced yet, or a sweep may just have moved it.
		if l, found, err = s.locate(h); err == nil && !found {
			return nil, fault.New(fault.Corrupt, "stored content %s is %w", h, errAbsent)
		} else if found && l == tried {
			return nil, failure
		}
	}
	return nil, err
}

// locate finds the newest copy of a piece, durable or not.
func (s *Store) locate(h Hash) (location, bool, error) {
	if l, ok := s.writer.locate(h); ok {
		return l, true, nil
	}
	return s.index.find(h)
}

// Piece returns the verified bytes of one piece.
func (s *Store) Piece(h Hash) ([]byte, error) { return s.load(chunk{hash: h}, nil, s.packs.read) }

// file is a stored file as an io.ReaderAt.
type file struct {
	store *Store
	ref   Ref
}

func (f file) ReadAt(p []byte, off int64) (int, error) { return f.store.ReadAt(f.ref, p, off) }

// Reader returns a reader of a file's bytes.
func (s *Store) Reader(ref Ref) *io.SectionReader {
	return io.NewSectionReader(file{s, ref}, 0, ref.Size)
}

// ReadAll returns a file's bytes. The caller sees to it that they fit in memory.
func (s *Store) ReadAll(ref Ref) ([]byte, error) {
	data := make([]byte, ref.Size)
	if _, err := s.ReadAt(ref, data, 0); err != nil {
		return nil, err
	}
	return data, nil
}

// Verify reads all of a file from its packs, whatever is in memory, and checks it. What they lack
// is fetched if there is a Remote.
func (s *Store) Verify(ref Ref) error {
	m := manifest(nil).with(0, ref.Hash)
	if len(m) > 0 && ref.chunked() {
		data, err := s.load(chunk{hash: ref.Hash}, nil, s.packs.readAfresh)
		if err != nil {
			return err
		}
		if m, err = asManifest(ref, data); err != nil {
			return err
		}
	}
	buf := buffers.Get().(*[ChunkSize]byte)
	defer buffers.Put(buf)
	for i := range m.all() {
		c := m.describe(ref, i)
		if _, err := s.load(c, buf[:c.size], s.packs.readAfresh); err != nil {
			return err
		}
	}
	return nil
}

func wrongLength(h Hash, got, want int) error {
	return fault.New(fault.Corrupt, "stored content %s has %d bytes, not %d", h, got, want)
}
