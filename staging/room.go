package staging

import (
	"os"
	"syscall"
)

// reserve is the room on the disk that files' bytes may not take. Deleting a file takes a record,
// and freeing its bytes a seal, so a program that used the last block could not be cleaned up after.
const reserve = 1 << 20

// room watches the free space of a journal's disk.
type room struct {
	unseen int  // bytes taken since the disk was last asked
	short  bool // it had no room then
}

// take refuses bytes that would eat into the reserve.
func (r *room) take(dir string, n int) error {
	if r.unseen += n; n == 0 || r.unseen < reserve/4 && !r.short {
		return nil
	}
	var fs syscall.Statfs_t
	if syscall.Statfs(dir, &fs) != nil || fs.Blocks == 0 {
		*r = room{} // the disk does not say, so the write finds out
		return nil
	}
	free := fs.Bavail
	if os.Geteuid() == 0 {
		free = fs.Bfree
	}
	if *r = (room{short: free*uint64(fs.Bsize) < uint64(reserve+n)}); r.short {
		return &os.PathError{Op: "write", Path: dir, Err: syscall.ENOSPC}
	}
	return nil
}
