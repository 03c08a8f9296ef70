package staging

import (
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"

	"vendofs/fault"
	"vendofs/mounts"
	"vendofs/rowstore"
)

// NodeID is a node's inode number, and what the kernel calls it by. It is stored with the row,
// since git reads a file again when its number changes.
type NodeID uint32

// RootID is the root of every session.
const RootID NodeID = 1

// node is a file, directory or other object of the live tree.
type node struct {
	id    NodeID
	kind  rowstore.Kind
	stale bool // the daemon replaced it: it can be read through open descriptors, and no more
	mode  uint16
	owner owner

	atime, mtime, ctime int64

	lookups uint64 // references that the kernel holds
	names   *link  // the first of its names; nil for the root and once it is unlinked

	body   body       // of a file
	target string     // of a symlink
	dir    *directory // of a directory
	host   *hostStamp // of anything under /host
}

// link is one name of a node.
type link struct {
	parent *node
	name   string
	node   *node // nil once the name is gone
	offset uint64
	next   *link // the node's next name
}

func (l *link) path() string {
	size := 0
	for at := l; at != nil; at = at.parent.names {
		size += 1 + len(at.name)
	}
	var b strings.Builder
	b.Grow(size)
	l.appendPath(&b)
	return b.String()
}

func (l *link) appendPath(b *strings.Builder) {
	if above := l.parent.names; above != nil {
		above.appendPath(b)
	}
	b.WriteByte('/')
	b.WriteString(l.name)
}

// path returns one of the node's paths, or "" if it has none left.
func (n *node) path() string {
	switch {
	case n.id == RootID:
		return "/"
	case n.names == nil:
		return ""
	}
	return n.names.path()
}

func (n *node) nameCount() (count uint32) {
	for l := n.names; l != nil; l = l.next {
		count++
	}
	return count
}

func (n *node) unlinked() bool { return n.names == nil && n.id != RootID }

// entry returns what a row would say of the node. A file's content is as of its last seal.
func (n *node) entry() rowstore.Entry {
	return rowstore.Entry{
		Kind: n.kind, Mode: n.mode, Ino: uint32(n.id), Mtime: n.mtime, Ctime: n.ctime,
		Content: n.body.base, Target: n.target,
	}
}

// freeID returns want, unless it is zero or a live node holds it.
func (s *Session) freeID(want NodeID) NodeID {
	const reserved = 1<<32 - 1 // means "unknown" in a listing
	for want <= RootID || want == reserved || s.nodes[want] != nil {
		want = NodeID(rand.Uint32())
	}
	return want
}

// newNode makes a node that has no name yet.
func (s *Session) newNode(e rowstore.Entry) *node {
	n := &node{id: s.freeID(NodeID(e.Ino)), kind: e.Kind, mode: e.Mode, mtime: e.Mtime, ctime: e.Ctime, target: e.Target}
	n.atime = n.mtime
	n.body.reset(e.Content)
	if e.Kind == rowstore.Dir {
		n.dir = &directory{}
	}
	s.nodes[n.id] = n
	return n
}

// instantiate gives a loaded directory the node that a sealed state describes.
func (s *Session) instantiate(parent *node, name string, st pathState) *node {
	n := s.newNode(st.now)
	n.owner = st.owner
	s.attach(parent, name, n)
	if n.dir != nil {
		n.dir.source = n.path()
	}
	return n
}

// attach gives n a name, in place of whatever had it.
func (s *Session) attach(parent *node, name string, n *node) {
	l := parent.dir.names[name]
	if l == nil {
		l = parent.dir.add(parent, name)
	} else {
		s.release(s.unname(l))
	}
	l.node, l.next, n.names = n, n.names, l
}

// unname takes a name from its node, which it returns. The name keeps its place in its directory.
func (s *Session) unname(l *link) *node {
	n := l.node
	if n == nil {
		return nil
	}
	at := &n.names
	for *at != l {
		at = &(*at).next
	}
	*at, l.node, l.next = l.next, nil, nil
	return n
}

// detach removes a name, and returns the node that had it. The caller releases or renames that.
func (s *Session) detach(l *link) *node {
	n := s.unname(l)
	l.parent.dir.remove(l)
	return n
}

// release frees a node once neither a name nor the kernel refers to it. With no RELEASE
// requests, the kernel's reference is the only sign that a file may be open.
func (s *Session) release(n *node) {
	switch {
	case n == nil || !n.unlinked():
	case n.lookups > 0:
		s.orphans[n] = struct{}{}
	default:
		delete(s.orphans, n)
		delete(s.nodes, n.id)
		n.body.truncate(0)
		s.journal.closeUnread()
	}
}

