package bolt

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"go.etcd.io/bbolt"

	"vendofs/rowstore"
)

const (
	// fillPercent suits keys that mostly arrive in order.
	fillPercent = 0.85
	groupWrites = 1024
)

type update struct {
	decide rowstore.Decide
	err    error
	done   chan struct{}
}

// Update implements rowstore.Backend. Whoever gets to write takes along all who are waiting, so
// that a lone update never waits and a crowd shares its syncs.
func (d *DB) Update(ctx context.Context, decide rowstore.Decide) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if d.damage != nil {
		return d.View(ctx, func(r rowstore.Reader) error {
			if writes, err := decide(r); len(writes) == 0 {
				return err
			}
			return d.damage
		})
	}
	u := &update{decide: decide, done: make(chan struct{})}
	d.mu.Lock()
	d.waiting = append(d.waiting, u)
	d.mu.Unlock()
	for {
		select {
		case <-u.done:
			return u.err
		case d.writer <- struct{}{}:
			select {
			case <-u.done:
			default:
				d.writeWaiting()
			}
			<-d.writer
		}
	}
}

func (d *DB) next() *update {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.waiting) == 0 {
		return nil
	}
	u := d.waiting[0]
	d.waiting[0], d.waiting = nil, d.waiting[1:]
	return u
}

// writeWaiting runs one transaction, for at least one update.
func (d *DB) writeWaiting() {
	group := []*update{d.next()}
	err := guard(func() error {
		if err := d.settle(); err != nil {
			return err
		}
		tx, err := d.db.Begin(true)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }() // fails only after Commit
		bucket, err := records(tx)
		if err != nil {
			return err
		}
		bucket.FillPercent = fillPercent
		written := 0
		for u := group[0]; u != nil; {
			writes, err := u.apply(bucket, d.lost)
			if err != nil {
				return err
			}
			// bbolt splits and merges pages only when it commits. Until then, writing into the middle
			// of a large update takes quadratic time, and Prev stops at a page that deletions emptied.
			written += len(writes)
			if written == 0 || written > groupWrites || slices.ContainsFunc(writes, isDeletion) {
				break
			}
			if u = d.next(); u != nil {
				group = append(group, u)
			}
		}
		if written == 0 {
			return nil
		}
		id := int64(tx.ID())
		if err := tx.Commit(); err != nil {
			_ = d.settle() // now, while the page is in the cache; each later use tries again
			return err
		}
		d.durable.Store(id)
		return nil
	})
	for _, u := range group {
		// A refusal falls too, since it may rest on a write that is now undone.
		if err != nil {
			u.err = fmt.Errorf("writing to the row store: %w", withErrno(err))
		}
		close(u.done)
	}
}

// apply keeps the update's own error in u, and returns one that spoils the transaction.
func (u *update) apply(bucket *bbolt.Bucket, lost losses) (writes []rowstore.Record, err error) {
	u.err = guard(func() (err error) {
		writes, err = u.decide(reader{bucket.Cursor(), lost})
		return err
	})
	if u.err != nil {
		return nil, nil
	}
	for _, w := range writes {
		if isDeletion(w) {
			err = bucket.Delete([]byte(w.Key))
		} else {
			err = bucket.Put([]byte(w.Key), w.Value)
		}
		if err != nil {
			return nil, err
		}
	}
	return writes, nil
}

func isDeletion(w rowstore.Record) bool { return w.Value == nil }

// withErrno restores the cause of a full disk, which bbolt gives only as text when growing fails.
func withErrno(err error) error {
	for _, errno := range []syscall.Errno{syscall.ENOSPC, syscall.EDQUOT} {
		if !errors.Is(err, errno) && strings.HasSuffix(err.Error(), errno.Error()) {
			return errno
		}
	}
	return err
}
