package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"vendofs/control"
	"vendofs/internal/daemon"
)

func (c *cli) checkCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "check",
		Short:   "Verify everything that is stored",
		Long:    "Verify rows, trees, content, history and journals, while the daemon serves. Name each damaged path, and exit 1 if there is any.",
		Example: "  vendofs check",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			result, err := call(cmd.Context(), c, control.Check, control.None{})
			if err != nil {
				return err
			}
			printResult(c, result, func(r control.CheckResult) {
				if r.OK {
					c.stdout.linef("No damage found.")
					return
				}
				c.stdout.linef("Found %s:", red(count(len(r.Problems), "problem")))
				for _, p := range r.Problems {
					if !strings.Contains(p.Message, string(p.Path)) {
						p.Message = string(p.Path) + ": " + p.Message
					}
					c.stdout.linef("  %s: %s", p.Where, p.Message)
				}
			})
			if !result.OK {
				return exitFailed
			}
			return nil
		},
	}
}

func (c *cli) gcCommand() *cobra.Command {
	var compact bool
	cmd := &cobra.Command{
		Use:     "gc",
		Short:   "Give back the space that nothing needs",
		Long:    "Apply retention, and delete the content that nothing needs. The daemon also does this by itself.",
		Example: "  vendofs gc\n  vendofs daemon stop && vendofs gc --compact",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if compact {
				return c.compact(cmd.Context())
			}
			return report(cmd.Context(), c, control.GC, control.None{}, func(r control.GCResult) {
				c.stdout.linef("Freed %s. Removed %s and %s.", size(r.Bytes), count(r.Revisions, "old revision"), count(r.Sessions, "closed session"))
			})
		},
	}
	cmd.Flags().BoolVar(&compact, "compact", false, "also shrink the database files; the daemon must be stopped")
	return cmd
}

// compacted is the size of the database files, in bytes.
type compacted struct {
	Before int64 `json:"before"`
	After  int64 `json:"after"`
}

func (c *cli) compact(ctx context.Context) error {
	config, err := daemonConfig()
	if err != nil {
		return err
	}
	before, after, err := daemon.Compact(ctx, config)
	if err != nil {
		return err
	}
	printResult(c, compacted{before, after}, func(r compacted) {
		c.stdout.linef("Compacted the database files from %s to %s.", size(r.Before), size(r.After))
	})
	return nil
}

func (c *cli) backupCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "backup DIR",
		Short: "Write a consistent copy of the data directory",
		Long: `Write a consistent copy of the data directory to a new or empty DIR, while the daemon
serves. To restore it, use it as VENDOFS_HOME. It mounts nothing by itself.`,
		Example:           "  vendofs backup /backups/vendofs-monday",
		Args:              takes(1, 1),
		ValidArgsFunction: completeDirs,
		RunE: func(cmd *cobra.Command, args []string) error {
			return report(cmd.Context(), c, control.Backup, control.BackupRequest{Dir: control.Path(args[0])}, func(r control.BackupResult) {
				c.stdout.linef("Backed up to %s, with %s.", r.Dir, count(r.Sessions, "session"))
				if r.Note != "" {
					c.stdout.linef("%s", r.Note)
				}
			})
		},
	}
}

func (c *cli) storeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "store",
		Short: "Look after a Postgres store that several machines share",
	}
	cmd.AddCommand(&cobra.Command{
		Use:   "copy URL",
		Short: "Copy the embedded store, with its history, into an empty database",
		Long: `Copy the embedded store, with its history, into an empty Postgres database. If URL is
a dash it is read from stdin, which keeps a password out of the process list.`,
		Example:           "  vendofs store copy postgres://vendofs@db.example.com/vendofs",
		Args:              takes(1, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			url := args[0]
			if url == stdio {
				line, err := bufio.NewReader(io.LimitReader(c.stdin, control.MaxMessage)).ReadString('\n')
				if err != nil && !errors.Is(err, io.EOF) {
					return err
				}
				url = strings.TrimSpace(strings.TrimPrefix(line, "\ufeff"))
			}
			return report(cmd.Context(), c, control.CopyStore, control.CopyStoreRequest{URL: url}, func(r control.CopyStoreResult) {
				c.stdout.linef("Copied the store, up to commit %d.", r.Head)
				c.stdout.linef("To move to the copy, commit nothing more: stop the daemon, and set VENDOFS_STORE to the URL.")
			})
		},
	}, &cobra.Command{
		Use:     "daemons",
		Short:   "List the daemons that share the store",
		Example: "  vendofs store daemons",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return report(cmd.Context(), c, control.Daemons, control.None{}, c.describePeers)
		},
	}, &cobra.Command{
		Use:               "forget ID",
		Short:             "Stop keeping old revisions for a daemon that has gone for good",
		Example:           "  vendofs store forget 0194b7c2-5e1a-7c3d-9f40-2a6b8c1d3e5f",
		Args:              takes(1, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			return report(cmd.Context(), c, control.Forget, control.ForgetRequest{ID: args[0]}, c.describePeers)
		},
	})
	return cmd
}

func (c *cli) describePeers(l control.PeerList) {
	t := c.stdout.table("ID", "SEEN", "HOLDS FROM", "NAME")
	for _, p := range l.Daemons {
		if p.Self {
			p.Name += " (this one)"
		}
		t.row(p.ID, moment(p.Seen), p.Floor, p.Name)
	}
	t.end()
}
