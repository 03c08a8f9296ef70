//go:build postgres

package integration

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"vendofs/control"
	"vendofs/rowstore/postgres/pgtest"
)

// The tests that kill the server, which all tests share, are not parallel.

// pgRacer increments a counter that all racers share.
type pgRacer struct {
	*Session
	ctx    context.Context
	client *control.Client
	landed atomic.Int64
}

// stage writes the next number to two files, and to a receipt that no other attempt writes.
func (r *pgRacer) stage() error {
	if _, err := control.Discard.Call(r.ctx, r.client, control.DiscardRequest{All: true}); err != nil {
		return err
	}
	if _, err := control.Refresh.Call(r.ctx, r.client, control.None{}); err != nil {
		return err
	}
	data, err := os.ReadFile(r.Path("orgs/acme/counter"))
	if err != nil {
		return err
	}
	number, _, _ := strings.Cut(string(data), " ")
	n, err := strconv.Atoi(number)
	if err != nil {
		return err
	}
	signed := fmt.Append(nil, n+1, " ", r.Name, "\n")
	for _, name := range []string{"counter", "mirror", fmt.Sprintf("receipts/%s-%d", r.Name, r.landed.Load())} {
		if err := os.WriteFile(r.Path("orgs/acme", name), signed, 0o644); err != nil {
			return err
		}
	}
	return nil
}

// attempt commits until it learns the outcome, and returns the failures on the way.
func (r *pgRacer) attempt() (failures []error) {
	const pause = 20 * time.Millisecond
	if err := r.stage(); err != nil {
		time.Sleep(pause)
		return []error{err}
	}
	for ; r.ctx.Err() == nil; time.Sleep(pause) {
		result, err := control.Commit.Call(r.ctx, r.client, control.CommitRequest{})
		if err == nil {
			if result.Status == control.OK {
				r.landed.Add(1)
			}
			break
		}
		failures = append(failures, err)
	}
	return failures
}

func TestPostgresKilledUnderThreeDaemonsLosesNoUpdate(t *testing.T) {
	const kills, between = 4, 3 // increments by each racer
	database := pgtest.NewDatabase(t)
	var racers []*pgRacer
	for _, name := range []string{"a", "b", "c"} {
		w := pgMachine(t, database, "VENDOFS_KEEP_REVISIONS=1")
		s := pgMount(w, name)
		if racers == nil {
			s.Sh(`cd orgs/acme; echo "0 nobody" | tee counter > mirror; mkdir receipts`)
			s.Commit()
		}
		racers = append(racers, &pgRacer{Session: s, ctx: w.Context(), client: s.Client()})
	}

	var running sync.WaitGroup
	var done atomic.Bool
	var outages atomic.Int64
	finish := func() {
		done.Store(true)
		running.Wait()
	}
	t.Cleanup(finish) // after the server is back, if the test fails while it is down
	for _, r := range racers {
		running.Go(func() {
			for round := 1; !done.Load() && r.ctx.Err() == nil; round++ {
				failures := r.attempt()
				if round%5 == 0 {
					if _, err := control.GC.Call(r.ctx, r.client, control.None{}); err != nil {
						failures = append(failures, err)
					}
				}
				for _, err := range failures {
					if outages.Add(1); !errors.Is(err, syscall.EIO) && !strings.Contains(err.Error(), "Postgres") {
						t.Errorf("racer %s: %v", r.Name, err)
					}
				}
			}
		})
	}
	progress := func() {
		for _, r := range racers {
			goal := r.landed.Load() + between
			Eventually(t, "increments by racer "+r.Name, func() bool { return r.landed.Load() >= goal })
		}
	}
	for range kills {
		progress()
		pgtest.Kill(t)
		pgtest.Start(t)
	}
	progress()
	finish()

	var total int
	for _, r := range racers {
		total += int(r.landed.Load())
	}
	if t.Logf("%d increments, and %d calls that met an outage", total, outages.Load()); outages.Load() == 0 {
		t.Error("no call met an outage")
	}
	final := pgMount(pgMachine(t, database), "final")
	org := final.In("orgs/acme")
	pgEqual(t, "the receipts", org.Sh(`cut -d' ' -f1 receipts/* | sort -n`), org.Sh(`seq $1`, strconv.Itoa(total)))
	pgEqual(t, "the counter", org.Sh(`cmp counter mirror; cut -d' ' -f1 counter`), fmt.Sprintln(total))
	commits := JSON[control.LogResult](final.Must("log", "--json", "-n", strconv.Itoa(2*total))).Commits
	pgEqual(t, "commits", len(commits), total+1)
	for _, c := range commits {
		if len(c.Paths) != 3 {
			t.Errorf("commit %d changed %v", c.Commit, c.Paths)
		}
	}
}

