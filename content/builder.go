package content

import (
	"crypto/sha256"
	"io"
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"vendofs/fault"
)

const maxHashers = 8

var buffers = sync.Pool{New: func() any { return new([ChunkSize]byte) }}

func errTooLarge() error {
	return fault.New(fault.TooLarge, "the file is over the limit of 1 TiB")
}

// builder makes a file out of chunks. It hashes and stores them while the caller reads the next.
type builder struct {
	store   func(Hash, []byte) error
	chunks  []*chunk
	workers errgroup.Group
	failed  atomic.Bool
	err     error
}

// add takes over a buffer that holds the next chunk. It returns false once it is no use going on.
func (b *builder) add(index int64, buf *[ChunkSize]byte, length int, last bool) bool {
	c := &chunk{index: index}
	work := func() (err error) {
		defer buffers.Put(buf)
		if c.hash = hashChunk(buf[:length]); !c.hash.IsZero() {
			if err = b.store(c.hash, buf[:length]); err != nil {
				b.failed.Store(true)
			}
		}
		return err
	}
	if b.chunks = append(b.chunks, c); last {
		b.err = work() // so a small file costs no goroutine
		return false
	}
	if len(b.chunks) == 1 {
		b.workers.SetLimit(min(runtime.GOMAXPROCS(0)+1, maxHashers))
	}
	b.workers.Go(work)
	return !b.failed.Load()
}

func (b *builder) abort(cause error) error {
	_ = b.workers.Wait() // cause came first
	return cause
}

// finish lays the chunks over those of old, and names the result.
func (b *builder) finish(old manifest, size int64) (Ref, error) {
	if err := b.workers.Wait(); err != nil {
		return Ref{}, err
	} else if b.err != nil {
		return Ref{}, b.err
	}
	m := make(manifest, 0, len(old)+len(b.chunks)*manifestEntrySize)
	for _, c := range b.chunks {
		m = append(m, old.between(0, c.index)...).with(c.index, c.hash)
		old = old.from(c.index + 1)
	}
	m = append(m, old...)
	ref := Ref{Size: size}
	if len(m) == 0 || !ref.chunked() {
		ref.Hash = m.chunk(0)
		return ref, nil
	}
	ref.Hash = sha256.Sum256(m)
	if err := b.store(ref.Hash, m); err != nil {
		return Ref{}, err
	}
	return ref, nil
}

// stream cuts all that r gives into pieces for store.
func stream(r io.Reader, store func(Hash, []byte) error) (Ref, error) {
	file := builder{store: store}
	for size := int64(0); ; {
		buf := buffers.Get().(*[ChunkSize]byte)
		// Not io.ReadFull, which would pass off r's own io.ErrUnexpectedEOF as the end of the file.
		var length int
		var err error
		for n := 0; length < ChunkSize && err == nil; length += n {
			n, err = r.Read(buf[length:])
		}
		if err != nil && err != io.EOF {
			return Ref{}, file.abort(err)
		}
		index := size / ChunkSize
		if size += int64(length); size > MaxSize {
			return Ref{}, file.abort(errTooLarge())
		}
		if !file.add(index, buf, length, err != nil) {
			return file.finish(nil, size)
		}
	}
}
