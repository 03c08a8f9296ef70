package daemon

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"vendofs/fault"
	"vendofs/fusefs"
	"vendofs/mounts"
)

const writeBits fs.FileMode = 0o222

// mountPoint resolves a directory that a request wants to mount at.
func (d *Daemon) mountPoint(dir, cwd string) (string, error) {
	at, err := d.hostPath(dir, cwd)
	if err != nil {
		return "", err
	}
	if at.session != nil && at.inside != "/" {
		return "", fault.At(fault.Invalid, at.path, "it is inside the mount %s: choose a directory outside it", at.mount)
	}
	if mounts.Within(at.path, d.home.dir) {
		return "", fault.At(fault.Invalid, at.path, "it is inside the data directory: choose a directory outside it")
	}
	return at.path, nil
}

// checkMountPoint clears a dead mount from dir, and fails unless dir is then empty or absent.
func checkMountPoint(dir string) error {
	if err := fusefs.Clear(dir); err != nil {
		return err
	}
	return checkEmpty(dir, "a mount would hide that")
}

// checkEmpty fails unless dir is an empty directory, or absent.
func checkEmpty(dir, why string) error {
	f, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return badDir(dir, err)
	}
	defer f.Close()
	names, err := f.Readdirnames(1)
	if errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return badDir(dir, err)
	}
	return fault.At(fault.Invalid, dir, "the directory is not empty (it holds %q), and %s: choose a new or empty one", names[0], why)
}

func badDir(dir string, err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		err = errno // without the system call's name, and the path a second time
	}
	if fault.Is(err, fault.NoSpace) {
		return fault.WithPath(dir, err)
	}
	return fault.At(fault.Invalid, dir, "cannot use it as a directory: %w", err)
}

// overGuardedDir makes dir if need be, and runs mount. It then takes the write bits off the
// directory beneath, so that nothing is saved there by mistake while the mount is away.
func overGuardedDir(dir string, mount func() error) error {
	_, err := os.Lstat(dir)
	made := errors.Is(err, fs.ErrNotExist)
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return badDir(dir, err)
	}
	beneath, err := os.Open(dir)
	if err != nil {
		return badDir(dir, err)
	}
	defer beneath.Close()
	info, err := beneath.Stat()
	if err != nil {
		return badDir(dir, err)
	}
	// fusermount3 mounts only where its caller may write. In a directory of someone else's, the
	// changes of mode fail, and mounting may still succeed.
	_ = beneath.Chmod(info.Mode() | 0o200)
	if err := mount(); err != nil {
		if _ = beneath.Chmod(info.Mode()); made {
			_ = os.Remove(dir) // it is only an empty directory
		}
		return err
	}
	_ = beneath.Chmod(info.Mode() &^ writeBits)
	return nil
}

// giveBack makes a bare mount point writable again, once no session will return to it.
func (d *Daemon) giveBack(dir string) {
	if at, err := d.hostPath(dir, ""); err != nil || at.session != nil || at.path != dir {
		return
	}
	var self, parent unix.Stat_t
	if unix.Lstat(dir, &self) == nil && unix.Stat(filepath.Dir(dir), &parent) == nil &&
		self.Dev == parent.Dev && self.Mode&unix.S_IFMT == unix.S_IFDIR && self.Mode&uint32(writeBits) == 0 {
		d.warn("cannot make a mount point writable again", unix.Chmod(dir, self.Mode&0o7777|0o200))
	}
}

// dirLocks lets one call at a time mount at a directory, so that two which race agree on the session.
type dirLocks struct{ held sync.Map }

func (l *dirLocks) lock(dir string) (unlock func()) {
	mine := make(chan struct{})
	for {
		theirs, taken := l.held.LoadOrStore(dir, mine)
		if !taken {
			return func() {
				l.held.Delete(dir)
				close(mine)
			}
		}
		<-theirs.(chan struct{})
	}
}
