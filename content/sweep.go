package content

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"vendofs/fault"
	"vendofs/internal/disk"
)

const (
	smallPack     = 8 << 20
	maxSmallPacks = 16 // restarts leave small packs; beyond this many, those under crumbPack are merged
	crumbPack     = 1 << 20
	retireTries   = 8
)

// Swept says how many pieces a sweep deleted, and how many bytes it gave back to the disk.
type Swept struct {
	Pieces int
	Bytes  int64
}

// sweep is one run of Sweep.
type sweep struct {
	*Store
	swept    Swept
	wanted   map[Hash]struct{}
	expanded map[Hash]bool // manifests whose chunks are wanted
	census   census
}

// Sweep deletes what is neither listed by live, nor pinned or stored by a batch that was open at
// any time since the sweep began. It deletes nothing if live fails or a live manifest cannot be
// read. Garbage goes a pack at a time: it stays while it is under a quarter of a large pack, or a
// fiftieth of a small one. Packs that are all garbage go first, which works on a full disk.
//
// With a Remote, live content may be absent, and the newest of the rest is kept, up to CacheSize.
// The function keep is not safe for concurrent use.
func (s *Store) Sweep(ctx context.Context, live func(keep func(Ref)) error) (Swept, error) {
	s.sweeping.Lock()
	defer s.sweeping.Unlock()
	fetched := s.fetched.Load()
	s.pins.watch(true)
	defer s.pins.watch(false)

	w := &sweep{Store: s, wanted: map[Hash]struct{}{}, expanded: map[Hash]bool{}}
	var large []Ref
	err := live(func(ref Ref) {
		// Manifests are read afterwards, since live may be holding locks.
		if w.wanted[ref.Hash] = struct{}{}; ref.chunked() {
			large = append(large, ref)
		}
	})
	if err == nil {
		err = w.mark(append(large, s.pins.take()...))
	}
	if err != nil {
		return Swept{}, err
	}
	if p, end := s.writer.current(); p != nil {
		_ = s.writer.sync(p, end) // the batches that lose by it are told, and a full disk needs the sweep
	}
	packs := s.packs.list()
	if w.census, err = s.index.census(); err != nil {
		return Swept{}, err
	}
	cached := w.markCache()
	chosen := w.choose(packs)
	// The pack that was active may have grown since the census.
	if last := len(packs) - 1; last >= 0 && slices.Contains(chosen, packs[last].id) {
		_ = s.writer.seal(packs[last].id) // as above
		if size, _ := s.packs.size(packs[last].id); size != packs[last].size {
			if w.census, err = s.index.census(); err != nil {
				return Swept{}, err
			}
		}
	}
	for _, id := range chosen {
		if err = errors.Join(ctx.Err(), s.ctx.Err()); err == nil {
			err = w.retire(id)
		}
		if err != nil {
			break
		}
	}
	// What is written next is likelier to die, and in a pack of its own it is cheap to collect.
	if p, size := s.writer.current(); size >= crumbPack {
		_ = s.writer.seal(p.id) // as above
	}
	if len(chosen) > 0 {
		err = errors.Join(err, disk.SyncDir(s.packs.dir))
	}
	if err := s.index.prune(w.census); err != nil { // the entries left mislead nobody
		s.opts.Log.Warn("cannot prune the content index", "error", err)
	}
	// What was fetched meanwhile was spared for its pins, but it is cache all the same.
	s.uncached.Store(max(0, s.packs.total()-cached-(s.fetched.Load()-fetched)))
	return w.swept, err
}

func (w *sweep) mark(refs []Ref) error {
	for _, ref := range refs {
		w.wanted[ref.Hash] = struct{}{}
		if !w.hidesChunks(ref) {
			continue
		}
		data, err := w.loadLocal(ref.Hash, nil, w.packs.read)
		if errors.Is(err, errAbsent) {
			if err = w.index.audit(); err == nil {
				data, err = w.loadLocal(ref.Hash, nil, w.packs.read)
			}
		}
		w.expanded[ref.Hash] = true
		if w.opts.Remote != nil && errors.Is(err, errAbsent) {
			continue
		}
		var m manifest
		if err == nil {
			m, err = asManifest(ref, data)
		}
		if err != nil {
			return fmt.Errorf("cannot tell which content is in use: %w", err)
		}
		for _, h := range m.all() {
			w.wanted[h] = struct{}{}
		}
	}
	return nil
}

