package staging

import (
	"syscall"

	"golang.org/x/sys/unix"

	"vendofs/mounts"
	"vendofs/rowstore"
)

// This file holds the requests that change names. Each checks, and leaves the rest to perform.
//
// The kernel checks a request against its own caches first. Those are behind for a moment after
// the daemon changes the tree, so where the tree disagrees the answer is ESTALE, which makes the
// kernel look again.

// beginWrite takes the locks for a change to the live tree. On success the caller calls endWrite.
func (s *Session) beginWrite() error {
	s.gate.RLock()
	if s.state.stale.Load() {
		if err := s.syncState(); err != nil {
			s.gate.RUnlock()
			return err
		}
	}
	s.mu.Lock()
	return nil
}

func (s *Session) endWrite() {
	s.mu.Unlock()
	s.gate.RUnlock()
}

// permit refuses at once a change that no commit could land.
func (s *Session) permit(path string, was, now rowstore.Kind) error {
	b := s.sealed.current.Load()
	switch {
	case b.readOnly || mounts.Locate(path).Zone == mounts.Host && path != mounts.HostRoot:
		return syscall.EROFS
	case len(path) > mounts.MaxPath:
		return syscall.ENAMETOOLONG
	case b.view.Rights.CanChange(path, was.Shape(), now.Shape()) != nil:
		return syscall.EACCES
	}
	return nil
}

// permitEdit is permit for a change to a node itself. It returns the node's path.
func (s *Session) permitEdit(n *node) (path string, err error) {
	switch {
	case n.host != nil || s.ReadOnly():
		return "", syscall.EROFS
	case n.stale:
		return "", syscall.ESTALE
	case n.id == RootID:
		return "", syscall.EACCES
	}
	for l := n.names; l != nil && err == nil; l = l.next {
		path = l.path()
		// tar and rsync set the mode and times of the directory that they fill.
		if place := mounts.Locate(path); !place.Writable() || !place.Fixed() {
			err = s.permit(path, n.kind, n.kind)
		}
	}
	return path, err
}

// target is placeIn for a name that is about to change. It returns the name's path too.
func (s *Session) target(parent NodeID, name string) (place, string, error) {
	at, err := s.placeIn(parent, name)
	if err != nil {
		return at, "", err
	}
	if at.dir.unlinked() {
		if at.dir.stale {
			return at, "", syscall.ESTALE
		}
		return at, "", syscall.ENOENT
	}
	return at, mounts.Join(at.dir.path(), name), nil
}

// vacancy is target for a name that is about to be given to a node of some kind.
func (s *Session) vacancy(parent NodeID, name string, kind rowstore.Kind) (place, string, error) {
	at, path, err := s.target(parent, name)
	if err == nil {
		err = s.permit(path, rowstore.Absent, kind)
	}
	if err == nil && at.link() != nil {
		err = syscall.ESTALE
	}
	return at, path, err
}

// Make creates a file, directory, symlink, FIFO or socket, as the type bits of mode say.
func (t *Tree) Make(parent NodeID, name string, mode uint32, symlinkTarget string) (Attr, error) {
	s := t.s
	if err := s.beginWrite(); err != nil {
		return Attr{}, err
	}
	defer s.endWrite()
	kind := kindOf(mode)
	if kind == rowstore.Absent {
		return Attr{}, syscall.EPERM
	}
	at, path, err := s.vacancy(parent, name, kind)
	if err != nil {
		return Attr{}, err
	}
	o := op{code: opMake, path: path, to: symlinkTarget, kind: kind, id: s.freeID(0), mode: uint16(mode & 0o7777)}
	if at.dir.mode&unix.S_ISGID != 0 {
		o.owner = s.ownedBy(s.uid, s.ownerOf(at.dir).gid)
		if kind == rowstore.Dir {
			o.mode |= unix.S_ISGID
		}
	}
	if err := s.perform(&o, operands{from: at}, nil); err != nil {
		return Attr{}, err
	}
	return s.handOut(at.link().node), nil
}

func (s *Session) ownedBy(uid, gid uint32) owner {
	if uid == s.uid && gid == s.gid {
		return owner{}
	}
	return owner{true, uid, gid}
}

