package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"vendofs/control"
)

func (c *cli) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status",
		Short: "Show what a commit would land",
		Long: `Show what a commit would land, which paths would conflict, what will not land, and
how many commits a refresh would bring in.`,
		Example: "  vendofs status\n  vendofs status -s review --json",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return report(cmd.Context(), c, control.Status, control.None{}, c.describeStatus)
		},
	}
}

func (c *cli) describeStatus(s control.StatusResult) {
	out := c.stdout
	switch {
	case s.Offline:
		out.linef("Session %s at commit %d. The store cannot be reached, so conflicts are unknown.", bold(s.Session), s.Base)
	case s.Behind > 0:
		out.linef("Session %s at commit %d, %s behind.", bold(s.Session), s.Base, count(s.Behind, "commit"))
	default:
		out.linef("Session %s at commit %d.", bold(s.Session), s.Base)
	}
	if len(s.Changes) == 0 {
		out.linef("Nothing to commit.")
	}
	out.changes(s.Changes)
	if len(s.Ignored)+len(s.Special) > 0 {
		out.linef("Will not land:")
		out.paths(faint("ignored"), s.Ignored)
		out.paths(faint("special"), s.Special)
	}
	if len(s.Conflicts) > 0 {
		out.linef("Changed by someone else too:")
		out.paths(red("conflict"), s.Conflicts)
		c.hintResolve(false)
	}
	for _, id := range s.Waiting {
		out.linef("Waiting for approval: %s", id)
	}
}

func (p *printer) changes(changes []control.Change) {
	for _, change := range changes {
		p.paths(paintVerb(change.Change), []control.Path{markedPath(change)})
	}
}

func paintVerb(verb control.Verb) painted {
	switch verb {
	case control.Added:
		return green(string(verb))
	case control.Deleted:
		return red(string(verb))
	default:
		return yellow(string(verb))
	}
}

// markedPath ends a directory with a slash.
func markedPath(change control.Change) control.Path {
	if change.Kind == control.KindDir {
		return change.Path + "/"
	}
	return change.Path
}

func (c *cli) diffCommand() *cobra.Command {
	var (
		request control.DiffRequest
		stat    bool
	)
	cmd := &cobra.Command{
		Use:   "diff [PATH]...",
		Short: "Show staged changes, or what lies between two checkpoints or commits",
		Long: `Show what a commit would land, as a patch that git apply takes. Binary files,
directories and unusual modes are summed up in comments.

--from and --to each take a checkpoint's id or a commit's number; commit:N is always
a commit. With --json, the result is the summary by file.`,
		Example: `  vendofs diff --stat
  vendofs diff --relative | git -C ~/project apply
  vendofs diff --from before-upgrade
  vendofs diff --from 11 --to 12 /orgs/acme`,
		Args: takes(0, many),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.Paths = control.Paths(args)
			if stat || c.json {
				return report(cmd.Context(), c, control.DiffStat, request, c.stdout.diffSummary)
			}
			return printStream(cmd.Context(), c, control.Diff, request, true)
		},
	}
	f := cmd.Flags()
	f.BoolVar(&stat, "stat", false, "count the changed lines of each file")
	f.BoolVar(&request.Relative, "relative", false, "show only what is under the current directory, named from there")
	f.StringVar(&request.From, "from", "", "compare from the checkpoint or commit `ID` (default: the session's base)")
	f.StringVar(&request.To, "to", "", "compare to the checkpoint or commit `ID` (default: the present)")
	scopeFlags(cmd, &request.Scope)
	completeFlag(cmd, "from", c.completeCheckpoints(&request.Scope))
	completeFlag(cmd, "to", c.completeCheckpoints(&request.Scope))
	return cmd
}

// printStream copies a download to stdout.
func printStream[Request any](ctx context.Context, c *cli, e control.Download[Request], request Request, patch bool) error {
	client, err := c.client()
	if err != nil {
		return err
	}
	body, err := e.Open(ctx, client, request)
	if err != nil {
		return err
	}
	defer body.Close()
	return c.stdout.copy(body, patch)
}

func (p *printer) diffSummary(s control.DiffSummary) {
	if len(s.Files) == 0 {
		return
	}
	most := 1
	for _, f := range s.Files {
		most = max(most, f.Added+f.Removed)
	}
	t := p.table()
	for _, f := range s.Files {
		t.row("  "+f.Change.Change, markedPath(f.Change), p.extent(f, most))
	}
	t.end()
	p.linef("%s changed, %s added, %d removed.", count(len(s.Files), "path"), count(s.Added, "line"), s.Removed)
}

// extent says how much of a file changed, beside one in which most lines did.
func (p *printer) extent(f control.FileDiff, most int) escaped {
	switch {
	case f.Kind != control.KindFile:
		return p.sprintf("%s", f.Kind)
	case f.Binary:
		return p.sprintf("binary, %s -> %s", size(f.OldSize), size(f.NewSize))
	case f.Added+f.Removed == 0:
		return "+0 -0"
	}
	const width = 24
	bar := func(mark string, lines int) string {
		return strings.Repeat(mark, min(lines, (lines*width+most-1)/most))
	}
	return p.sprintf("%-11s %s%s", fmt.Sprintf("+%d -%d", f.Added, f.Removed), green(bar("+", f.Added)), red(bar("-", f.Removed)))
}
