package rowstore

import (
	"cmp"
	"context"
	"sync"
	"time"

	"vendofs/content"
)

// DefaultMaxFileSize is the size of the largest file that a commit takes, unless Options say otherwise.
const DefaultMaxFileSize = 16 << 30

// Options configure a Store.
type Options struct {
	MaxFileSize int64            // default: DefaultMaxFileSize
	Now         func() time.Time // default: time.Now
	Self        Daemon           // how the others know this daemon, with a Shared backend
}

// Store is the committed state. It is safe for concurrent use.
type Store struct {
	backend     Backend
	shared      Shared // the same backend, or nil
	self        Daemon
	content     *content.Store
	maxFileSize int64
	now         func() time.Time

	upkeep sync.Mutex // held by the jobs over the whole store, before mu

	mu      sync.Mutex
	changed chan struct{}   // closed at the next commit
	opened  map[Number]bool // what At has given out since the sessions were last asked
}

// New returns the store that backend holds, whose files' bytes are in files.
func New(backend Backend, files *content.Store, opts Options) *Store {
	s := &Store{
		backend: backend, content: files, now: opts.Now, self: opts.Self,
		maxFileSize: cmp.Or(opts.MaxFileSize, DefaultMaxFileSize),
		changed:     make(chan struct{}), opened: map[Number]bool{},
	}
	if s.now == nil {
		s.now = time.Now
	}
	if shared, ok := backend.(Shared); ok {
		s.shared = shared
		shared.Listen(s.announce)
	}
	return s
}

// Close closes the backend, and not the content store.
func (s *Store) Close() error { return s.backend.Close() }

// Newest returns the number of the last commit.
func (s *Store) Newest(ctx context.Context) (Number, error) {
	st, err := s.state(ctx)
	return st.head, err
}

func (s *Store) state(ctx context.Context) (st state, err error) {
	err = s.view(ctx, func(t *tx) error {
		st, err = t.state()
		return err
	})
	return st, err
}
