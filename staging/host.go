package staging

import (
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"vendofs/fault"
	"vendofs/mounts"
	"vendofs/rowstore"
)

// Host says what /host shows.
type Host struct {
	Dir  string   // empty for no /host
	Hide []string // directories to leave out. Mount points are always left out.
}

// hostDir is the open directory behind /host.
type hostDir struct {
	root   *os.File
	hidden []fileID
}

type fileID struct{ dev, ino uint64 }

// hostStamp tells one state of a host file from another.
type hostStamp struct {
	fileID
	kind               rowstore.Kind
	mode               uint16
	size, mtime, ctime int64
}

func stampOf(f *os.File) (hostStamp, error) {
	info, err := f.Stat()
	if err != nil {
		return hostStamp{}, err
	}
	st := info.Sys().(*syscall.Stat_t)
	return hostStamp{
		fileID: fileID{st.Dev, st.Ino}, kind: kindOf(st.Mode), mode: uint16(st.Mode & 0o555),
		size: st.Size, mtime: st.Mtim.Nano(), ctime: st.Ctim.Nano(),
	}, nil
}

func (h *hostDir) close() error {
	if h == nil {
		return nil
	}
	return h.root.Close()
}

// open opens a path under /host. It follows no symlink and crosses into no other mount, so it
// can neither leave the directory nor wait on one of the daemon's own mounts.
func (h *hostDir) open(path string, flags int) (*os.File, error) {
	rel := "." + strings.TrimPrefix(path, mounts.HostRoot)
	raw, err := h.root.SyscallConn()
	if err != nil {
		return nil, err
	}
	how := unix.OpenHow{
		Flags:   uint64(flags | unix.O_CLOEXEC | unix.O_NOFOLLOW),
		Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV,
	}
	var fd int
	var opened error
	err = raw.Control(func(root uintptr) { fd, opened = unix.Openat2(int(root), rel, &how) })
	if err := errors.Join(err, opened); err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), path), nil
}

// inspect describes a path under /host, and says whether it is one to show.
func (h *hostDir) inspect(path string) (stamp hostStamp, target string, shown bool) {
	f, err := h.open(path, unix.O_PATH)
	if err != nil {
		return stamp, "", false
	}
	defer f.Close()
	if stamp, err = stampOf(f); err != nil || slices.Contains(h.hidden, stamp.fileID) {
		return stamp, "", false
	}
	if stamp.kind == rowstore.Symlink {
		buf := make([]byte, mounts.MaxPath)
		n, err := unix.Readlinkat(int(f.Fd()), "", buf)
		return stamp, string(buf[:max(n, 0)]), err == nil
	}
	return stamp, "", stamp.kind == rowstore.File || stamp.kind == rowstore.Dir
}

func openHost(h Host) (*hostDir, error) {
	if h.Dir == "" {
		return nil, nil
	}
	root, err := os.OpenFile(h.Dir, unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, fault.New(fault.Invalid, "cannot show %s as /host: %w", h.Dir, errors.Unwrap(err))
	}
	dir := &hostDir{root: root}
	for _, path := range h.Hide {
		var st unix.Stat_t
		if err := unix.Stat(path, &st); err != nil {
			return nil, errors.Join(&os.PathError{Op: "stat", Path: path, Err: err}, root.Close())
		}
		dir.hidden = append(dir.hidden, fileID{st.Dev, st.Ino})
	}
	return dir, nil
}

// SetHost shows a directory as /host, as it is now.
func (s *Session) SetHost(h Host) error {
	dir, err := openHost(h)
	if err != nil {
		return err
	}
	var stale invalidation
	s.mu.Lock()
	old := s.host
	s.host = dir
	s.rescanHost(&stale)
	s.mu.Unlock()
	s.invalidate(&stale)
	return old.close()
}

// rescanHost brings all that has been read of /host up to date.
func (s *Session) rescanHost(stale *invalidation) {
	var rescan func(l *link)
	rescan = func(l *link) {
		if l == nil || l.node.dir == nil || !l.node.dir.loaded {
			return
		}
		if s.scanHost(l.node, stale) != nil {
			s.evict(l, stale) // it comes back unread, and then reports its error
			s.syncHostName(l.parent, l.name, stale)
			return
		}
		for _, child := range l.node.dir.names {
			rescan(child)
		}
	}
	name := mounts.HostRoot[1:]
	s.syncHostName(s.root, name, stale)
	rescan(s.root.dir.names[name])
}

// scanHost makes a directory node hold what the host's directory holds.
func (s *Session) scanHost(n *node, stale *invalidation) error {
	f, err := s.host.open(n.path(), unix.O_RDONLY|unix.O_DIRECTORY)
	if err != nil {
		return hostError(err)
	}
	defer f.Close()
	names, err := f.Readdirnames(0)
	if err != nil {
		return hostError(err)
	}
	for name := range n.dir.names {
		names = append(names, name)
	}
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		s.syncHostName(n, name, stale)
	}
	n.dir.loaded = true
	return nil
}

// syncHostName makes one name agree with the host. A directory stays the same node.
func (s *Session) syncHostName(parent *node, name string, stale *invalidation) {
	var stamp hostStamp
	var target string
	shown := s.host != nil
	if shown {
		stamp, target, shown = s.host.inspect(mounts.Join(parent.path(), name))
	}
	if l := parent.dir.names[name]; l != nil {
		n := l.node
		switch {
		case shown && stamp == *n.host:
			return
		case shown && stamp.kind == rowstore.Dir && n.dir != nil:
			n.host, n.mode, n.mtime, n.ctime = &stamp, stamp.mode, stamp.mtime, stamp.ctime
			stale.node(n)
			return
		}
		s.evict(l, stale)
	}
	if shown {
		n := s.newNode(rowstore.Entry{Kind: stamp.kind, Mode: stamp.mode, Mtime: stamp.mtime, Ctime: stamp.ctime, Target: target})
		n.host, n.body.size = &stamp, stamp.size
		s.attach(parent, name, n)
		stale.name(parent, name)
	}
}

// hostError passes on that the host refuses the daemon. Anything else means that the path is no
// longer what it was.
func hostError(err error) error {
	for _, errno := range []syscall.Errno{syscall.EACCES, syscall.EIO, syscall.EMFILE, syscall.ENOMEM} {
		if errors.Is(err, errno) {
			return errno
		}
	}
	return syscall.ESTALE
}

// hostFile is a file under /host as it was when it was looked up.
type hostFile struct {
	dir   *hostDir
	path  string
	stamp hostStamp
}

// read fills buf, unless the file has changed.
func (h hostFile) read(buf []byte, off int64) error {
	if h.path == "" {
		return syscall.ESTALE
	}
	f, err := h.dir.open(h.path, unix.O_RDONLY|unix.O_NONBLOCK)
	if err != nil {
		return hostError(err)
	}
	defer f.Close()
	_, err = f.ReadAt(buf, off)
	// The stamp is taken afterwards, so that a change during the read shows too.
	if stamp, _ := stampOf(f); stamp != h.stamp || errors.Is(err, io.EOF) {
		return syscall.ESTALE
	}
	if err != nil {
		return hostError(err)
	}
	return nil
}

// readHost reads a host file, and has it looked up anew if it has changed.
func (s *Session) readHost(n *node, file hostFile, buf []byte, off int64) error {
	err := file.read(buf, off)
	if errors.Is(err, syscall.ESTALE) {
		stale := new(invalidation)
		s.mu.Lock()
		if l := n.names; l != nil {
			s.syncHostName(l.parent, l.name, stale)
		}
		s.mu.Unlock()
		go s.invalidate(stale)
	}
	return err
}
