// Package disk holds the steps that make files survive a power cut, and the checksummed records
// that the daemon's append-only files are made of.
package disk

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// TempSuffix ends the name of a file that Replace has not finished. One left by a crash is garbage.
const TempSuffix = ".tmp"

// SyncData makes a file's bytes and length durable.
func SyncData(f *os.File) error {
	raw, err := f.SyscallConn()
	if err != nil {
		return err
	}
	var synced error
	if err := raw.Control(func(fd uintptr) { synced = unix.Fdatasync(int(fd)) }); err != nil {
		return err
	}
	if synced != nil {
		return &os.PathError{Op: "sync", Path: f.Name(), Err: synced}
	}
	return nil
}

// StartWriteback asks the kernel to begin writing a range out, so that a later sync has less to do.
func StartWriteback(f *os.File, at, n int64) {
	if raw, err := f.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // a hint: the sync reports what fails
			_ = unix.SyncFileRange(int(fd), at, n, unix.SYNC_FILE_RANGE_WRITE)
		})
	}
}

// SyncFile makes the file at path durable, but not its name.
func SyncFile(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// SyncDir makes the names in a directory durable.
func SyncDir(dir string) error { return SyncFile(dir) }

// SyncAncestors makes the names that lead to dir durable, any of which may be new.
func SyncAncestors(dir string) error {
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if unix.Access(filepath.Dir(dir), unix.R_OK|unix.W_OK) != nil {
			break // so this user did not make dir, or anything above it
		}
		if err := SyncDir(filepath.Dir(dir)); err != nil && !errors.Is(err, unix.EINVAL) {
			return err
		}
	}
	return nil
}

// MakeDir durably creates a private directory in one that exists. It may be there already.
func MakeDir(dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil && !errors.Is(err, os.ErrExist) {
		return err
	}
	return SyncDir(filepath.Dir(dir))
}

// Replace gives path the bytes that write produces, durably and all at once. Calls for one path
// must not overlap.
func Replace(path string, write func(io.Writer) error) error {
	err := ReplaceOrLeave(path, write)
	if err != nil {
		_ = os.Remove(path + TempSuffix) // the next call truncates it anyway
	}
	return err
}

// ReplaceOrLeave is Replace for a caller to whom the temporary file means something: that goes
// only by becoming path.
func ReplaceOrLeave(path string, write func(io.Writer) error) error {
	temp := path + TempSuffix
	f, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err = write(f); err == nil {
		err = SyncData(f)
	}
	if err = errors.Join(err, f.Close()); err == nil {
		err = os.Rename(temp, path)
	}
	if err != nil {
		return err
	}
	return SyncDir(filepath.Dir(path))
}

// WriteFile is Replace for bytes in hand.
func WriteFile(path string, data []byte) error {
	return Replace(path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}
