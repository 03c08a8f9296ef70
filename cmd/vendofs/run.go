package main

import (
	"context"
	"errors"
	"os"

	"github.com/spf13/cobra"

	"vendofs/control"
	"vendofs/fault"
	"vendofs/internal/sandbox"
	"vendofs/internal/text"
)

// summaryPaths is how many changes are listed after a command.
const summaryPaths = 10

func (c *cli) runCommand() *cobra.Command {
	var (
		request control.SandboxRequest
		options sandbox.Options
		commit  bool
		message string
	)
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARG]...",
		Short: "Run a command in a sandbox whose workspace is a session",
		Long: `Run a command under bubblewrap, with a session at /user, /orgs and /host. System
directories are read-only, /tmp and the home directory are private, and the rest of the
host is not there. Of your environment it gets PATH, the terminal's and the locale's.

A checkpoint is made first, and afterwards the work stays staged. Without --session the
session is a new one, and is closed if nothing is left staged. Inside, vendofs reaches
that session alone, and its commits wait for approval.

The exit code is the command's; with --commit and a code of 0, it is the commit's.`,
		Example: `  vendofs run -- bash
  vendofs run -s fix --home ~/.agent --ro ~/.nvm --env ANTHROPIC_API_KEY -- claude
  vendofs run --org acme --cwd /orgs/acme --commit -m "Format" -- gofmt -w .`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("a command is missing, as in `vendofs run -- bash`")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			var landing *control.CommitRequest
			if commit {
				landing = &control.CommitRequest{Message: message}
			} else if message != "" {
				return fault.New(fault.Invalid, "--message describes a commit: add --commit")
			}
			if len(message) > control.MaxMessage { // said now, and not after an hour's work
				return fault.New(fault.TooLarge, "a message of %d bytes is over the limit of 64 KiB", len(message))
			}
			options.Command, request.Name = args, c.sessionName()
			return c.run(cmd.Context(), request, options, landing)
		},
	}
	identityFlags(cmd, &request.Identity)
	f := cmd.Flags()
	f.SetInterspersed(false) // flags after the command are the command's
	f.BoolVar(&commit, "commit", false, "commit the work if the command exits 0")
	f.StringVarP(&message, "message", "m", "", "describe that commit with `TEXT`")
	f.BoolVar(&request.AllowCommit, "allow-commit", false, "let the command commit without approval, except where --approve or a policy asks for it")
	f.StringVar(&options.Dir, "cwd", "/user", "start in the workspace path `PATH`")
	f.StringVar(&options.Home, "home", "", "give the command `DIR` as a lasting home, for its login and settings")
	f.StringArrayVar(&options.Env, "env", nil, "set the variable `NAME=VALUE`, or pass on your own NAME; may be repeated")
	f.StringArrayVar(&options.ReadOnly, "ro", nil, "show the host's `PATH` read-only; may be repeated")
	f.StringArrayVar(&options.Writable, "rw", nil, "show the host's `PATH` writable; may be repeated")
	f.BoolVar(&options.NoNetwork, "no-network", false, "give the command no network but its own loopback")
	f.BoolVar(&options.Unconfined, "no-sandbox", false, "run unconfined, in the session's mount")
	completeFlag(cmd, "home", completeDirs)
	return cmd
}

func supervisorCommand() *cobra.Command {
	return &cobra.Command{
		Use:    sandbox.SupervisorCommand,
		Hidden: true,
		Args:   takes(0, 0),
		RunE:   func(*cobra.Command, []string) error { return sandbox.Supervise() },
	}
}

// run runs a command and then, if landing is not nil and it succeeded, commits its work.
func (c *cli) run(ctx context.Context, request control.SandboxRequest, options sandbox.Options, landing *control.CommitRequest) error {
	command, err := sandbox.New(options)
	if err != nil {
		return err
	}
	box, err := c.openSandbox(ctx, request)
	if err != nil {
		return err
	}
	defer box.close()
	if !c.json {
		c.stdout = c.stderr // the other stream is the command's
	}
	c.session = box.Session.Name // for the commands that are printed

	code, err := command.Run(box.alive, box.place(), sandbox.Stdio{In: os.Stdin, Out: os.Stdout, Err: os.Stderr})
	switch {
	case err != nil && code == int(exitFailed):
		return err
	case err != nil:
		c.printError(err)
		return exitStatus(code)
	case code == 0 && landing != nil:
		if err = c.commit(ctx, box.client, *landing); fault.Is(err, fault.Denied) {
			c.notef("The work is still staged: see `%s`.", c.invocation("diff"))
		}
		return err
	}
	if status, err := callWith(ctx, c, box.client, control.Status, control.None{}); err != nil {
		c.printError(err)
	} else {
		printResult(c, status, func(s control.StatusResult) { c.describeRun(s, box.Checkpoint) })
	}
	return exitStatus(code)
}

func (c *cli) describeRun(s control.StatusResult, checkpoint string) {
	if len(s.Changes) == 0 {
		return
	}
	out := c.stdout
	out.linef("Session %s has %s:", bold(s.Session), count(len(s.Changes), "staged change"))
	out.changes(s.Changes[:min(len(s.Changes), summaryPaths)])
	if more := len(s.Changes) - summaryPaths; more > 0 {
		out.linef("  and %d more", more)
	}
	t := out.table()
	for _, id := range s.Waiting {
		t.row("Answer its commit:", "vendofs review "+id)
	}
	t.row("See them:", c.invocation("diff"))
	t.row("Land them:", c.invocation("commit"))
	t.row("Undo this run:", c.invocation("rewind "+text.ShellWord(checkpoint)))
	t.end()
}

// openBox is a session that the daemon holds ready for a sandbox.
type openBox struct {
	control.Sandbox
	client *control.Client // the host's, acting in the session
	alive  context.Context // ends if the daemon takes the session away
	close  func()
}

func (c *cli) openSandbox(ctx context.Context, request control.SandboxRequest) (*openBox, error) {
	client, err := c.client()
	if err != nil {
		return nil, err
	}
	feed, err := control.OpenSandbox.Open(ctx, client, request)
	if err != nil {
		return nil, err
	}
	box := &openBox{}
	if box.Sandbox, err = feed.Next(); err != nil {
		return nil, errors.Join(err, feed.Close())
	}
	if client, err = c.runningClient(); err != nil {
		return nil, errors.Join(err, feed.Close())
	}
	box.client = client.In(box.Session.ID, "")

	alive, lose := context.WithCancelCause(ctx)
	go func() {
		_, _ = feed.Next() // there is no second event
		lose(fault.New(fault.Unavailable, "the command was ended, because the daemon stopped or closed its session; "+
			"what it wrote is kept: see `vendofs -s %s status`", text.ShellWord(box.Session.Name)))
	}()
	box.alive, box.close = alive, func() {
		// Leaving the feed does the same, but does not wait for it.
		_, _ = control.CloseSandbox.Call(ctx, box.client, control.CloseSandboxRequest{ID: box.ID})
		_ = feed.Close()
	}
	return box, nil
}

func (b *openBox) place() sandbox.Session {
	place := sandbox.Session{Mount: string(b.Session.Mount), Socket: string(b.Socket)}
	for _, dir := range b.Hide {
		place.Hide = append(place.Hide, string(dir))
	}
	return place
}
