package staging

import (
	"vendofs/content"
	"vendofs/fault"
	"vendofs/internal/disk"
	"vendofs/mounts"
	"vendofs/rowstore"
)

// op is one change to the live tree, and one record of the journal. It names things by path and
// holds everything that was decided for it, so that a replay needs no checks and no clock.
type op struct {
	code opCode
	time int64
	path string // empty for a file that has no name left
	to   string // the new path of opLink, opRename and opExchange; a symlink's target

	kind           rowstore.Kind // opMake
	id             NodeID        // opMake
	mode           uint16        // opMake, opAttr
	owner          owner         // opMake, opAttr
	atime, mtime   int64         // opAttr
	offset, length int64         // opWrite, opPunch; length is the new size in opAttr
}

type opCode uint8

const (
	opMake opCode = iota + 1
	opLink
	opRemove
	opRename
	opExchange
	opAttr
	opWrite
	opPunch
)

func (o *op) encode(e *disk.Encoder) {
	e.Uint(uint64(o.code))
	e.Int(o.time)
	e.Text(o.path)
	e.Text(o.to)
	for _, v := range [...]uint64{uint64(o.kind), uint64(o.id), uint64(o.mode), uint64(o.owner.uid), uint64(o.owner.gid)} {
		e.Uint(v)
	}
	e.Bool(o.owner.set)
	for _, v := range [...]int64{o.atime, o.mtime, o.offset, o.length} {
		e.Int(v)
	}
}

func decodeOp(r *disk.Decoder) *op {
	o := &op{
		code: opCode(r.Uint()), time: r.Int(), path: r.Text(), to: r.Text(),
		kind: rowstore.Kind(r.Uint()), id: NodeID(r.Uint()), mode: uint16(r.Uint()),
		owner: owner{uid: uint32(r.Uint()), gid: uint32(r.Uint()), set: r.Bool()},
		atime: r.Int(), mtime: r.Int(), offset: r.Int(), length: r.Int(),
	}
	if o.code < opMake || o.code > opPunch || min(o.offset, o.length) < 0 || max(o.offset, o.length) > MaxFileSize {
		r.Fail()
	}
	if o.code == opMake && (o.kind == rowstore.Absent || o.kind > rowstore.Socket) {
		r.Fail()
	}
	return o
}

// operands are the live objects behind an op's paths.
type operands struct {
	node           *node   // at path, unless it is being made
	from, to       place   // of path and to
	chunksWithData []int64 // opPunch
}

// place is a name in a loaded directory, which need not be in use.
type place struct {
	dir  *node
	name string
}

func (p place) link() *link { return p.dir.dir.names[p.name] }

// reach says how much of a dirty path a seal has to look at.
type reach bool

const (
	itself  reach = false
	subtree reach = true
)

// perform journals an op that has been checked, and does it. The caller holds gate and mu.
func (s *Session) perform(o *op, on operands, data []byte) error {
	o.time = s.use()
	if o.code == opAttr && o.mtime == timeNow {
		o.mtime = o.time
	}
	if o.code == opAttr && o.atime == timeNow {
		o.atime = o.time
	}
	src, err := s.journal.append(o, data)
	if err == nil {
		s.apply(o, on, src)
	}
	s.sealIfWasteful()
	return err
}

func (s *Session) apply(o *op, on operands, src source) {
	n := on.node
	switch o.code {
	case opMake:
		n = s.newNode(rowstore.Entry{Kind: o.kind, Mode: o.mode, Ino: uint32(o.id), Mtime: o.time, Target: o.to})
		n.owner = o.owner
		if n.dir != nil {
			n.dir.loaded = true
		}
		s.attach(on.from.dir, on.from.name, n)
		s.nameChanged(on.from, o.path, itself, o.time)
	case opLink:
		s.attach(on.to.dir, on.to.name, n)
		s.nameChanged(on.to, o.to, itself, o.time)
	case opRemove:
		s.detach(on.from.link())
		s.nameChanged(on.from, o.path, itself, o.time)
	case opRename, opExchange:
		s.move(o, on)
	case opAttr:
		if n.kind == rowstore.File && o.length != n.body.size {
			n.body.truncate(o.length)
		}
		n.mode, n.owner, n.atime, n.mtime = o.mode, o.owner, o.atime, o.mtime
	case opWrite:
		n.body.write(o.offset, o.length, src)
		n.body.size, n.mtime = max(n.body.size, o.offset+o.length), o.time
	case opPunch:
		for _, index := range on.chunksWithData {
			start, end := max(o.offset, index*content.ChunkSize), min(o.offset+o.length, (index+1)*content.ChunkSize)
			n.body.write(start, end-start, source{segment: src.segment, at: hole})
		}
		n.mtime = o.time
	}
	s.nodeChanged(n, o.path, o.time)
}

