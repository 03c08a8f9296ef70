package content

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"vendofs/fault"
	"vendofs/internal/disk"
)

// A pack is pieces, one after the other. Each has a header: a magic string (4 bytes), the piece's
// length (4), its hash (32), and a CRC-32C (4) of those and of the header's own offset (4). The
// offset keeps a scan from mistaking a stored copy of a pack for part of the pack around it.
// Numbers are little-endian.
const (
	magic      = "\xf5vp1"
	headerSize = 44
	packSuffix = ".pack"

	maxPiece     = MaxSize / ChunkSize * manifestEntrySize
	maxOpenPacks = 64
)

// packID numbers packs in the order of their making, from 1.
type packID uint32

// location is where a piece's header starts, and how long the piece is without it.
type location struct {
	pack           packID
	offset, length uint32
}

// span returns the bytes that the piece takes in its pack.
func (l location) span() int64 { return headerSize + int64(l.length) }

func (l location) end() int64 { return int64(l.offset) + l.span() }

// entry is a piece and its place.
type entry struct {
	hash Hash
	location
}

func packPath(dir string, id packID) string {
	return filepath.Join(dir, fmt.Sprintf("%08x%s", uint32(id), packSuffix))
}

func appendHeader(b []byte, e entry) []byte {
	start := len(b)
	b = binary.LittleEndian.AppendUint32(append(b, magic...), e.length)
	b = binary.LittleEndian.AppendUint32(append(b, e.hash[:]...), e.offset)
	binary.LittleEndian.PutUint32(b[len(b)-4:], disk.Checksum(b[start:]))
	return b
}

// scanPack finds the sound pieces between two offsets of a pack, stepping over whatever else is there.
func scanPack(f io.ReaderAt, id packID, at, end int64, found func(entry)) error {
	r := bufio.NewReaderSize(io.NewSectionReader(f, at, end-at), int(min(end-at+headerSize, 1<<20)))
	var want, body []byte
	for {
		header, err := r.Peek(headerSize)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		e := entry{Hash(header[8:]), location{id, uint32(at), binary.LittleEndian.Uint32(header[4:])}}
		want = appendHeader(want[:0], e)
		if !bytes.Equal(header, want) || e.length > maxPiece {
			window, _ := r.Peek(r.Buffered())
			skip := 1 + bytes.Index(window[1:], []byte(magic))
			if skip == 0 {
				skip = len(window) - len(magic)
			}
			skip, _ = r.Discard(skip) // buffered, so it cannot fail
			at += int64(skip)
			continue
		}
		if e.end() > end {
			return nil
		}
		body = slices.Grow(body[:0], int(e.span()))[:e.span()]
		if _, err := io.ReadFull(r, body); errors.Is(err, io.ErrUnexpectedEOF) {
			return nil
		} else if err != nil {
			return err
		}
		if sha256.Sum256(body[headerSize:]) == e.hash {
			found(e)
		}
		at = e.end()
	}
}

// pack is a pack's id, and how many of its bytes are durable.
type pack struct {
	id   packID
	size int64
}

// packs is the set of pack files, a few of which it holds open for reading.
type packs struct {
	dir string

	mu    sync.RWMutex
	sizes map[packID]int64
	open  map[packID]*os.File // nil once closed
}

func listPacks(dir string) (*packs, error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	ps := &packs{dir: dir, sizes: map[packID]int64{}, open: map[packID]*os.File{}}
	for _, file := range files {
		id, err := strconv.ParseUint(strings.TrimSuffix(file.Name(), packSuffix), 16, 32)
		if err != nil || packPath("", packID(id)) != file.Name() {
			continue
		}
		info, err := file.Info()
		if err != nil {
			return nil, err
		}
		ps.sizes[packID(id)] = info.Size()
	}
	return ps, nil
}

// list returns the packs, oldest first.
func (ps *packs) list() []pack {
	ps.mu.RLock()
	defer ps.mu.RUnlock()
	list := make([]pack, 0, len(ps.sizes))
	for id, size := range ps.sizes {
		list = append(list, pack{id, size})
	}
	slices.SortFunc(list, func(a, b pack) int { return cmp.Compare(a.id, b.id) })
	return list
}