func TestPostgresDownLeavesLocalWorkGoing(t *testing.T) {
	database := pgtest.NewDatabase(t)
	one, two, late := pgMachine(t, database), pgMachine(t, database), pgMachine(t, database)
	a := pgMount(one, "a")
	a.Sh(`cd user; mkdir read listed unlisted; echo '*.o' > .vendofsignore; for d in read listed unlisted; do echo $d > $d/f; done`)
	a.Commit()
	b := pgMount(two, "b")
	b.Sh(`cat user/read/f; ls user/listed`)
	b.Unmount() // so that the kernel has nothing cached
	b = pgMount(two, "b")
	daemon := two.DaemonPID()

	pgtest.Kill(t)
	quick := b.WithTimeout(20 * time.Second)
	quick.Sh(`cd user; echo new > new; echo more >> read/f; touch listed/x.o`)
	checkpoint := JSON[control.CheckpointInfo](quick.Must("checkpoint", "--json"))
	quick.Sh(`rm user/new`)
	quick.Must("rewind", checkpoint.ID)
	pgEqual(t, "local reads", quick.Sh(`cat user/new user/read/f`), "new\nread\nmore\n")
	quick.Run("diff").Want(0, "+more")
	quick.Run("status", "--json").Want(0, "offline")
	quick.TrySh(`cat user/listed/f`).Want(1, "Input/output error")
	quick.TrySh(`ls user/unlisted`).Want(2, "Input/output error")
	for _, command := range []string{"commit", "refresh", "log", "gc"} {
		quick.Run(command).Want(1, "Postgres cannot be reached")
	}
	quick.Must("checkpoint")
	pgEqual(t, "a problem shown", len(pgInfo(two).Problems) > 0, true)
	late.WithTimeout(20*time.Second).Run("sessions").Want(1, "Postgres cannot be reached")
	one.StopDaemon()

	pgtest.Start(t)
	pgEqual(t, "reads after the outage", b.Sh(`cat user/listed/f user/unlisted/f`), "listed\nunlisted\n")
	pgEqual(t, "the commit", b.Commit().Commit, 2)
	pgEqual(t, "the daemon", two.DaemonPID(), daemon)
	SameTree(t, b.Path("user"), pgMount(late, "c").Path("user"), "listed/x.o")
}

func TestPostgresCommitWithALostAnswerIsLookedUp(t *testing.T) {
	t.Parallel()
	database := pgtest.NewDatabase(t)
	network := pgtest.NewNetwork(t, database)
	w := pgMachine(t, network.URL)
	a := pgMount(w, "a")
	pgCollect(w) // after this, only a commit writes
	a.Write("user/f", "1")
	network.LoseCommit.Store(true)
	pgEqual(t, "the commit", a.Commit().Commit, 1)
	pgEqual(t, "an answer was lost", network.LoseCommit.Load(), false)

	// The look-up fails too, the daemon dies, and another machine writes over the commit.
	a.Write("user/f", "2")
	network.StayCut.Store(true)
	network.LoseCommit.Store(true)
	a.Run("commit").Want(1, "may have landed")
	a.Unmount()
	w.KillDaemon()
	other := pgMachine(t, database, "VENDOFS_KEEP_REVISIONS=1")
	pgEdit(pgMount(other, "b"), "user/f", 3, 4)
	network.Cut.Store(false)
	pgCollect(w)
	pgEqual(t, "revisions removed", pgCollect(other).Revisions, 2)

	a = pgMount(w, "a")
	pgEqual(t, "a second commit", a.Commit().Commit, 0)
	pgEqual(t, "what the session wrote", a.Read("user/f"), "2")
	a.Must("refresh")
	pgEqual(t, "the newest", a.Read("user/f"), "4")
}

func TestPostgresWatchFollowsOtherMachines(t *testing.T) {
	t.Parallel()
	database := pgtest.NewDatabase(t)
	network := pgtest.NewNetwork(t, database)
	a, b := pgMount(pgMachine(t, database), "a"), pgMount(pgMachine(t, network.URL), "b")
	watch := b.Start("vendofs", "watch", "--json", "--since", "0")
	sees := func(want ...uint64) {
		t.Helper()
		var got []uint64
		began := time.Now()
		Eventually(t, "events", func() bool {
			got = nil
			for line := range strings.Lines(watch.Stdout()) {
				var event control.CommitInfo
				if json.Unmarshal([]byte(line), &event) == nil {
					got = append(got, event.Commit)
				}
			}
			return len(got) >= len(want)
		})
		// A watch that missed the notification would catch up only after 15 seconds.
		if took := time.Since(began); !slices.Equal(got, want) || took > 10*time.Second {
			t.Fatalf("after %v the watch has shown the commits %v, want %v", took, got, want)
		}
		pgEqual(t, "behind", b.Status().Behind, len(want))
	}
	pgEdit(a, "user/f", 1, 1)
	sees(1)
	pgEdit(a, "user/f", 2, 2)
	sees(1, 2)
	network.Cut.Store(true)
	pgEdit(a, "user/f", 3, 4)
	pgEqual(t, "offline", b.Status().Offline, true)
	network.Cut.Store(false)
	sees(1, 2, 3, 4)
}
