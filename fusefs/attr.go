package fusefs

import (
	"math"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"vendofs/staging"
)

// cacheSeconds is how long the kernel may trust a name, a missing name or an attribute. Whatever
// changes behind its back is invalidated, so there is no reason to ask again.
const cacheSeconds = 365 * 24 * 60 * 60

const blockSize = 4096

func nodeOf(h *fuse.InHeader) staging.NodeID { return staging.NodeID(h.NodeId) }

// fillEntry describes what a name refers to. With a zero ID, the kernel caches that it is absent.
func fillEntry(out *fuse.EntryOut, a *staging.Attr) {
	out.NodeId, out.EntryValid, out.AttrValid = uint64(a.ID), cacheSeconds, cacheSeconds
	if a.ID == 0 && !cachesAbsence() {
		out.EntryValid = 0
	}
	fillAttr(&out.Attr, a)
}

func fillAttr(out *fuse.Attr, a *staging.Attr) {
	*out = fuse.Attr{
		Ino: uint64(a.ID), Mode: a.Mode, Nlink: a.Links, Owner: fuse.Owner{Uid: a.UID, Gid: a.GID},
		Size: uint64(a.Size), Blocks: uint64(a.Allocated) / 512, Blksize: blockSize,
	}
	out.Atime, out.Atimensec = splitTime(a.Atime)
	out.Mtime, out.Mtimensec = splitTime(a.Mtime)
	out.Ctime, out.Ctimensec = splitTime(a.Ctime)
}

// splitTime gives a time as the protocol has it. The seconds are signed, whatever their type says.
func splitTime(nanoseconds int64) (sec uint64, nsec uint32) {
	t := time.Unix(0, nanoseconds)
	return uint64(t.Unix()), uint32(t.Nanosecond())
}

// joinTime is the reverse. As on other filesystems, a time out of range (the years 1677 to 2262)
// becomes the nearest one within it.
func joinTime(sec uint64, nsec uint32) int64 {
	const limit = math.MaxInt64/int64(time.Second) - 1
	return min(max(int64(sec), -limit), limit)*int64(time.Second) + int64(nsec)
}

func attrChange(in *fuse.SetAttrIn) staging.AttrChange {
	has := func(bit uint32) bool { return in.Valid&bit != 0 }
	c := staging.AttrChange{
		Mode:  staging.Optional[uint32]{Value: in.Mode, Set: has(fuse.FATTR_MODE)},
		UID:   staging.Optional[uint32]{Value: in.Uid, Set: has(fuse.FATTR_UID)},
		GID:   staging.Optional[uint32]{Value: in.Gid, Set: has(fuse.FATTR_GID)},
		Size:  staging.Optional[int64]{Value: int64(in.Size), Set: has(fuse.FATTR_SIZE)},
		Atime: staging.Optional[int64]{Value: joinTime(in.Atime, in.Atimensec), Set: has(fuse.FATTR_ATIME)},
		Mtime: staging.Optional[int64]{Value: joinTime(in.Mtime, in.Mtimensec), Set: has(fuse.FATTR_MTIME)},

		// Before a write or fallocate that has to clear the set-id bits, the kernel sends a change
		// of nothing. Only by the answer to that does it learn the new mode.
		DropPrivileges: has(fuse.FATTR_KILL_SUIDGID) || in.Valid == 0,
	}
	if has(fuse.FATTR_ATIME_NOW) {
		c.Atime.Value = staging.Now
	}
	if has(fuse.FATTR_MTIME_NOW) {
		c.Mtime.Value = staging.Now
	}
	return c
}
