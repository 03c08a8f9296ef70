package postgres

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
)

const (
	channel = "vendofs"

	firstRedial = 50 * time.Millisecond
	lastRedial  = time.Second
)

// Listen implements rowstore.Shared.
func (d *DB) Listen(changed func()) {
	d.listeners.Go(func() {
		for pause := firstRedial; ; pause = min(2*pause, lastRedial) {
			if d.listen(changed) {
				pause = firstRedial
			}
			select {
			case <-d.ctx.Done():
				return
			case <-time.After(pause):
			}
		}
	})
}

// listen serves one connection until it fails, and reports whether it ever worked.
func (d *DB) listen(changed func()) (worked bool) {
	var conn *pgx.Conn
	err := d.within(d.ctx, func(ctx context.Context) (err error) {
		conn, err = pgx.ConnectConfig(ctx, d.config)
		return err
	})
	if d.silent.Store(errors.Is(err, errSilent)); err != nil {
		return false
	}
	defer d.within(d.ctx, conn.Close) //nolint:errcheck // closed whatever it returns
	// Said again after each silence, which shows up a connection that died without a word.
	subscribe := func(ctx context.Context) error {
		_, err := conn.Exec(ctx, "LISTEN "+channel)
		return err
	}
	wait := func(ctx context.Context) error {
		_, err := conn.WaitForNotification(ctx)
		return err
	}
	for err = errSilent; errors.Is(err, errSilent) && d.within(d.ctx, subscribe) == nil; worked = true {
		for err = nil; err == nil; err = d.within(d.ctx, wait) {
			changed()
		}
	}
	return worked
}
