package audit

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"vendofs/internal/disk"
)

// DirName is the ledger's directory in a data directory, and FileName its file there.
const (
	DirName  = "approval-ask-audit"
	FileName = "ledger.jsonl"
)

// Open opens the ledger in dir, creating both if need be, and converges it. Only one process may
// have it open.
func Open(dir string, opts Options) (*Ledger, error) {
	l, err := open(dir, opts)
	if err != nil {
		return nil, fmt.Errorf("the approval ledger %s cannot be opened: %w", filepath.Join(dir, FileName), err)
	}
	return l, nil
}

func open(dir string, opts Options) (_ *Ledger, err error) {
	if err := disk.MakeDir(dir); err != nil {
		return nil, err
	}
	f, err := os.OpenFile(filepath.Join(dir, FileName), os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, f.Close())
		}
	}()
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	if err := errors.Join(os.Chmod(dir, 0o700), f.Chmod(0o600), disk.SyncDir(dir)); err != nil {
		return nil, err
	}
	return New(io.NewSectionReader(f, 0, info.Size()), &file{File: f, opened: info, synced: info.Size()}, opts)
}

type file struct {
	*os.File
	opened os.FileInfo
	synced int64 // how much of it is durable
	lapsed bool  // a sync failed, and what lies past synced has yet to be written again
}

// Sync fails once the file has lost its name: no reader would ever see the line.
func (f *file) Sync() error {
	named, err := os.Stat(f.Name())
	if err != nil {
		return err
	}
	if !os.SameFile(named, f.opened) {
		return fmt.Errorf("%s was replaced while it was open: restart the daemon", f.Name())
	}
	if err := f.mend(named.Size()); err != nil {
		return err
	}
	if err := disk.SyncData(f.File); err != nil {
		f.lapsed = true
		_ = f.mend(named.Size()) // now, while the bytes are in the cache; the next sync tries again
		return err
	}
	f.synced = named.Size()
	return nil
}

// mend writes a line whose sync failed over itself. Later lines chain to it, but Linux has called
// its pages clean, so that no later sync would write them.
func (f *file) mend(size int64) error {
	if !f.lapsed {
		return nil
	}
	inPlace, err := os.OpenFile(f.Name(), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = io.Copy(io.NewOffsetWriter(inPlace, f.synced), io.NewSectionReader(f, f.synced, size-f.synced))
	f.lapsed = err != nil
	return errors.Join(err, inPlace.Close())
}

// Backup durably copies the ledger in dir to the directory to, which it creates.
func Backup(dir, to string) error {
	if err := disk.MakeDir(to); err != nil {
		return err
	}
	return snapshot(dir, func(r *io.SectionReader) error {
		return disk.Replace(filepath.Join(to, FileName), func(w io.Writer) error {
			_, err := io.Copy(w, r)
			return err
		})
	})
}
