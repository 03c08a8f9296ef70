package fusefs

import "sync/atomic"

// The requests that the server looks at before go-fuse does.
const (
	opLookup    = 1
	opGetAttr   = 3
	opSetAttr   = 4
	opMknod     = 8
	opUnlink    = 10
	opRead      = 15
	opWrite     = 16
	opFsync     = 20
	opInit      = 26
	opFsyncDir  = 30
	opInterrupt = 36
)

// opNames has the requests that a mount can get. The rest count as the first.
var opNames = [...]string{
	0: "other", opLookup: "lookup", 2: "forget", opGetAttr: "getattr", opSetAttr: "setattr",
	5: "readlink", 6: "symlink", opMknod: "mknod", 9: "mkdir", opUnlink: "unlink", 11: "rmdir",
	12: "rename", 13: "link", 14: "open", opRead: "read", opWrite: "write",
	17: "statfs", opFsync: "fsync", 21: "setxattr", 22: "getxattr", 23: "listxattr", 24: "removexattr", 25: "flush",
	opInit: "init", 27: "opendir", opFsyncDir: "fsyncdir", 35: "create", opInterrupt: "interrupt", 39: "ioctl",
	40: "poll", 42: "batch_forget", 43: "fallocate", 44: "readdirplus", 45: "rename2", 46: "lseek",
	47: "copy_file_range", 51: "tmpfile", 52: "statx",
}

var served [len(opNames)]atomic.Uint64

func count(op uint32) {
	if op >= uint32(len(opNames)) || opNames[op] == "" {
		op = 0
	}
	served[op].Add(1)
}

// Requests returns how many requests this process has had from the kernel, by operation.
func Requests() map[string]uint64 {
	counts := map[string]uint64{}
	for op := range served {
		if n := served[op].Load(); n > 0 {
			counts[opNames[op]] = n
		}
	}
	return counts
}
