package mcp

import (
	"context"
	"sync"

	"vendofs/control"
)

// Door keeps a session's own socket open from the host. The socket ends with the daemon, while
// an agent may run for days, so the next tool call opens it again.
type Door struct {
	host *control.Client

	mu      sync.Mutex
	request control.SandboxRequest
	feed    *control.Stream[control.Sandbox] // nil while the socket is gone
	client  *control.Client
}

// OpenDoor opens or resumes a session, without mounting it.
func OpenDoor(ctx context.Context, host *control.Client, session control.OpenRequest, allowCommit bool) (*Door, error) {
	d := &Door{host: host, request: control.SandboxRequest{OpenRequest: session, AllowCommit: allowCommit, NoMount: true}}
	if _, err := d.Connect(ctx); err != nil {
		return nil, err
	}
	return d, nil
}

// Connect is the Connect of the door's session.
func (d *Door) Connect(ctx context.Context) (*control.Client, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.feed != nil {
		return d.client, nil
	}
	// The feed outlives the tool call that happens to open it.
	feed, err := control.OpenSandbox.Open(context.WithoutCancel(ctx), d.host, d.request)
	if err != nil {
		return nil, err
	}
	sandbox, err := feed.Next()
	if err != nil {
		_ = feed.Close()
		return nil, err
	}
	// From now on by id, and with no identity: asserting it again would undo an expulsion.
	d.request.OpenRequest = control.OpenRequest{Name: sandbox.Session.ID}
	d.feed, d.client = feed, control.NewClient(string(sandbox.Socket), nil)
	go func() {
		_, _ = feed.Next() // there is no second event: this returns when the socket has gone
		_ = feed.Close()
		d.mu.Lock()
		defer d.mu.Unlock()
		d.feed = nil
	}()
	return d.client, nil
}

// Close gives the socket up. Staged work stays.
func (d *Door) Close() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.feed != nil {
		_ = d.feed.Close()
	}
}
