package fusefs

import (
	"log/slog"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"vendofs/staging"
)

// filesystem has a method for each request. Those that it leaves out get ENOSYS, after which the
// kernel stops sending them: it creates through MKNOD, lists without OPENDIR, copies by reading
// and writing, and says itself that extended attributes and O_TMPFILE are not supported.
type filesystem struct {
	fuse.RawFileSystem
	tree   *staging.Tree
	kernel *notifier
	log    *slog.Logger
}

func newFilesystem(tree *staging.Tree, kernel *notifier, log *slog.Logger) *filesystem {
	return &filesystem{RawFileSystem: fuse.NewDefaultRawFileSystem(), tree: tree, kernel: kernel, log: log}
}

func (*filesystem) Open(<-chan struct{}, *fuse.OpenIn, *fuse.OpenOut) fuse.Status { return fuse.ENOSYS }

func (*filesystem) Flush(<-chan struct{}, *fuse.FlushIn) fuse.Status { return fuse.ENOSYS }

func (*filesystem) Ioctl(<-chan struct{}, *fuse.IoctlIn, []byte, *fuse.IoctlOut, []byte) fuse.Status {
	return fuse.Status(unix.ENOTTY)
}

func (fs *filesystem) Lookup(_ <-chan struct{}, h *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	a, err := fs.tree.Lookup(nodeOf(h), name)
	fillEntry(out, &a)
	return fs.status(h, err)
}

func (fs *filesystem) Forget(id, count uint64) { fs.tree.Forget(staging.NodeID(id), count) }

func (fs *filesystem) GetAttr(_ <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	a, err := fs.tree.Attr(nodeOf(&in.InHeader))
	out.AttrValid = cacheSeconds
	fillAttr(&out.Attr, &a)
	return fs.status(&in.InHeader, err)
}

func (fs *filesystem) SetAttr(_ <-chan struct{}, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	a, err := fs.tree.SetAttr(nodeOf(&in.InHeader), attrChange(in))
	out.AttrValid = cacheSeconds
	fillAttr(&out.Attr, &a)
	return fs.status(&in.InHeader, err)
}

func (fs *filesystem) Mknod(_ <-chan struct{}, in *fuse.MknodIn, name string, out *fuse.EntryOut) fuse.Status {
	return fs.create(&in.InHeader, name, in.Mode, "", out)
}

func (fs *filesystem) Mkdir(_ <-chan struct{}, in *fuse.MkdirIn, name string, out *fuse.EntryOut) fuse.Status {
	return fs.create(&in.InHeader, name, unix.S_IFDIR|in.Mode, "", out)
}

func (fs *filesystem) Symlink(_ <-chan struct{}, h *fuse.InHeader, target, name string, out *fuse.EntryOut) fuse.Status {
	return fs.create(h, name, unix.S_IFLNK|0o777, target, out)
}

func (fs *filesystem) create(h *fuse.InHeader, name string, mode uint32, target string, out *fuse.EntryOut) fuse.Status {
	a, err := fs.tree.Make(nodeOf(h), name, mode, target)
	fillEntry(out, &a)
	return fs.status(h, err)
}

func (fs *filesystem) Link(_ <-chan struct{}, in *fuse.LinkIn, name string, out *fuse.EntryOut) fuse.Status {
	a, err := fs.tree.Link(staging.NodeID(in.Oldnodeid), nodeOf(&in.InHeader), name)
	fillEntry(out, &a)
	return fs.status(&in.InHeader, err)
}

func (fs *filesystem) Unlink(_ <-chan struct{}, h *fuse.InHeader, name string) fuse.Status {
	return fs.status(h, fs.tree.Remove(nodeOf(h), name, false))
}

func (fs *filesystem) Rmdir(_ <-chan struct{}, h *fuse.InHeader, name string) fuse.Status {
	return fs.status(h, fs.tree.Remove(nodeOf(h), name, true))
}

func (fs *filesystem) Rename(_ <-chan struct{}, in *fuse.RenameIn, name, newName string) fuse.Status {
	return fs.status(&in.InHeader, fs.tree.Rename(nodeOf(&in.InHeader), name, staging.NodeID(in.Newdir), newName, in.Flags))
}

func (fs *filesystem) Readlink(_ <-chan struct{}, h *fuse.InHeader) ([]byte, fuse.Status) {
	target, err := fs.tree.Readlink(nodeOf(h))
	return []byte(target), fs.status(h, err)
}

func (fs *filesystem) Read(_ <-chan struct{}, in *fuse.ReadIn, buf []byte) (fuse.ReadResult, fuse.Status) {
	n, err := fs.tree.Read(nodeOf(&in.InHeader), buf, int64(in.Offset))
	return fuse.ReadResultData(buf[:n]), fs.status(&in.InHeader, err)
}

func (fs *filesystem) Write(_ <-chan struct{}, in *fuse.WriteIn, data []byte) (uint32, fuse.Status) {
	err := fs.tree.Write(nodeOf(&in.InHeader), data, int64(in.Offset), in.WriteFlags&fuse.WRITE_KILL_SUIDGID != 0)
	return uint32(len(data)), fs.status(&in.InHeader, err)
}

func (fs *filesystem) Fallocate(_ <-chan struct{}, in *fuse.FallocateIn) fuse.Status {
	return fs.status(&in.InHeader, fs.tree.Allocate(nodeOf(&in.InHeader), int64(in.Offset), int64(in.Length), in.Mode))
}

// Lseek is asked only for SEEK_DATA and SEEK_HOLE.
func (fs *filesystem) Lseek(_ <-chan struct{}, in *fuse.LseekIn, out *fuse.LseekOut) fuse.Status {
	off, err := fs.tree.Seek(nodeOf(&in.InHeader), int64(in.Offset), in.Whence == unix.SEEK_DATA)
	out.Offset = uint64(off)
	return fs.status(&in.InHeader, err)
}

func (fs *filesystem) Fsync(_ <-chan struct{}, in *fuse.FsyncIn) fuse.Status {
	return fs.status(&in.InHeader, fs.tree.Sync())
}

func (fs *filesystem) FsyncDir(cancel <-chan struct{}, in *fuse.FsyncIn) fuse.Status {
	return fs.Fsync(cancel, in)
}

func (fs *filesystem) StatFs(_ <-chan struct{}, h *fuse.InHeader, out *fuse.StatfsOut) fuse.Status {
	space, err := fs.tree.Space()
	out.FromStatfsT(&space)
	return fs.status(h, err)
}
