package main

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"vendofs/control"
	"vendofs/fault"
)

// stdio stands in the place of a file for stdin or stdout.
const stdio = "-"

func (c *cli) historyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "history",
		Short: "Keep checkpoints of a plain directory, and move histories about",
		Long: `A session tracks every change by itself. A tool that edits files outside a mount names
a scope and a root, and calls track before each edit. checkpoint, checkpoints, rewind
and diff then take the same two flags.`,
		Example: `  vendofs history track --scope site --root ~/site index.html
  vendofs checkpoint v1 --scope site --root ~/site
  vendofs rewind v1 --scope site --root ~/site`,
	}
	cmd.AddCommand(
		c.trackCommand("track", "Record files of a plain directory as they are before an edit", "tracked", control.Track),
		c.trackCommand("annul", "Withdraw tracks whose edits never happened", "annulled", control.Annul),
		c.reapCommand(), c.adoptCommand(), c.exportCommand(), c.importCommand())
	return cmd
}

func (c *cli) trackCommand(name, short, done string, e control.Call[control.TrackRequest, control.TrackResult]) *cobra.Command {
	var request control.TrackRequest
	cmd := &cobra.Command{
		Use:     name + " PATH...",
		Short:   short,
		Example: "  vendofs history " + name + " --scope site --root ~/site index.html",
		Args:    takes(1, many),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.Paths = control.Paths(args)
			return report(cmd.Context(), c, e, request, func(r control.TrackResult) { c.stdout.paths(green(done), r.Paths) })
		},
	}
	scopeFlags(cmd, &request.Scope)
	return cmd
}

func (c *cli) reapCommand() *cobra.Command {
	var (
		request control.ReapRequest
		all     bool
	)
	cmd := &cobra.Command{
		Use:     "reap (--keep ID... | --all)",
		Short:   "Remove every checkpoint but those named",
		Long:    "Remove every checkpoint but those named. This cannot be undone, and their ids can never be used again.",
		Example: "  vendofs history reap --keep v1 --keep v2",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if all == (len(request.Keep) > 0) {
				return fault.New(fault.Invalid, "say what to keep: either --keep for each checkpoint, or --all to remove every one")
			}
			return report(cmd.Context(), c, control.Reap, request, func(r control.ReapResult) {
				c.stdout.linef("Removed %s.", count(r.Removed, "checkpoint"))
			})
		},
	}
	cmd.Flags().StringArrayVar(&request.Keep, "keep", nil, "keep the checkpoint `ID`; may be repeated")
	cmd.Flags().BoolVar(&all, "all", false, "keep none")
	scopeFlags(cmd, &request.Scope)
	completeFlag(cmd, "keep", c.completeCheckpoints(&request.Scope))
	return cmd
}

func (c *cli) adoptCommand() *cobra.Command {
	var request control.AdoptRequest
	cmd := &cobra.Command{
		Use:     "adopt (--from-scope NAME | --from-session NAME)",
		Short:   "Copy another history into an empty one",
		Example: "  vendofs history adopt --scope site-copy --from-scope site",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			if (request.FromScope == "") == (request.FromSession == "") {
				return fault.New(fault.Invalid, "say what to adopt: either --from-scope or --from-session")
			}
			return report(cmd.Context(), c, control.Adopt, request, func(l control.CheckpointList) {
				c.stdout.linef("Adopted %s.", count(len(l.Checkpoints), "checkpoint"))
			})
		},
	}
	cmd.Flags().StringVar(&request.FromScope, "from-scope", "", "copy the history of the scope `NAME`")
	cmd.Flags().StringVar(&request.FromSession, "from-session", "", "copy the history of the session `NAME`")
	scopeFlags(cmd, &request.Scope)
	completeFlag(cmd, "from-session", c.completeSessions)
	return cmd
}

// exported is the result of an export to a file.
type exported struct {
	File  control.Path `json:"file"`
	Bytes int64        `json:"bytes"`
}

func (c *cli) exportCommand() *cobra.Command {
	var scope control.Scope
	cmd := &cobra.Command{
		Use:     "export FILE",
		Short:   "Write a history with its content to one archive",
		Long:    "Write a history with its content to one archive: a new or empty FILE, or stdout if FILE is a dash.",
		Example: "  vendofs history export --scope site site.history",
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if args[0] == stdio {
				return printStream(cmd.Context(), c, control.Export, scope, false)
			}
			return c.export(cmd.Context(), scope, args[0])
		},
	}
	scopeFlags(cmd, &scope)
	return cmd
}

func (c *cli) export(ctx context.Context, scope control.Scope, path string) error {
	client, err := c.client()
	if err != nil {
		return err
	}
	archive, err := control.Export.Open(ctx, client, scope)
	if err != nil {
		return err
	}
	defer archive.Close()
	n, err := saveNew(path, archive)
	if err != nil {
		return err
	}
	printResult(c, exported{control.Path(path), n}, func(e exported) {
		c.stdout.linef("Wrote %s to %s.", size(e.Bytes), e.File)
	})
	return nil
}

// saveNew fills a new or empty file, durably, and leaves no part of one behind.
func saveNew(path string, r io.Reader) (int64, error) {
	if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > 0) {
		return 0, fault.At(fault.Exists, path, "exists already: name a new file, or - for stdout")
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return 0, fileError(err)
	}
	n, err := io.Copy(f, r)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return 0, errors.Join(err, os.Remove(path))
	}
	return n, nil
}

// fileError gives a kind and a path to the failure to open a file that the user named.
func fileError(err error) error {
	e, ok := errors.AsType[*fs.PathError](err)
	switch {
	case ok && errors.Is(err, fs.ErrNotExist):
		return fault.At(fault.NotFound, e.Path, "%w", e.Err)
	case ok && errors.Is(err, fs.ErrPermission):
		return fault.At(fault.Forbidden, e.Path, "%w", e.Err)
	}
	return err
}

func (c *cli) importCommand() *cobra.Command {
	var scope control.Scope
	cmd := &cobra.Command{
		Use:     "import FILE",
		Short:   "Fill an empty history from an archive",
		Long:    "Fill an empty history from an archive, read from stdin if FILE is a dash. All of it is checked before any of it shows.",
		Example: "  vendofs history import --scope site site.history",
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			archive := c.stdin
			if args[0] != stdio {
				f, err := os.Open(args[0])
				if err != nil {
					return fileError(err)
				}
				defer f.Close()
				archive = f
			}
			client, err := c.client()
			if err != nil {
				return err
			}
			result, err := control.Import.Send(cmd.Context(), client, scope, archive)
			if err != nil {
				return err
			}
			printResult(c, result, func(l control.CheckpointList) {
				c.stdout.linef("Imported %s.", count(len(l.Checkpoints), "checkpoint"))
			})
			return nil
		},
	}
	scopeFlags(cmd, &scope)
	return cmd
}
