package staging

import (
	"math"
	"syscall"

	"golang.org/x/sys/unix"

	"vendofs/content"
	"vendofs/fault"
	"vendofs/mounts"
	"vendofs/rowstore"
)

// Tree is a session as the kernel uses it: by node, with the kernel's references counted. Its
// errors are a syscall.Errno where POSIX names the case, and faults otherwise.
type Tree struct{ s *Session }

// Attach hands the session to a mount, whose caches it will keep true through inv.
func (s *Session) Attach(inv Invalidator) (*Tree, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.kernel != nil {
		return nil, fault.New(fault.Busy, "the session is mounted already")
	}
	s.kernel, s.root.lookups = inv, 1
	s.use()
	return &Tree{s}, nil
}

// Detach drops all of the kernel's references, once its last request has been answered.
func (t *Tree) Detach() {
	s := t.s
	s.mu.Lock()
	defer s.mu.Unlock()
	s.kernel = nil
	for _, n := range s.nodes {
		n.lookups = 0
		s.release(n)
	}
	s.use()
}

// Attr is what stat says of a node. Times are in nanoseconds.
type Attr struct {
	ID                  NodeID
	Mode                uint32 // with the type bits
	Links               uint32
	UID, GID            uint32
	Size, Allocated     int64
	Atime, Mtime, Ctime int64
}

var typeBits = [...]uint32{
	rowstore.File: unix.S_IFREG, rowstore.Dir: unix.S_IFDIR, rowstore.Symlink: unix.S_IFLNK,
	rowstore.FIFO: unix.S_IFIFO, rowstore.Socket: unix.S_IFSOCK,
}

// kindOf returns the kind that a mode's type bits name; Absent for a device.
func kindOf(mode uint32) rowstore.Kind {
	for kind, bits := range typeBits {
		if bits == mode&unix.S_IFMT {
			return rowstore.Kind(kind)
		}
	}
	return rowstore.Absent
}

const blockSize = 4096

func (s *Session) attr(n *node) Attr {
	who := s.ownerOf(n)
	a := Attr{
		ID: n.id, Mode: typeBits[n.kind] | uint32(n.mode), Links: n.nameCount(), UID: who.uid, GID: who.gid,
		Atime: n.atime, Mtime: n.mtime, Ctime: n.ctime,
	}
	switch n.kind {
	case rowstore.File:
		a.Size, a.Allocated = n.body.size, (s.allocated(n)+blockSize-1)&^(blockSize-1)
	case rowstore.Symlink:
		a.Size = int64(len(n.target))
	case rowstore.Dir:
		// One link tells find and its like that the count says nothing of subdirectories.
		if a.Size, a.Allocated = blockSize, blockSize; !n.unlinked() {
			a.Links = 1
		}
	}
	return a
}

func (s *Session) ownerOf(n *node) owner {
	if n.owner.set {
		return n.owner
	}
	return owner{uid: s.uid, gid: s.gid}
}

// allocated returns how many of a file's bytes are not holes, or a little more.
func (s *Session) allocated(n *node) int64 {
	b := &n.body
	if n.host != nil {
		return b.size
	}
	stored := b.keep
	if b.base.Hash == (content.Hash{}) {
		stored = 0
	} else if b.keep > content.ChunkSize {
		if count, err := s.chunkCounts.of(s.Content, b.base); err == nil {
			stored = min(stored, count*content.ChunkSize)
		}
	}
	if b.patches != nil {
		stored += b.patches.written
	}
	return min(stored, b.size)
}

// chunkCounts remembers how many chunks large files store, since stat asks after every write.
type chunkCounts map[content.Ref]int64

func (c *chunkCounts) of(store *content.Store, ref content.Ref) (int64, error) {
	if count, ok := (*c)[ref]; ok {
		return count, nil
	}
	chunks, err := store.Chunks(ref)
	if err != nil {
		return 0, err
	}
	if *c == nil || len(*c) > 1024 {
		*c = chunkCounts{}
	}
	(*c)[ref] = int64(len(chunks))
	return int64(len(chunks)), nil
}

