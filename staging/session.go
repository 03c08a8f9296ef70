// Package staging keeps one session: the tree that its programs see, the writes that it has not
// committed, and the steps that move work between the session and the store.
//
// A session is three layers. The rows of its view are at the bottom. Over them lies the sealed
// tree, which says for each path that differs from its row what it is now and which revision it
// started from; it is kept in the state log. On top is the live tree of nodes, whose changes
// since the last seal are kept in the journal. A seal folds the live tree into the sealed one,
// and commit, status, refresh and the rest work on the sealed tree alone, in a Turn.
//
// A write that returned is in the journal, and one that was synced is durable. Who may commit
// what is left to rowstore, checkpoints to history, and the kernel's protocol to fusefs.
package staging

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"vendofs/content"
	"vendofs/internal/disk"
	"vendofs/mounts"
	"vendofs/rowstore"
)

// Stores is what all sessions of a daemon share.
type Stores struct {
	Rows    *rowstore.Store
	Content *content.Store
	Remote  bool // the stores are on a server, so a read may have to wait for it
	Log     *slog.Logger
}

// Session is one session. It is safe for concurrent use.
type Session struct {
	Stores
	dir      string
	uid, gid uint32 // of whoever mounts, who owns every file until chown says otherwise

	// Locks are taken in this order: turn, gate, state.mu, mu, sealed.mu. Kernel requests never
	// take turn, and nothing but turn is held while kernel caches are dropped: the kernel makes
	// that wait for requests that are under way.
	turn chan struct{} // holds a token while a Turn runs
	gate sync.RWMutex  // held by each write, and against them all by Exclusive

	state  stateLog
	sealed *sealedTree

	// Guarded by turn.
	closed     bool
	strictRace bool // the last commit was strict and lost a race, so /user has conflicts too
	ignores    ruleCache

	mu      sync.Mutex // guards the live tree, and all below
	root    *node
	nodes   map[NodeID]*node
	orphans map[*node]struct{} // nameless, but perhaps still open
	dirty   map[string]reach   // paths that may differ from the sealed tree
	journal journal
	host    *hostDir
	kernel  Invalidator

	chunkCounts chunkCounts

	lastUsed atomic.Int64
	tidying  atomic.Bool
}

func newSession(dir string, st Stores) *Session {
	if st.Log == nil {
		st.Log = slog.Default()
	}
	s := &Session{
		Stores: st, dir: dir, uid: uint32(os.Getuid()), gid: uint32(os.Getgid()),
		turn:    make(chan struct{}, 1),
		sealed:  newSealedTree(st.Rows),
		nodes:   map[NodeID]*node{},
		orphans: map[*node]struct{}{},
		dirty:   map[string]reach{},
		journal: journal{dir: dir},
	}
	s.use()
	return s
}

// Create starts a session in dir, which it makes. It reads the newest commit, or with at an
// earlier one, and is then read-only.
func Create(ctx context.Context, dir string, st Stores, id mounts.Identity, at *rowstore.Number) (*Session, error) {
	caller, err := st.Rows.Assert(ctx, id)
	if err != nil {
		return nil, err
	}
	first := basis{caller: caller, readOnly: at != nil}
	if at != nil {
		first.view, err = st.Rows.At(ctx, caller, *at)
	} else {
		first.view, err = st.Rows.Head(ctx, caller)
	}
	if err != nil {
		return nil, err
	}
	s := newSession(dir, st)
	frame := edits{}
	frame.addFrame(first.view.Rights.Identity, func(string) bool { return false })
	s.sealed.apply(&delta{basis: &first, paths: frame.sorted()})
	if err := disk.MakeDir(dir); err != nil {
		return nil, err
	}
	if err := s.rewriteState(); err != nil {
		return nil, errors.Join(err, s.closeFiles())
	}
	s.plantRoot()
	return s, nil
}

// Open brings back the session in dir, with every write that its journal holds.
func Open(ctx context.Context, dir string, st Stores) (*Session, error) {
	s := newSession(dir, st)
	err := s.openState()
	if err == nil {
		s.plantRoot()
		err = s.relink()
	}
	if err == nil {
		err = s.replayJournal()
	}
	if err != nil {
		return nil, errors.Join(err, s.closeFiles())
	}
	// If the store cannot be asked now, each Turn tries again.
	_ = (&Turn{s: s, ctx: ctx}).settle()
	return s, nil
}

// Close makes all staged work durable and lets go of the session's files. Unmount it first.
func (s *Session) Close() error {
	s.turn <- struct{}{}
	defer s.endTurn()
	if s.closed {
		return nil
	}
	s.closed = true
	s.gate.Lock()
	defer s.gate.Unlock()
	return errors.Join(s.sync(), s.closeFiles())
}

func (s *Session) closeFiles() error {
	s.state.mu.Lock()
	defer s.state.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	return errors.Join(s.state.close(), s.journal.close(), s.host.close())
}

// Caller returns the identity that the host last asserted.
func (s *Session) Caller() rowstore.Caller { return s.sealed.basis().caller }

// View returns the rows that the session reads, and its rights over them.
func (s *Session) View() rowstore.View { return s.sealed.basis().view }

// ReadOnly reports whether the session shows an earlier commit and takes no writes.
func (s *Session) ReadOnly() bool { return s.sealed.basis().readOnly }

// Usage is what a session holds.
type Usage struct {
	Staged   int   // paths that a commit would land, as of the last seal
	Unsealed bool  // there have been writes since that seal
	Bytes    int64 // of files that are not committed, scratch and the journal included
	LastUsed time.Time
}

// Usage says what the session holds, without sealing it.
func (s *Session) Usage() Usage {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sealed.mu.Lock()
	defer s.sealed.mu.Unlock()
	size, _ := s.journal.weight()
	return Usage{
		Staged:   len(s.sealed.staged),
		Unsealed: len(s.dirty) > 0,
		Bytes:    s.sealed.heldBytes + size,
		LastUsed: time.Unix(0, s.lastUsed.Load()),
	}
}

// use notes that the session is not idle, and returns the time.
func (s *Session) use() int64 {
	now := time.Now().UnixNano()
	s.lastUsed.Store(now)
	return now
}
