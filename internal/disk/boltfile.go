package disk

import (
	"encoding/binary"
	"hash/fnv"
	"io"
	"os"
	"slices"

	"vendofs/fault"
)

// The layout of a bbolt file, whose numbers are in the machine's byte order. A page starts with
// its id (8 bytes), its type (2), its count of elements (2) and how many more pages it spans (4).
const (
	boltPageHeader = 16
	boltElement    = 16
	boltMetaSize   = 64

	boltBranch   = 0x01
	boltLeaf     = 0x02
	boltFreelist = 0x10

	boltNoFreelist = 1<<64 - 1
)

type boltFile struct {
	file     *os.File
	pageSize uint64
	used     []bool // by page id
	spare    []bool // the list of free pages, with its own; nil if that is unknown
	buffer   []byte

	leaves   []uint64 // in the order of their keys, with 0 for a page of the tree that is damaged
	damage   error    // the first that was found
	disputed bool     // the tree leads to a spare page
}

// CheckBoltFile proves that the pages of a bbolt file, which is not being written, form a tree
// that stays within the file. bbolt trusts them: a wrong length makes it allocate without bound,
// and a cycle overflows its stack, and neither can be recovered from. Keys and values are not
// checked. Damage is a corrupt error.
func CheckBoltFile(path string) error {
	return withBoltFile(path, func(b *boltFile) error { return b.damage })
}

// withBoltFile walks a file, and keeps it open while use runs.
func withBoltFile(path string, use func(*boltFile) error) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	b, err := walkBolt(f, true)
	if err != nil {
		return err
	}
	return use(b)
}

// walkBolt visits every page that can be reached, and with listed accounts for the free ones too.
func walkBolt(f *os.File, listed bool) (*boltFile, error) {
	b := &boltFile{file: f, pageSize: uint64(os.Getpagesize())}
	info, err := f.Stat()
	if err != nil || info.Size() == 0 { // bbolt takes an empty file for a new one
		return b, err
	}
	meta, err := b.newestMeta()
	if err != nil {
		return nil, err
	}
	ne := binary.NativeEndian
	root, freelist, pages := ne.Uint64(meta[16:]), ne.Uint64(meta[32:]), ne.Uint64(meta[40:])
	if held := uint64(info.Size()) / b.pageSize; pages > held {
		pages, b.damage = held, fault.New(fault.Corrupt, "%s is cut short", f.Name())
	}
	b.used = make([]bool, pages)
	if listed && freelist != boltNoFreelist {
		if ok, err := b.claim(freelist, b.freelist); err != nil {
			return nil, err
		} else if !ok {
			clear(b.used)
			b.blame(freelist)
		} else if b.damage == nil {
			b.spare = slices.Clone(b.used)
		}
	}
	for stack := []uint64{root}; len(stack) > 0; {
		id := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		switch kind, below, err := b.node(id); {
		case err != nil:
			return nil, err
		case kind == 0:
			b.blame(id)
			b.leaves = append(b.leaves, 0)
		case kind == boltLeaf:
			b.leaves = append(b.leaves, id)
			fallthrough
		default:
			slices.Reverse(below)
			stack = append(stack, below...)
		}
	}
	if id := b.orphan(2); id != 0 && b.spare != nil {
		b.blame(id) // a wrong page id can skip a level, and still leave a tree
	}
	return b, nil
}

// orphan returns the first page from id on that has no use, or 0.
func (b *boltFile) orphan(id uint64) uint64 {
	for ; id < uint64(len(b.used)); id++ {
		if !b.used[id] {
			return id
		}
	}
	return 0
}

// node claims a branch or a leaf, and returns the pages below it. Its kind is 0 if it is damaged.
func (b *boltFile) node(id uint64) (kind uint16, below []uint64, err error) {
	ok, err := b.claim(id, func(page []byte) (ok bool) {
		var rest []byte
		kind = boltKind(page)
		below, rest, ok = boltNode(page, nil)
		return ok && uint64(len(rest)) < b.pageSize // it spans no page that it does not need
	})
	if !ok {
		return 0, nil, err
	}
	return kind, below, nil
}

func (b *boltFile) blame(id uint64) {
	if b.damage == nil {
		b.damage = fault.New(fault.Corrupt, "%s is damaged at page %d", b.file.Name(), id)
	}
}

// newestMeta returns the one of the two meta records that bbolt will use.
func (b *boltFile) newestMeta() (newest []byte, err error) {
	ne := binary.NativeEndian
	for id := range uint64(2) {
		meta := make([]byte, boltMetaSize)
		if _, err := b.file.ReadAt(meta, int64(id*b.pageSize+boltPageHeader)); err != nil && err != io.EOF {
			return nil, err
		}
		sum := fnv.New64a()
		sum.Write(meta[:56])
		size := uint64(ne.Uint32(meta[8:]))
		if sum.Sum64() == ne.Uint64(meta[56:]) && size >= boltPageHeader+boltMetaSize &&
			(newest == nil || ne.Uint64(meta[48:]) > ne.Uint64(newest[48:])) {
			newest, b.pageSize = meta, size
		}
	}
	if newest == nil {
		return nil, fault.New(fault.Corrupt, "%s has no sound header", b.file.Name())
	}
	return newest, nil
}

