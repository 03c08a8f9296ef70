package content

import (
	"encoding/binary"
	"iter"
	"sort"

	"vendofs/fault"
)

const manifestEntrySize = 4 + 32

// manifest lists the chunks of a file that are not holes, in order. Each entry is the chunk's
// index (4 bytes, big-endian) and its hash. It is searched as it is stored.
type manifest []byte

func (m manifest) len() int { return len(m) / manifestEntrySize }

func (m manifest) at(n int) (index int64, h Hash) {
	e := m[n*manifestEntrySize:]
	return int64(binary.BigEndian.Uint32(e)), Hash(e[4:])
}

func (m manifest) with(index int64, h Hash) manifest {
	if h.IsZero() {
		return m
	}
	return append(binary.BigEndian.AppendUint32(m, uint32(index)), h[:]...)
}

// from returns the part of m that starts at a chunk.
func (m manifest) from(index int64) manifest {
	n := sort.Search(m.len(), func(n int) bool {
		i, _ := m.at(n)
		return i >= index
	})
	return m[n*manifestEntrySize:]
}

// between returns the part of m from one chunk up to, and without, another.
func (m manifest) between(first, end int64) manifest {
	m = m.from(first)
	return m[:len(m)-len(m.from(end))]
}

// chunk returns the hash of a chunk, which is zero for a hole.
func (m manifest) chunk(index int64) Hash {
	if m = m.from(index); len(m) > 0 {
		if i, h := m.at(0); i == index {
			return h
		}
	}
	return Hash{}
}

func (m manifest) all() iter.Seq2[int64, Hash] {
	return func(yield func(int64, Hash) bool) {
		for n := range m.len() {
			if !yield(m.at(n)) {
				return
			}
		}
	}
}

// asManifest checks that a piece has the shape of ref's manifest.
func asManifest(ref Ref, data []byte) (manifest, error) {
	m := manifest(data)
	if len(m) > 0 && len(m)%manifestEntrySize == 0 {
		if last, _ := m.at(m.len() - 1); last < chunkCount(ref.Size) {
			return m, nil
		}
	}
	return nil, fault.New(fault.Corrupt, "stored content %s does not describe a file of %d bytes", ref.Hash, ref.Size)
}

// manifest lists the chunks of any file, also of one that is too small to have a stored manifest.
func (s *Store) manifest(ref Ref) (manifest, error) {
	if ref.Hash.IsZero() || !ref.chunked() {
		return manifest(nil).with(0, ref.Hash), nil
	}
	c, err := s.cache.load(ref.Hash, func() ([]byte, error) { return s.Piece(ref.Hash) })
	if err != nil {
		return nil, err
	}
	return asManifest(ref, c.data)
}

// Chunks returns the sorted indexes of a file's chunks that are not holes.
func (s *Store) Chunks(ref Ref) ([]int64, error) {
	_, chunks, err := s.Delta(Ref{}, ref)
	return chunks, err
}

// Delta returns the keep and dirty with which Patch turns base into ref, reading no chunk but
// the dirty ones.
func (s *Store) Delta(base, ref Ref) (keep int64, dirty []int64, err error) {
	m, err := s.manifest(ref)
	if err != nil {
		return 0, nil, err
	}
	var old manifest
	shared := min(base.Size, ref.Size) / ChunkSize
	if shared > 0 {
		if old, err = s.manifest(base); err != nil {
			return 0, nil, err
		}
	}
	// Stop sharing at the first chunk that became a hole, which would be read as zeros.
	for i := range old.between(0, shared).all() {
		if m.chunk(i).IsZero() {
			shared = i
			break
		}
	}
	for i, h := range m.all() {
		if i >= shared || old.chunk(i) != h {
			dirty = append(dirty, i)
		}
	}
	return shared * ChunkSize, dirty, nil
}

// Pieces returns the hashes of all that a file is made of, each once, with any manifest last.
func (s *Store) Pieces(ref Ref) ([]Hash, error) {
	m, err := s.manifest(ref)
	if err != nil || len(m) == 0 {
		return nil, err
	}
	if !ref.chunked() {
		return []Hash{ref.Hash}, nil
	}
	var hashes []Hash
	seen := make(map[Hash]bool, m.len())
	for _, h := range m.all() {
		if !seen[h] {
			seen[h], hashes = true, append(hashes, h)
		}
	}
	return append(hashes, ref.Hash), nil
}
