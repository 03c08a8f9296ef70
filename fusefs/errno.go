package fusefs

import (
	"runtime/debug"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"

	"vendofs/fault"
)

// errnoOf is the mount's table of errors.
func errnoOf(err error) syscall.Errno {
	// Only a bare errno is meant for the caller. A wrapped one is about the daemon's own files,
	// and a pack that is missing must not read as "no such file".
	if errno, ok := err.(syscall.Errno); ok { //nolint:errorlint // see above
		return errno
	}
	switch fault.KindOf(err) {
	case fault.NoSpace:
		return syscall.ENOSPC
	case fault.TooLarge:
		return syscall.EFBIG
	case fault.Forbidden, fault.Denied:
		return syscall.EACCES
	case fault.Exists:
		return syscall.EEXIST
	case fault.Busy:
		return syscall.EBUSY
	case fault.Invalid:
		return syscall.EINVAL
	default:
		// NotFound too: the tree says itself which names are absent, so this is stored data.
		return syscall.EIO
	}
}

// status is the answer to a request about a node. EIO tells its caller nothing, so the log does.
func (fs *filesystem) status(h *fuse.InHeader, err error) fuse.Status {
	if err == nil {
		return fuse.OK
	}
	errno := errnoOf(err)
	if errno == syscall.EIO {
		fs.log.Error("request failed", "request", opNames[h.Opcode], "path", fs.tree.Path(nodeOf(h)), "error", err)
	}
	return fuse.Status(errno)
}

// panicked is the answer to a request whose handler panicked.
func (fs *filesystem) panicked(cause any) fuse.Status {
	fs.log.Error("panic in a request", "cause", cause, "stack", string(debug.Stack()))
	return fuse.EIO
}
