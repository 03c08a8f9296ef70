package faultdisk

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

// node answers the kernel about an inode. Writes pass through the kernel's cache at once, which
// keeps a mapping, such as bbolt's, true to them.
type node struct {
	fs.Inode
	*inode
	cutShort syscall.Errno // why the last write was short, for the one that tries to complete it
}

func (n *node) lock() (unlock func()) {
	n.disk.mu.Lock()
	return n.disk.mu.Unlock
}

func (n *node) judge(ctx context.Context, kind Kind, name string) Verdict {
	caller, _ := fuse.FromContext(ctx)
	return n.disk.judge(Op{kind, filepath.Join(".", n.Path(n.Root()), name), int(caller.Pid)})
}

func (n *inode) describe(a *fuse.Attr) {
	a.Mode, a.Size, a.Nlink = n.mode, uint64(n.now.size), 1
	a.Owner = fuse.Owner{Uid: uint32(os.Getuid()), Gid: uint32(os.Getgid())}
}

func (n *node) serve(ctx context.Context, child *inode, out *fuse.EntryOut) *fs.Inode {
	if child.served == nil {
		child.served = n.NewPersistentInode(ctx, &node{inode: child}, fs.StableAttr{Mode: child.mode & syscall.S_IFMT})
	}
	child.describe(&out.Attr)
	return child.served
}

func (n *node) Getattr(_ context.Context, _ fs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	defer n.lock()()
	n.describe(&out.Attr)
	return 0
}

func (n *node) Setattr(ctx context.Context, _ fs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	defer n.lock()()
	if size, ok := in.GetSize(); ok && int64(size) != n.now.size {
		if v := n.judge(ctx, Truncate, ""); v.Errno != 0 {
			return v.Errno
		}
		n.truncate(int64(size))
	}
	if mode, ok := in.GetMode(); ok {
		n.mode = n.mode&syscall.S_IFMT | mode
	}
	n.describe(&out.Attr)
	out.Ino = n.StableAttr().Ino // go-fuse leaves it out here, and the kernel finds a socket by it
	return 0
}

func (n *node) Open(context.Context, uint32) (fs.FileHandle, uint32, syscall.Errno) {
	return nil, fuse.FOPEN_NOFLUSH, 0
}

func (n *node) Read(_ context.Context, _ fs.FileHandle, p []byte, at int64) (fuse.ReadResult, syscall.Errno) {
	defer n.lock()()
	return fuse.ReadResultData(n.now.read(p, at)), 0
}

func (n *node) Write(ctx context.Context, _ fs.FileHandle, p []byte, at int64) (uint32, syscall.Errno) {
	defer n.lock()()
	if errno := n.cutShort; errno != 0 {
		n.cutShort = 0
		return 0, errno
	}
	v := n.judge(ctx, Write, "")
	if v.Errno == 0 {
		n.write(p, at)
		return uint32(len(p)), 0
	}
	// A disk runs out between blocks, so a write within one is all or nothing.
	const block = 4096
	if end := (at + int64(len(p))/2) &^ (block - 1); end > at {
		n.write(p[:end-at], at)
		n.cutShort = v.Errno
		return uint32(end - at), 0
	}
	return 0, v.Errno
}

func (n *node) Fsync(ctx context.Context, _ fs.FileHandle, _ uint32) syscall.Errno {
	defer n.lock()()
	v := n.judge(ctx, Sync, "")
	if v.Errno == 0 {
		n.sync()
	} else if v.Forget {
		clear(n.dirty)
	}
	return v.Errno
}

func (n *node) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	defer n.lock()()
	child := n.names()[name]
	if child == nil {
		return nil, syscall.ENOENT
	}
	return n.serve(ctx, child, out), 0
}

func (n *node) Readdir(context.Context) (fs.DirStream, syscall.Errno) {
	defer n.lock()()
	var list []fuse.DirEntry
	for _, name := range slices.Sorted(maps.Keys(n.names())) {
		list = append(list, fuse.DirEntry{Name: name, Mode: n.names()[name].mode})
	}
	return fs.NewListDirStream(list), 0
}

func (n *node) add(ctx context.Context, name string, child *inode, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	defer n.lock()()
	if v := n.judge(ctx, Create, name); v.Errno != 0 {
		return nil, v.Errno
	}
	n.relist()[name] = child
	return n.serve(ctx, child, out), 0
}

func (n *node) Create(ctx context.Context, name string, _, mode uint32, out *fuse.EntryOut) (*fs.Inode, fs.FileHandle, uint32, syscall.Errno) {
	child, errno := n.add(ctx, name, n.disk.newInode(mode|syscall.S_IFREG), out)
	return child, nil, fuse.FOPEN_NOFLUSH, errno
}

func (n *node) Mknod(ctx context.Context, name string, mode, _ uint32, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return n.add(ctx, name, n.disk.newInode(mode), out)
}

func (n *node) Mkdir(ctx context.Context, name string, mode uint32, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return n.add(ctx, name, n.disk.newInode(mode|syscall.S_IFDIR), out)
}

func (n *node) Link(ctx context.Context, target fs.InodeEmbedder, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return n.add(ctx, name, target.(*node).inode, out)
}

func (n *node) Unlink(ctx context.Context, name string) syscall.Errno {
	defer n.lock()()
	if len(n.names()[name].names()) > 0 {
		return syscall.ENOTEMPTY
	}
	v := n.judge(ctx, Remove, name)
	if v.Errno == 0 {
		delete(n.relist(), name)
	}
	return v.Errno
}

func (n *node) Rmdir(ctx context.Context, name string) syscall.Errno { return n.Unlink(ctx, name) }

func (n *node) Rename(ctx context.Context, name string, parent fs.InodeEmbedder, newName string, _ uint32) syscall.Errno {
	defer n.lock()()
	if v := n.judge(ctx, Rename, name); v.Errno != 0 {
		return v.Errno
	}
	child, to := n.names()[name], parent.(*node).inode
	if delete(n.relist(), name); to != n.inode {
		to.relist()
	}
	to.names()[newName] = child
	return 0
}
