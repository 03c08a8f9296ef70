package main

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"vendofs/control"
	"vendofs/fault"
)

func (c *cli) logCommand() *cobra.Command {
	var request control.LogRequest
	cmd := &cobra.Command{
		Use:     "log [PATH]",
		Short:   "List commits, or the revisions of a file",
		Long:    "List the revisions of a file, or the commits that changed a directory or anything, newest first.",
		Example: "  vendofs log -n 10\n  vendofs log /orgs/acme/plan.md",
		Args:    takes(0, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("limit") && request.Limit < 1 {
				return fault.New(fault.Invalid, "--limit must be at least 1")
			}
			if len(args) > 0 {
				request.Path = control.Path(args[0])
			}
			return report(cmd.Context(), c, control.Log, request, c.describeLog)
		},
	}
	cmd.Flags().IntVarP(&request.Limit, "limit", "n", 0, "list only the newest `N`")
	return cmd
}

func (c *cli) describeLog(r control.LogResult) {
	ofFile := false
	for _, rev := range r.Revisions {
		if !rev.Deleted {
			ofFile = rev.Kind != control.KindDir
			break
		}
	}
	switch {
	case ofFile:
		t := c.stdout.table("REV", "COMMIT", "TIME", "AUTHOR", "SIZE", "MESSAGE")
		for _, rev := range r.Revisions {
			extent := size(rev.Size)
			if rev.Deleted {
				extent = "deleted"
			}
			t.row(rev.Revision, rev.Commit, moment(rev.Time), rev.Author, extent, headline(rev.Message))
		}
		t.end()
	case len(r.Commits) == 0:
		c.stdout.linef("No commits.")
	default:
		for _, commit := range r.Commits {
			c.describeCommitInfo(commit)
		}
	}
}

func (c *cli) describeCommitInfo(info control.CommitInfo) {
	c.stdout.linef("%s  %s  %s", yellow(fmt.Sprint("commit ", info.Commit)), moment(info.Time), info.Author)
	for line := range strings.Lines(info.Message) {
		c.stdout.linef("    %s", strings.TrimRight(line, "\r\n"))
	}
	const shown = 5
	for _, path := range info.Paths[:min(shown, len(info.Paths))] {
		c.stdout.linef("  %s", faint(string(path)))
	}
	if more := len(info.Paths) - shown; more > 0 {
		c.stdout.linef("  %s", faint("and "+count(more, "more path")))
	}
}

func (c *cli) showCommand() *cobra.Command {
	var request control.ShowRequest
	cmd := &cobra.Command{
		Use:   "show PATH",
		Short: "Print the committed bytes of a file",
		Long: `Print the newest committed bytes of a file, or those of an older revision. Control
characters are escaped on a terminal, and nowhere else. With --json the bytes are
given in base64.`,
		Example: "  vendofs show plan.md\n  vendofs show /orgs/acme/plan.md --rev 3 > plan.old.md",
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if cmd.Flags().Changed("rev") && request.Rev == 0 {
				return fault.New(fault.Invalid, "revisions count from 1: `vendofs log PATH` lists them")
			}
			request.Path = control.Path(args[0])
			if c.json {
				return c.showJSON(cmd.Context(), request)
			}
			return printStream(cmd.Context(), c, control.Show, request, false)
		},
	}
	cmd.Flags().Uint64Var(&request.Rev, "rev", 0, "print revision `N`, as numbered by log")
	return cmd
}

// showJSON streams its object, since a file may be larger than memory.
func (c *cli) showJSON(ctx context.Context, request control.ShowRequest) error {
	client, err := c.client()
	if err != nil {
		return err
	}
	path, err := json.Marshal(request.Path)
	if err != nil {
		return err
	}
	body, err := control.Show.Open(ctx, client, request)
	if err != nil {
		return err
	}
	defer body.Close()
	fmt.Fprintf(c.stdout, `{"path":%s,"base64":"`, path)
	encoder := base64.NewEncoder(base64.StdEncoding, c.stdout)
	if _, err := io.Copy(encoder, body); err != nil {
		fmt.Fprintln(c.stdout) // the object stays open, so that nobody takes a part for the whole
		return err
	}
	err = encoder.Close()
	fmt.Fprintln(c.stdout, `"}`)
	return err
}

func (c *cli) revertCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "revert COMMIT",
		Short: "Stage the inverse of a commit",
		Long: `Stage the inverse of a commit, to be looked at and committed like any other change.
If a path has changed since that commit, nothing is staged (exit 3).`,
		Example:           "  vendofs revert 12\n  vendofs commit -m \"Revert commit 12\"",
		Args:              takes(1, 1),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			commit, err := parseCommit(args[0])
			if err != nil {
				return err
			}
			return report(cmd.Context(), c, control.Revert, control.RevertRequest{Commit: commit}, func(r control.RevertResult) {
				c.stdout.linef("Staged the inverse of commit %d: %s.", commit, count(len(r.Changed), "path"))
			})
		},
	}
}

func (c *cli) watchCommand() *cobra.Command {
	var request control.WatchRequest
	cmd := &cobra.Command{
		Use:   "watch",
		Short: "Stream commits, questions and their outcomes",
		Long: `Stream commits, questions and their outcomes as they happen: in a session, those that
it may see, and otherwise everyone's. With --json, each is one line with a cursor.
Resuming from a cursor misses no commit.`,
		Example: "  vendofs watch\n  vendofs watch --json --since 12",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			client, err := c.client()
			if err != nil {
				return err
			}
			events, err := control.Watch.Open(cmd.Context(), client, request)
			if err != nil {
				return err
			}
			defer events.Close()
			for {
				event, err := events.Next()
				if errors.Is(err, io.EOF) {
					return nil
				} else if err != nil {
					return err
				}
				printResult(c, event, c.describeEvent)
				if err := c.stdout.Flush(); err != nil {
					return err
				}
			}
		},
	}
	cmd.Flags().StringVar(&request.Since, "since", "", "start after `CURSOR`, which may be a commit's number (default: now)")
	return cmd
}

func (c *cli) describeEvent(e control.Event) {
	switch q := e.Question; {
	case e.CommitInfo != nil:
		c.describeCommitInfo(*e.CommitInfo)
	case q != nil && e.Type == control.EventQuestion:
		c.stdout.linef("%s  %s  %s", yellow("question "+q.ApprovalID), moment(q.Asked), q.User)
		c.stdout.linef("    %s", topic(*q))
	case q != nil:
		outcome := string(e.Outcome)
		if e.By != "" {
			outcome += " by " + e.By
		}
		if e.Reason != "" {
			outcome += ": " + e.Reason
		}
		c.stdout.linef("%s  %s", yellow("question "+q.ApprovalID), outcome)
	}
}
