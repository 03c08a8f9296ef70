// Package bolt keeps the records of a row store in one bbolt file. It is the default backend.
//
// Updates that arrive while another is syncing share the next transaction. A damaged page gives a
// corrupt error where bbolt would panic, and a file that has one when it is opened is rebuilt
// around it. Checksums on values are the row store's own.
package bolt

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"go.etcd.io/bbolt"
	bberrors "go.etcd.io/bbolt/errors"

	"vendofs/fault"
	"vendofs/internal/disk"
	"vendofs/rowstore"
)

const (
	bucketName = "records"

	// Growing the mapping waits for every reader, such as a backup. Address space is free.
	initialMapping = 1 << 30
	growBy         = 1 << 20
	lockTimeout    = time.Second
	txSize         = 32 << 20 // of each step in filling a new file
)

// DB is an open file. It implements rowstore.Backend.
type DB struct {
	db       *bbolt.DB
	file     *os.File // the one that db writes
	damage   error    // found when the file was opened, and not mended; it is then read-only
	mended   error
	lost     losses
	writer   chan struct{} // holds a token while a transaction writes
	durable  atomic.Int64  // the id of the newest transaction that is known to be on the disk
	unsynced *metaPage     // guarded by the token
	reading  sync.RWMutex  // held by each read transaction; taken after the token

	mu      sync.Mutex
	waiting []*update
}

// Open opens the file at path, which it creates if need be. It takes what the file holds as
// durable, so after a kill the caller syncs it first.
func Open(path string) (*DB, error) {
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		if err := build(path, func(db *bbolt.DB) error { return db.Update(createBucket) }); err != nil {
			return nil, fmt.Errorf("creating the row store: %w", err)
		}
	}
	d, err := inspect(path)
	if err == nil && d.damage != nil {
		d, err = d.mend(path)
	}
	if err != nil {
		return nil, err
	}
	d.readLosses()
	if d.damage != nil {
		return d, nil
	}
	if err := d.Close(); err != nil {
		return nil, err
	}
	if d.db, d.file, err = open(path, false); err != nil {
		return nil, err
	}
	return d, nil
}

// mend returns the file as it is rebuilt, or if that fails, as it was.
func (d *DB) mend(path string) (*DB, error) {
	if err := rebuild(path); err != nil {
		d.damage = fault.New(fault.Corrupt, "%w, and is read-only because it cannot be rebuilt (%s); restore a backup", d.damage, err.Error())
		return d, nil
	}
	if err := d.Close(); err != nil {
		return nil, err
	}
	fresh, err := inspect(path)
	if err == nil {
		fresh.mended = d.damage
	}
	return fresh, err
}

// Mended returns the damage for which Open rebuilt the file, or nil.
func (d *DB) Mended() error { return d.mended }

// inspect opens the file for reading and checks its pages. A write to a damaged tree could spread
// the damage, or make bbolt run out of memory.
func inspect(path string) (*DB, error) {
	db, _, err := open(path, true)
	if err != nil {
		return nil, err
	}
	d := &DB{db: db, writer: make(chan struct{}, 1)}
	id, err := d.newest()
	if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	d.durable.Store(id)
	if err := disk.CheckBoltFile(path); fault.Is(err, fault.Corrupt) {
		d.damage = err
	} else if err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return d, nil
}

// Damage implements rowstore.Backend.
func (d *DB) Damage() rowstore.Damage {
	if d.damage == nil && len(d.lost) > 0 {
		return rowstore.Damage{Lost: d.lost, Err: fault.New(fault.Corrupt,
			"%s had a damaged page, and was rebuilt without it; a backup has what it held", d.db.Path())}
	}
	return rowstore.Damage{Lost: d.lost, Err: d.damage}
}

func createBucket(tx *bbolt.Tx) error {
	_, err := tx.CreateBucket([]byte(bucketName))
	return err
}

func open(path string, readOnly bool) (db *bbolt.DB, file *os.File, err error) {
	opts := &bbolt.Options{
		Timeout: lockTimeout, InitialMmapSize: initialMapping, FreelistType: bbolt.FreelistMapType, NoStatistics: true,
		ReadOnly: readOnly,
		OpenFile: func(name string, flag int, mode os.FileMode) (f *os.File, err error) {
			f, err = os.OpenFile(name, flag, mode)
			if file == nil { // a backup opens it again
				file = f
			}
			return f, err
		},
	}
	err = guard(func() (err error) {
		db, err = bbolt.Open(path, 0o600, opts)
		return err
	})
	switch {
	case err == nil:
		db.AllocSize = growBy
		return db, file, nil
	case fault.Is(err, fault.Corrupt):
		// After a panic the mapping would keep the file locked.
		_ = syscall.Flock(int(file.Fd()), syscall.LOCK_UN)
		_ = file.Close()
	case errors.Is(err, bberrors.ErrTimeout):
		err = fault.New(fault.Busy, "another process has the row store open")
	case !errors.As(err, new(syscall.Errno)) || errors.Is(err, syscall.EBADF): // bbolt tried to fill an empty file
		err = errDamaged(err)
	}
	return nil, nil, fault.WithPath(path, err)
}

// build makes a file with fill, and only then gives it its name: bbolt cannot open one that a
// crash left half made.
func build(path string, fill func(*bbolt.DB) error) error {
	temp := path + disk.TempSuffix
	if err := os.Remove(temp); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	defer os.Remove(temp)
	db, _, err := open(temp, false)
	if err != nil {
		return err
	}
	if err := errors.Join(guard(func() error { return fill(db) }), db.Close()); err != nil {
		return err
	}
	if err := os.Rename(temp, path); err != nil {
		return err
	}
	return disk.SyncDir(filepath.Dir(path))
}

// guard turns what a damaged page causes, a panic or a read outside the file, into an error.
func guard(use func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = errDamaged(fmt.Errorf("%v", cause))
		}
	}()
	return use()
}

func errDamaged(cause error) error {
	return fault.New(fault.Corrupt, "the row store's file is damaged (%w); restore it from a backup", cause)
}

// View implements rowstore.Backend.
func (d *DB) View(ctx context.Context, read func(rowstore.Reader) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return d.read(func(tx *bbolt.Tx) error {
		bucket, err := records(tx)
		if err != nil {
			return err
		}
		return read(reader{bucket.Cursor(), d.lost})
	})
}

func records(tx *bbolt.Tx) (*bbolt.Bucket, error) {
	bucket := tx.Bucket([]byte(bucketName))
	if bucket == nil {
		return nil, errDamaged(errors.New("it holds no records"))
	}
	return bucket, nil
}

// Close waits for the transactions under way, and closes the file.
func (d *DB) Close() error { return d.db.Close() }

// Backup durably writes a consistent copy to path, while reads and updates go on.
func (d *DB) Backup(path string) error {
	if d.damage != nil {
		return d.damage
	}
	return disk.Replace(path, func(w io.Writer) error {
		return d.read(func(tx *bbolt.Tx) error {
			_, err := tx.WriteTo(w)
			return err
		})
	})
}

// Compact shrinks the file at path, which must not be open. A failure leaves it as it was.
func Compact(path string) error {
	old, err := inspect(path)
	if err != nil {
		return err
	}
	if old.damage != nil {
		return errors.Join(old.damage, old.Close())
	}
	err = build(path, func(db *bbolt.DB) error {
		db.AllocSize = 0
		return bbolt.Compact(db, old.db, txSize)
	})
	return errors.Join(err, old.Close())
}
