package pgtest

import (
	"bytes"
	"io"
	"net"
	"net/url"
	"sync/atomic"
	"testing"
)

// Network stands between a daemon and the server, and loses the server's answers on demand.
type Network struct {
	URL        string      // of the database, by way of the network
	Cut        atomic.Bool // every connection breaks at its next answer
	Silent     atomic.Bool // answers vanish
	LoseCommit atomic.Bool // the connection breaks at the next answer that a record was written and committed
	StayCut    atomic.Bool // LoseCommit then sets Cut

	RoundTrips atomic.Int64
}

// NewNetwork puts a network before the database at a URL.
func NewNetwork(t testing.TB, database string) *Network {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	address, err := url.Parse(database)
	must(t, err)
	server := address.Host
	address.Host = listener.Addr().String()
	n := &Network{URL: address.String()}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go n.relay(client, server)
		}
	}()
	return n
}

func (n *Network) relay(client net.Conn, address string) {
	const ready = "Z\x00\x00\x00\x05" // the message that ends an answer, without its last byte
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		_, _ = io.Copy(server, client)
		_ = server.Close()
	}()
	for buffer := make([]byte, 1<<16); ; {
		size, err := server.Read(buffer)
		if err != nil || n.Cut.Load() {
			return
		}
		answer := buffer[:size]
		if bytes.Contains(answer, []byte("NOTIFY\x00")) && bytes.Contains(answer, []byte("COMMIT\x00")) && n.LoseCommit.Swap(false) {
			n.Cut.Store(n.StayCut.Load())
			return
		}
		n.RoundTrips.Add(int64(bytes.Count(answer, []byte(ready))))
		if !n.Silent.Load() {
			_, _ = client.Write(answer)
		}
	}
}