func (s *Session) move(o *op, on operands) {
	var other *node
	if l := on.to.link(); l != nil {
		other = s.unname(l)
	}
	if s.unname(on.from.link()); o.code == opExchange {
		s.attach(on.from.dir, on.from.name, other)
	} else {
		s.detach(on.from.link())
	}
	s.attach(on.to.dir, on.to.name, on.node)
	how := reach(on.node.dir != nil || other != nil && other.dir != nil)
	s.nameChanged(on.from, o.path, how, o.time)
	s.nameChanged(on.to, o.to, how, o.time)
	if other != nil {
		s.nodeChanged(other, o.path, o.time)
	}
}

func (s *Session) nameChanged(at place, path string, how reach, time int64) {
	at.dir.mtime, at.dir.ctime = time, time
	s.soil(mounts.Parent(path), itself)
	s.soil(path, how)
}

// nodeChanged marks every name of a node. If it has only one, path is that or is marked already.
func (s *Session) nodeChanged(n *node, path string, time int64) {
	n.ctime = time
	switch l := n.names; {
	case l == nil:
		s.release(n)
	case l.next == nil && l.hasPath(path):
		s.soil(path, itself)
	default:
		for ; l != nil; l = l.next {
			s.soil(l.path(), itself)
		}
	}
}

// hasPath reports whether path is the link's, without building the link's own.
func (l *link) hasPath(path string) bool {
	for ; l != nil; l = l.parent.names {
		cut := len(path) - len(l.name) - 1
		if cut < 0 || path[cut] != '/' || path[cut+1:] != l.name {
			return false
		}
		path = path[:cut]
	}
	return path == ""
}

func (s *Session) soil(path string, how reach) {
	if had, ok := s.dirty[path]; !ok || bool(how && !had) {
		s.dirty[path] = how
	}
}

// replay does an op from the journal again.
func (s *Session) replay(o *op, src source) error {
	if o.path == "" {
		return nil
	}
	on, fits, err := s.resolve(o)
	if err != nil {
		return err
	}
	if !fits {
		return fault.At(fault.Corrupt, o.path, "a write in the journal does not fit the session's tree")
	}
	s.apply(o, on, src)
	return nil
}

func (s *Session) resolve(o *op) (on operands, fits bool, err error) {
	if on.from, fits, err = s.placeOf(o.path); !fits || o.code != opAttr && mounts.Locate(o.path).Fixed() {
		return on, false, err
	}
	if l := on.from.link(); l != nil {
		on.node = l.node
	}
	if o.code == opMake || on.node == nil {
		return on, o.code == opMake && on.node == nil, nil
	}
	switch o.code {
	case opLink, opRename, opExchange:
		if on.to, fits, err = s.placeOf(o.to); !fits {
			return on, false, err
		}
		apart := !mounts.Within(o.to, o.path) && !mounts.Within(o.path, o.to)
		fits = apart && !mounts.Locate(o.to).Fixed() && (o.code != opExchange || on.to.link() != nil) && (o.code != opLink || on.node.dir == nil)
	case opPunch:
		on.chunksWithData, err = s.dataChunks(on.node, span{o.offset, o.offset + o.length})
		fallthrough
	case opWrite:
		fits = on.node.kind == rowstore.File
	}
	return on, fits, err
}

func (s *Session) placeOf(path string) (place, bool, error) {
	if !mounts.IsClean(path) || !mounts.Locate(path).Writable() {
		return place{}, false, nil
	}
	parent, name := mounts.Split(path)
	dir, err := s.walk(parent)
	if dir == nil || dir.dir == nil {
		return place{}, false, err
	}
	err = s.load(dir)
	return place{dir, name}, err == nil, err
}
