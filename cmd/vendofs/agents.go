package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/signal"
	"reflect"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"vendofs/control"
	"vendofs/fault"
	"vendofs/internal/hook"
	"vendofs/internal/mcp"
)

func (c *cli) mcpCommand() *cobra.Command {
	var (
		request     control.OpenRequest
		allowCommit bool
	)
	cmd := &cobra.Command{
		Use:   "mcp",
		Short: "Serve one session's tools to an agent over stdio",
		Long: `Serve one session over the Model Context Protocol, on stdin and stdout. The agent gets
what a sandboxed command gets, and tools that read and write files, so no mount is
needed. A session named with --session is opened if it does not exist.

The agent's commits wait for a person, unless --allow-commit is given. Inside a
sandbox, that and the identity are the sandbox's.`,
		Example: "  claude mcp add vendofs -- vendofs mcp -s agent --org acme",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			c.json = false // stdout is the protocol's
			ctx := cmd.Context()
			client, err := c.client()
			if err != nil {
				return err
			}
			if inSandbox() {
				if allowCommit || !reflect.ValueOf(request).IsZero() {
					return fault.New(fault.Forbidden, "a sandbox cannot assert an identity or allow commits: give those flags to `vendofs run`")
				}
				return mcp.Serve(ctx, func(context.Context) (*control.Client, error) { return client, nil }, c.stdin, c.stdout.direct)
			}
			if request.Name = c.sessionName(); request.Name == "" {
				status, err := control.Status.Call(ctx, client, control.None{})
				if err != nil {
					return err
				}
				request.Name = status.SessionID
			}
			door, err := mcp.OpenDoor(ctx, client, request, allowCommit)
			if err != nil {
				return err
			}
			defer door.Close()
			return mcp.Serve(ctx, door.Connect, c.stdin, c.stdout.direct)
		},
	}
	identityFlags(cmd, &request.Identity)
	cmd.Flags().BoolVar(&allowCommit, "allow-commit", false, "let commits land without approval, except where globs or policy ask for it")
	return cmd
}

// The exit codes that agents understand, in place of the usual table.
const (
	hookWarns  exitStatus = 1
	hookBlocks exitStatus = 2
)

const defaultHookTimeout = 9 * time.Minute

func (c *cli) hookCommand() *cobra.Command {
	var (
		printConfig bool
		ask         string
		timeout     time.Duration
	)
	cmd := &cobra.Command{
		Use:   "hook AGENT",
		Short: "Checkpoint at an agent's prompts, and put its tool calls to a person",
		Long: `Handle one hook event of Claude Code (claude) or Gemini CLI (gemini), read from stdin.
--print-config prints the settings that install it.

At a prompt, the session is checkpointed silently, labelled with the prompt. If that
fails, the agent shows a warning and goes on. Before a tool call that --ask matches, a
person is asked. Any answer but "allowed" blocks the call, and so does any failure.`,
		Example: `  vendofs hook claude --print-config
  vendofs hook claude --print-config --ask 'Bash|WebFetch'
  vendofs hook gemini --print-config --ask run_shell_command`,
		Args:              takes(1, 1),
		ValidArgsFunction: byPosition(completeWords("claude", "gemini")),
		RunE: func(cmd *cobra.Command, args []string) error {
			agent, err := hook.Find(args[0])
			switch {
			case err != nil:
				return err
			case timeout <= 0:
				return fault.New(fault.Invalid, "--timeout must be above zero")
			case printConfig:
				return c.printHookConfig(agent, ask, timeout)
			case ask != "":
				return fault.New(fault.Invalid, "--ask goes with --print-config: it is the agent's settings that choose the tools")
			}
			return c.serveHook(cmd.Context(), agent, timeout)
		},
	}
	f := cmd.Flags()
	f.BoolVar(&printConfig, "print-config", false, "print the settings to paste into the agent's settings.json")
	f.StringVar(&ask, "ask", "", "in those settings, ask before each tool whose name matches `REGEXP`")
	f.DurationVar(&timeout, "timeout", defaultHookTimeout, "give up after `TIME`; the agent's own timeout must be longer")
	return cmd
}

func (c *cli) printHookConfig(agent hook.Agent, ask string, timeout time.Duration) error {
	command := c.invocation("hook " + agent.Name)
	if timeout != defaultHookTimeout {
		command += " --timeout " + timeout.String()
	}
	out := json.NewEncoder(c.stdout)
	out.SetEscapeHTML(false)
	out.SetIndent("", "  ")
	if err := out.Encode(agent.Config(command, ask, timeout)); err != nil {
		return err
	}
	c.notef("Merge this into %s, in the project or in the home directory.", agent.Settings)
	return nil
}

func (c *cli) serveHook(ctx context.Context, agent hook.Agent, timeout time.Duration) error {
	// Dying of a signal would let the tool call through.
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()

	// Gemini CLI sets this variable too.
	place := hook.Place{Connect: c.client, Session: c.sessionName(), Cwd: workingDir(), Project: os.Getenv("CLAUDE_PROJECT_DIR")}
	err := agent.Serve(ctx, place, c.stdin, c.stdout.direct)
	if err == nil {
		return nil
	}
	c.notef("vendofs: %s", err)
	if _, blocked := errors.AsType[hook.Blocked](err); blocked {
		return hookBlocks
	}
	return hookWarns
}
