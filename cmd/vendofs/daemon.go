package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"vendofs/control"
	"vendofs/fault"
	"vendofs/internal/daemon"
)

func (c *cli) daemonCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "daemon",
		Short: "Run, inspect or stop the daemon",
		Long:  "One daemon serves each data directory. Any command that needs it starts it.",
	}
	cmd.AddCommand(c.daemonRunCommand(), &cobra.Command{
		Use:     "status",
		Short:   "Describe the daemon, without starting one",
		Example: "  vendofs daemon status",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			client, err := c.runningClient()
			if err != nil {
				return err
			}
			info, err := control.DaemonStatus.Call(cmd.Context(), client, control.None{})
			if err == nil {
				printResult(c, info, c.describeDaemon)
			}
			return err
		},
	}, c.daemonStopCommand(), &cobra.Command{
		Use:     "metrics",
		Short:   "Print the daemon's counters in Prometheus's text format",
		Example: "  vendofs daemon metrics > vendofs.prom",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			client, err := c.runningClient()
			if err != nil {
				return err
			}
			return control.Metrics.Copy(cmd.Context(), client, control.None{}, c.stdout)
		},
	})
	return cmd
}

func (c *cli) daemonRunCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the daemon in the foreground",
		Long: `Run the daemon in the foreground, and copy its log to stderr. After SIGTERM or SIGINT,
the next daemon mounts every session again where it was.

A setting is taken from its flag, else from the environment variable named below, else
from a NAME=value line in the settings file of the data directory.`,
		Example: "  vendofs daemon run --approval-window 10m",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			config, err := daemonConfig()
			if err != nil {
				return err
			}
			config.Stderr = c.stderr.direct
			for _, s := range daemon.Settings() {
				if f := cmd.Flags().Lookup(s.Flag); f.Changed {
					config.Flags[s.Flag] = f.Value.String()
				}
			}
			if os.Getenv("GOGC") == "" {
				debug.SetGCPercent(50) // the heap is mostly long-lived nodes, which Go would let double
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
			defer stop()
			return daemon.Run(ctx, config)
		},
	}
	for _, s := range daemon.Settings() {
		cmd.Flags().String(s.Flag, s.Default, s.Usage+" ["+s.Env()+"]")
	}
	return cmd
}

// daemonConfig is for the commands that open the data directory themselves.
func daemonConfig() (daemon.Config, error) {
	if inSandbox() {
		return daemon.Config{}, fault.New(fault.Forbidden, "%s is set, as it is in a sandbox: run this command on the host", control.EnvSocket)
	}
	home, err := control.Home()
	return daemon.Config{Home: home, Flags: map[string]string{}}, err
}

func (c *cli) daemonStopCommand() *cobra.Command {
	var request control.StopRequest
	cmd := &cobra.Command{
		Use:     "stop",
		Short:   "Unmount everything and stop the daemon; staged work stays",
		Example: "  vendofs daemon stop",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			client, err := c.runningClient()
			if err != nil {
				return err
			}
			result, err := control.Stop.Call(cmd.Context(), client, request)
			if err != nil && !errors.Is(err, control.ErrNoDaemon) {
				return err
			}
			printResult(c, result, func(r control.StopResult) {
				if r.PID == 0 {
					c.stdout.linef("The daemon is not running.")
				} else {
					c.stdout.linef("Stopped the daemon (pid %d).", r.PID)
				}
			})
			return nil
		},
	}
	cmd.Flags().BoolVar(&request.Force, "force", false, "detach mounts even if programs are using them")
	return cmd
}

func (c *cli) describeDaemon(d control.DaemonInfo) {
	out := c.stdout
	lastGC := "not yet"
	if !d.LastGC.IsZero() {
		lastGC = span(time.Since(d.LastGC)) + " ago"
	}
	t := out.table()
	t.row("Daemon", out.sprintf("%s, pid %d, version %s, up %s", green("running"), d.PID, d.Version, span(time.Since(d.Started))))
	t.row("Data", d.Home)
	t.row("Log", d.Log)
	t.row("Store", fmt.Sprintf("%s, at commit %d", d.Store, d.Head))
	t.row("Disk", fmt.Sprintf("%s of content, %s free; last gc: %s", size(d.Content), size(d.Free), lastGC))
	t.row("Sessions", fmt.Sprintf("%d open, %d mounted, %d closed", d.Sessions, len(d.Mounts), d.Closed))
	t.row("Questions", fmt.Sprintf("%d open", d.Questions))
	t.row("Ledger", fmt.Sprintf("%s; at start: %d pending, %d decided, %d inconsistent, %s",
		count(d.Ledger.AppendFailures, "failed append"), d.Ledger.Pending, d.Ledger.Decided, d.Ledger.Inconsistent,
		count(d.Ledger.CorruptLines, "corrupt line")))
	t.end()

	if len(d.Mounts) > 0 {
		out.linef("\n%s", bold("Mounts"))
	}
	t = out.table()
	for _, m := range d.Mounts {
		t.row("  "+m.Dir, m.Session)
	}
	t.end()

	out.linef("\n%s", bold("Settings"))
	t = out.table()
	for _, s := range d.Settings {
		t.row("  "+s.Name, s.Value)
	}
	t.end()

	problems := d.Problems
	if d.Version != control.Version {
		problems = append(problems, "this command is version "+control.Version+": `vendofs daemon stop` lets it start its own daemon")
	}
	if len(problems) > 0 {
		out.linef("\n%s", red("Problems"))
	}
	for _, problem := range problems {
		out.linef("  %s", problem)
	}
}

// build describes this binary.
type build struct {
	Version  string `json:"version"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func (c *cli) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print the version",
		Example: "  vendofs version",
		Args:    takes(0, 0),
		RunE: func(*cobra.Command, []string) error {
			printResult(c, build{control.Version, runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}, func(b build) {
				c.stdout.linef("vendofs %s (%s, %s)", b.Version, b.Go, b.Platform)
			})
			return nil
		},
	}
}
