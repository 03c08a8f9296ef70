package rowstore

import (
	"context"

	"vendofs/content"
)

// MaxKey is the length in bytes of the longest key that a Backend is given.
const MaxKey = 1024

// Backend is an ordered map of records with transactions. It knows nothing of what they mean.
type Backend interface {
	// View runs read on one unchanging state. It may run it again after losing a connection.
	View(ctx context.Context, read func(Reader) error) error
	// Update runs decide once, with no other update under way, and then makes the writes that it
	// returns durable, all or none. Without writes it leaves the disk alone.
	Update(ctx context.Context, decide Decide) error
	// Damage returns what the backend knows to be wrong with its own structure.
	Damage() Damage
	Close() error
}

// Damage is zero for a sound Backend.
type Damage struct {
	// Lost is where records may be missing, in order. A read that would have to know gives a corrupt error.
	Lost []Range
	// Err says what is damaged.
	Err error
}

// Shared is a Backend that several daemons use at once. It holds the committed content too, and
// their content stores are caches of it.
type Shared interface {
	Backend
	content.Remote
	// Upload stores those of the pieces that it lacks, and then runs an Update. No Drop falls between.
	Upload(ctx context.Context, pieces []content.Hash, read func(content.Hash) ([]byte, error), decide Decide) error
	// Pieces returns the length of every piece.
	Pieces(ctx context.Context) (map[content.Hash]int64, error)
	// Drop deletes the pieces that choose returns, with no Upload under way. If those do not end
	// soon, it gives up with a busy error.
	Drop(ctx context.Context, choose func(Reader) ([]content.Hash, error)) error
	// Listen calls changed, from now until Close, after any daemon's update, and whenever it may
	// have missed one.
	Listen(changed func())
}

// Decide reads the present state, and returns writes sorted by key, with no key twice.
type Decide func(Reader) ([]Record, error)

// Reader reads inside a transaction. Each call is a batch, so that a server answers it in one
// round trip. Values must not be changed, and are valid until the transaction ends.
type Reader interface {
	// Get returns a value for each key, nil where there is none.
	Get(keys []string) ([][]byte, error)
	// Scan returns the records in each range.
	Scan(ranges []Range, order Order) ([][]Record, error)
}

// Record is a key with its value. As a write, a nil Value deletes the key.
type Record struct {
	Key   string
	Value []byte
}

// Range is the keys from From up to, and not including, To.
type Range struct{ From, To string }

// Order says from which end a scan reads each range, and how far.
type Order struct {
	Backward bool
	Limit    int // 0 for all
}