// Link gives a node another name.
func (t *Tree) Link(id, parent NodeID, name string) (Attr, error) {
	const maxLinks = 65000
	s := t.s
	if err := s.beginWrite(); err != nil {
		return Attr{}, err
	}
	defer s.endWrite()
	n, err := s.node(id)
	if err != nil {
		return Attr{}, err
	}
	at, to, err := s.vacancy(parent, name, n.kind)
	switch {
	case err != nil:
		return Attr{}, err
	case n.host != nil:
		return Attr{}, syscall.EXDEV
	case n.dir != nil:
		return Attr{}, syscall.EPERM
	case n.nameCount() >= maxLinks:
		return Attr{}, syscall.EMLINK
	}
	path, err := s.permitEdit(n)
	if err == nil && path == "" {
		err = syscall.ENOENT
	}
	if err == nil {
		err = s.perform(&op{code: opLink, path: path, to: to}, operands{node: n, to: at}, nil)
	}
	if err != nil {
		return Attr{}, err
	}
	return s.handOut(n), nil
}

// occupant is target for a name that is about to be taken from its node.
func (s *Session) occupant(parent NodeID, name string) (place, string, *node, error) {
	at, path, err := s.target(parent, name)
	if err != nil {
		return at, "", nil, err
	}
	l := at.link()
	if l == nil || l.node.lookups == 0 {
		return at, "", nil, syscall.ESTALE
	}
	return at, path, l.node, nil
}

// replaceable checks that a node can give way to one that is, or is not, a directory.
func (s *Session) replaceable(n *node, byDir bool) error {
	switch {
	case n.dir == nil && byDir:
		return syscall.ENOTDIR
	case n.dir == nil:
		return nil
	case !byDir:
		return syscall.EISDIR
	}
	if err := s.load(n); err != nil {
		return err
	}
	if len(n.dir.names) > 0 {
		return syscall.ENOTEMPTY
	}
	return nil
}

// Remove unlinks a name, or with dir removes an empty directory.
func (t *Tree) Remove(parent NodeID, name string, dir bool) error {
	s := t.s
	if err := s.beginWrite(); err != nil {
		return err
	}
	defer s.endWrite()
	at, path, n, err := s.occupant(parent, name)
	if err == nil {
		err = s.permit(path, n.kind, rowstore.Absent)
	}
	if err == nil {
		err = s.replaceable(n, dir)
	}
	if err != nil {
		return err
	}
	return s.perform(&op{code: opRemove, path: path}, operands{node: n, from: at}, nil)
}

// Rename moves a name, with the flags of renameat2.
func (t *Tree) Rename(parent NodeID, name string, newParent NodeID, newName string, flags uint32) error {
	if flags&^(unix.RENAME_NOREPLACE|unix.RENAME_EXCHANGE) != 0 {
		return syscall.EINVAL
	}
	s := t.s
	if err := s.beginWrite(); err != nil {
		return err
	}
	defer s.endWrite()
	from, path, n, err := s.occupant(parent, name)
	if err != nil {
		return err
	}
	to, newPath, err := s.target(newParent, newName)
	if err != nil {
		return err
	}
	o := op{code: opRename, path: path, to: newPath}
	var other *node
	var displaced, left rowstore.Kind
	if l := to.link(); l != nil {
		other, displaced = l.node, l.node.kind
	}
	if flags&unix.RENAME_EXCHANGE != 0 {
		o.code, left = opExchange, displaced
	}
	switch {
	case other == n:
		return nil
	case other != nil && other.lookups == 0, other == nil && o.code == opExchange:
		return syscall.ESTALE
	case other != nil && flags&unix.RENAME_NOREPLACE != 0:
		return syscall.EEXIST
	}
	if err := s.permitMove(path, n.kind, left); err != nil {
		return err
	}
	if err := s.permitMove(newPath, displaced, n.kind); err != nil {
		return err
	}
	if other != nil && o.code == opRename {
		if err := s.replaceable(other, n.dir != nil); err != nil {
			return err
		}
	}
	if mounts.Within(newPath, path) || mounts.Within(path, newPath) {
		return syscall.EINVAL
	}
	return s.perform(&o, operands{node: n, from: from, to: to}, nil)
}

// permitMove is permit for one end of a rename, where whatever was at path goes away whole.
func (s *Session) permitMove(path string, was, now rowstore.Kind) error {
	if place := mounts.Locate(path); place.Zone == mounts.Org && place.Rel == mounts.AppsName {
		was = rowstore.Dir // a directory moved here would bring apps with it, unchecked
	}
	if was != rowstore.Absent {
		if err := s.permit(path, was, rowstore.Absent); err != nil {
			return err
		}
	}
	if now != rowstore.Absent {
		return s.permit(path, rowstore.Absent, now)
	}
	return nil
}
