package postgres

import (
	"context"
	"slices"

	"vendofs/content"
	"vendofs/rowstore"
)

const (
	// dropPatience is how long a drop waits for uploads to end. New ones wait behind it.
	dropPatience = "2s"
	fetchKeys    = 1024
)

func raw(hashes []content.Hash) [][]byte {
	keys := make([][]byte, len(hashes))
	for i := range hashes {
		keys[i] = hashes[i][:]
	}
	return keys
}

func hashOf(key []byte) (h content.Hash) {
	copy(h[:], key)
	return h
}

// Upload implements rowstore.Shared. It uses one connection, so that the update cannot outlive the
// lock that keeps the pieces.
func (d *DB) Upload(ctx context.Context, pieces []content.Hash, read func(content.Hash) ([]byte, error), decide rowstore.Decide) error {
	return d.borrow(ctx, d.writers, func(l *link) error {
		l.locked = true
		l.queue("SELECT pg_advisory_lock_shared(" + contentLock + ")")
		for some := range slices.Chunk(pieces, statementKeys) {
			if err := l.upload(some, read); err != nil {
				return err
			}
		}
		return l.update(decide)
	})
}

// upload inserts in the order of hashes, so that two uploads of the same pieces cannot deadlock.
func (l *link) upload(pieces []content.Hash, read func(content.Hash) ([]byte, error)) error {
	var missing []content.Hash
	var key []byte
	err := l.query([]any{&key}, func() { missing = append(missing, hashOf(key)) }, `SELECT h FROM unnest($1::bytea[]) h
		WHERE (SELECT true FROM vendofs.pieces WHERE hash = h) IS NULL ORDER BY h`, raw(pieces))
	for len(missing) > 0 && err == nil {
		var data [][]byte
		for size := 0; len(data) < len(missing) && size < statementBytes; {
			piece, err := read(missing[len(data)])
			if err != nil {
				return err
			}
			data, size = append(data, piece), size+len(piece)
		}
		// The log is written in order, so the sync of the update that follows covers these too.
		l.queue("BEGIN")
		l.queue("SET LOCAL synchronous_commit = off")
		l.queue("INSERT INTO vendofs.pieces SELECT * FROM unnest($1::bytea[], $2::bytea[]) ON CONFLICT DO NOTHING", raw(missing[:len(data)]), data)
		l.queue("COMMIT")
		if missing = missing[len(data):]; len(missing) > 0 {
			err = l.flush()
		}
	}
	return err
}

// Fetch implements content.Remote.
func (d *DB) Fetch(ctx context.Context, hashes []content.Hash, found func(content.Hash, []byte) error) error {
	// A statement ends once it has given enough bytes, and the next goes on from there.
	const sql = `SELECT n, data FROM (
			SELECT k.n, p.data, sum(length(p.data)) OVER (ORDER BY k.n) - length(p.data) AS before
			FROM unnest($1::bytea[]) WITH ORDINALITY k(hash, n), LATERAL (SELECT data FROM vendofs.pieces WHERE hash = k.hash LIMIT 1) p
		) t WHERE before < $2`
	for len(hashes) > 0 {
		some := hashes[:min(len(hashes), fetchKeys)]
		pieces := make([][]byte, len(some))
		var size, last int
		err := d.borrow(ctx, d.readers, func(l *link) error {
			var n int
			var data []byte
			size, last = 0, 0
			return l.query([]any{&n, &data}, func() { pieces[n-1], size, last = data, size+len(data), max(last, n) }, sql, raw(some), statementBytes)
		})
		for i := 0; i < len(some) && err == nil; i++ {
			if pieces[i] != nil {
				err = found(some[i], pieces[i])
			}
		}
		if err != nil {
			return err
		}
		if size < statementBytes {
			last = len(some)
		}
		hashes = hashes[last:]
	}
	return nil
}

// Pieces implements rowstore.Shared.
func (d *DB) Pieces(ctx context.Context) (map[content.Hash]int64, error) {
	const sql = "SELECT hash, length(data) FROM vendofs.pieces WHERE hash > $1 ORDER BY hash LIMIT $2"
	sizes := map[content.Hash]int64{}
	key := []byte{}
	var size int64
	for known := -1; len(sizes) > known; {
		known = len(sizes)
		err := d.borrow(ctx, d.readers, func(l *link) error {
			return l.query([]any{&key, &size}, func() { sizes[hashOf(key)] = size }, sql, key, statementKeys)
		})
		if err != nil {
			return nil, err
		}
	}
	return sizes, nil
}

// Drop implements rowstore.Shared. Updates without content go on meanwhile, so choose gets one
// state to read, taken once the lock is held.
func (d *DB) Drop(ctx context.Context, choose func(rowstore.Reader) ([]content.Hash, error)) error {
	return d.borrow(ctx, d.writers, func(l *link) error {
		l.locked = true
		l.queue("BEGIN")
		l.queue("SET LOCAL lock_timeout = '" + dropPatience + "'")
		l.queue("SELECT pg_advisory_lock(" + contentLock + ")")
		l.queue("COMMIT")
		l.queue("BEGIN ISOLATION LEVEL REPEATABLE READ")
		if err := l.flush(); err != nil {
			return err
		}
		l.spent = true
		pieces, err := choose(l)
		if err != nil {
			return err
		}
		l.queue("DELETE FROM vendofs.pieces WHERE hash = ANY($1)", raw(pieces))
		l.queue("COMMIT")
		return l.flush()
	})
}
