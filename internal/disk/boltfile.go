package disk

import (
	"encoding/binary"
	"hash/fnv"
	"io"
	"os"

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
	queue    []uint64
	buffer   []byte
}

// CheckBoltFile proves that the pages of a bbolt file, which is not being written, form a tree
// that stays within the file. bbolt trusts them: a wrong length makes it allocate without bound,
// and a cycle overflows its stack, and neither can be recovered from. Keys and values are not
// checked. Damage is a corrupt error.
func CheckBoltFile(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil || info.Size() == 0 { // bbolt takes an empty file for a new one
		return err
	}
	b := &boltFile{file: f, pageSize: uint64(os.Getpagesize())}
	meta, err := b.newestMeta()
	if err != nil {
		return err
	}
	ne := binary.NativeEndian
	root, freelist, pages := ne.Uint64(meta[16:]), ne.Uint64(meta[32:]), ne.Uint64(meta[40:])
	if pages > uint64(info.Size())/b.pageSize {
		return fault.New(fault.Corrupt, "%s is cut short", path)
	}
	b.used = make([]bool, pages)
	if freelist != boltNoFreelist {
		if err := b.visit(freelist, b.freelist); err != nil {
			return err
		}
	}
	for b.queue = []uint64{root}; len(b.queue) > 0; {
		id := b.queue[len(b.queue)-1]
		b.queue = b.queue[:len(b.queue)-1]
		if err := b.visit(id, b.node); err != nil {
			return err
		}
	}
	return nil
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

// take accounts for a page, which may have only one use.
func (b *boltFile) take(id uint64) bool {
	if id < 2 || id >= uint64(len(b.used)) || b.used[id] {
		return false
	}
	b.used[id] = true
	return true
}

func (b *boltFile) visit(id uint64, sound func(page []byte) bool) error {
	ok := b.take(id)
	if ok {
		if err := b.read(id, 1); err != nil {
			return err
		}
		ok = binary.NativeEndian.Uint64(b.buffer) == id
	}
	if ok {
		more := uint64(binary.NativeEndian.Uint32(b.buffer[12:]))
		for i := uint64(1); ok && i <= more; i++ {
			ok = b.take(id + i)
		}
		if ok && more > 0 {
			if err := b.read(id, 1+more); err != nil {
				return err
			}
		}
	}
	if !ok || !sound(b.buffer) {
		return fault.New(fault.Corrupt, "%s is damaged at page %d", b.file.Name(), id)
	}
	return nil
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
	ok := ne.Uint16(page[8:]) == boltFreelist && count <= uint64(len(ids)/8)
	for i := uint64(0); ok && i < count; i++ {
		ok = b.take(ne.Uint64(ids[8*i:]))
	}
	return ok
}

// node checks a branch or a leaf, and queues the pages below it. A branch's element is its key's
// offset and length (4 bytes each) and a page id (8). A leaf's is whether it is a bucket, its
// key's offset and length, and its value's length (4 each).
func (b *boltFile) node(page []byte) bool {
	ne := binary.NativeEndian
	kind, count := ne.Uint16(page[8:]), int(ne.Uint16(page[10:]))
	if kind != boltLeaf && (kind != boltBranch || count == 0) || boltPageHeader+count*boltElement > len(page) {
		return false
	}
	for i := range count {
		e := page[boltPageHeader+i*boltElement:]
		field := func(n int) uint64 { return uint64(ne.Uint32(e[4*n:])) }
		if kind == boltBranch {
			if b.queue = append(b.queue, ne.Uint64(e[8:])); field(0)+field(1) > uint64(len(e)) {
				return false
			}
			continue
		}
		start := field(1) + field(2)
		if end := start + field(3); end > uint64(len(e)) || field(0)&1 != 0 && !b.bucket(e[start:end]) {
			return false
		}
	}
	return true
}

// bucket checks a bucket: its root's page id (8 bytes), a counter (8), and with no root, one
// small leaf.
func (b *boltFile) bucket(value []byte) bool {
	if len(value) < 16 {
		return false
	}
	if root := binary.NativeEndian.Uint64(value); root != 0 {
		b.queue = append(b.queue, root)
		return true
	}
	inline := value[16:]
	return len(inline) >= boltPageHeader && binary.NativeEndian.Uint16(inline[8:]) == boltLeaf && b.node(inline)
}
