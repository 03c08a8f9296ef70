package main

import (
	"context"
	"crypto/rand"
	"log"
	"net/url"
	"os"
	"strings"

	"github.com/jackc/pgx/v5"
)

const envPostgres = "VENDOFS_TEST_POSTGRES"

func (b *bench) postgres() {
	if !b.wants("postgres/whole-tree", "postgres/commit", "postgres/cold-grep", "postgres/remote-grep") {
		return
	}
	if os.Getenv(envPostgres) == "" {
		log.Printf("Postgres is not measured: %s names no server", envPostgres)
		return
	}
	tree, matches := b.tree(), b.grepMatches()
	coldGrep := func(row string, as side, d *daemon) {
		if b.wants(row) {
			s := d.mount()
			b.time(row, as, d.server, func() { expect(grep(s.place, tree.top) == matches, "grep missed lines") })
		}
	}
	measure := func(as side, env ...string) {
		s := b.newDaemon(env...).mount()
		tree.untar(s.place)
		b.timeCommit("postgres/whole-tree", as, s, tree.entries)
		coldGrep("postgres/cold-grep", as, s.daemon)
		reader := s.daemon // an embedded store has no other
		if as == postgres {
			reader = b.newDaemon(env...)
		}
		coldGrep("postgres/remote-grep", as, reader)
		reader.verify(tree)
		for i := 0; i < quickRepeats && b.wants("postgres/commit"); i++ {
			b.record("postgres/commit", as, b.oneFileCommand(s, "commit"))
		}
	}
	for range b.runs {
		b.scope(func() { measure(bolt) })
		b.scope(func() { measure(postgres, "VENDOFS_STORE="+b.newDatabase()) })
	}
}

// newDatabase returns the URL of an empty database that lasts until the scope ends.
func (b *bench) newDatabase() string {
	ctx, name := context.WithoutCancel(b.ctx), "bench_"+strings.ToLower(rand.Text())
	conn := value(pgx.Connect(ctx, os.Getenv(envPostgres)))
	b.later(func() { check(conn.Close(ctx)) })
	value(conn.Exec(ctx, "create database "+name))
	b.later(func() { value(conn.Exec(ctx, "drop database "+name+" with (force)")) })
	address := value(url.Parse(os.Getenv(envPostgres)))
	address.Path = "/" + name
	return address.String()
}
