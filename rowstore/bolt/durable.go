package bolt

import (
	"fmt"

	"go.etcd.io/bbolt"

	"vendofs/internal/disk"
)

// bbolt shows a transaction as soon as its meta page is written: before that is synced, and even
// if the sync fails. Whoever acted on it, by deleting content or by recording its commit's number,
// would be left ahead of the store by a power cut. So nobody reads one until it is durable.

// read runs use on the newest state that is durable.
func (d *DB) read(use func(*bbolt.Tx) error) error {
	return guard(func() error {
		d.reading.RLock()
		defer d.reading.RUnlock()
		tx, err := d.db.Begin(false)
		if err == nil && int64(tx.ID()) > d.durable.Load() {
			_ = tx.Rollback() // the writer may need to grow the mapping
			tx, err = d.beginBetweenWrites()
		}
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		return use(tx)
	})
}

// beginBetweenWrites lets go of the caller's hold on reading until no write is under way.
func (d *DB) beginBetweenWrites() (*bbolt.Tx, error) {
	d.reading.RUnlock()
	d.writer <- struct{}{}
	defer func() { <-d.writer }()
	err := guard(d.settle)
	d.reading.RLock()
	if err != nil {
		return nil, err
	}
	return d.db.Begin(false)
}

// newest returns the id of the transaction that bbolt shows.
func (d *DB) newest() (id int64, err error) {
	err = d.db.View(func(tx *bbolt.Tx) error {
		id = int64(tx.ID())
		return nil
	})
	return id, err
}

// settle makes durable a transaction that shows though its commit failed: bbolt's list of free
// pages has followed it, so there is no way back. Its other pages were synced before its meta page
// was written. The caller holds the writer's token.
func (d *DB) settle() error {
	if d.unsynced == nil {
		id, err := d.newest()
		if err != nil || id == d.durable.Load() {
			return err
		}
		meta := make([]byte, d.db.Info().PageSize)
		if _, err := d.file.ReadAt(meta, id%2*int64(len(meta))); err != nil {
			return err
		}
		d.unsynced = &metaPage{id, meta}
	}
	_, err := d.file.WriteAt(d.unsynced.data, d.unsynced.id%2*int64(len(d.unsynced.data)))
	if err == nil {
		err = disk.SyncData(d.file)
	}
	if err != nil {
		return fmt.Errorf("the row store's last write is not on the disk yet: %w", err)
	}
	// The pages that it replaced are free at once, though older readers may still be using them.
	d.reading.Lock()
	defer d.reading.Unlock()
	d.durable.Store(d.unsynced.id)
	d.unsynced = nil
	return nil
}

// metaPage is kept in memory until it is durable, since the kernel may drop a page that it failed
// to write.
type metaPage struct {
	id   int64 // of its transaction, whose parity says which of the first two pages it is
	data []byte
}
