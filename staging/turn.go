package staging

import (
	"context"
	"time"

	"vendofs/fault"
	"vendofs/internal/disk"
	"vendofs/rowstore"
)

// Turn is the right to work on a session's sealed tree. A session has one at a time, and it is
// valid only inside the function that it was given to.
type Turn struct {
	s     *Session
	ctx   context.Context
	stale *invalidation // nil unless writes are held back
}

func (s *Session) beginTurn(ctx context.Context) (*Turn, error) {
	select {
	case s.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	if s.closed {
		s.endTurn()
		return nil, fault.New(fault.NotFound, "the session has been closed")
	}
	return &Turn{s: s, ctx: ctx}, nil
}

func (s *Session) endTurn() { <-s.turn }

// Do seals the session and runs fn, while programs go on writing. Any progress function is told
// how many of the unsealed bytes have been stored.
func (s *Session) Do(ctx context.Context, progress func(done, total int64), fn func(*Turn) error) error {
	t, err := s.beginTurn(ctx)
	if err != nil {
		return err
	}
	defer s.endTurn()
	_ = t.settle() // a checkpoint can do without the store; whatever cannot asks again
	if err := t.seal(progress); err != nil {
		return err
	}
	defer s.tidy()
	return fn(t)
}

// Exclusive is Do for a function that changes what programs see. Their writes wait meanwhile, and
// the kernel's caches are true again when it returns.
func (s *Session) Exclusive(ctx context.Context, fn func(*Turn) error) error {
	return s.Do(ctx, nil, func(t *Turn) error {
		t.stale = new(invalidation)
		defer s.invalidate(t.stale)
		s.gate.Lock()
		defer s.gate.Unlock()
		if err := t.seal(nil); err != nil { // only what was written during the first seal
			return err
		}
		return fn(t)
	})
}

// tidy frees the space of sealed writes and of outdated states. What fails is tried again later.
func (s *Session) tidy() {
	s.mu.Lock()
	lingering := s.journal.lingering()
	s.mu.Unlock()
	err := s.compactState()
	if err == nil && lingering {
		err = s.syncState()
	}
	if err != nil {
		s.Log.Warn("session not tidied", "dir", s.dir, "error", err)
	}
}

// sealIfWasteful is called, with mu, when bytes of the journal may have gone out of use.
func (s *Session) sealIfWasteful() {
	if s.journal.wasteful() {
		s.sealSoon()
	}
}

// sealSoon seals in the background, so that the journal can be cut.
func (s *Session) sealSoon() {
	const pauseAfterFailure = 5 * time.Second
	if s.tidying.Swap(true) {
		return
	}
	go func() {
		err := s.Do(context.Background(), nil, func(*Turn) error { return s.syncState() })
		if err == nil || fault.Is(err, fault.NotFound) {
			s.tidying.Store(false)
			return
		}
		s.Log.Warn("session not sealed", "dir", s.dir, "error", err)
		time.AfterFunc(pauseAfterFailure, func() { s.tidying.Store(false) })
	}()
}

// Entry returns what stands at a path. It is absent for the frame and for /host.
func (t *Turn) Entry(path string) (rowstore.Entry, error) {
	if path == "/" {
		return rowstore.Entry{}, nil
	}
	st, err := t.s.sealed.get(path)
	return st.now, err
}

// CopyTo makes dir a session of its own that is the same as this one, scratch included.
func (t *Turn) CopyTo(dir string) error {
	if err := disk.MakeDir(dir); err != nil {
		return err
	}
	t.s.state.mu.Lock()
	defer t.s.state.mu.Unlock()
	log, err := t.s.writeState(dir)
	if log != nil {
		_ = log.Close() // it has been synced
	}
	return err
}
