package content

import (
	"os"
	"sync"

	"vendofs/internal/disk"
)

const (
	packSize      = 64 << 20  // a pack that has reached this is sealed
	bufferSize    = 512 << 10 // small pieces are gathered into writes of this size
	directSize    = 128 << 10 // larger pieces are not copied to the buffer
	writebackSize = 4 << 20
	maxPending    = 1 << 15
)

// activePack is a pack that is, or was, open for appending. The writer's mu guards it.
type activePack struct {
	id   packID
	file *os.File
	// Each is at most the next: durable, on its way to the disk, in the kernel, appended.
	synced, started, written, size int64
	err                            error // why all past synced was lost
}

// writer appends pieces to the newest pack, and hands them to the index once they are durable.
// A pack is never appended to after a failure or a restart, so nothing follows a torn tail.
type writer struct {
	packs *packs
	index *index

	syncing sync.Mutex // taken before mu; appends go on during a sync

	mu      sync.Mutex
	last    packID
	active  *activePack
	buffer  []byte
	pending map[Hash]location // in the active pack, and not yet durable
	closed  bool
}

// append adds a piece. It is durable once the pack is synced up to end.
func (w *writer) append(h Hash, data []byte) (p *activePack, end int64, err error) {
	if err := w.index.makeRoom(); err != nil {
		return nil, 0, err
	}
	w.mu.Lock()
	for w.active != nil && (w.active.size >= packSize || len(w.pending) >= maxPending) {
		full := w.active
		w.mu.Unlock()
		if err := w.seal(full.id); err != nil {
			return nil, 0, err
		}
		w.mu.Lock()
	}
	l, err := w.add(h, data)
	if err != nil {
		w.mu.Unlock()
		return nil, 0, err
	}
	p = w.active
	from, n := p.started, p.written-p.started
	if n >= writebackSize {
		p.started = p.written
	}
	w.mu.Unlock()
	if n >= writebackSize {
		disk.StartWriteback(p.file, from, n)
	}
	return p, l.end(), nil
}

func (w *writer) add(h Hash, data []byte) (location, error) {
	if l, ok := w.pending[h]; ok {
		return l, nil
	}
	if w.active == nil {
		if err := w.create(); err != nil {
			return location{}, err
		}
	}
	l := location{w.active.id, uint32(w.active.size), uint32(len(data))}
	w.pending[h], w.active.size = l, l.end()
	w.buffer = appendHeader(w.buffer, entry{h, l})
	if len(data) >= directSize {
		if err := w.flush(); err != nil {
			return l, err
		}
		return l, w.write(data)
	}
	if w.buffer = append(w.buffer, data...); len(w.buffer) >= bufferSize {
		return l, w.flush()
	}
	return l, nil
}

func (w *writer) create() error {
	if w.closed {
		return errClosed()
	}
	w.last++
	f, err := os.OpenFile(packPath(w.packs.dir, w.last), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	w.active, w.pending = &activePack{id: w.last, file: f}, map[Hash]location{}
	w.packs.set(w.last, 0)
	return nil
}

func (w *writer) flush() error {
	data := w.buffer
	w.buffer = w.buffer[:0]
	return w.write(data)
}

func (w *writer) write(data []byte) error {
	if _, err := w.active.file.WriteAt(data, w.active.written); err != nil {
		return w.abandon(err)
	}
	w.active.written += int64(len(data))
	return nil
}

// abandon gives up the active pack, and all in it that is not durable. After a failed sync the
// kernel may have dropped those bytes while calling them clean, so trying again proves nothing.
func (w *writer) abandon(cause error) error {
	p := w.active
	p.err, w.active, w.pending, w.buffer = cause, nil, nil, w.buffer[:0]
	// These only give space back early. What they leave is garbage to a sweep.
	_ = p.file.Truncate(p.synced)
	_ = p.file.Close()
	if p.synced == 0 && os.Remove(p.file.Name()) == nil {
		w.packs.forget(p.id)
	}
	return cause
}

// sync makes a pack durable up to end.
func (w *writer) sync(p *activePack, end int64) error {
	w.syncing.Lock()
	defer w.syncing.Unlock()
	w.mu.Lock()
	defer w.mu.Unlock()
	if p.synced >= end {
		return nil
	}
	if p.err != nil {
		return p.err
	}
	return w.syncActive()
}

// syncActive is called with both locks, and lets go of mu while it waits for the disk.
func (w *writer) syncActive() error {
	if err := w.flush(); err != nil {
		return err
	}
	p, size := w.active, w.active.size
	p.started = size
	w.mu.Unlock()
	err := disk.SyncData(p.file)
	if err == nil && p.synced == 0 {
		err = disk.SyncDir(w.packs.dir)
	}
	w.mu.Lock()
	if p.err != nil {
		return p.err
	}
	if err != nil {
		return w.abandon(err)
	}
	durable, rest := make([]entry, 0, len(w.pending)), map[Hash]location{}
	for h, l := range w.pending {
		if l.end() <= size {
			durable = append(durable, entry{h, l})
		} else {
			rest[h] = l
		}
	}
	p.synced, w.pending = size, rest
	w.packs.set(p.id, size)
	w.index.add(durable, pack{p.id, size})
	return nil
}

// current returns the active pack and its length so far, or nil.
func (w *writer) current() (p *activePack, end int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.active == nil {
		return nil, 0
	}
	return w.active, w.active.size
}

// seal syncs a pack and ends appending to it, if it is the active one. Even on failure it is
// active no longer, and all that is left in it is in the index.
func (w *writer) seal(id packID) error {
	w.syncing.Lock()
	defer w.syncing.Unlock()
	w.mu.Lock()
	defer w.mu.Unlock()
	p := w.active
	if p == nil || p.id != id {
		return nil
	}
	for p.synced < p.size { // ends, since appends stop at a full pack
		if err := w.syncActive(); err != nil {
			return err
		}
	}
	w.active, w.pending = nil, nil
	return p.file.Close()
}

// locate finds a piece that is not durable yet, and makes it readable.
func (w *writer) locate(h Hash) (location, bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	l, ok := w.pending[h]
	return l, ok && (l.end() <= w.active.written || w.flush() == nil)
}

// close seals the active pack, and refuses to start another.
func (w *writer) close() error {
	w.mu.Lock()
	w.closed = true
	last := w.last
	w.mu.Unlock()
	return w.seal(last)
}

// holding returns what must be synced for a piece to be durable, or nil if it is not waiting to be.
func (w *writer) holding(h Hash) (p *activePack, end int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if l, ok := w.pending[h]; ok {
		return w.active, l.end()
	}
	return nil, 0
}
