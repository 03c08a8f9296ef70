//go:build postgres

package postgres_test

import (
	"testing"
	"time"

	"github.com/google/uuid"

	"vendofs/fault"
	"vendofs/rowstore"
	"vendofs/rowstore/conformance"
	"vendofs/rowstore/postgres"
	"vendofs/rowstore/postgres/pgtest"
)

func TestPostgresCommitWhoseAnswerIsLostLandsOnce(t *testing.T) {
	network := pgtest.NewNetwork(t, pgtest.NewDatabase(t))
	w := daemon(t, network.URL)
	ann := w.Member("ann")
	req := ann.Request(tree{"/user/a": "1"})
	req.ID = uuid.New()
	network.LoseCommit.Store(true)
	w.Fails(second(ann.Send(req)), fault.Unavailable)
	w.Equal(must(w.Store.Find(t.Context(), req.ID)), rowstore.Number(1))
	w.Fails(second(ann.Send(req)), fault.Exists)
	w.Equal(w.Head(), rowstore.Number(1))
}

func TestPostgresThatFallsSilentFailsCallsInTime(t *testing.T) {
	network := pgtest.NewNetwork(t, pgtest.NewDatabase(t))
	w := conformance.NewWorld(t, must(postgres.Open(t.Context(), network.URL, postgres.Options{Timeout: 2 * time.Second})))
	ann := w.Member("ann")
	req := ann.Request(tree{"/user/a": "-> x"})
	network.Silent.Store(true)
	began := time.Now()
	failures := make(chan error)
	for range 10 { // more than there are connections
		go func() { failures <- second(w.Store.Newest(t.Context())) }()
		go func() { failures <- second(w.Store.Commit(t.Context(), req)) }()
	}
	for range 20 {
		w.Fails(<-failures, fault.Unavailable, "did not answer")
	}
	w.Equal(time.Since(began) < 10*time.Second, true)
	// Once the listener has noticed too, calls no longer wait.
	for took := time.Hour; took > time.Second; {
		asked := time.Now()
		w.Fails(second(w.Store.Newest(t.Context())), fault.Unavailable, "did not answer")
		if took = time.Since(asked); time.Since(began) > 30*time.Second {
			t.Fatal("each call still waits for a server that is known to be silent")
		}
	}
	network.Silent.Store(false)
	for second(w.Store.Newest(t.Context())) != nil && time.Since(began) < time.Minute {
		time.Sleep(10 * time.Millisecond)
	}
	w.Equal(w.Head(), rowstore.Number(0))
}

func TestPostgresRestartLosesNothingAndNeedsNoRestart(t *testing.T) {
	url := pgtest.NewDatabase(t)
	w := daemon(t, url)
	ann := w.Member("ann")
	ann.Edit("/user/a", 1, 2)
	req := ann.Request(tree{"/user/b": "later"})
	pgtest.Kill(t)
	w.Fails(second(ann.Send(req)), fault.Unavailable, "Postgres")
	w.Fails(second(postgres.Open(t.Context(), url, postgres.Options{})), fault.Unavailable, "connection refused")
	pgtest.Start(t)
	w.Must(second(ann.Send(req)))
	w.Equal(daemon(t, url).Member("ann").Tree(), tree{"/user/a": "2", "/user/b": "later"})
}

func TestPostgresWatchMissesNothingAcrossAReconnect(t *testing.T) {
	url := pgtest.NewDatabase(t)
	network := pgtest.NewNetwork(t, url)
	// With so long a limit, only a notification or a reconnect can wake the watch.
	watcher := conformance.NewWorld(t, must(postgres.Open(t.Context(), network.URL, postgres.Options{Timeout: time.Hour})))
	writer := daemon(t, url).Member("ann")

	seen := watcher.Follow(nil, 0)
	for n := range 2 {
		writer.Edit("/user/a", n, n)
		watcher.Equal((<-seen).Number, rowstore.Number(n+1))
	}
	network.Cut.Store(true)
	writer.Edit("/user/a", 3, 4)
	watcher.Fails(second(watcher.Store.Newest(t.Context())), fault.Unavailable)
	network.Cut.Store(false)
	watcher.Equal([]rowstore.Number{(<-seen).Number, (<-seen).Number}, []rowstore.Number{3, 4})
}
