package rowstore

import "context"

// MaxKey is the length in bytes of the longest key that a Backend is given.
const MaxKey = 1024

// Backend is an ordered map of records with transactions. It knows nothing of what they mean.
type Backend interface {
	// View runs read on one unchanging state. It may run it again after losing a connection.
	View(ctx context.Context, read func(Reader) error) error
	// Update runs decide once, with no other update under way, and then makes the writes that it
	// returns durable, all or none. Without writes it leaves the disk alone.
	Update(ctx context.Context, decide Decide) error
	Close() error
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
