package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// link is a connection on loan from a pool.
type link struct {
	db      *DB
	ctx     context.Context
	conn    *pgxpool.Conn
	pending *pgx.Batch // sent ahead of the next query, in the same round trip
	spent   bool       // it has done something that must not be done twice
	locked  bool       // it may hold the content lock, which outlasts a transaction
}

// borrow runs use on a connection, and once more on a new one if the first had died in the pool.
func (d *DB) borrow(ctx context.Context, pool *pgxpool.Pool, use func(*link) error) error {
	if d.silent.Load() { // a mount serves most requests in turn, so each wait would hold up all its programs
		return errUnreachable(errSilent)
	}
	for first := true; ; first = false {
		l := &link{db: d, ctx: ctx, pending: &pgx.Batch{}}
		err := d.within(ctx, func(ctx context.Context) (err error) {
			l.conn, err = pool.Acquire(ctx)
			return err
		})
		if err != nil {
			return err
		}
		if err := l.run(use); !first || l.spent || !worthRetrying(err) {
			return err
		}
		pool.Reset()
	}
}

func (l *link) run(use func(*link) error) error {
	defer l.release()
	return use(l)
}

// release ends the link's transaction and lock, or else its connection.
func (l *link) release() {
	defer l.conn.Release()
	conn := l.conn.Conn()
	if conn.IsClosed() {
		return
	}
	l.pending = &pgx.Batch{}
	if conn.PgConn().TxStatus() != 'I' {
		l.queue("ROLLBACK")
		if l.flush() != nil {
			_ = conn.PgConn().Conn().Close() // the pool drops a connection that is in a transaction
			return
		}
	}
	if l.locked {
		if l.queue("SELECT pg_advisory_unlock_all()"); l.flush() != nil {
			_ = l.db.within(l.ctx, conn.Close) // closed whatever it returns
		}
	}
}

func (l *link) queue(sql string, args ...any) { l.pending.Queue(sql, args...) }

// flush sends what is queued, and waits for the answers.
func (l *link) flush() error {
	batch := l.pending
	l.pending = &pgx.Batch{}
	return l.db.within(l.ctx, func(ctx context.Context) error { return l.conn.SendBatch(ctx, batch).Close() })
}

// query scans each row of the answer into the same destinations, and calls visit.
func (l *link) query(into []any, visit func(), sql string, args ...any) error {
	l.pending.Queue(sql, args...).Query(func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, into, func() error {
			visit()
			return nil
		})
		return err
	})
	return l.flush()
}
