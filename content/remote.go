package content

import (
	"context"
	"crypto/sha256"
	"slices"

	"vendofs/fault"
)

const (
	fetchWindow   = 4         // neighbouring chunks that are fetched together
	prefetchLimit = 256 << 10 // the largest file that Prefetch takes
	prefetchBytes = 8 << 20   // the most in one of its batches
	prefetchCount = 1024
)

// loadRemote is load for a piece that is absent or damaged here, as the error local says.
func (s *Store) loadRemote(c chunk, p []byte, local error) ([]byte, error) {
	if c.of.len() > 1 {
		first := c.index - c.index%fetchWindow
		window := c.of.between(first, first+fetchWindow)
		_, err, _ := s.fetches.Do(string(window), func() (any, error) {
			var hashes []Hash
			for _, h := range window.all() {
				if s.lacks(h) && !slices.Contains(hashes, h) {
					hashes = append(hashes, h)
				}
			}
			return nil, s.fetch(s.ctx, hashes, func([]byte) {})
		})
		if data, failed := s.loadLocal(c.hash, p, s.packs.read); failed == nil {
			return data, nil
		} else if err != nil && !fault.Is(err, fault.Corrupt) { // damage may be a neighbour's
			return nil, err
		}
	}
	result := local
	err := s.fetch(s.ctx, []Hash{c.hash}, func(data []byte) {
		if p == nil {
			p = make([]byte, len(data))
		}
		if result = wrongLength(c.hash, len(data), len(p)); len(data) == len(p) {
			result = nil
			copy(p, data)
		}
	})
	if err != nil {
		return nil, err
	} else if result != nil {
		return nil, result
	}
	return p, nil
}

func (s *Store) lacks(h Hash) bool {
	_, found, _ := s.locate(h) // an error shows when the piece is read
	return !found
}

// fetch brings pieces into the packs, and shows each to use.
func (s *Store) fetch(ctx context.Context, hashes []Hash, use func([]byte)) error {
	if len(hashes) == 0 {
		return nil
	}
	b := s.Begin()
	var size int64
	defer func() {
		b.Release()
		s.fetched.Add(size)
	}()
	return s.opts.Remote.Fetch(ctx, hashes, func(h Hash, data []byte) error {
		if len(data) > maxPiece || sha256.Sum256(data) != h || !slices.Contains(hashes, h) {
			return fault.New(fault.Corrupt, "content %s is damaged in the shared store", h)
		}
		use(data)
		size += int64(len(data))
		if err := b.store(h, data); err != nil { // reads go on with the disk full
			s.opts.Log.Debug("cannot cache fetched content", "error", err)
		}
		return nil
	})
}

// MayFetch reports whether reading a file may have to wait for the Remote.
func (s *Store) MayFetch(ref Ref) bool {
	return s.opts.Remote != nil && !ref.Hash.IsZero() && (ref.chunked() || s.lacks(ref.Hash))
}

// Prefetches reports whether a file is small, and has to come from the Remote.
func (s *Store) Prefetches(ref Ref) bool { return ref.Size <= prefetchLimit && s.MayFetch(ref) }

// Prefetch fetches, in a few batches, the small files among refs that are not here yet. Without
// a Remote it does nothing.
func (s *Store) Prefetch(ctx context.Context, refs []Ref) (err error) {
	for len(refs) > 0 && err == nil {
		refs, err = s.PrefetchSome(ctx, refs)
	}
	return err
}

// PrefetchSome is Prefetch for one batch. It returns the refs that it did not get to.
func (s *Store) PrefetchSome(ctx context.Context, refs []Ref) ([]Ref, error) {
	var hashes []Hash
	seen := map[Hash]bool{}
	for size := int64(0); len(refs) > 0 && size < prefetchBytes && len(hashes) < prefetchCount; refs = refs[1:] {
		if ref := refs[0]; !seen[ref.Hash] && s.Prefetches(ref) {
			seen[ref.Hash], hashes, size = true, append(hashes, ref.Hash), size+ref.Size
		}
	}
	return refs, s.fetch(ctx, hashes, func([]byte) {})
}

// CacheFull reports whether a store with a Remote may hold more than CacheSize of content that is
// not live, so that a sweep is due. It is cheap, and false after a sweep that met no fetch.
func (s *Store) CacheFull() bool {
	size := s.packs.total()
	if p, end := s.writer.current(); p != nil {
		synced, _ := s.packs.size(p.id)
		size += max(end-synced, 0)
	}
	return s.opts.Remote != nil && size-s.uncached.Load() > s.opts.CacheSize
}
