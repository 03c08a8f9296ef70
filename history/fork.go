package history

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"vendofs/internal/disk"
)

// inheritance is how many bytes of another scope's log a fork starts with, or 0. The fork holds a
// hard link to that file, named for the length. A log only grows, or is replaced by another file,
// so those bytes stay as they are.
type inheritance int64

const inheritedPrefix = "inherited-"

func (n inheritance) path(dir string) string {
	return filepath.Join(dir, inheritedPrefix+strconv.FormatInt(int64(n), 10))
}

func (n inheritance) replay(path string, visit disk.Visit) error {
	return disk.ReadLogStart(path, int64(n), visit)
}

// inheritedAmong finds the inheritance of a scope that has no log of its own.
func inheritedAmong(files []os.DirEntry) (n inheritance) {
	for _, file := range files {
		if file.Name() == logName {
			return 0
		}
		if length, ok := strings.CutPrefix(file.Name(), inheritedPrefix); ok {
			size, _ := strconv.ParseInt(length, 10, 64) // 0 for a file that is not ours
			n = max(n, inheritance(size))
		}
	}
	return n
}

// disinherit is called once the scope's own log is durable. What it leaves is never read.
func (s *Scope) disinherit() {
	files, _ := os.ReadDir(s.dir)
	for _, file := range files {
		if strings.HasPrefix(file.Name(), inheritedPrefix) {
			_ = os.Remove(filepath.Join(s.dir, file.Name()))
		}
	}
}

// ForkTo is CopyTo for a directory on the same disk. It takes the same time for a history of any
// size, since the two scopes share their records until the new one first writes.
func (s *Scope) ForkTo(dir string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	size := s.inherited
	if s.log != nil {
		if err := s.log.Sync(); err != nil {
			s.dropLog()
			return err
		}
		size = inheritance(s.log.Size())
	}
	if size == 0 || len(s.damage()) > 0 {
		return s.copyTo(dir)
	}
	if err := disk.MakeDir(dir); err != nil {
		return err
	}
	if os.Link(s.path(), size.path(dir)) != nil {
		return s.copyTo(dir) // the disk has no hard links, or the records are now only in memory
	}
	return disk.SyncDir(dir)
}
