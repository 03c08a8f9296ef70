package postgres

import (
	"context"
	"errors"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"

	"vendofs/fault"
)

// schemaVersion numbers the tables, and the layout of the records in them.
const schemaVersion = 1

// Pieces are not compressed: the server's own method is slower than the network.
const schema = `
	CREATE SCHEMA IF NOT EXISTS vendofs;
	CREATE TABLE vendofs.store (version integer NOT NULL, id uuid NOT NULL);
	CREATE TABLE vendofs.records (key bytea PRIMARY KEY, value bytea NOT NULL);
	CREATE TABLE vendofs.pieces (hash bytea PRIMARY KEY, data bytea NOT NULL);
	ALTER TABLE vendofs.pieces ALTER data SET STORAGE EXTERNAL`

// ErrOtherStore is in the chain of the error for a database that does not hold the expected store.
var ErrOtherStore = errors.New("the database does not hold the expected workspace")

// prepare learns the store's identity, after creating it if none is expected and none is there.
func (d *DB) prepare(ctx context.Context, expect uuid.UUID) error {
	return d.within(ctx, func(ctx context.Context) error {
		conn, err := pgx.ConnectConfig(ctx, d.config)
		if err != nil {
			return err
		}
		defer conn.Close(ctx)
		if d.id, err = identify(ctx, conn, expect); expect != uuid.Nil || !errors.Is(err, ErrOtherStore) {
			return err
		}
		// Daemons may start together. The lock ends with the connection.
		if _, err := conn.Exec(ctx, "SELECT pg_advisory_lock("+contentLock+")"); err != nil {
			return err
		}
		if d.id, err = identify(ctx, conn, expect); !errors.Is(err, ErrOtherStore) {
			return err
		}
		d.id = uuid.New()
		return pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
			if _, err := tx.Exec(ctx, schema); err != nil {
				return err
			}
			_, err := tx.Exec(ctx, "INSERT INTO vendofs.store VALUES ($1, $2)", schemaVersion, d.id)
			return err
		})
	})
}

func identify(ctx context.Context, conn *pgx.Conn, expect uuid.UUID) (id uuid.UUID, err error) {
	// Asked first, so that the server's log gets no error for a database that is merely new.
	var there bool
	const find = "SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = 'vendofs' AND tablename = 'store')"
	if err := conn.QueryRow(ctx, find, pgx.QueryExecModeExec).Scan(&there); err != nil {
		return uuid.Nil, err
	}
	var version int
	if there {
		err = conn.QueryRow(ctx, "SELECT version, id FROM vendofs.store", pgx.QueryExecModeExec).Scan(&version, &id)
	}
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		err = fault.New(fault.Corrupt, "the table vendofs.store in the database is empty")
	case err != nil:
	case !there || expect != uuid.Nil && id != expect:
		err = &fault.Error{Kind: fault.Invalid, Err: ErrOtherStore}
	case version != schemaVersion:
		err = fault.New(fault.Invalid, "the database has schema version %d, and this vendofs knows version %d: upgrade vendofs", version, schemaVersion)
	}
	return id, err
}