// handOut returns a node's attributes for an answer that gives the kernel a reference to it.
func (s *Session) handOut(n *node) Attr {
	n.lookups++
	return s.attr(n)
}

func (s *Session) node(id NodeID) (*node, error) {
	if n := s.nodes[id]; n != nil {
		return n, nil
	}
	return nil, syscall.ESTALE
}

// placeIn returns a name in the directory with the given id.
func (s *Session) placeIn(parent NodeID, name string) (place, error) {
	if len(name) > mounts.MaxName {
		return place{}, syscall.ENAMETOOLONG
	}
	dir, err := s.node(parent)
	if err == nil {
		err = s.load(dir)
	}
	return place{dir, name}, err
}

// Lookup finds a name in a directory. If there is none, the ID is zero.
func (t *Tree) Lookup(parent NodeID, name string) (Attr, error) {
	s := t.s
	s.mu.Lock()
	defer s.mu.Unlock()
	at, err := s.placeIn(parent, name)
	if err != nil {
		return Attr{}, err
	}
	if l := at.link(); l != nil {
		return s.handOut(l.node), nil
	}
	return Attr{}, nil
}

// Forget drops references that the kernel held.
func (t *Tree) Forget(id NodeID, count uint64) {
	s := t.s
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := s.nodes[id]; n != nil && id != RootID {
		n.lookups -= min(count, n.lookups)
		s.release(n)
		s.sealIfWasteful()
	}
}

// Attr returns a node's attributes.
func (t *Tree) Attr(id NodeID) (Attr, error) {
	s := t.s
	s.mu.Lock()
	defer s.mu.Unlock()
	n, err := s.node(id)
	if err != nil {
		return Attr{}, err
	}
	return s.attr(n), nil
}

// Readlink returns a symlink's target.
func (t *Tree) Readlink(id NodeID) (string, error) {
	s := t.s
	s.mu.Lock()
	defer s.mu.Unlock()
	n, err := s.node(id)
	if err != nil {
		return "", err
	}
	return n.target, nil
}

// List gives add the entries of a directory that come after an offset, starting with "." and
// "..", until it returns false. Each other entry that add takes is a reference of the kernel's.
func (t *Tree) List(id NodeID, offset uint64, add func(name string, offset uint64, a Attr) bool) error {
	const dots = 2
	s := t.s
	s.mu.Lock()
	defer s.mu.Unlock()
	at, err := s.placeIn(id, "")
	if err != nil {
		return err
	}
	parent := at.dir
	if parent.names != nil {
		parent = parent.names.parent
	}
	if offset < 1 && !add(".", 1, s.attr(at.dir)) || offset < dots && !add("..", dots, s.attr(parent)) {
		return nil
	}
	for l := range at.dir.dir.after(max(offset, dots) - dots) {
		if !add(l.name, l.offset+dots, s.attr(l.node)) {
			break
		}
		l.node.lookups++
	}
	return nil
}

// Path returns one of a node's paths, for messages.
func (t *Tree) Path(id NodeID) string {
	s := t.s
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := s.nodes[id]; n != nil {
		return n.path()
	}
	return ""
}

// Space describes the disk that takes the session's writes.
func (t *Tree) Space() (fs syscall.Statfs_t, err error) {
	err = syscall.Statfs(t.s.dir, &fs)
	fs.Namelen = mounts.MaxName
	return fs, err
}

// Sync makes every write so far durable.
func (t *Tree) Sync() error {
	err := t.s.sync()
	if err != nil {
		t.s.sealSoon() // moves the bytes out of a journal that can no longer be synced
	}
	return err
}

// timeNow stands for the time of the op itself, until that is known.
const timeNow = math.MinInt64
