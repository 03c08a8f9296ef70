//go:build postgres

package integration

import (
	"fmt"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"vendofs/control"
	"vendofs/rowstore/postgres/pgtest"
)

// pgMachine is a daemon of its own on the database at a URL.
func pgMachine(t *testing.T, database string, env ...string) *Workspace {
	t.Helper()
	return New(t, Env(append(env, "VENDOFS_STORE="+database)...))
}

func pgMount(w *Workspace, name string) *Session {
	return w.Mount(name, "--user", "ann", "--org", "acme")
}

func pgInfo(w *Workspace) control.DaemonInfo {
	return JSON[control.DaemonInfo](w.Must("daemon", "status", "--json"))
}

func pgPeers(w *Workspace) []control.Peer {
	return JSON[control.PeerList](w.Must("store", "daemons", "--json")).Daemons
}

func pgCollect(w *Workspace) control.GCResult { return JSON[control.GCResult](w.Must("gc", "--json")) }

func pgEqual[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// pgEdit commits a file once for each number, with that number as its bytes.
func pgEdit(s *Session, path string, first, last int) {
	for n := first; n <= last; n++ {
		s.Write(path, strconv.Itoa(n))
		s.Commit()
	}
}

func TestPostgresSharesCommitsConflictsAndGrants(t *testing.T) {
	t.Parallel()
	database := pgtest.NewDatabase(t)
	one, two := pgMachine(t, database), pgMachine(t, database)
	a := pgMount(one, "a")
	a.Sh(`cd orgs/acme; mkdir -p d/e; head -c 5500000 /dev/urandom > d/large; truncate -s 9M d/sparse; ln -s large d/link; seq 9 > d/e/text`)
	a.Commit()
	b := pgMount(two, "b")
	SameTree(t, a.Path("orgs/acme"), b.Path("orgs/acme"))

	a.Sh(`sed -i 1s/.*/first/ orgs/acme/d/e/text`)
	a.Commit()
	b.Sh(`sed -i 9s/.*/last/ orgs/acme/d/e/text; echo more >> orgs/acme/d/large`)
	pgEqual(t, "behind", b.Status().Behind, 1)
	b.Run("commit").Want(3, "d/e/text")
	b.Commit("--merge")
	a.Must("refresh")
	pgEqual(t, "merged", a.Sh(`sed -n '1p;9p' orgs/acme/d/e/text`), "first\nlast\n")
	SameTree(t, a.Path("orgs/acme"), b.Path("orgs/acme"))

	b.Write("orgs/acme/late", "x")
	one.Must("access", "expel", "acme", "ann")
	b.Run("commit").Want(4)
}

func TestPostgresCommitsAndReadsInBatches(t *testing.T) {
	t.Parallel()
	const files = 1200
	network := pgtest.NewNetwork(t, pgtest.NewDatabase(t))
	few := func(what string, work func()) {
		t.Helper()
		before := network.RoundTrips.Load()
		work()
		trips := network.RoundTrips.Load() - before
		if t.Logf("%s: %d round trips", what, trips); trips == 0 || trips > files/10 {
			t.Errorf("%s took %d round trips for %d files", what, trips, files)
		}
	}
	a := pgMount(pgMachine(t, network.URL), "a")
	a.Sh(`cd user; mkdir d0 d1; for n in $(seq $1); do echo $n > d$((n % 2))/$n; done`, strconv.Itoa(files))
	few("a commit", func() { a.Commit() })

	b := pgMount(pgMachine(t, network.URL), "b")
	few("a cold read in no order", func() {
		pgEqual(t, "files read", b.Sh(`find user -type f | shuf | xargs cat | sort -u | wc -l`), fmt.Sprintln(files))
	})
	c := pgMount(pgMachine(t, network.URL), "c")
	c.Sh(`for f in user/d?/*; do echo more >> $f; done`)
	few("a commit that appends to files never read", func() { c.Commit() })
	pgEqual(t, "appended", c.Read("user/d1/7"), "7\nmore\n")
}

func TestPostgresCacheStaysBoundedAndKeepsStagedWork(t *testing.T) {
	t.Parallel()
	database := pgtest.NewDatabase(t)
	one, two := pgMachine(t, database, "VENDOFS_CACHE_SIZE=4MiB"), pgMachine(t, database, "VENDOFS_CACHE_SIZE=4MiB")
	shrinks := func(w *Workspace) {
		t.Helper()
		Eventually(t, "a cache within its size", func() bool { return pgInfo(w).Content < 8<<20 })
	}
	one.Sh(`mkdir plain; for n in $(seq 12); do head -c 2000000 /dev/urandom > plain/$n; done; head -c 1500000 /dev/urandom > staged`)
	a := pgMount(one, "a")
	a.Sh(`cp -r "$1" user`, one.Path("plain"))
	a.Commit()
	shrinks(one)

	b := pgMount(two, "b")
	b.Sh(`cp "$1" user`, one.Path("staged"))
	b.Must("checkpoint")
	SameTree(t, one.Path("plain"), b.Path("user/plain"))
	shrinks(two)
	two.RestartDaemon()
	b = pgMount(two, "b")
	b.Sh(`cmp "$1" user/staged`, one.Path("staged"))
	SameTree(t, one.Path("plain"), b.Path("user/plain"))
}

func TestPostgresRetentionSparesOtherDaemons(t *testing.T) {
	t.Parallel()
	database := pgtest.NewDatabase(t)
	busy, away := pgMachine(t, database, "VENDOFS_KEEP_REVISIONS=1"), pgMachine(t, database)
	a := pgMount(busy, "a")
	pgEdit(a, "user/f", 1, 1)
	pgMount(away, "b")
	id := func() string {
		peers := pgPeers(away)
		return peers[slices.IndexFunc(peers, func(p control.Peer) bool { return p.Self })].ID
	}()
	away.Run("store", "forget", id).Want(1, "is this one")

	away.KillDaemon()
	pgEdit(a, "user/f", 2, 4)
	pgEqual(t, "revisions removed, with a daemon that may have moved anywhere", pgCollect(busy).Revisions, 0)
	away.StartDaemon()
	away.StopDaemon()
	pgEdit(a, "user/f", 5, 6)
	pgEqual(t, "revisions removed, with a daemon at rest", pgCollect(busy).Revisions, 4)
	pgEqual(t, "the old base", pgMount(away, "b").Read("user/f"), "1")

	away.KillDaemon()
	away.NoCheck()
	busy.Run("store", "forget", "nonsense").Want(2, "store daemons")
	busy.Must("store", "forget", id)
	busy.Run("store", "forget", id).Want(4, "no daemon")
	pgEqual(t, "revisions removed, with a daemon forgotten", pgCollect(busy).Revisions, 1)

	passing := pgMachine(t, database)
	pgEqual(t, "daemons", len(pgPeers(passing)), 2)
	passing.StopDaemon()
	pgEqual(t, "daemons, after one without sessions has stopped", len(pgPeers(busy)), 1)
}

// Neither the checkpoint nor the revert has fetched the bytes that it names.
func TestPostgresKeepsContentThatOnlyAnotherDaemonNames(t *testing.T) {
	t.Parallel()
	database := pgtest.NewDatabase(t)
	busy, other := pgMachine(t, database, "VENDOFS_KEEP_REVISIONS=1"), pgMachine(t, database)
	a := pgMount(busy, "a")
	pgEdit(a, "user/rewound", 1, 1)
	b := pgMount(other, "b")
	checkpoint := JSON[control.CheckpointInfo](b.Must("checkpoint", "--json"))
	pgEdit(b, "user/rewound", 2, 2)
	a.Must("refresh")
	pgEdit(a, "user/reverted", 3, 4)
	b.Must("refresh")
	pgCollect(other)

	b.Must("revert", "4")
	pgEqual(t, "revisions removed", pgCollect(busy).Revisions, 1)
	pgCollect(other)
	pgEqual(t, "revisions removed later", pgCollect(busy).Revisions, 1)
	pgEqual(t, "reverted", b.Read("user/reverted"), "3")
	b.Must("rewind", checkpoint.ID)
	pgEqual(t, "rewound", b.Read("user/rewound"), "1")
}

func TestPostgresTakesOverAnEmbeddedStore(t *testing.T) {
	t.Parallel()
	stale, database := pgtest.NewDatabase(t), pgtest.NewDatabase(t)
	w := New(t)
	refused := func(store, why string) {
		t.Helper()
		w.StopDaemon()
		w.WithEnv("VENDOFS_STORE="+store).Run("sessions").Want(2, why)
		w.StartDaemon()
	}
	pgEdit(pgMount(w, "a"), "user/f", 1, 2)
	w.Run("store", "daemons").Want(2, "embedded")
	w.Run("store", "copy", "mysql://x").Want(2, "postgres://")
	refused(database, "vendofs store copy")
	w.Must("store", "copy", stale)
	a := pgMount(w, "a")
	pgEdit(a, "user/f", 3, 3)
	a.Write("user/staged", "not yet")
	refused(stale, "has changed since it was copied")
	w.Run("store", "copy", stale).Want(1, "already holds a workspace")
	w.WithStdin(database+"\n").Run("store", "copy", "-").Want(0, "up to commit 3")
	refused(stale, "another store")

	w.Setenv("VENDOFS_STORE", database)
	w.RestartDaemon()
	pgEqual(t, "store", pgInfo(w).Store, "postgres")
	pgMount(w, "a").Commit()
	b := pgMount(pgMachine(t, database), "b")
	pgEqual(t, "files", b.Sh(`cat user/f user/staged`), "3not yet")
	pgEqual(t, "history", b.Must("show", "user/f", "--rev", "1").Stdout, "1")

	w.Run("store", "copy", stale).Want(2, "pg_dump")
	refused("embedded", "set VENDOFS_STORE to its URL")
	refused(stale, "another store")
	refused(pgtest.NewDatabase(t), "another store")
}

func TestPostgresBackupAndDumpRestoreEverything(t *testing.T) {
	t.Parallel()
	database, restored := pgtest.NewDatabase(t), pgtest.NewDatabase(t)
	w := pgMachine(t, database)
	pgEdit(pgMount(pgMachine(t, database), "other"), "user/committed", 1, 1)
	pgMount(w, "a").Write("user/staged", "2")
	w.Run("backup", "copy").Want(0, "pg_dump")
	w.Sh(`pg_dump --format=custom --file=dump "$1"; pg_restore --dbname="$2" dump`, database, restored)

	again := New(t, HomeAt(w.Path("copy")), Env("VENDOFS_STORE="+restored))
	a := pgMount(again, "a")
	pgEqual(t, "files", a.Sh(`cat user/committed user/staged`), "12")
	pgEqual(t, "the next commit", a.Commit().Commit, 2)
	pgEqual(t, "daemons, the restored one among them", len(pgPeers(again)), 3)
	again.Must("unmount", a.Dir)
	again.StopDaemon()
	again.Must("gc", "--compact")
}

func TestPostgresURLStaysSecret(t *testing.T) {
	t.Parallel()
	database := pgtest.NewDatabase(t)
	address, err := url.Parse(database)
	if err != nil {
		t.Fatal(err)
	}
	password, _ := address.User.Password()
	secret := func(where, text string) {
		t.Helper()
		if strings.Contains(text, password) || strings.Contains(text, address.Path[1:]) {
			t.Errorf("the URL shows in %s:\n%s", where, text)
		}
	}
	w := New(t)
	for _, wrong := range []string{
		strings.Replace(database, password, password+"x", 1), strings.Replace(database, "?", "x?", 1), database + "&connect_timeout=soon",
	} {
		for _, r := range []Result{w.WithEnv("VENDOFS_STORE=" + wrong).Run("sessions"), w.Run("store", "copy", wrong)} {
			if secret("an error", r.Stdout+r.Stderr); r.Code == 0 || !strings.Contains(r.Stderr, "Postgres") {
				t.Errorf("a wrong URL gave %v", r)
			}
		}
		w.StopDaemon()
	}

	w.Setenv("VENDOFS_STORE", database)
	a := pgMount(w, "a")
	pgEdit(a, "user/f", 1, 1)
	secret("a status", w.Sh(`vendofs daemon status; vendofs daemon status --json; vendofs daemon metrics; vendofs store daemons`))
	secret("the data directory", w.Sh(`find "$VENDOFS_HOME" -type f -exec cat {} +`))

	w.must(os.WriteFile(w.Path(w.Home, "settings"), []byte("VENDOFS_STORE="+database), 0o600))
	inside := w.Must("run", "-s", "boxed", "--", "sh", "-c",
		`env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline "$0/settings"; vendofs store daemons; vendofs status`, w.Home)
	if secret("a sandbox", inside.Stdout+inside.Stderr); !strings.Contains(inside.Stdout, "VENDOFS_SOCKET=") {
		t.Errorf("the sandbox did not show its environment: %v", inside)
	}
}

func TestPostgresExamples(t *testing.T) {
	t.Parallel()
	New(t, Env("URL="+pgtest.NewDatabase(t))).RunExamples("docs/postgres.md", "postgres")
}
