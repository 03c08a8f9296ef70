package daemon

import (
	"context"
	"time"

	"vendofs/content"
)

// evictPause is how long the cache is left alone after an eviction has failed.
const evictPause = time.Minute

// cacheFeed is a shared store that tells the daemon when its cache grows.
type cacheFeed struct {
	content.Remote
	d *Daemon
}

func (f cacheFeed) Fetch(ctx context.Context, hashes []content.Hash, found func(content.Hash, []byte) error) error {
	defer f.d.noteCached()
	return f.Remote.Fetch(ctx, hashes, found)
}

// noteCached says that content has been fetched or committed.
func (d *Daemon) noteCached() {
	select {
	case d.cached <- struct{}{}:
	default:
	}
}

// evictWhenFull keeps the cache within its size. It needs nothing of the shared store.
func (d *Daemon) evictWhenFull() {
	for wake, retry := d.cached, (<-chan time.Time)(nil); ; {
		select {
		case <-d.ctx.Done():
			return
		case <-wake:
		case <-retry:
		}
		wake, retry = d.cached, nil
		if err := d.evict(); err != nil && d.ctx.Err() == nil {
			d.warn("cannot shrink the cache", err)
			wake, retry = nil, time.After(evictPause)
		}
	}
}

func (d *Daemon) evict() error {
	if !d.stores.Content.CacheFull() {
		return nil
	}
	d.collector.running.Lock()
	defer d.collector.running.Unlock()
	_, err := d.sweepContent(d.ctx)
	return err
}
