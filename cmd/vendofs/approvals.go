package main

import (
	"cmp"
	"context"
	"time"

	"github.com/spf13/cobra"

	"vendofs/control"
)

const approverUsage = "answer as `NAME` (default: the login name)"

func (c *cli) approvalsCommand() *cobra.Command {
	var (
		request control.ApprovalsRequest
		crashed bool
	)
	cmd := &cobra.Command{
		Use:   "approvals",
		Short: "List the questions that wait for a person",
		Long: `List the questions that can be answered: those whose caller still waits, and those
that were parked. With --json, both they and the crashed ones are given.`,
		Example: "  vendofs approvals\n  vendofs approvals --crashed --owner ana",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			describe := c.describePending
			if crashed {
				describe = c.describeCrashed
			}
			return report(cmd.Context(), c, control.Approvals, request, describe)
		},
	}
	cmd.Flags().BoolVar(&crashed, "crashed", false, "list the questions that a crash cut short")
	cmd.Flags().StringVar(&request.Owner, "owner", "", "list only those of the user `ID`")
	return cmd
}

func (c *cli) describePending(l control.ApprovalList) {
	if len(l.Pending) == 0 {
		c.stdout.linef("Nothing waits for approval.")
	} else {
		t := c.stdout.table("ID", "STATE", "AGE", "USER", "SESSION", "ABOUT")
		for _, q := range l.Pending {
			t.row(q.ApprovalID, questionState(q), span(time.Since(q.Asked)), cmp.Or(q.User, "-"), cmp.Or(q.Session, "-"), topic(q))
		}
		t.end()
	}
	if n := len(l.CrashConverged); n > 0 {
		c.notef("A crash cut short %s: see `vendofs approvals --crashed`.", count(n, "question"))
	}
}

func questionState(q control.Question) string {
	if q.Parked {
		return "parked"
	}
	return "waiting"
}

// topic says in one line what a question is about.
func topic(q control.Question) string {
	about := q.ToolName
	if len(q.Paths) > 0 {
		about += " of " + count(len(q.Paths), "path")
	}
	if q.Detail != "" {
		about += ": " + headline(q.Detail)
	}
	return about
}

func (c *cli) describeCrashed(l control.ApprovalList) {
	if len(l.CrashConverged) == 0 {
		c.stdout.linef("No question was cut short by a crash.")
		return
	}
	t := c.stdout.table("ID", "ASKED", "TOOL", "STATE", "MEANING")
	for _, row := range l.CrashConverged {
		meaning := yellow("it was allowed, and may have half run")
		if row.ResumeSafe {
			meaning = green("nothing ran")
		}
		t.row(row.ApprovalID, moment(time.UnixMilli(row.TS)), row.ToolName, row.OrphanState, meaning)
	}
	t.end()
}

func (c *cli) approveCommand() *cobra.Command {
	var request control.AnswerRequest
	cmd := &cobra.Command{
		Use:   "approve ID",
		Short: "Allow a question, and land its commit",
		Long: `Allow a question. If it is a commit's, exactly the changes that review shows are
landed, whatever the session has done since. If someone else has changed one of those
paths meanwhile, nothing lands (exit 3).`,
		Example:           "  vendofs approve 0194b7c2-5e1a-7c3d-9f40-2a6b8c1d3e5f",
		Args:              takes(1, 1),
		ValidArgsFunction: byPosition(c.completeQuestions),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.ID = args[0]
			return c.answer(cmd.Context(), control.Approve, request)
		},
	}
	cmd.Flags().StringVar(&request.As, "as", "", approverUsage)
	return cmd
}

func (c *cli) denyCommand() *cobra.Command {
	var request control.AnswerRequest
	cmd := &cobra.Command{
		Use:               "deny ID",
		Short:             "Refuse a question; its changes stay staged",
		Example:           `  vendofs deny 0194b7c2-5e1a-7c3d-9f40-2a6b8c1d3e5f --reason "Not during the freeze"`,
		Args:              takes(1, 1),
		ValidArgsFunction: byPosition(c.completeQuestions),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.ID = args[0]
			return c.answer(cmd.Context(), control.Deny, request)
		},
	}
	cmd.Flags().StringVar(&request.As, "as", "", approverUsage)
	cmd.Flags().StringVar(&request.Reason, "reason", "", "tell whoever asked why, with `TEXT`")
	return cmd
}

func (c *cli) answer(ctx context.Context, e control.Call[control.AnswerRequest, control.AnswerResult], request control.AnswerRequest) error {
	result, err := call(ctx, c, e, request)
	if err != nil {
		return err
	}
	printResult(c, result, func(r control.AnswerResult) {
		if r.Outcome == control.Allowed {
			c.stdout.linef("%s %s.", green("Approved"), r.ApprovalID)
		} else {
			c.stdout.linef("%s %s.", red("Denied"), r.ApprovalID)
		}
		if r.Landed != nil {
			c.describeCommit(*r.Landed)
		}
	})
	if result.Landed == nil {
		return nil
	}
	return exitAfter(result.Landed.Status)
}

func (c *cli) askCommand() *cobra.Command {
	var request control.AskRequest
	cmd := &cobra.Command{
		Use:   "ask --tool NAME",
		Short: "Ask a person about anything",
		Long: `Put a question to a person, wait for the answer, and record both in the audit ledger.
Exit 0 if it is allowed, 4 if it is denied, and 5 if it is parked unanswered.`,
		Example: `  vendofs ask --tool deploy --detail "Release 4.2 to production" && ./deploy`,
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			result, err := call(cmd.Context(), c, control.Ask, request)
			if err != nil {
				return err
			}
			printResult(c, result, func(r control.AskResult) {
				if r.Status == control.Parked {
					c.describeParked(r.ApprovalID)
				} else {
					c.stdout.linef("%s by %s.", green("Allowed"), r.By)
				}
			})
			return exitAfter(result.Status)
		},
	}
	f := cmd.Flags()
	f.StringVar(&request.Tool, "tool", "", "the `NAME` of what is about to be done")
	f.StringVar(&request.Detail, "detail", "", "`TEXT` that the person needs in order to decide")
	f.BoolVar(&request.NoWait, "no-wait", false, "park the question at once")
	cobra.CheckErr(cmd.MarkFlagRequired("tool"))
	return cmd
}

func (c *cli) describeParked(id string) {
	c.stdout.linef("%s until a person answers: vendofs review %s", yellow("Parked"), id)
}