func (s *Session) plantRoot() {
	now := s.use()
	s.root = &node{id: RootID, kind: rowstore.Dir, mode: frameMode, atime: now, mtime: now, ctime: now, dir: &directory{}}
	s.root.dir.loaded = true
	s.nodes[RootID] = s.root
	s.syncFrame(nil)
}

const frameMode = 0o555

// syncFrame makes the root and /orgs hold the mounts that the session's view has.
func (s *Session) syncFrame(stale *invalidation) {
	orgs := s.View().Rights.Orgs
	ensure := func(parent *node, path string) {
		_, name := mounts.Split(path)
		if parent.dir.names[name] != nil {
			return
		}
		st, _ := s.sealed.get(path) // the frame has no rows, so nothing is read
		if !st.exists() {
			st = st.replaced(rowstore.Entry{Kind: rowstore.Dir, Mode: frameMode})
		}
		s.instantiate(parent, name, st)
		stale.name(parent, name)
	}
	ensure(s.root, mounts.UserRoot)
	if len(orgs) > 0 {
		ensure(s.root, mounts.OrgsRoot)
	}
	list := s.root.dir.names[mounts.OrgsRoot[1:]]
	if list == nil {
		return
	}
	list.node.dir.loaded = true
	for org, l := range list.node.dir.names {
		if !slices.Contains(orgs, org) {
			s.evict(l, stale)
		}
	}
	for _, org := range orgs {
		ensure(list.node, mounts.OrgRoot(org))
	}
	if len(orgs) == 0 {
		s.evict(list, stale)
	}
}

// evict removes a name, and all below it, behind the kernel's back.
func (s *Session) evict(l *link, stale *invalidation) {
	if l.node.dir != nil {
		for _, child := range l.node.dir.names {
			s.evict(child, stale)
		}
		l.node.dir.loaded = true
	}
	stale.name(l.parent, l.name)
	s.retire(s.detach(l), stale)
}

// retire deals with a node from which the daemon has taken a name.
func (s *Session) retire(n *node, stale *invalidation) {
	n.stale = n.unlinked()
	stale.node(n)
	s.release(n)
}

// load reads a directory's entries, the first time that they are needed.
func (s *Session) load(n *node) error {
	switch {
	case n.dir == nil:
		return syscall.ENOTDIR
	case n.dir.loaded:
		return nil
	case n.host != nil:
		return s.scanHost(n, nil)
	}
	found, err := s.sealed.children(n.dir.source)
	if err != nil {
		return err
	}
	n.dir.reserve(len(found))
	for _, child := range found {
		if below := s.instantiate(n, child.name, child.state()).dir; below != nil {
			below.source = mounts.Join(n.dir.source, child.name) // n may have been renamed since the seal
		}
	}
	n.dir.loaded, n.dir.source = true, ""
	s.fetchRules(n)
	return nil
}

// walk returns the node at a path, or nil if there is none.
func (s *Session) walk(path string) (*node, error) {
	n := s.root
	for rest := path[1:]; rest != ""; {
		if n.dir == nil {
			return nil, nil
		}
		if err := s.load(n); err != nil {
			return nil, err
		}
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		l := n.dir.names[name]
		if l == nil {
			return nil, nil
		}
		n = l.node
	}
	return n, nil
}

// known returns the node at a path if the live tree has read that far, without reading more.
func (s *Session) known(path string) *node {
	n := s.root
	for name := range strings.SplitSeq(path[1:], "/") {
		if name == "" {
			break
		}
		if n.dir == nil || n.dir.names[name] == nil {
			return nil
		}
		n = n.dir.names[name].node
	}
	return n
}

// relink joins the names that were hard links to one file at the last seal.
func (s *Session) relink() error {
	type file struct {
		entry rowstore.Entry
		owner owner
	}
	groups := map[file][]string{}
	for path, st := range s.sealed.overlaid() {
		if st.linked {
			key := file{st.now, st.owner}
			groups[key] = append(groups[key], path)
		}
	}
	for key, paths := range groups {
		var shared *node
		for _, path := range paths {
			n, err := s.walk(path)
			switch {
			case err != nil:
				return fault.WithPath(path, err)
			case n == nil: // in an org that the session has left
			case shared == nil:
				shared = n
			default:
				s.attach(n.names.parent, n.names.name, shared)
			}
		}
		if want := NodeID(key.entry.Ino); shared != nil && s.nodes[want] == nil {
			delete(s.nodes, shared.id)
			shared.id = s.freeID(want)
			s.nodes[shared.id] = shared
		}
	}
	return nil
}
