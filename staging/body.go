package staging

import (
	"cmp"
	"slices"
	"sort"

	"vendofs/content"
)

// MaxFileSize is the largest file that a session takes.
const MaxFileSize = 1 << 40

// body is a file's bytes: extents of the journal, over sealed content, over zeros. The bytes
// themselves are never on the heap.
type body struct {
	size    int64
	base    content.Ref
	keep    int64 // how much of base has not been truncated away
	patches *patches
}

// patches is what has been done to a file since its last seal.
type patches struct {
	chunks  []patchedChunk // by index
	written int64          // bytes in extents
	floor   int64          // the least size since a seal last froze the file
}

// patchedChunk keeps extents by content chunk, so that a write anywhere in a huge file is cheap.
type patchedChunk struct {
	index   int64
	extents []extent // in order, and apart
}

type extent struct {
	start, end int32 // within the chunk
	source
}

// source is where bytes lie in the journal.
type source struct {
	segment    *segment
	at         int64 // of their record's body, or hole
	size, into int32 // that body's length, and where in it they start
}

const hole = -1

func (src source) skip(n int64) source {
	if src.at != hole {
		src.into += int32(n)
	}
	return src
}

// span is a range of a file.
type span struct{ start, end int64 }

func (b *body) reset(ref content.Ref) { *b = body{size: ref.Size, base: ref, keep: ref.Size} }

func (b *body) patch() *patches {
	if b.patches == nil {
		b.patches = &patches{floor: b.size}
	}
	return b.patches
}

func (p *patches) find(index int64) (int, bool) {
	return slices.BinarySearchFunc(p.chunks, index, func(c patchedChunk, index int64) int { return cmp.Compare(c.index, index) })
}

// account notes that n bytes of an extent have come into use, or with a negative n gone out.
func (p *patches) account(e extent, n int32) {
	if e.at != hole {
		p.written += int64(n)
		e.segment.live += int64(n)
	}
}

// write lays a range of the journal, or a hole, over the file. It does not change the size.
func (b *body) write(off, length int64, src source) {
	p := b.patch()
	for length > 0 {
		index, start := off/content.ChunkSize, off%content.ChunkSize
		n := min(length, content.ChunkSize-start)
		i, ok := p.find(index)
		if !ok {
			p.chunks = slices.Insert(p.chunks, i, patchedChunk{index: index})
		}
		e := extent{int32(start), int32(start + n), src}
		c := &p.chunks[i]
		at := p.clear(c, e.start, e.end)
		c.extents = slices.Insert(c.extents, at, e)
		p.account(e, e.end-e.start)
		off, length, src = off+n, length-n, src.skip(n)
	}
}

// clear takes a range out of a chunk's extents, and returns where an extent for it belongs.
func (p *patches) clear(c *patchedChunk, start, end int32) int {
	first := sort.Search(len(c.extents), func(i int) bool { return c.extents[i].end > start })
	last, at := first, first
	var kept []extent
	for ; last < len(c.extents) && c.extents[last].start < end; last++ {
		e := c.extents[last]
		p.account(e, max(e.start, start)-min(e.end, end))
		if e.start < start {
			kept, at = append(kept, extent{e.start, start, e.source}), first+1
		}
		if e.end > end {
			kept = append(kept, extent{end, e.end, e.skip(int64(end - e.start))})
		}
	}
	c.extents = slices.Replace(c.extents, first, last, kept...)
	return at
}

func (b *body) truncate(size int64) {
	p := b.patch()
	b.size, b.keep, p.floor = size, min(b.keep, size), min(p.floor, size)
	for len(p.chunks) > 0 {
		c := &p.chunks[len(p.chunks)-1]
		start := max(size-c.index*content.ChunkSize, 0)
		if start >= content.ChunkSize {
			break
		}
		if p.clear(c, int32(start), content.ChunkSize); len(c.extents) > 0 {
			break
		}
		p.chunks = p.chunks[:len(p.chunks)-1]
	}
}

