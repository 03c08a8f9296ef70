package main

import (
	"strings"

	"github.com/spf13/cobra"

	"vendofs/control"
	"vendofs/internal/text"
)

// scopeFlags adds the flags that put a plain directory's history in the place of a session's.
func scopeFlags(cmd *cobra.Command, scope *control.Scope) {
	cmd.Flags().StringVar(&scope.Name, "scope", "", "use the history `NAME` of a plain directory, not a session's")
	cmd.Flags().StringVar((*string)(&scope.Root), "root", "", "the `DIR` that the scope is about")
	completeFlag(cmd, "root", completeDirs)
}

func (c *cli) checkpointCommand() *cobra.Command {
	var request control.CheckpointRequest
	cmd := &cobra.Command{
		Use:   "checkpoint [ID]",
		Short: "Record the present, to rewind to later",
		Long: `Record the present state of the session, whatever changed it, and print the
checkpoint's id. An ID is up to 128 letters, digits, dots, dashes and underscores. It
is used once: asking again for one that exists changes nothing.`,
		Example:           "  vendofs checkpoint before-upgrade\n  id=$(vendofs checkpoint -m \"Tests pass\")",
		Args:              takes(0, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				request.ID = args[0]
			}
			return report(cmd.Context(), c, control.Checkpoint, request, func(k control.CheckpointInfo) {
				c.stdout.linef("%s", k.ID)
				if k.Existed {
					c.notef("That checkpoint was made at %s, and stays as it was.", moment(k.Time))
				}
				if k.Warning != "" {
					c.notef("%s %s", yellow("warning:"), k.Warning)
				}
			})
		},
	}
	cmd.Flags().StringVarP(&request.Message, "message", "m", "", "describe the checkpoint with `TEXT`")
	scopeFlags(cmd, &request.Scope)
	return cmd
}

func (c *cli) checkpointsCommand() *cobra.Command {
	var scope control.Scope
	cmd := &cobra.Command{
		Use:     "checkpoints",
		Short:   "List checkpoints, oldest first",
		Example: "  vendofs checkpoints",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return report(cmd.Context(), c, control.Checkpoints, scope, c.describeCheckpoints)
		},
	}
	scopeFlags(cmd, &scope)
	return cmd
}

func (c *cli) describeCheckpoints(l control.CheckpointList) {
	if len(l.Checkpoints) > 0 {
		t := c.stdout.table("ID", "TIME", "CLASS", "CHANGED", "MESSAGE")
		for _, k := range l.Checkpoints {
			t.row(k.ID, moment(k.Time), k.Class, k.Changed, headline(k.Message))
		}
		t.end()
	} else if len(l.Damage) == 0 {
		c.stdout.linef("No checkpoints.")
	}
	for _, damage := range l.Damage {
		c.notef("%s %s", red("damaged:"), damage)
	}
}

func (c *cli) rewindCommand() *cobra.Command {
	var request control.RewindRequest
	cmd := &cobra.Command{
		Use:   "rewind ID [PATH]...",
		Short: "Put files back as they were at a checkpoint",
		Long: `Put everything, or the given paths, back as it was at a checkpoint. In a session this
only stages: commits stay. The present is checkpointed first, so a rewind can be undone.

A path is contested if someone else's revision has come in since the checkpoint. A
commit treats it as any other race.`,
		Example: `  vendofs rewind before-upgrade --dry-run
  vendofs rewind before-upgrade
  vendofs rewind before-upgrade package.json`,
		Args:              takes(1, many),
		ValidArgsFunction: byPosition(c.completeCheckpoints(&request.Scope)),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.ID, request.Paths = args[0], control.Paths(args[1:])
			result, err := call(cmd.Context(), c, control.Rewind, request)
			if err != nil {
				return err
			}
			printResult(c, result, func(r control.RewindResult) { c.describeRewind(request, r) })
			if !result.Complete {
				return exitFailed
			}
			return nil
		},
	}
	cmd.Flags().BoolVar(&request.DryRun, "dry-run", false, "show what would change, and change nothing")
	scopeFlags(cmd, &request.Scope)
	return cmd
}

func (c *cli) describeRewind(request control.RewindRequest, r control.RewindResult) {
	out := c.stdout
	switch {
	case len(r.Changed) == 0 && r.Complete:
		out.linef("Nothing differs from %s.", request.ID)
	case r.Stat != nil:
		out.linef("A rewind to %s would change:", request.ID)
		out.diffSummary(*r.Stat)
	case r.Complete:
		out.linef("Rewound to %s: %s restored, %d deleted.", request.ID, count(len(r.Restored), "path"), len(r.Deleted))
	default:
		out.linef("The rewind to %s is not complete.", request.ID)
		out.paths(green("restored"), r.Restored)
		out.paths(green("deleted"), r.Deleted)
	}
	out.paths(yellow("contested"), r.Contested)
	out.paths(yellow("skipped"), r.Skipped)
	for _, failure := range r.Failed {
		out.linef("  %s %s", red("failed   "), failure)
	}
	if r.Warning != "" {
		c.notef("%s %s", yellow("warning:"), r.Warning)
	}
	if len(r.Changed) > 0 {
		c.printUndo(request.Scope, r.Undo)
	}
}

func (c *cli) printUndo(scope control.Scope, checkpoint string) {
	if checkpoint == "" {
		return
	}
	words := []string{"rewind", checkpoint}
	if scope.Name != "" {
		words = append(words, "--scope", text.ShellWord(scope.Name), "--root", text.ShellWord(string(scope.Root)))
	}
	c.stdout.linef("To undo: %s", c.invocation(strings.Join(words, " ")))
}

func (c *cli) forkCommand() *cobra.Command {
	var request control.ForkRequest
	cmd := &cobra.Command{
		Use:   "fork NAME",
		Short: "Copy this session, to try something else beside it",
		Long: `Make a session with this one's identity, base, staged changes, scratch and checkpoints.
No content is copied. The two are then independent, and their commits meet like any others.`,
		Example:           "  vendofs fork plan-b --mount ~/plan-b\n  vendofs fork retry --from before-upgrade",
		Args:              takes(1, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			request.Name = args[0]
			return report(cmd.Context(), c, control.Fork, request, c.describeOpened)
		},
	}
	cmd.Flags().StringVar(&request.From, "from", "", "rewind the copy to the checkpoint `ID`")
	cmd.Flags().StringVar((*string)(&request.Mount), "mount", "", "mount the copy at `DIR`")
	completeFlag(cmd, "from", c.completeCheckpoints(&control.Scope{}))
	completeFlag(cmd, "mount", completeDirs)
	return cmd
}
