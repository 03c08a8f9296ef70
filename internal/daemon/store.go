package daemon

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/uuid"

	"vendofs/content"
	"vendofs/control"
	"vendofs/fault"
	"vendofs/rowstore"
	"vendofs/rowstore/bolt"
	"vendofs/rowstore/postgres"
)

// This is the only file that knows which backend holds the rows.

// openStores opens the content store and the row store.
func (d *Daemon) openStores(ctx context.Context) error {
	bound, err := readBinding(d.home.dir)
	if err != nil {
		return err
	}
	if d.id = bound.Daemon; d.id == uuid.Nil {
		d.id = uuid.Must(uuid.NewV7()) // crypto/rand does not fail
	}
	var backend rowstore.Backend
	options := content.Options{Log: d.log}
	switch {
	case d.settings.storeURL != "":
		db, err := d.openPostgres(ctx, bound)
		if err != nil {
			return err
		}
		backend, options.Remote, options.CacheSize = db, cacheFeed{db, d}, d.settings.cacheSize
	case bound.Store != uuid.Nil:
		return d.errOtherStore("a Postgres store: set VENDOFS_STORE to its URL")
	default:
		if d.embedded, err = bolt.Open(d.home.path(rowsFile)); err != nil {
			return fmt.Errorf("open the row store: %w", err)
		}
		if cause := d.embedded.Mended(); cause != nil {
			d.log.Warn("rebuilt the row store", "cause", cause)
		}
		backend = d.embedded
	}
	files, err := content.Open(d.home.path(contentDir), options)
	if err != nil {
		return errors.Join(fmt.Errorf("open the content store: %w", err), backend.Close())
	}
	machine, _ := os.Hostname() // only a name to show
	rows := rowstore.New(backend, files, rowstore.Options{
		MaxFileSize: d.settings.maxFileSize, Self: rowstore.Daemon{ID: d.id, Name: machine + ":" + d.home.dir},
	})
	// The content store closes first, since it may be reading ahead from the backend.
	d.closers = append(d.closers, rows.Close, files.Close)
	d.stores.Rows, d.stores.Content, d.stores.Remote, d.stores.Log = rows, files, d.embedded == nil, d.log
	return rows.Join(ctx)
}

func (d *Daemon) errOtherStore(belongsTo string) error {
	return fault.At(fault.Invalid, d.home.dir, "this data directory belongs to %s, or set %s to another directory", belongsTo, control.EnvHome)
}

// openPostgres connects to the store that the data directory belongs to, or makes it belong to
// the one at the URL.
func (d *Daemon) openPostgres(ctx context.Context, bound binding) (db *postgres.DB, err error) {
	expect := bound.Store
	if expect == uuid.Nil {
		if expect, err = d.successor(ctx, bound.Copy); err != nil {
			return nil, err
		}
	}
	db, err = postgres.Open(ctx, d.settings.storeURL, postgres.Options{Expect: expect})
	if errors.Is(err, postgres.ErrOtherStore) {
		return nil, d.errOtherStore("another store than the one in this database: correct VENDOFS_STORE")
	} else if err != nil {
		return nil, err
	}
	if now := (binding{Store: db.ID(), Daemon: d.id}); now != bound {
		if err := now.write(d.home.dir); err != nil {
			return nil, errors.Join(err, db.Close())
		}
	}
	if bound.Store == uuid.Nil { // its rows are in the database, and their content will leave the cache
		d.warn("cannot remove the embedded store", os.Remove(d.home.path(rowsFile)))
	}
	return db, nil
}

// successor returns the store that may take the embedded one's place. If that has never been
// used any may, and the result is zero.
func (d *Daemon) successor(ctx context.Context, copied *storeCopy) (uuid.UUID, error) {
	sessions, err := os.ReadDir(d.home.path(sessionsDir))
	if err != nil {
		return uuid.Nil, err
	}
	db, err := bolt.Open(d.home.path(rowsFile))
	if err != nil {
		return uuid.Nil, fmt.Errorf("open the row store: %w", err)
	}
	rows := rowstore.New(db, nil, rowstore.Options{})
	defer rows.Close()
	head, err := rows.Newest(ctx)
	if err != nil || head == 0 && len(sessions) == 0 {
		return uuid.Nil, err
	}
	if copied == nil {
		return uuid.Nil, d.errOtherStore("its embedded store: unset VENDOFS_STORE and move it with `vendofs store copy`")
	}
	fingerprint, err := rows.Fingerprint(ctx)
	if err == nil && fingerprint != copied.Fingerprint {
		err = d.errOtherStore("its embedded store, which has changed since it was copied: unset VENDOFS_STORE and copy it again")
	}
	return copied.Store, err
}

func (d *Daemon) copyStore(ctx context.Context, _ control.Caller, r control.CopyStoreRequest) (control.CopyStoreResult, error) {
	if err := checkStoreURL(r.URL); err != nil {
		return control.CopyStoreResult{}, err
	}
	if d.embedded == nil {
		return control.CopyStoreResult{}, fault.New(fault.Invalid, "the store is in Postgres already: pg_dump copies it")
	}
	d.collector.running.Lock()
	defer d.collector.running.Unlock()
	db, err := postgres.Open(ctx, r.URL, postgres.Options{})
	if err != nil {
		return control.CopyStoreResult{}, err
	}
	defer db.Close()
	copied, err := d.stores.Rows.CopyTo(ctx, db)
	if err != nil {
		return control.CopyStoreResult{}, err
	}
	d.log.Info("store copied", "commit", copied.Head)
	err = binding{Daemon: d.id, Copy: &storeCopy{db.ID(), copied.Fingerprint}}.write(d.home.dir)
	return control.CopyStoreResult{Head: uint64(copied.Head)}, err
}

func (d *Daemon) storeKind() string {
	if d.embedded == nil {
		return postgresStore
	}
	return embeddedStore
}

// backUpRows copies the rows into the data directory dir, or says why a backup lacks them.
func (d *Daemon) backUpRows(dir string) (note string, err error) {
	if d.embedded == nil {
		return "Commits, grants and committed content are in Postgres, and not in this backup: run pg_dump now to save them.", nil
	}
	return "", d.embedded.Backup(filepath.Join(dir, rowsFile))
}

// compactStores shrinks the database files, which are closed.
func (d *Daemon) compactStores() error {
	if d.embedded != nil {
		if err := bolt.Compact(d.home.path(rowsFile)); err != nil {
			return err
		}
	}
	return content.Compact(d.home.path(contentDir))
}
