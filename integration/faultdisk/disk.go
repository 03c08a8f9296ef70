// Package faultdisk is a filesystem for tests, held in memory and served through FUSE. It can fail
// any change or sync, and it knows what a power cut would leave.
//
// It promises no more than POSIX does. A file's bytes and length are durable once the file is
// synced, and a name once its directory is. Of the rest, any sectors of a file may survive, and
// each directory may be as it was at any time since its last sync.
package faultdisk

import (
	"maps"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

// Kind is a sort of operation.
type Kind string

// The kinds.
const (
	Write    Kind = "write"
	Truncate Kind = "truncate"
	Sync     Kind = "sync"
	Create   Kind = "create"
	Rename   Kind = "rename"
	Remove   Kind = "remove"
)

// Op is a change or a sync that is about to happen.
type Op struct {
	Kind Kind
	Path string // from the disk's root
	PID  int    // of the thread that waits for it
}

func (o Op) String() string { return string(o.Kind) + " " + o.Path }

// Verdict is what becomes of an operation. The zero value lets it succeed.
type Verdict struct {
	// Errno fails it. A write of several blocks is first cut short.
	Errno syscall.Errno
	// Forget makes a failed sync call the file's unsynced bytes clean, as Linux does. They can
	// still be read, but no later sync writes them.
	Forget bool
}

// Hook judges each operation, one at a time. It may call cut, and no method of the disk.
type Hook func(op Op, cut func(Survival) Image) Verdict

// Disk is a mounted filesystem.
type Disk struct {
	server *fuse.Server

	mu   sync.Mutex // guards the hook and every inode
	root *inode
	hook Hook
}

// Mount serves an image, all of it durable, at dir.
func Mount(dir string, image Image) (*Disk, error) {
	d := &Disk{}
	d.root = d.load(image)
	forever := time.Hour // nothing changes behind the kernel's back
	var err error
	d.server, err = fs.Mount(dir, &node{inode: d.root}, &fs.Options{
		EntryTimeout: &forever, AttrTimeout: &forever,
		MountOptions: fuse.MountOptions{Name: "faultdisk", DirectMount: true, DisableXAttrs: true, DisableReadDirPlus: true},
	})
	return d, err
}

// Unmount ends the disk, which nothing may be using.
func (d *Disk) Unmount() error { return d.server.Unmount() }

// SetHook replaces the hook. With nil, everything succeeds.
func (d *Disk) SetHook(hook Hook) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.hook = hook
}

// Cut returns what a power cut would leave now. The disk goes on.
func (d *Disk) Cut(s Survival) Image {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.cut(s)
}

func (d *Disk) judge(op Op) Verdict {
	if d.hook == nil {
		return Verdict{}
	}
	return d.hook(op, d.cut)
}

const sectorSize = 512

// bytes is a file's content. A sector that is absent holds zeros.
type bytes struct {
	size    int64
	sectors map[int64]string
}

func (b bytes) clone() bytes { return bytes{b.size, maps.Clone(b.sectors)} }

func (b bytes) set(index int64, sector string) {
	if strings.Trim(sector, "\x00") == "" {
		delete(b.sectors, index)
	} else {
		b.sectors[index] = sector
	}
}

func (b bytes) read(p []byte, at int64) []byte {
	p = p[:min(int64(len(p)), max(b.size-at, 0))]
	clear(p)
	for rest := p; len(rest) > 0; {
		skip := at % sectorSize
		n := min(sectorSize-skip, int64(len(rest)))
		if sector, ok := b.sectors[at/sectorSize]; ok {
			copy(rest, sector[skip:])
		}
		rest, at = rest[n:], at+n
	}
	return p
}

// inode is a file, a directory or a socket.
type inode struct {
	disk   *Disk
	mode   uint32
	served *fs.Inode // nil until the kernel has asked for it

	now, durable bytes
	dirty        map[int64]bool // sectors that the next sync writes

	listings []map[string]*inode // each state since the last sync; the last is the present
}

func (d *Disk) newInode(mode uint32) *inode {
	return &inode{
		disk: d, mode: mode, dirty: map[int64]bool{}, listings: []map[string]*inode{{}},
		now: bytes{sectors: map[int64]string{}}, durable: bytes{sectors: map[int64]string{}},
	}
}

func (n *inode) write(p []byte, at int64) {
	for len(p) > 0 {
		var sector [sectorSize]byte
		index := at / sectorSize
		copy(sector[:], n.now.sectors[index])
		done := copy(sector[at%sectorSize:], p)
		n.now.set(index, string(sector[:]))
		p, at = p[done:], at+int64(done)
		n.dirty[index], n.now.size = true, max(n.now.size, at)
	}
}

func (n *inode) truncate(size int64) {
	for index := range n.now.sectors {
		if index*sectorSize >= size {
			delete(n.now.sectors, index)
			n.dirty[index] = true
		}
	}
	if size < n.now.size && size%sectorSize != 0 {
		n.write(make([]byte, sectorSize-size%sectorSize), size)
	}
	n.now.size = size
}

func (n *inode) sync() {
	for index := range n.dirty {
		n.durable.set(index, n.now.sectors[index])
	}
	clear(n.dirty)
	n.durable.size, n.listings = n.now.size, n.listings[len(n.listings)-1:]
}

func (n *inode) names() map[string]*inode { return n.listings[len(n.listings)-1] }

// relist returns the directory's next state, to be edited.
func (n *inode) relist() map[string]*inode {
	n.listings = append(n.listings, maps.Clone(n.names()))
	return n.names()
}
