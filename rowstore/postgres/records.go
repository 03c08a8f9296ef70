package postgres

import (
	"context"
	"slices"
	"strings"

	"vendofs/rowstore"
)

// A statement takes no more than this many keys or bytes, so that a time limit suits any job.
const (
	statementKeys  = 8192
	statementBytes = 8 << 20
)

// View implements rowstore.Backend.
func (d *DB) View(ctx context.Context, read func(rowstore.Reader) error) error {
	return d.borrow(ctx, d.readers, func(l *link) error {
		l.queue("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
		return read(l)
	})
}

// Update implements rowstore.Backend.
func (d *DB) Update(ctx context.Context, decide rowstore.Decide) error {
	return d.borrow(ctx, d.writers, func(l *link) error { return l.update(decide) })
}

// update reads at "read committed", so that it sees all that ended before it got the lock.
func (l *link) update(decide rowstore.Decide) error {
	l.queue("BEGIN")
	l.queue("SELECT pg_advisory_xact_lock(" + updateLock + ")")
	if err := l.flush(); err != nil {
		return err
	}
	l.spent = true
	writes, err := decide(l)
	if err != nil || len(writes) == 0 {
		return err
	}
	for writes = l.queueWrites(writes); len(writes) > 0; writes = l.queueWrites(writes) {
		if err := l.flush(); err != nil {
			return err
		}
	}
	l.queue("NOTIFY " + channel)
	l.queue("COMMIT")
	return l.flush()
}

// queueWrites queues as many writes as fit in a statement, and returns the rest.
func (l *link) queueWrites(writes []rowstore.Record) []rowstore.Record {
	var deleted, keys, values [][]byte
	for size := 0; len(writes) > 0 && len(deleted)+len(keys) < statementKeys && size < statementBytes; writes = writes[1:] {
		if w := writes[0]; w.Value == nil {
			deleted = append(deleted, []byte(w.Key))
		} else {
			keys, values, size = append(keys, []byte(w.Key)), append(values, w.Value), size+len(w.Value)
		}
	}
	if len(deleted) > 0 {
		l.queue("DELETE FROM vendofs.records WHERE key = ANY($1)", deleted)
	}
	if len(keys) > 0 {
		l.queue(`INSERT INTO vendofs.records SELECT * FROM unnest($1::bytea[], $2::bytea[])
			ON CONFLICT (key) DO UPDATE SET value = excluded.value`, keys, values)
	}
	return writes
}

// Get implements rowstore.Reader.
func (l *link) Get(keys []string) ([][]byte, error) {
	const sql = `SELECT k.n, r.value FROM unnest($1::bytea[]) WITH ORDINALITY k(key, n),
		LATERAL (SELECT value FROM vendofs.records WHERE key = k.key LIMIT 1) r`
	values := make([][]byte, len(keys))
	for start := 0; start < len(keys); start += statementKeys {
		var wanted [][]byte
		for _, key := range keys[start:min(start+statementKeys, len(keys))] {
			wanted = append(wanted, []byte(key))
		}
		var n int
		var value []byte
		if err := l.query([]any{&n, &value}, func() { values[start+n-1] = value }, sql, wanted); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// Scan implements rowstore.Reader.
func (l *link) Scan(ranges []rowstore.Range, order rowstore.Order) ([][]rowstore.Record, error) {
	direction, sign := "ASC", 1
	if order.Backward {
		direction, sign = "DESC", -1
	}
	sql := `SELECT s.n, r.key, r.value FROM unnest($1::bytea[], $2::bytea[]) WITH ORDINALITY s(low, high, n),
		LATERAL (SELECT key, value FROM vendofs.records WHERE key >= s.low AND key < s.high
			ORDER BY key ` + direction + ` LIMIT nullif($3::bigint, 0)) r`
	found := make([][]rowstore.Record, len(ranges))
	for start := 0; start < len(ranges); start += statementKeys {
		var lows, highs [][]byte
		for _, r := range ranges[start:min(start+statementKeys, len(ranges))] {
			lows, highs = append(lows, []byte(r.From)), append(highs, []byte(r.To))
		}
		var n int
		var key, value []byte
		visit := func() { found[start+n-1] = append(found[start+n-1], rowstore.Record{Key: string(key), Value: value}) }
		if err := l.query([]any{&n, &key, &value}, visit, sql, lows, highs, order.Limit); err != nil {
			return nil, err
		}
	}
	// They come in order, but SQL promises that only at the price of a sort on the server.
	for _, records := range found {
		slices.SortFunc(records, func(a, b rowstore.Record) int { return sign * strings.Compare(a.Key, b.Key) })
	}
	return found, nil
}