// dataChunks returns the indexes of the chunks that may hold data, given those of the base.
func (b *body) dataChunks(stored []int64) []int64 {
	all := slices.Clone(stored[:sort.Search(len(stored), func(i int) bool { return stored[i]*content.ChunkSize >= b.keep })])
	all = append(all, b.patchedIndexes()...)
	slices.Sort(all)
	return slices.Compact(all)
}

func (b *body) patchedIndexes() []int64 {
	if b.patches == nil {
		return nil
	}
	indexes := make([]int64, len(b.patches.chunks))
	for i, c := range b.patches.chunks {
		indexes[i] = c.index
	}
	return indexes
}

// freeze returns a copy that later writes do not change. The journal only grows, so copying the
// extents is enough.
func (b *body) freeze() *body {
	b.patches.floor = b.size
	frozen := *b
	frozen.patches = &patches{chunks: slices.Clone(b.patches.chunks)}
	for i, c := range frozen.patches.chunks {
		frozen.patches.chunks[i].extents = slices.Clone(c.extents)
	}
	return &frozen
}

// rebase puts the sealed form of the last frozen copy under the file, and drops the extents that
// went into it.
func (b *body) rebase(ref content.Ref) {
	p := b.patches
	b.base, b.keep = ref, min(p.floor, ref.Size)
	for i := range p.chunks {
		p.chunks[i].extents = slices.DeleteFunc(p.chunks[i].extents, func(e extent) bool {
			sealed := e.segment.sealed.Load()
			if sealed {
				p.account(e, e.start-e.end)
			}
			return sealed
		})
	}
	p.chunks = slices.DeleteFunc(p.chunks, func(c patchedChunk) bool { return len(c.extents) == 0 })
	if len(p.chunks) == 0 && b.size == ref.Size && b.keep == ref.Size {
		b.patches = nil
	}
}

// readPatches fills buf, which lies within the file at off, with all that does not come from the
// base. It returns the ranges that do, for readBase.
func (b *body) readPatches(buf []byte, off int64) ([]span, error) {
	var fromBase []span
	var journal journalReader
	done, end := off, off+int64(len(buf))
	gapUpTo := func(next int64) {
		kept := min(max(b.keep, done), next)
		if kept > done {
			fromBase = append(fromBase, span{done, kept})
		}
		clear(buf[kept-off : next-off])
	}
	if p := b.patches; p != nil {
		i, _ := p.find(off / content.ChunkSize)
		for ; i < len(p.chunks) && p.chunks[i].index*content.ChunkSize < end; i++ {
			origin, extents := p.chunks[i].index*content.ChunkSize, p.chunks[i].extents
			for _, e := range extents[sort.Search(len(extents), func(i int) bool { return origin+int64(extents[i].end) > off }):] {
				start, stop := max(origin+int64(e.start), off), min(origin+int64(e.end), end)
				if start >= end {
					break
				}
				gapUpTo(start)
				if err := journal.read(e.skip(start-origin-int64(e.start)), buf[start-off:stop-off]); err != nil {
					return nil, err
				}
				done = stop
			}
		}
	}
	gapUpTo(end)
	return fromBase, nil
}

// journalReader verifies each record that it reads from. It remembers the large ones, which later
// writes may have cut into many extents.
type journalReader struct{ verified []source }

func (r *journalReader) read(src source, buf []byte) error {
	const large = 32 << 10
	if src.at == hole {
		clear(buf)
		return nil
	}
	if src.size >= large {
		record := source{segment: src.segment, at: src.at}
		if slices.Contains(r.verified, record) {
			_, err := src.segment.log.ReadAt(buf, src.at+int64(src.into))
			return err
		}
		r.verified = append(r.verified, record)
	}
	return src.segment.log.ReadChecked(buf, src.at, int(src.size), int(src.into))
}

// readBase fills the ranges that readPatches left.
func readBase(store *content.Store, base content.Ref, spans []span, buf []byte, off int64) error {
	for _, sp := range spans {
		part := buf[sp.start-off : sp.end-off]
		if n, err := store.ReadAt(base, part, sp.start); n < len(part) {
			return err
		}
	}
	return nil
}