func (ps *packs) total() (size int64) {
	ps.mu.RLock()
	defer ps.mu.RUnlock()
	for _, n := range ps.sizes {
		size += n
	}
	return size
}

func (ps *packs) size(id packID) (size int64, exists bool) {
	ps.mu.RLock()
	defer ps.mu.RUnlock()
	size, exists = ps.sizes[id]
	return size, exists
}

func (ps *packs) has(id packID) bool {
	_, exists := ps.size(id)
	return exists
}

func (ps *packs) set(id packID, size int64) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	ps.sizes[id] = size
}

// forget takes a pack out of the set. Reads that have begun finish.
func (ps *packs) forget(id packID) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	delete(ps.sizes, id)
	ps.release(id)
}

func (ps *packs) release(id packID) {
	if f := ps.open[id]; f != nil {
		_ = f.Close() // read-only
		delete(ps.open, id)
	}
}

func (ps *packs) close() {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	for id := range ps.open {
		ps.release(id)
	}
	ps.open = nil
}

// file returns a pack's file, which may be closed at any time to make room for another.
func (ps *packs) file(id packID) (*os.File, error) {
	ps.mu.RLock()
	f := ps.open[id]
	ps.mu.RUnlock()
	if f != nil {
		return f, nil
	}
	ps.mu.Lock()
	defer ps.mu.Unlock()
	if ps.open == nil {
		return nil, errClosed()
	}
	if f := ps.open[id]; f != nil {
		return f, nil
	}
	if _, ok := ps.sizes[id]; !ok {
		return nil, os.ErrNotExist
	}
	for other := range ps.open {
		if len(ps.open) < maxOpenPacks {
			break
		}
		ps.release(other)
	}
	f, err := os.Open(packPath(ps.dir, id))
	if err == nil {
		ps.open[id] = f
	}
	return f, err
}

// read fills p with the bytes at a location, unchecked.
func (ps *packs) read(l location, p []byte) error {
	for {
		f, err := ps.file(l.pack)
		if err == nil {
			_, err = f.ReadAt(p, int64(l.offset)+headerSize)
		}
		if !errors.Is(err, os.ErrClosed) {
			return err
		}
	}
}

// readAfresh is read through the pack's name, which notices a file that was removed or replaced.
func (ps *packs) readAfresh(l location, p []byte) error {
	f, err := os.Open(packPath(ps.dir, l.pack))
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = f.ReadAt(p, int64(l.offset)+headerSize)
	return err
}

// readFunc is read or readAfresh.
type readFunc func(location, []byte) error

// verified reads a piece into p, or into a new slice if p is nil. A piece that is not there
// whole is a corrupt error, and leaves p zeroed.
func (read readFunc) verified(e entry, p []byte) ([]byte, error) {
	if p == nil {
		p = make([]byte, e.length)
	}
	if len(p) != int(e.length) {
		return nil, wrongLength(e.hash, int(e.length), len(p))
	}
	err := read(e.location, p)
	if err == nil && sha256.Sum256(p) == e.hash {
		return p, nil
	}
	clear(p)
	if err == nil || errors.Is(err, io.EOF) || errors.Is(err, os.ErrNotExist) || errors.Is(err, syscall.EIO) {
		return nil, fault.New(fault.Corrupt, "stored content %s is damaged, at byte %d of %s", e.hash, e.offset, packPath("", e.pack))
	}
	return nil, err
}

// scan finds the sound pieces of a pack from an offset on, as the disk has them.
func (ps *packs) scan(p pack, from int64, found func(entry)) error {
	f, err := os.Open(packPath(ps.dir, p.id))
	if errors.Is(err, os.ErrNotExist) {
		return nil // swept meanwhile
	} else if err != nil {
		return err
	}
	defer f.Close()
	_ = unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED) // pages whose sync failed look clean
	return scanPack(f, p.id, from, p.size, found)
}

// sync makes durable what a process that was killed had only written.
func (ps *packs) sync(id packID) error {
	f, err := ps.file(id)
	if err == nil {
		err = disk.SyncData(f)
	}
	if err != nil {
		return err
	}
	return disk.SyncDir(ps.dir)
}