// vacant reports whether a page can be given a use. It may have only one.
func (b *boltFile) vacant(id uint64) bool {
	if id < 2 || id >= uint64(len(b.used)) {
		return false
	}
	b.disputed = b.disputed || b.spare != nil && b.spare[id]
	return !b.used[id]
}

func (b *boltFile) take(id uint64) bool {
	if !b.vacant(id) {
		return false
	}
	b.used[id] = true
	return true
}

// claim takes a page, and only if it is sound those that it spans, which may else be another's.
func (b *boltFile) claim(id uint64, sound func(page []byte) bool) (ok bool, err error) {
	if !b.take(id) {
		return false, nil
	}
	page, err := b.page(id, b.vacant)
	ok = err == nil && page != nil && sound(page)
	for i := uint64(1); ok && i < uint64(len(page))/b.pageSize; i++ {
		ok = b.take(id + i)
	}
	return ok, err
}

// page reads a page with those that it spans, if allow accepts each of the latter. The bytes last
// until the next read.
func (b *boltFile) page(id uint64, allow func(uint64) bool) ([]byte, error) {
	if err := b.read(id, 1); err != nil || binary.NativeEndian.Uint64(b.buffer) != id {
		return nil, err
	}
	more := uint64(binary.NativeEndian.Uint32(b.buffer[12:]))
	for i := range more {
		if !allow(id + 1 + i) {
			return nil, nil
		}
	}
	if more == 0 {
		return b.buffer, nil
	}
	err := b.read(id, 1+more)
	return b.buffer, err
}

func (b *boltFile) read(id, pages uint64) error {
	if size := pages * b.pageSize; size > uint64(cap(b.buffer)) {
		b.buffer = make([]byte, size)
	} else {
		b.buffer = b.buffer[:size]
	}
	_, err := b.file.ReadAt(b.buffer, int64(id*b.pageSize))
	return err
}

func (b *boltFile) freelist(page []byte) bool {
	ne := binary.NativeEndian
	count, ids := uint64(ne.Uint16(page[10:])), page[boltPageHeader:]
	if count == 0xffff {
		count, ids = ne.Uint64(ids), ids[8:]
	}
	ok := boltKind(page) == boltFreelist && count <= uint64(len(ids)/8) && zeros(ids[8*count:])
	for i := uint64(0); ok && i < count; i++ {
		ok = b.take(ne.Uint64(ids[8*i:]))
	}
	return ok
}

// zeros reports whether the rest of a page is as bbolt leaves it, which shows a count that is too low.
func zeros(rest []byte) bool { return !slices.ContainsFunc(rest, func(c byte) bool { return c != 0 }) }

func boltKind(page []byte) uint16 { return binary.NativeEndian.Uint16(page[8:]) }

// boltNode checks a branch or a leaf, and returns the pages below it and the bytes after it. It
// gives found, unless that is nil, each key and value that it holds.
//
// A branch's element is its key's offset and length (4 bytes each) and a page id (8). A leaf's is
// whether it is a bucket, its key's offset and length, and its value's length (4 each). The keys
// and values follow the last element with no gaps, which shows a wrong count or length. No file
// here has buckets and records in one leaf.
func boltNode(page []byte, found func(key, value []byte)) (below []uint64, rest []byte, ok bool) {
	if len(page) < boltPageHeader {
		return nil, nil, false
	}
	ne := binary.NativeEndian
	kind, count := boltKind(page), uint64(ne.Uint16(page[10:]))
	next := boltPageHeader + count*boltElement
	if kind != boltLeaf && (kind != boltBranch || count == 0) || next > uint64(len(page)) {
		return nil, nil, false
	}
	buckets := uint64(0)
	for i := range count {
		at := boltPageHeader + i*boltElement
		field := func(n uint64) uint64 { return uint64(ne.Uint32(page[at+4*n:])) }
		key, value, end := at+field(1), at+field(1)+field(2), at+field(1)+field(2)+field(3)
		if kind == boltBranch {
			key, end = at+field(0), at+field(0)+field(1)
		}
		if key != next || end > uint64(len(page)) {
			return nil, nil, false
		}
		switch next = end; {
		case kind == boltBranch:
			below = append(below, ne.Uint64(page[at+8:]))
		case field(0)&1 != 0:
			buckets++
			roots, ok := boltBucket(page[value:end], found)
			if below = append(below, roots...); !ok {
				return nil, nil, false
			}
		case found != nil:
			found(page[key:value], page[value:end])
		}
	}
	rest = page[next:]
	return below, rest, (buckets == 0 || buckets == count) && (count > 0 || zeros(rest))
}

// boltBucket is boltNode for a bucket: its root's page id (8 bytes), a counter (8), and with no
// root, one small leaf.
func boltBucket(value []byte, found func(key, value []byte)) (below []uint64, ok bool) {
	if len(value) < 16 {
		return nil, false
	}
	if root := binary.NativeEndian.Uint64(value); root != 0 {
		return []uint64{root}, true
	}
	below, _, ok = boltNode(value[16:], found)
	return below, ok && boltKind(value[16:]) == boltLeaf
}
