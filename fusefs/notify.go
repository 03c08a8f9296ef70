package fusefs

import (
	"errors"
	"log/slog"
	"sync"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"vendofs/staging"
)

// notifier is the staging.Invalidator of a mount. A notification can wait in the kernel for a
// request's answer, so the server's loop never sends one, and keeps running until close returns.
type notifier struct {
	log *slog.Logger

	mu     sync.RWMutex // held by each notification, and against them all to change what follows
	fd     int
	active bool
}

func (n *notifier) open(fd int) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.fd, n.active = fd, true
}

// close waits for the notifications that are under way, and drops all later ones.
func (n *notifier) close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.active = false
}

func (n *notifier) DropName(parent staging.NodeID, name string) {
	entry := fuse.NotifyInvalEntryOut{Parent: uint64(parent), NameLen: uint32(len(name))}
	n.send(fuse.NOTIFY_INVAL_ENTRY, bytesOf(&entry), append([]byte(name), 0))
}

func (n *notifier) DropNode(id staging.NodeID) {
	// A length of zero reaches to the end.
	n.send(fuse.NOTIFY_INVAL_INODE, bytesOf(&fuse.NotifyInvalInodeOut{Ino: uint64(id)}), nil)
}

func (n *notifier) DropAttr(id staging.NodeID) {
	// A negative offset leaves the bytes alone.
	n.send(fuse.NOTIFY_INVAL_INODE, bytesOf(&fuse.NotifyInvalInodeOut{Ino: uint64(id), Off: -1}), nil)
}

func (n *notifier) send(code int32, body, name []byte) {
	n.mu.RLock()
	defer n.mu.RUnlock()
	if !n.active {
		return
	}
	header := fuse.OutHeader{Length: uint32(outHeaderSize + len(body) + len(name)), Status: -code}
	_, err := unix.Writev(n.fd, [][]byte{bytesOf(&header), body, name})
	// ENOENT: the kernel had nothing cached. Once the connection has ended, newer kernels say
	// EINVAL, as they do for a malformed notification.
	if err != nil && !errors.Is(err, unix.ENOENT) && !ended(n.fd) {
		n.log.Error("cannot drop the kernel's cache", "notification", -code, "error", err)
	}
}

// bytesOf returns a structure of the protocol as the kernel reads it.
func bytesOf[T any](v *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(v)), unsafe.Sizeof(*v))
}
