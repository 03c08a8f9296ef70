package staging

import (
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"vendofs/content"
	"vendofs/fault"
	"vendofs/mounts"
	"vendofs/rowstore"
)

// cut is one instant's copy of all that may differ between the live tree and the sealed one.
type cut struct {
	dirty    map[string]reach
	segments []*segment
	covered  uint64
	paths    map[string]cutPath // those that exist
	files    map[*node]*cutFile
}

type cutPath struct {
	entry  rowstore.Entry
	owner  owner
	linked bool
	file   *cutFile // if its bytes have changed
}

// cutFile is a file whose bytes have to be stored.
type cutFile struct {
	path   string
	body   *body
	stored content.Ref
	store  *content.Store
}

// seal folds the live tree into the sealed one, at the cost of what changed since it last did.
// Writes wait only while the cut is taken.
func (t *Turn) seal(progress func(done, total int64)) error {
	s := t.s
	c, err := s.takeCut()
	if c == nil {
		return err
	}
	batch := s.Content.Begin()
	defer batch.Release()
	if err == nil {
		err = t.storeFiles(c, batch, progress)
	}
	if err == nil {
		err = t.recordCut(c)
	}
	if err != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		for path, how := range c.dirty {
			s.soil(path, how)
		}
	}
	return err
}

// takeCut returns nil if there is nothing to seal.
func (s *Session) takeCut() (*cut, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.dirty) == 0 && len(s.journal.unsealed) == 0 {
		return nil, nil
	}
	c := &cut{
		dirty: s.dirty, segments: s.journal.cut(), covered: s.journal.next,
		paths: make(map[string]cutPath, len(s.dirty)), files: map[*node]*cutFile{},
	}
	s.dirty = map[string]reach{}
	for path, how := range c.dirty {
		if how == subtree && c.reaches(mounts.Parent(path)) {
			continue
		}
		n, err := s.walk(path)
		if n != nil {
			err = s.cutNode(c, path, n, how)
		}
		if err != nil {
			return c, err
		}
	}
	return c, nil
}

// reaches reports whether the cut takes in everything below a directory.
func (c *cut) reaches(dir string) bool {
	for ; dir != "/"; dir = mounts.Parent(dir) {
		if c.dirty[dir] == subtree {
			return true
		}
	}
	return false
}

func (s *Session) cutNode(c *cut, path string, n *node, how reach) error {
	if n.body.patches != nil && c.files[n] == nil {
		c.files[n] = &cutFile{path: path, body: n.body.freeze(), store: s.Content}
	}
	c.paths[path] = cutPath{n.entry(), n.owner, n.names.next != nil, c.files[n]}
	if how == itself || n.dir == nil {
		return nil
	}
	if err := s.load(n); err != nil {
		return err
	}
	for name, l := range n.dir.names {
		if err := s.cutNode(c, mounts.Join(path, name), l.node, subtree); err != nil {
			return err
		}
	}
	return nil
}

func (f *cutFile) ReadAt(buf []byte, off int64) (int, error) {
	spans, err := f.body.readPatches(buf, off)
	if err == nil {
		err = readBase(f.store, f.body.base, spans, buf, off)
	}
	if err != nil {
		return 0, err
	}
	return len(buf), nil
}

// work returns about how many bytes storing the file reads.
func (f *cutFile) work() int64 {
	return min(f.body.size, int64(len(f.body.patches.chunks))*content.ChunkSize)
}

const reportEvery = 50 * time.Millisecond

// meter passes on the progress of several readers, one call at a time, and no more often than a
// person can see.
type meter struct {
	next        time.Time
	mu          sync.Mutex
	done, total int64
	report      func(done, total int64)
}

type meteredFile struct {
	*cutFile
	meter *meter
}

func (f meteredFile) ReadAt(buf []byte, off int64) (int, error) {
	if m := f.meter; m.report != nil {
		m.mu.Lock()
		m.done = min(m.done+int64(len(buf)), m.total)
		if now := time.Now(); now.After(m.next) || m.done == m.total {
			m.next = now.Add(reportEvery)
			m.report(m.done, m.total)
		}
		m.mu.Unlock()
	}
	return f.cutFile.ReadAt(buf, off)
}

// storeFiles makes the bytes of the cut durable. Content first: a crash may leave unused bytes,
// but never a state without its bytes.
func (t *Turn) storeFiles(c *cut, batch *content.Batch, progress func(done, total int64)) error {
	const mostWorkers = 8
	m := &meter{report: progress}
	files := make([]*cutFile, 0, len(c.files))
	for _, f := range c.files {
		files, m.total = append(files, f), m.total+f.work()
	}
	// Neighbours in the tree are read together later, so they are stored together.
	slices.SortFunc(files, func(a, b *cutFile) int { return strings.Compare(a.path, b.path) })
	t.fetchBases(files)
	var next atomic.Int64
	workers, ctx := errgroup.WithContext(t.ctx)
	for range min(runtime.GOMAXPROCS(0), mostWorkers, len(files)) {
		workers.Go(func() (err error) {
			for i := next.Add(1) - 1; i < int64(len(files)); i = next.Add(1) - 1 {
				if err := ctx.Err(); err != nil {
					return err
				}
				f, b := files[i], files[i].body
				if f.stored, err = batch.Patch(b.base, b.keep, b.size, b.patchedIndexes(), meteredFile{f, m}); err != nil {
					return fault.WithPath(f.path, err)
				}
			}
			return nil
		})
	}
	if err := workers.Wait(); err != nil {
		return err
	}
	return batch.Sync()
}

func (t *Turn) recordCut(c *cut) error {
	s, d := t.s, t.newDraft()
	d.edits = make(edits, len(c.paths))
	remove := func(path string) {
		if _, exists := c.paths[path]; !exists {
			d.set(path, d.get(path).replaced(rowstore.Entry{}))
		}
	}
	for path, how := range c.dirty {
		if remove(path); how == subtree && !c.reaches(mounts.Parent(path)) {
			for _, was := range d.sealedBelow(path) {
				remove(was.path)
			}
		}
	}
	for path, p := range c.paths {
		st := d.get(path)
		st.now, st.owner, st.linked = p.entry, p.owner, p.linked
		if p.file != nil {
			st.now.Content = p.file.stored
		}
		d.set(path, st)
	}
	change, err := d.delta(own)
	if err != nil {
		return err
	}
	change.covered = c.covered
	return s.record(change, replayable, func() {
		s.journal.markSealed(c.segments)
		for n, f := range c.files {
			n.body.rebase(f.stored)
		}
	})
}
