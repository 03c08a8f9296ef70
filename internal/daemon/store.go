package daemon

import (
	"context"
	"fmt"
	"path/filepath"

	"vendofs/content"
	"vendofs/control"
	"vendofs/fault"
	"vendofs/rowstore"
	"vendofs/rowstore/bolt"
)

// This is the only file that knows which backend holds the rows.

// openStores opens the content store and the row store.
func (d *Daemon) openStores(_ context.Context) error {
	if d.settings.storeURL != "" {
		return errNoPostgres()
	}
	files, err := content.Open(d.home.path(contentDir), content.Options{Log: d.log})
	if err != nil {
		return fmt.Errorf("open the content store: %w", err)
	}
	d.closers = append(d.closers, files.Close)
	if d.embedded, err = bolt.Open(d.home.path(rowsFile)); err != nil {
		return fmt.Errorf("open the row store: %w", err)
	}
	rows := rowstore.New(d.embedded, files, rowstore.Options{MaxFileSize: d.settings.maxFileSize})
	d.closers = append(d.closers, rows.Close)
	d.stores.Rows, d.stores.Content, d.stores.Log = rows, files, d.log
	return nil
}

func errNoPostgres() error {
	return fault.New(fault.Invalid, "this build of vendofs has only the embedded store")
}

func (d *Daemon) storeKind() string {
	if d.embedded == nil {
		return postgresStore
	}
	return embeddedStore
}

// backUpRows copies the rows into the data directory dir, or says why a backup lacks them.
func (d *Daemon) backUpRows(dir string) (note string, err error) {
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

func errNotShared() error {
	return fault.New(fault.Invalid, "the store is embedded, so no other daemon shares it")
}

func (d *Daemon) peers(context.Context, control.Caller, control.None) (control.PeerList, error) {
	return control.PeerList{}, errNotShared()
}

func (d *Daemon) forget(context.Context, control.Caller, control.ForgetRequest) (control.PeerList, error) {
	return control.PeerList{}, errNotShared()
}

func (d *Daemon) copyStore(_ context.Context, _ control.Caller, r control.CopyStoreRequest) (control.CopyStoreResult, error) {
	if err := checkStoreURL(r.URL); err != nil {
		return control.CopyStoreResult{}, err
	}
	return control.CopyStoreResult{}, errNoPostgres()
}
