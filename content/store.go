// Package content stores file bytes once, under their SHA-256.
//
// A file is cut into chunks, and a file of several chunks has a manifest that lists them. Chunks
// and manifests are pieces. Pieces are appended to pack files, each behind a header with its hash
// and length, so the packs are the whole truth: the index from hash to place is only a shortcut,
// and is rebuilt from them when it is missing or damaged.
//
// The package promises that what a Batch has synced survives a power cut, that no read returns
// bytes that fail their hash, and that storing bytes again heals a damaged copy. It leaves to its
// callers the list of what is live, and keeping other processes out of the directory.
package content

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/singleflight"

	"vendofs/fault"
	"vendofs/internal/disk"
)

// DefaultCacheSize is the CacheSize of a store that has a Remote and names none.
const DefaultCacheSize = 2 << 30

// Options configure a store. The zero value is a store that holds all of its content itself.
type Options struct {
	Remote    Remote
	CacheSize int64 // with a Remote: how many bytes that are not live a sweep may keep
	Log       *slog.Logger
}

// Store is a directory of content. It is safe for concurrent use.
//
// Locks are taken in the order: sweeping, the writer's, the index's, the pins', the packs'.
type Store struct {
	opts   Options
	packs  *packs
	index  *index
	writer *writer
	cache  cache
	pins   pins

	sweeping sync.Mutex
	uncached atomic.Int64 // the bytes that the last sweep left, less those that it kept as a cache
	fetched  atomic.Int64 // bytes, added as each fetch lets go of its pins
	fetches  singleflight.Group
	ahead    chan struct{} // a slot for each chunk that is being read ahead

	ctx  context.Context // ends at Close
	stop context.CancelFunc
	once sync.Once
}

// Open opens the store in dir, which it creates if need be. It takes in what a crash left
// unindexed, and drops what a crash left torn.
func Open(dir string, opts Options) (*Store, error) {
	opts.Log = cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	opts.CacheSize = cmp.Or(opts.CacheSize, DefaultCacheSize)
	if err := disk.MakeDir(dir); err != nil {
		return nil, err
	}
	packs, err := listPacks(dir)
	if err != nil {
		return nil, err
	}
	index, err := openIndex(packs, opts.Log)
	if err != nil {
		packs.close()
		return nil, err
	}
	s := &Store{opts: opts, packs: packs, index: index, ahead: make(chan struct{}, readAhead)}
	s.writer = &writer{packs: packs, index: index, last: index.lastPack()}
	s.ctx, s.stop = context.WithCancel(context.Background())
	return s, nil
}

// Close ends any sweep, and makes the next Open quick. Later calls on the store fail.
func (s *Store) Close() (err error) {
	s.once.Do(func() {
		s.stop()
		s.sweeping.Lock()
		defer s.sweeping.Unlock()
		for range readAhead {
			s.ahead <- struct{}{}
		}
		err = errors.Join(s.writer.close(), s.index.close())
		s.packs.close()
	})
	return err
}

func errClosed() error { return fault.New(fault.Unavailable, "the content store is closed") }

// Size returns the bytes that the store takes on disk.
func (s *Store) Size() int64 {
	size := s.packs.total()
	if info, err := os.Stat(s.index.path); err == nil {
		size += info.Size()
	}
	return size
}

// Backup copies the store, with all that was synced before the call, into dir, whose parent
// exists. Reads and batches go on meanwhile, and sweeps wait.
func (s *Store) Backup(dir string) error {
	s.sweeping.Lock()
	defer s.sweeping.Unlock()
	if err := disk.MakeDir(dir); err != nil {
		return err
	}
	// The index first: it may lag behind the packs, but must not be ahead of them.
	if err := s.index.copyTo(filepath.Join(dir, indexName)); err != nil {
		return err
	}
	for _, p := range s.packs.list() {
		err := disk.Replace(packPath(dir, p.id), func(w io.Writer) error {
			f, err := os.Open(packPath(s.packs.dir, p.id))
			if err != nil {
				return err
			}
			defer f.Close()
			_, err = io.CopyN(w, f, p.size)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Compact shrinks the index file of the store in dir, which must not be open.
func Compact(dir string) error {
	s, err := Open(dir, Options{})
	if err != nil {
		return err
	}
	return errors.Join(s.index.rewrite(), s.Close())
}
