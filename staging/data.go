package staging

import (
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"vendofs/content"
	"vendofs/rowstore"
)

// This file holds the requests that read or change one node's bytes and attributes.

// Read fills buf from a file, and returns how much of it lies within the file.
func (t *Tree) Read(id NodeID, buf []byte, off int64) (int, error) {
	s := t.s
	s.mu.Lock()
	n, err := s.node(id)
	if err != nil {
		s.mu.Unlock()
		return 0, err
	}
	buf = buf[:min(int64(len(buf)), max(n.body.size-off, 0))]
	if n.host != nil {
		file := hostFile{s.host, n.path(), *n.host}
		s.mu.Unlock()
		return len(buf), s.readHost(n, file, buf, off)
	}
	base := n.body.base
	spans, err := n.body.readPatches(buf, off)
	s.mu.Unlock()
	// Outside the lock: these hash, and may have to ask a server.
	if err == nil && len(spans) > 0 {
		err = s.fetchAround(n, base)
	}
	if err == nil {
		err = readBase(s.Content, base, spans, buf, off)
	}
	return len(buf), err
}

// Slow reports whether reading a node may have to wait for more than the data directory's disk.
func (t *Tree) Slow(id NodeID) bool {
	s := t.s
	s.mu.Lock()
	defer s.mu.Unlock()
	n := s.nodes[id]
	return n != nil && (n.host != nil || n.body.keep > 0 && s.Content.MayFetch(n.body.base))
}

// edit runs change on a node that may be changed, under the locks for a write.
func (s *Session) edit(id NodeID, change func(n *node, path string) error) error {
	if err := s.beginWrite(); err != nil {
		return err
	}
	defer s.endWrite()
	n, err := s.node(id)
	if err != nil {
		return err
	}
	path, err := s.permitEdit(n)
	if err != nil {
		return err
	}
	return change(n, path)
}

// Write puts data into a file. With dropPrivileges it also clears the set-id bits.
func (t *Tree) Write(id NodeID, data []byte, off int64, dropPrivileges bool) error {
	s := t.s
	return s.edit(id, func(n *node, path string) error {
		if off < 0 || off > MaxFileSize-int64(len(data)) {
			return syscall.EFBIG
		}
		if dropPrivileges && unprivileged(n.mode) != n.mode {
			if err := s.setAttr(n, path, AttrChange{DropPrivileges: true}); err != nil {
				return err
			}
		}
		return s.perform(&op{code: opWrite, path: path, offset: off, length: int64(len(data))}, operands{node: n}, data)
	})
}

// unprivileged returns a mode without the bits that a write or a chown clears.
func unprivileged(mode uint16) uint16 {
	if mode&unix.S_IXGRP != 0 {
		mode &^= unix.S_ISGID
	}
	return mode &^ unix.S_ISUID
}

// Optional is a value that may be left out.
type Optional[T any] struct {
	Value T
	Set   bool
}

func (o Optional[T]) or(otherwise T) T {
	if o.Set {
		return o.Value
	}
	return otherwise
}

// Now, as a time in an AttrChange, is the time of the change.
const Now = timeNow

// AttrChange is the attributes to set on a node.
type AttrChange struct {
	Mode, UID, GID     Optional[uint32]
	Size, Atime, Mtime Optional[int64]
	DropPrivileges     bool
}

// SetAttr changes a node's attributes, and returns them.
func (t *Tree) SetAttr(id NodeID, c AttrChange) (a Attr, err error) {
	s := t.s
	err = s.edit(id, func(n *node, path string) error {
		err := s.setAttr(n, path, c)
		a = s.attr(n)
		return err
	})
	return a, err
}

func (s *Session) setAttr(n *node, path string, c AttrChange) error {
	who, mode, mtime := s.ownerOf(n), n.mode, n.mtime
	if c.DropPrivileges && n.dir == nil {
		mode = unprivileged(mode)
	}
	if c.Size.Set {
		if c.Size.Value < 0 || c.Size.Value > MaxFileSize {
			return syscall.EFBIG
		}
		mtime = Now // the kernel leaves this to us
	}
	return s.perform(&op{
		code: opAttr, path: path,
		mode:  uint16(c.Mode.or(uint32(mode)) & 0o7777),
		owner: s.ownedBy(c.UID.or(who.uid), c.GID.or(who.gid)),
		atime: c.Atime.or(n.atime), mtime: c.Mtime.or(mtime), length: c.Size.or(n.body.size),
	}, operands{node: n}, nil)
}

// Allocate does what fallocate does to a file's size and bytes. It sets no space aside: every
// write is appended to the journal, wherever in the file it goes.
func (t *Tree) Allocate(id NodeID, off, length int64, mode uint32) error {
	const zeroing = unix.FALLOC_FL_PUNCH_HOLE | unix.FALLOC_FL_ZERO_RANGE
	if mode&^(zeroing|unix.FALLOC_FL_KEEP_SIZE) != 0 {
		return syscall.EOPNOTSUPP
	}
	s := t.s
	return s.edit(id, func(n *node, path string) error {
		grows := mode&unix.FALLOC_FL_KEEP_SIZE == 0 && off+length > n.body.size
		if grows && off+length > MaxFileSize {
			return syscall.EFBIG
		}
		if end := min(off+length, n.body.size); mode&zeroing != 0 && off < end {
			chunks, err := s.dataChunks(n, span{off, end})
			if err != nil {
				return err
			}
			o := op{code: opPunch, path: path, offset: off, length: end - off}
			if err := s.perform(&o, operands{node: n, chunksWithData: chunks}, nil); err != nil {
				return err
			}
		}
		if grows {
			return s.setAttr(n, path, AttrChange{Size: Optional[int64]{off + length, true}})
		}
		return nil
	})
}

// dataChunks returns the indexes of a file's chunks that overlap a range and may hold data.
func (s *Session) dataChunks(n *node, within span) ([]int64, error) {
	stored, err := s.Content.Chunks(n.body.base)
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(n.body.dataChunks(stored), func(index int64) bool {
		return (index+1)*content.ChunkSize <= within.start || index*content.ChunkSize >= within.end
	}), nil
}

// Seek returns where the next data, or the next hole, starts at or after off. Holes are found to
// the nearest chunk.
func (t *Tree) Seek(id NodeID, off int64, data bool) (int64, error) {
	s := t.s
	s.mu.Lock()
	defer s.mu.Unlock()
	n, err := s.node(id)
	if err != nil {
		return 0, err
	}
	size := n.body.size
	switch {
	case off < 0 || off >= size:
		return 0, syscall.ENXIO
	case n.kind != rowstore.File || n.host != nil || size <= content.ChunkSize:
		if data {
			return off, nil
		}
		return size, nil
	}
	chunks, err := s.dataChunks(n, span{off, size})
	switch {
	case err != nil:
		return 0, err
	case data && len(chunks) == 0:
		return 0, syscall.ENXIO
	case data:
		return max(off, chunks[0]*content.ChunkSize), nil
	}
	for _, index := range chunks {
		if index*content.ChunkSize > off {
			break
		}
		off = (index + 1) * content.ChunkSize
	}
	return min(off, size), nil
}
