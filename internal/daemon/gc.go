package daemon

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"vendofs/content"
	"vendofs/control"
	"vendofs/fault"
	"vendofs/rowstore"
	"vendofs/staging"
)

// The daemon collects by itself this often, and sooner once content has grown by half and by
// at least minGrowth.
const (
	collectEvery = 6 * time.Hour
	minGrowth    = 16 << 20
)

// collector is the state of garbage collection.
type collector struct {
	// running is held by a collection, and by a check or a backup, from which none may take anything.
	running sync.Mutex
	last    atomic.Pointer[collection]
}

// collection is how the last one ended.
type collection struct {
	when time.Time // zero if there has been none
	size int64     // of the content afterwards
	err  error
}

func (c *collector) start(d *Daemon) {
	last := collection{size: d.stores.Content.Size()}
	if info, err := os.Stat(d.home.path(collectedFile)); err == nil {
		last.when = info.ModTime()
	}
	c.last.Store(&last)
	go d.inBackground(d.collectWhenDue)
}

func (d *Daemon) collectWhenDue() {
	every := max(time.Second, min(collectEvery, d.settings.keepClosed, d.settings.keepDeleted))
	look := time.NewTicker(min(time.Minute, every))
	defer look.Stop()
	for {
		select {
		case <-d.ctx.Done():
			return
		case <-look.C:
		}
		d.warn("cannot close a history", d.scopes.closeIdle(unloadAfter))
		last, files := d.collector.last.Load(), d.stores.Content
		grown := files.Size()-last.size >= max(minGrowth, last.size/2)
		if grown || time.Since(last.when) >= every || fault.Is(last.err, fault.Unavailable) {
			_, _ = d.collect(d.ctx) // it logs, and leaves its error for `daemon status`
		}
	}
}

func (d *Daemon) gc(ctx context.Context, _ control.Caller, _ control.None) (control.GCResult, error) {
	return d.collect(ctx)
}

// collect removes expired sessions, then the revisions and the content that nothing needs.
func (d *Daemon) collect(ctx context.Context) (result control.GCResult, err error) {
	d.collector.running.Lock()
	defer d.collector.running.Unlock()
	began := time.Now()
	result.Sessions = d.collectClosed()

	// The trim ends before the sweep begins, since a revert may take up an old revision until then.
	// On a full disk the trim fails, and the sweep may yet make room.
	untrimmed := d.trim(ctx, &result)
	swept, err := d.sweepContent(ctx)
	result.Pieces, result.Bytes = result.Pieces+swept.Pieces, result.Bytes+swept.Bytes
	if err == nil {
		err = untrimmed
	}
	if ctx.Err() != nil {
		return result, ctx.Err()
	}

	d.collector.last.Store(&collection{when: time.Now(), size: d.stores.Content.Size(), err: err})
	d.metrics.countCollection(result, err)
	if err != nil {
		d.log.Error("garbage was not collected", "error", err)
		return result, fmt.Errorf("garbage was not collected: %w", err)
	}
	_ = os.WriteFile(d.home.path(collectedFile), nil, 0o600) // without it, the next daemon collects early
	d.log.Info("garbage collected", "sessions", result.Sessions, "revisions", result.Revisions, "bytes", result.Bytes, "took", time.Since(began))
	return result, nil
}

// trim applies retention to the row store, and to the content that a shared one holds.
func (d *Daemon) trim(ctx context.Context, result *control.GCResult) (err error) {
	rows := d.stores.Rows
	if err := rows.Publish(ctx, d.listNeeds(ctx)); err != nil {
		return err
	}
	keep := rowstore.Retention{Revisions: d.settings.keepRevisions, Deleted: d.settings.keepDeleted}
	result.Revisions, err = rows.Trim(ctx, keep, func() ([]rowstore.Snapshot, error) {
		return d.sessionNeeds(ctx, func(content.Ref) {})
	})
	if err != nil {
		return err
	}
	swept, err := rows.Sweep(ctx)
	result.Pieces, result.Bytes = swept.Pieces, swept.Bytes
	return err
}

// sweepContent deletes content from this disk. That of a shared store's rows can be fetched again.
func (d *Daemon) sweepContent(ctx context.Context) (content.Swept, error) {
	return d.stores.Content.Sweep(ctx, func(keep func(content.Ref)) error {
		if _, err := d.ownNeeds(ctx, keep); err != nil || d.stores.Remote {
			return err
		}
		return d.stores.Rows.LiveContent(ctx, keep)
	})
}

// ownNeeds gives keep all the content that is needed besides that of rows, and returns the sessions'
// snapshots. It goes in the order in which content moves: from sessions to checkpoints and
// questions, and then to rows. What moves the other way is pinned by whoever moves it.
func (d *Daemon) ownNeeds(ctx context.Context, keep func(content.Ref)) ([]rowstore.Snapshot, error) {
	snapshots, err := d.sessionNeeds(ctx, keep)
	if err != nil {
		return nil, err
	}
	for _, s := range d.sessions.all() {
		s.mu.Lock()
		var err error
		if !s.removed {
			err = s.history.live(keep)
		}
		if s.mu.Unlock(); err != nil {
			return nil, fmt.Errorf("the history of the session %q: %w", s.name(), err)
		}
	}
	err = d.eachScope(func(name string, s *scope) error {
		if err := s.live(keep); err != nil {
			return fmt.Errorf("the scope %q: %w", name, err)
		}
		return nil
	})
	if err == nil {
		err = d.desk.LiveContent(keep)
	}
	return snapshots, err
}

// sessionNeeds gives keep the content that sessions hold, and returns their snapshots.
func (d *Daemon) sessionNeeds(ctx context.Context, keep func(content.Ref)) (snapshots []rowstore.Snapshot, err error) {
	d.copying.Lock()
	defer d.copying.Unlock()
	if err := d.discardUnmade(); err != nil {
		return nil, err
	}
	for _, s := range d.sessions.all() {
		var snapshot rowstore.Snapshot
		s.examine(func(work *staging.Session) {
			if work != nil {
				snapshot, err = work.Needs(ctx, keep)
			} else {
				snapshot, err = staging.ReadNeeds(ctx, s.path(stagingDir), d.stores, keep)
			}
			snapshots = append(snapshots, snapshot)
		})
		if fault.Is(err, fault.Corrupt) {
			return nil, s.failed(err)
		} else if err != nil {
			return nil, fmt.Errorf("the session %q: %w", s.name(), err)
		}
	}
	return snapshots, nil
}

func compact(ctx context.Context, cfg Config) (before, after int64, err error) {
	if fresh, err := checkFormat(cfg.Home); fresh || err != nil {
		return 0, 0, err
	}
	d, err := load(ctx, cfg)
	if err != nil {
		return 0, 0, err
	}
	before = d.home.storedBytes()
	if _, err := d.collect(ctx); err != nil {
		return before, before, errors.Join(err, d.stop())
	}
	// Closers run last to first, and the first frees the data directory.
	d.closers = slices.Insert(d.closers, 1, func() error {
		defer func() { after = d.home.storedBytes() }()
		return d.compactStores()
	})
	err = d.stop()
	return before, after, err
}

// storedBytes returns the size of the rows and the content on this disk.
func (h home) storedBytes() (total int64) {
	for _, name := range []string{rowsFile, contentDir} {
		_ = filepath.WalkDir(h.path(name), func(_ string, entry fs.DirEntry, err error) error { // only a figure to show
			if err == nil && !entry.IsDir() {
				if info, err := entry.Info(); err == nil {
					total += info.Size()
				}
			}
			return nil
		})
	}
	return total
}
