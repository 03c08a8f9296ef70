package fusefs

import (
	"os"

	"github.com/hanwen/go-fuse/v2/fuse"

	"vendofs/staging"
)

// Without OPENDIR the kernel caches every listing, and that cache has a bug (fuse_readdir_cached
// in fs/fuse/readdir.c). A reader whose place is not in the cache, because its last entry was
// removed and somebody has listed again since, is meant to fall back on us. But if the cached
// listing ends exactly at the end of a page, the reader is told that it has reached the end.
//
// So the kernel must never take such a listing for complete. It appends an entry to its cache
// only after the entry before it, which lets each entry's cookie carry how full the last page is.

// cookie is the place after an entry in a listing: the entry's offset in its directory, and in
// the low bits how many words of the cache's last page are in use, or zero if all are.
type cookie uint64

const (
	wordSize     = 8
	direntHeader = 24
)

func pageWords() uint64 { return uint64(os.Getpagesize()) / wordSize }

func (c cookie) offset() uint64 { return uint64(c) / pageWords() }

func (c cookie) used() uint64 { return uint64(c) % pageWords() }

// next returns the cookie of the entry that follows.
func (c cookie) next(name string, offset uint64) cookie {
	words := uint64(direntHeader+len(name)+wordSize-1) / wordSize
	used := c.used() + words
	if used > pageWords() {
		used = words // an entry that does not fit starts a page
	}
	return cookie(offset*pageWords() + used%pageWords())
}

// ReadDirPlus is the only request for a listing, since READDIRPLUS_AUTO is not agreed on.
func (fs *filesystem) ReadDirPlus(_ <-chan struct{}, in *fuse.ReadIn, out *fuse.DirEntryList) fuse.Status {
	start := cookie(in.Offset)
	at := start
	err := fs.tree.List(nodeOf(&in.InHeader), start.offset(), func(name string, offset uint64, a staging.Attr) bool {
		next := at.next(name, offset)
		entry := out.AddDirLookupEntry(fuse.DirEntry{Name: name, Mode: a.Mode, Ino: uint64(a.ID), Off: uint64(next)})
		if entry == nil {
			return false
		}
		fillEntry(entry, &a)
		at = next
		return true
	})
	if at == start && at.used() == 0 {
		// An empty reply would complete the cache. One that is too short to hold an entry with
		// its attributes also ends the listing, and leaves the cache unfinished and so unused.
		out.AddDirEntry(fuse.DirEntry{Name: "."})
	}
	return fs.status(&in.InHeader, err)
}
