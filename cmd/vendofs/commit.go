package main

import (
	"context"

	"github.com/spf13/cobra"

	"vendofs/control"
	"vendofs/fault"
)

func (c *cli) commitCommand() *cobra.Command {
	var request control.CommitRequest
	cmd := &cobra.Command{
		Use:   "commit [PATH]...",
		Short: "Land staged changes, all of them or none",
		Long: `Land the staged changes, or those under the given paths: all of them or none.

Under /user the last writer wins, and the result names what was overwritten. Under
/orgs a path that someone else has changed meanwhile is a conflict (exit 3). A commit
that needs approval waits for it, and is parked (exit 5) if nobody answers in time.
Whatever stops a commit, its changes stay staged.`,
		Example: `  vendofs commit -m "Fix the parser"
  vendofs commit docs/ README.md
  vendofs commit --merge`,
		Args: takes(0, many),
		RunE: func(cmd *cobra.Command, args []string) error {
			client, err := c.client()
			if err != nil {
				return err
			}
			request.Paths = control.Paths(args)
			return c.commit(cmd.Context(), client, request)
		},
	}
	f := cmd.Flags()
	f.StringVarP(&request.Message, "message", "m", "", "describe the commit with `TEXT`")
	f.BoolVar(&request.Merge, "merge", false, "merge conflicts first, and land only if every merge is clean")
	f.BoolVar(&request.Strict, "strict", false, "treat a race under /user as a conflict too")
	f.BoolVar(&request.NoWait, "no-wait", false, "if approval is needed, park the commit at once")
	return cmd
}

const neverMerged = "Binary files and text over 8 MiB are never merged."

// commit makes a commit and prints the outcome.
func (c *cli) commit(ctx context.Context, client *control.Client, request control.CommitRequest) error {
	result, err := callWith(ctx, c, client, control.Commit, request)
	if err != nil {
		return err
	}
	printResult(c, result, c.describeCommit)
	if result.Status == control.Conflict && !c.json {
		if request.Merge {
			c.notef(neverMerged)
		}
		c.hintResolve(request.Strict)
	}
	return exitAfter(result.Status)
}

func (c *cli) describeCommit(r control.CommitResult) {
	out := c.stdout
	switch {
	case r.Status == control.Conflict:
		out.linef("Nothing was committed. Changed by someone else too:")
		out.paths(red("conflict"), r.Paths)
	case r.Status == control.Parked:
		c.describeParked(r.ApprovalID)
	case r.Commit == 0:
		out.linef("Nothing to commit.")
	default:
		out.linef("Committed %s as commit %d.", count(len(r.Changed), "path"), r.Commit)
		out.paths(green("merged"), r.Merged)
		out.paths(yellow("overwrote"), r.Overwrote)
		if len(r.Overwrote) > 0 {
			c.notef("The revisions that lost are kept: see `%s`.", c.invocation("log PATH"))
		}
	}
}

func (c *cli) hintResolve(strict bool) {
	verb := "resolve"
	if strict {
		verb += " --strict"
	}
	c.notef("Settle with `%s` and one of --merge, --mine or --theirs.", c.invocation(verb))
}

func (c *cli) discardCommand() *cobra.Command {
	var request control.DiscardRequest
	cmd := &cobra.Command{
		Use:     "discard (PATH... | --all)",
		Short:   "Drop staged changes",
		Long:    "Drop staged changes. A checkpoint is made first, and rewinding to it brings them back.",
		Example: "  vendofs discard notes.txt build/\n  vendofs discard --all",
		Args:    takes(0, many),
		RunE: func(cmd *cobra.Command, args []string) error {
			if request.All == (len(args) > 0) {
				return fault.New(fault.Invalid, "say what to discard: either paths or --all")
			}
			request.Paths = control.Paths(args)
			return report(cmd.Context(), c, control.Discard, request, func(r control.DiscardResult) {
				if len(r.Changed) == 0 {
					c.stdout.linef("Nothing to discard.")
					return
				}
				c.stdout.linef("Discarded %s.", count(len(r.Changed), "staged change"))
				c.printUndo(control.Scope{}, r.Undo)
			})
		},
	}
	cmd.Flags().BoolVar(&request.All, "all", false, "drop every staged change")
	return cmd
}

func (c *cli) refreshCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "refresh",
		Short: "Bring in what others have committed",
		Long: `Bring in what others have committed, and list it. Nothing else does so: until a
refresh, a session reads one snapshot. Staged changes are kept.`,
		Example: "  vendofs refresh",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return report(cmd.Context(), c, control.Refresh, control.None{}, func(r control.RefreshResult) {
				if len(r.Changes) == 0 {
					c.stdout.linef("Up to date at commit %d.", r.Base)
					return
				}
				c.stdout.linef("Refreshed to commit %d.", r.Base)
				c.stdout.changes(r.Changes)
			})
		},
	}
}

func (c *cli) resolveCommand() *cobra.Command {
	var (
		request             control.ResolveRequest
		mine, theirs, merge bool
	)
	cmd := &cobra.Command{
		Use:   "resolve (--mine | --theirs | --merge) [PATH]...",
		Short: "Settle conflicts",
		Long: `Settle the conflicts under the given paths, or all of them. Nothing lands until the
next commit.

A merge that overlaps leaves conflict markers in the file, and exits 3. The path stays
in conflict until it has been edited and settled with --mine. Binary files are never
merged.`,
		Example: `  vendofs resolve --merge
  vendofs resolve --mine plan.md
  vendofs resolve --theirs logo.png`,
		Args: takes(0, many),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case mine && !theirs && !merge:
				request.How = control.Mine
			case theirs && !mine && !merge:
				request.How = control.Theirs
			case merge && !mine && !theirs:
				request.How = control.Merge
			default:
				return fault.New(fault.Invalid, "say how to settle: exactly one of --mine, --theirs and --merge")
			}
			request.Paths = control.Paths(args)
			result, err := call(cmd.Context(), c, control.Resolve, request)
			if err != nil {
				return err
			}
			printResult(c, result, c.describeResolved)
			if len(result.Unsettled) > 0 {
				if merge && !c.json {
					c.notef(neverMerged)
				}
				return exitConflict
			}
			return nil
		},
	}
	f := cmd.Flags()
	f.BoolVar(&mine, "mine", false, "keep this session's version")
	f.BoolVar(&theirs, "theirs", false, "take the committed version")
	f.BoolVar(&merge, "merge", false, "merge text three ways")
	f.BoolVar(&request.Strict, "strict", false, "settle races under /user too")
	return cmd
}

func (c *cli) describeResolved(r control.ResolveResult) {
	if len(r.Settled)+len(r.Unsettled) == 0 {
		c.stdout.linef("No conflicts.")
		return
	}
	c.stdout.paths(green("settled"), r.Settled)
	c.stdout.paths(red("conflict"), r.Unsettled)
	c.printUndo(control.Scope{}, r.Undo)
	if len(r.Unsettled) > 0 {
		c.notef("Edit what is still in conflict and run `%s`, or give it up with --theirs.", c.invocation("resolve --mine PATH"))
	}
}
