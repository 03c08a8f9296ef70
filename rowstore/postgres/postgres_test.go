//go:build postgres

package postgres_test

import (
	"errors"
	"net/url"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"

	"vendofs/content"
	"vendofs/fault"
	"vendofs/mounts"
	"vendofs/rowstore"
	"vendofs/rowstore/bolt"
	"vendofs/rowstore/conformance"
	"vendofs/rowstore/postgres"
	"vendofs/rowstore/postgres/pgtest"
)

type tree = conformance.Tree

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func second[T any](_ T, err error) error { return err }

func open(t *testing.T, url string) *postgres.DB {
	return must(postgres.Open(t.Context(), url, postgres.Options{}))
}

// daemon returns a store with a cache of its own.
func daemon(t *testing.T, url string) *conformance.World {
	w := conformance.NewWorld(t, open(t, url))
	w.Publish()
	return w
}

func TestPostgresConformance(t *testing.T) {
	url := pgtest.NewDatabase(t)
	conformance.Run(t, func(t *testing.T) rowstore.Backend {
		pgtest.Exec(t, url, "DROP SCHEMA IF EXISTS vendofs CASCADE")
		return open(t, url)
	})
}

func TestPostgresCreatesOneStoreForDaemonsThatStartTogether(t *testing.T) {
	url := pgtest.NewDatabase(t)
	var ids [4]uuid.UUID
	var group errgroup.Group
	for i := range ids {
		group.Go(func() error {
			db, err := postgres.Open(t.Context(), url, postgres.Options{})
			if err != nil {
				return err
			}
			ids[i] = db.ID()
			return db.Close()
		})
	}
	if err := group.Wait(); err != nil || ids != [4]uuid.UUID{ids[0], ids[0], ids[0], ids[0]} {
		t.Fatalf("got the stores %v, %v", ids, err)
	}
}

func TestPostgresRefusesAnotherStoreOrSchema(t *testing.T) {
	ours, other := pgtest.NewDatabase(t), pgtest.NewDatabase(t)
	w := daemon(t, ours)
	expect := postgres.Options{Expect: w.Backend.(*postgres.DB).ID()}
	w.Must(must(postgres.Open(t.Context(), ours, expect)).Close())
	w.Equal(errors.Is(second(postgres.Open(t.Context(), other, expect)), postgres.ErrOtherStore), true)
	pgtest.Exec(t, other, "CREATE SCHEMA vendofs") // fails unless the refusal left it untouched
	w.Must(open(t, other).Close())
	w.Equal(errors.Is(second(postgres.Open(t.Context(), other, expect)), postgres.ErrOtherStore), true)

	pgtest.Exec(t, other, "UPDATE vendofs.store SET version = 2")
	w.Fails(second(postgres.Open(t.Context(), other, postgres.Options{})), fault.Invalid, "version 2", "upgrade")

	w.Damaged()
	pgtest.Exec(t, ours, `UPDATE vendofs.store SET id = gen_random_uuid();
		SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()`)
	w.Equal(errors.Is(second(w.Store.Newest(t.Context())), postgres.ErrOtherStore), true)
}

func TestPostgresErrorsHoldNoPartOfTheURL(t *testing.T) {
	good := must(url.Parse(pgtest.NewDatabase(t)))
	with := func(change func(*url.URL)) string {
		u := *good
		change(&u)
		return u.String()
	}
	for address, want := range map[string]string{
		with(func(u *url.URL) { u.User = url.UserPassword("secret", "secret") }): "refused the login",
		with(func(u *url.URL) { u.Path = "/secret" }):                            "no database",
		with(func(u *url.URL) { u.RawQuery = "sslmode=require" }):                "sslmode",
		with(func(u *url.URL) { u.RawQuery = "sslmode=secret" }):                 "malformed",
		"postgres://user:sec%zzret@" + good.Host:                                 "malformed",
	} {
		_, err := postgres.Open(t.Context(), address, postgres.Options{})
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		password, _ := good.User.Password()
		for ; err != nil; err = errors.Unwrap(err) {
			for _, part := range []string{"secret", "zzret", password, good.Hostname(), good.Path[1:]} {
				if strings.Contains(err.Error(), part) {
					t.Errorf("%q gives away %q", err, part)
				}
			}
		}
	}
}

