// Package postgres keeps the records and the content of a row store in a PostgreSQL database that
// several daemons share.
//
// Updates take one lock, which ends with their transaction, so that commits become visible in
// order. Every exchange with the server has a time limit, and a server that is away gives an
// unavailable error until it is back. No error holds the URL.
package postgres

import (
	"cmp"
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"vendofs/fault"
	"vendofs/rowstore"
)

// DefaultTimeout bounds one exchange with the server, unless Options say otherwise.
const DefaultTimeout = 15 * time.Second

const (
	poolSize       = 4
	connectTimeout = 5 * time.Second
)

// Keys of advisory locks, which hold within one database.
const (
	updateLock  = "8531346571127419649"
	contentLock = "8531346571127419650" // shared by uploads, exclusive for a drop; taken before updateLock
)

// sessionSetup makes every query walk an index, however small its table was when it was planned.
// It also frees the locks of a daemon that has vanished, and overrides a default under which a
// commit that was acknowledged could be lost.
const sessionSetup = `
	SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off; SET plan_cache_mode = force_generic_plan;
	SET default_transaction_isolation = 'read committed';
	SET idle_in_transaction_session_timeout = '30s'; SET tcp_keepalives_idle = 30; SET tcp_keepalives_interval = 10;
	SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off'`

// Options configure a DB.
type Options struct {
	// Expect is the store that the database must hold. If it is zero any will do, and an empty
	// database is given a new one.
	Expect  uuid.UUID
	Timeout time.Duration // default: DefaultTimeout
}

// DB is a store in a database. It implements rowstore.Shared.
type DB struct {
	id      uuid.UUID
	config  *pgx.ConnConfig
	timeout time.Duration

	// Apart, since writers that wait for a lock must not keep its holder, or a program, from reading.
	readers, writers *pgxpool.Pool

	ctx       context.Context // ends with Close
	cancel    context.CancelFunc
	listeners sync.WaitGroup
	silent    atomic.Bool // the listener's last attempt to connect got no answer
}

// Open connects to the database at url.
func Open(ctx context.Context, url string, opts Options) (*DB, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil { // its text would quote the URL
		return nil, fault.New(fault.Invalid, "the Postgres URL is malformed, or names a file that cannot be read: "+
			"write postgres://USER:PASSWORD@HOST:PORT/DATABASE, with %%-escapes for special characters")
	}
	d := &DB{config: config.ConnConfig, timeout: cmp.Or(opts.Timeout, DefaultTimeout)}
	d.config.ConnectTimeout = cmp.Or(d.config.ConnectTimeout, min(connectTimeout, d.timeout))
	d.config.RuntimeParams["application_name"] = cmp.Or(d.config.RuntimeParams["application_name"], "vendofs")
	if err := d.prepare(ctx, opts.Expect); err != nil {
		return nil, err
	}

	config.MaxConns, config.PingTimeout, config.AfterConnect = poolSize, d.config.ConnectTimeout, d.admit
	d.ctx, d.cancel = context.WithCancel(context.WithoutCancel(ctx))
	if d.readers, err = pgxpool.NewWithConfig(d.ctx, config); err == nil {
		if d.writers, err = pgxpool.NewWithConfig(d.ctx, config.Copy()); err == nil {
			return d, nil
		}
		d.readers.Close()
	}
	d.cancel()
	return nil, explain(ctx, err)
}

// admit readies a new connection, which after a failover could lead to another store.
func (d *DB) admit(ctx context.Context, conn *pgx.Conn) error {
	return d.within(ctx, func(ctx context.Context) error {
		if _, err := conn.Exec(ctx, sessionSetup); err != nil {
			return err
		}
		_, err := identify(ctx, conn, d.id)
		return err
	})
}

// within runs one exchange with the server under the time limit, and explains its failure.
func (d *DB) within(ctx context.Context, exchange func(context.Context) error) error {
	limited, cancel := context.WithTimeout(ctx, d.timeout)
	defer cancel()
	return explain(ctx, exchange(limited))
}

// ID returns the identity that the store was given when it was created.
func (d *DB) ID() uuid.UUID { return d.id }

// Damage implements rowstore.Backend. The server looks after its own pages.
func (d *DB) Damage() rowstore.Damage { return rowstore.Damage{} }

// Close waits for the calls under way, and disconnects.
func (d *DB) Close() error {
	d.cancel()
	d.listeners.Wait()
	d.readers.Close()
	d.writers.Close()
	return nil
}