// hidesChunks reports whether ref has a manifest that has not been marked through.
func (w *sweep) hidesChunks(ref Ref) bool {
	return ref.chunked() && !ref.Hash.IsZero() && !w.expanded[ref.Hash]
}

func (w *sweep) wants(h Hash) bool {
	_, ok := w.wanted[h]
	return ok
}

// markCache marks the newest pieces that are not live, and returns their size. Once some have to
// go it keeps only three quarters of CacheSize, so that the next fetch does not call for a sweep.
func (w *sweep) markCache() (size int64) {
	if w.opts.Remote == nil {
		return 0
	}
	spare := func(e entry) bool { return !w.wants(e.hash) && w.packs.has(e.pack) }
	var total int64
	for _, e := range w.census.entries {
		if spare(e) {
			total += e.span()
		}
	}
	limit := w.opts.CacheSize
	if total > limit {
		limit -= limit / 4
	}
	for _, e := range slices.Backward(w.census.entries) {
		if !spare(e) {
			continue
		}
		if size+e.span() > limit {
			break
		}
		w.wanted[e.hash], size = struct{}{}, size+e.span()
	}
	return size
}

// choose picks the packs to retire, with those that need no copying first.
func (w *sweep) choose(packs []pack) []packID {
	var dead, wasteful, crumbs []packID
	for _, p := range packs {
		garbage := p.size
		for _, e := range w.census.in(p.id) {
			if w.wants(e.hash) {
				garbage -= e.span()
			}
		}
		switch {
		case garbage == p.size:
			dead = append(dead, p.id)
		case garbage*4 >= p.size, p.size <= smallPack && garbage*50 >= p.size:
			wasteful = append(wasteful, p.id)
		case p.size < crumbPack:
			crumbs = append(crumbs, p.id)
		}
	}
	if len(crumbs) > maxSmallPacks {
		wasteful = append(wasteful, crumbs...)
	}
	return append(dead, wasteful...)
}

// retire copies what is wanted out of a sealed pack, and removes the pack once the copies are
// durable. It leaves in place a pack whose pieces keep being pinned, or one with a wanted piece
// that is damaged, since a person may yet recover something from that.
func (w *sweep) retire(id packID) error {
	freed, _ := w.packs.size(id)
	entries := w.census.in(id)
	left := make(map[Hash]bool, len(entries))
	for _, e := range entries {
		left[e.hash] = true
	}
	copies := w.Begin()
	var buf []byte
	for range retireTries {
		if err := w.mark(w.pins.take()); err != nil {
			return err
		}
		for _, e := range entries {
			if !left[e.hash] || !w.wants(e.hash) {
				continue
			}
			buf = slices.Grow(buf[:0], int(e.length))[:e.length]
			_, err := readFunc(w.packs.read).verified(e, buf)
			if fault.Is(err, fault.Corrupt) {
				w.opts.Log.Warn("keeping a pack that holds damaged content", "error", err)
				return nil
			}
			if err == nil {
				err = copies.append(e.hash, buf)
			}
			if err != nil {
				return err
			}
			delete(left, e.hash)
			freed -= e.span()
		}
		if err := copies.Sync(); err != nil {
			return err
		}
		if w.index.rebuiltSince(w.census) {
			return fault.New(fault.Busy, "the content index was rebuilt during the sweep; try again")
		}
		objects := func(ref Ref) bool { return left[ref.Hash] || w.hidesChunks(ref) }
		if !w.pins.unless(objects, func() { w.packs.forget(id) }) {
			continue
		}
		if err := os.Remove(packPath(w.packs.dir, id)); err != nil && !errors.Is(err, os.ErrNotExist) {
			return err
		}
		w.swept.Pieces += len(left)
		w.swept.Bytes += freed
		return nil
	}
	return nil
}
