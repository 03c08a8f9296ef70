// Package mcp offers one session to an agent as tools of the Model Context Protocol.
//
// Every tool is one call on a socket that serves that session alone, the same that a sandboxed
// command gets. What an agent may do is therefore decided by the daemon, and not here.
package mcp

import (
	"context"
	"fmt"
	"io"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"vendofs/control"
	"vendofs/mounts"
)

// Connect returns a client of the session's socket. It is called for each tool call.
type Connect func(context.Context) (*control.Client, error)

const instructions = `These tools act on one session of a vendofs workspace. /user is the user's own tree, ` +
	`/orgs/ID is shared with an org, and /host is read-only. A relative path starts at /user. ` +
	`Changes stay private to the session until commit lands them, all or none. ` +
	`Other people's commits appear only after refresh. ` +
	`Call checkpoint before risky work: rewind undoes any change to files.`

// Serve speaks the protocol on in and out until in ends.
func Serve(ctx context.Context, connect Connect, in io.Reader, out io.Writer) error {
	s := server{
		Server: sdk.NewServer(
			&sdk.Implementation{Name: "vendofs", Version: control.Version},
			&sdk.ServerOptions{Instructions: instructions}),
		connect: connect,
	}
	s.addSessionTools()
	s.addFileTools()
	if err := s.Run(ctx, &sdk.IOTransport{Reader: io.NopCloser(in), Writer: keepOpen{out}}); err != nil {
		return fmt.Errorf("the connection to the MCP client failed: %w", err)
	}
	return nil
}

type keepOpen struct{ io.Writer }

func (keepOpen) Close() error { return nil }

type server struct {
	*sdk.Server
	connect Connect
}

// effect is what a tool may do, which clients use to decide when to ask their user.
type effect uint8

const (
	reads effect = iota
	adds
	changes
)

// addTool adds a tool whose failures reach the agent as results, in the command line's JSON.
func addTool[Args any](s server, name string, e effect, description string, run func(context.Context, *control.Client, Args) (*sdk.CallToolResult, error)) {
	tool := &sdk.Tool{Name: name, Description: description, Annotations: &sdk.ToolAnnotations{
		ReadOnlyHint:    e == reads,
		DestructiveHint: new(e == changes),
		OpenWorldHint:   new(false),
	}}
	sdk.AddTool(s.Server, tool, func(ctx context.Context, _ *sdk.CallToolRequest, args Args) (*sdk.CallToolResult, any, error) {
		client, err := s.connect(ctx)
		if err != nil {
			return failure(err), nil, nil
		}
		result, err := run(ctx, client.In("", mounts.UserRoot), args)
		if err != nil {
			return failure(err), nil, nil
		}
		return result, nil, nil
	})
}

// addCall adds a tool that only translates its arguments for an endpoint.
func addCall[Args, Request, Result any](s server, name string, e effect, description string, endpoint control.Call[Request, Result], request func(Args) Request) {
	addTool(s, name, e, description, func(ctx context.Context, c *control.Client, args Args) (*sdk.CallToolResult, error) {
		return object(endpoint.Call(ctx, c, request(args)))
	})
}
