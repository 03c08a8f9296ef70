//go:build postgres

package postgres_test

import (
	"bytes"
	"context"
	"io"
	"net"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"

	"vendofs/fault"
	"vendofs/rowstore"
	"vendofs/rowstore/conformance"
	"vendofs/rowstore/postgres"
	"vendofs/rowstore/postgres/pgtest"
)

// network stands between a daemon and the server, and loses the server's answers on demand.
type network struct {
	url        string
	cut        atomic.Bool // every connection breaks at its next answer
	silent     atomic.Bool // answers vanish
	loseCommit atomic.Bool // the connection breaks at the next answer that a record was written and committed
}

func newNetwork(t *testing.T, database string) *network {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	address := must(url.Parse(database))
	server := address.Host
	address.Host = listener.Addr().String()
	n := &network{url: address.String()}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go n.relay(client, server)
		}
	}()
	return n
}

func (n *network) relay(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	for answer := make([]byte, 1<<16); ; {
		size, err := server.Read(answer)
		committed := bytes.Contains(answer[:size], []byte("NOTIFY\x00")) && bytes.Contains(answer[:size], []byte("COMMIT\x00"))
		if err != nil || n.cut.Load() || committed && n.loseCommit.Swap(false) {
			return
		}
		if !n.silent.Load() {
			_, _ = client.Write(answer[:size])
		}
	}
}

func TestPostgresCommitWhoseAnswerIsLostLandsOnce(t *testing.T) {
	network := newNetwork(t, pgtest.NewDatabase(t))
	w := daemon(t, network.url)
	ann := w.Member("ann")
	req := ann.Request(tree{"/user/a": "1"})
	req.ID = uuid.New()
	network.loseCommit.Store(true)
	w.Fails(second(ann.Send(req)), fault.Unavailable)
	w.Equal(must(w.Store.Find(t.Context(), req.ID)), rowstore.Number(1))
	w.Fails(second(ann.Send(req)), fault.Exists)
	w.Equal(w.Head(), rowstore.Number(1))
}

func TestPostgresThatFallsSilentFailsCallsInTime(t *testing.T) {
	network := newNetwork(t, pgtest.NewDatabase(t))
	w := conformance.NewWorld(t, must(postgres.Open(t.Context(), network.url, postgres.Options{Timeout: 2 * time.Second})))
	ann := w.Member("ann")
	req := ann.Request(tree{"/user/a": "-> x"})
	network.silent.Store(true)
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
	network.silent.Store(false)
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
	network := newNetwork(t, url)
	// With so long a limit, only a notification or a reconnect can wake the watch.
	watcher := conformance.NewWorld(t, must(postgres.Open(t.Context(), network.url, postgres.Options{Timeout: time.Hour})))
	writer := daemon(t, url).Member("ann")

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	seen := make(chan rowstore.Number, 8)
	go func() {
		defer close(seen)
		_ = watcher.Store.Watch(ctx, nil, 0, func(c rowstore.Commit) error {
			seen <- c.Number
			return nil
		})
	}()
	for n := range 2 {
		writer.Edit("/user/a", n, n)
		watcher.Equal(<-seen, rowstore.Number(n+1))
	}
	network.cut.Store(true)
	writer.Edit("/user/a", 3, 4)
	watcher.Fails(second(watcher.Store.Newest(ctx)), fault.Unavailable)
	network.cut.Store(false)
	watcher.Equal([]rowstore.Number{<-seen, <-seen}, []rowstore.Number{3, 4})
	cancel()
	watcher.Equal(<-seen, rowstore.Number(0))
}
