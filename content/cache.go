package content

import (
	"container/list"
	"sync"
	"sync/atomic"
)

const (
	cacheBytes    = 32 << 20
	cacheOverhead = 256 // what an item costs beside its bytes
	minCached     = 8   // so that the manifest of a huge file stays while its chunks are read
)

// cached is a verified piece. Its data and err are set once, before ready is closed.
type cached struct {
	hash  Hash
	ready chan struct{}
	data  []byte
	err   error

	// For a manifest: one more than the chunk that was read last.
	next atomic.Int64

	element *list.Element
}

// cache holds the pieces that were used last, and lets only one caller load each.
type cache struct {
	mu    sync.Mutex
	items map[Hash]*cached
	order list.List // of loaded items, the newest at the front
	size  int
}

func (c *cache) has(h Hash) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.items[h] != nil
}

func (c *cache) load(h Hash, read func() ([]byte, error)) (*cached, error) {
	c.mu.Lock()
	if item := c.items[h]; item != nil {
		if item.element != nil {
			c.order.MoveToFront(item.element)
		}
		c.mu.Unlock()
		<-item.ready
		return item, item.err
	}
	if c.items == nil {
		c.items = map[Hash]*cached{}
	}
	item := &cached{hash: h, ready: make(chan struct{})}
	c.items[h] = item
	c.mu.Unlock()

	item.data, item.err = read()

	c.mu.Lock()
	defer c.mu.Unlock()
	close(item.ready)
	if item.err != nil {
		delete(c.items, h)
		return item, item.err
	}
	item.element = c.order.PushFront(item)
	c.size += len(item.data) + cacheOverhead
	for c.size > cacheBytes && c.order.Len() > minCached {
		oldest := c.order.Remove(c.order.Back()).(*cached)
		delete(c.items, oldest.hash)
		c.size -= len(oldest.data) + cacheOverhead
	}
	return item, nil
}
