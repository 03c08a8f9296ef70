package main

import (
	"cmp"
	"context"
	"os"
	"syscall"

	"github.com/schollz/progressbar/v3"

	"vendofs/control"
	"vendofs/internal/daemon"
)

// client returns a client that acts in the caller's session, and starts a daemon if none runs.
func (c *cli) client() (*control.Client, error) { return c.connect(spawnDaemon) }

// runningClient is client for a command that never starts a daemon.
func (c *cli) runningClient() (*control.Client, error) { return c.connect(nil) }

func (c *cli) connect(start func(context.Context) error) (*control.Client, error) {
	socket, sandboxed, err := control.Socket()
	if err != nil {
		return nil, err
	}
	if sandboxed {
		start = nil
	}
	return control.NewClient(socket, start).In(c.sessionName(), workingDir()), nil
}

func spawnDaemon(ctx context.Context) error {
	home, err := control.Home()
	if err != nil {
		return err
	}
	return daemon.Spawn(ctx, home, "daemon", "run")
}

func inSandbox() bool { return os.Getenv(control.EnvSocket) != "" }

// sessionName returns the session that the caller named, or "".
func (c *cli) sessionName() string { return cmp.Or(c.session, os.Getenv(control.EnvSession)) }

// workingDir asks the kernel, which unlike os.Getwd sends no request to the mount.
func workingDir() string {
	if dir, err := syscall.Getwd(); err == nil {
		return dir
	}
	// The directory was removed, or its mount was replaced after a crash. The shell knows where it was.
	return os.Getenv("PWD")
}

// call makes one call in the caller's session.
func call[Request, Result any](ctx context.Context, c *cli, e control.Call[Request, Result], request Request) (Result, error) {
	client, err := c.client()
	if err != nil {
		var none Result
		return none, err
	}
	return callWith(ctx, c, client, e, request)
}

// callWith makes one call, and meanwhile shows its progress and what it waits for.
func callWith[Request, Result any](ctx context.Context, c *cli, client *control.Client, e control.Call[Request, Result], request Request) (Result, error) {
	n := notices{c: c}
	defer n.clearBar()
	return e.Call(ctx, client.Notifying(n.show), request)
}

// report makes one call and prints its result, which is all that most commands do.
func report[Request, Result any](ctx context.Context, c *cli, e control.Call[Request, Result], request Request, describe func(Result)) error {
	result, err := call(ctx, c, e, request)
	if err == nil {
		printResult(c, result, describe)
	}
	return err
}

// printResult prints a result as JSON if that was asked for, and otherwise with describe.
func printResult[Result any](c *cli, result Result, describe func(Result)) {
	if c.json {
		c.stdout.json(result)
	} else {
		describe(result)
	}
}

// notices shows the news from one running call.
type notices struct {
	c   *cli
	bar *progressbar.ProgressBar
}

// barThreshold is the least work, in bytes, that lasts long enough for a bar to be seen.
const barThreshold = 16 << 20

func (n *notices) show(notice control.Notice) {
	if q := notice.Waiting; q != nil {
		n.clearBar()
		n.c.notef("Waiting for approval until %s; Ctrl-C parks the question. A person answers it with:", q.Expires.Local().Format("15:04:05"))
		n.c.notef("  vendofs review %s", q.ApprovalID)
	}
	if p := notice.Progress; p != nil && p.Total >= barThreshold && n.c.stderr.terminal {
		if n.bar == nil {
			n.bar = progressbar.NewOptions64(p.Total,
				progressbar.OptionSetWriter(n.c.stderr.direct),
				progressbar.OptionShowBytes(true),
				progressbar.OptionUseIECUnits(true),
				progressbar.OptionShowCount(),
				progressbar.OptionSetWidth(24))
		}
		n.bar.ChangeMax64(p.Total)
		_ = n.bar.Set64(p.Done) // a bar that cannot be drawn must not fail the call
	}
}

func (n *notices) clearBar() {
	if n.bar != nil {
		n.bar = nil
		_, _ = n.c.stderr.direct.Write([]byte("\r\x1b[K"))
	}
}