// large returns a text of many different chunks.
func large(seed string, chunks int) string {
	var text strings.Builder
	for i := range chunks {
		text.WriteString(seed + strconv.Itoa(i) + strings.Repeat(".", content.ChunkSize-len(seed)-len(strconv.Itoa(i))))
	}
	return text.String()
}

func TestPostgresCarriesContentToOtherDaemons(t *testing.T) {
	url := pgtest.NewDatabase(t)
	here, there := daemon(t, url), daemon(t, url)
	files := tree{"/user/empty": "", "/user/small": "small", "/user/zeros": strings.Repeat("\x00", content.ChunkSize+1)}
	for _, name := range []string{"a", "b", "c"} { // more than one statement takes
		files["/user/"+name] = large(name, 4)
	}
	here.Member("ann").Commit(files)
	for path, text := range there.Member("ann").Tree() {
		there.Equal(text == files[path], true)
		delete(files, path)
	}
	there.Equal(len(files), 0)
}

func pieces(w *conformance.World) int {
	return len(must(w.Backend.(*postgres.DB).Pieces(w.Context())))
}

func TestPostgresUploadsNothingForARefusedCommit(t *testing.T) {
	w := daemon(t, pgtest.NewDatabase(t))
	eve := w.Member("eve")
	w.Fails(second(eve.Send(eve.Request(tree{"/orgs/other/a": "1"}))), fault.NotFound)
	w.Equal(pieces(w), 0)
}

func TestPostgresCheckReadsPastTheCache(t *testing.T) {
	url := pgtest.NewDatabase(t)
	w := daemon(t, url)
	w.Member("ann").Commit(tree{"/user/hurt": "hurt", "/user/lost": "lost", "/user/sound": "sound"})
	pgtest.Exec(t, url, "UPDATE vendofs.pieces SET data = 'HURT' WHERE data = 'hurt'; DELETE FROM vendofs.pieces WHERE data = 'lost'")
	w.Damaged()
	var blamed []string
	for _, err := range w.Store.Check(t.Context()) {
		w.Fails(err, fault.Corrupt)
		blamed = append(blamed, fault.PathOf(err))
	}
	w.Equal(blamed, []string{"/user/hurt", "/user/lost"})
}

func TestPostgresTakesACopyWithItsHistory(t *testing.T) {
	old := conformance.NewWorld(t, must(bolt.Open(filepath.Join(t.TempDir(), "rows.db"))))
	ann, eve := old.Member("ann"), old.Member("eve")
	ann.Edit("/orgs/o/a", 1, 3)
	ann.Commit(tree{"/user/large": large("x", 2)})
	grants := must(old.Store.Grant(t.Context(), "host", "/orgs/o/apps/web", mounts.Grant{Principal: "user:ann", Level: mounts.Editor}))
	old.Must(old.Store.Expel(t.Context(), "o", "eve"))

	url := pgtest.NewDatabase(t)
	db := open(t, url)
	defer db.Close()
	copied := must(old.Store.CopyTo(t.Context(), db))
	old.Equal(copied, rowstore.Copied{Head: 5, Fingerprint: must(old.Store.Fingerprint(t.Context()))})
	old.Fails(second(old.Store.CopyTo(t.Context(), db)), fault.Exists)

	w := daemon(t, url)
	w.Equal(w.Trim(1), 0)
	w.Equal(w.Member("ann").Tree(), old.Member("ann").Tree())
	w.Equal(must(w.Store.Log(t.Context(), ann.Caller, "", 0)), must(old.Store.Log(t.Context(), ann.Caller, "", 0)))
	w.Equal(string(must(w.Files.ReadAll(must(w.Store.Show(t.Context(), ann.Caller, "/orgs/o/a", 1)).Content))), "1")
	w.Equal(must(w.Store.Grants(t.Context(), "/orgs/o/apps/web")), grants)
	w.Equal(len(must(w.Store.Head(t.Context(), eve.Caller)).Rights.Orgs), 0)

	must(old.Store.Revoke(t.Context(), "/orgs/o/apps/web", "user:ann"))
	old.Equal(must(old.Store.Fingerprint(t.Context())) == copied.Fingerprint, false)
}
