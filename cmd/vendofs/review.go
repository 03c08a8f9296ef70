package main

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"

	"vendofs/control"
	"vendofs/internal/text"
)

func (c *cli) reviewCommand() *cobra.Command {
	var request control.AnswerRequest
	cmd := &cobra.Command{
		Use:   "review ID",
		Short: "Show what a question asks, and offer to answer it",
		Long: `Show a question and, for a commit, exactly the changes that approving it would land:
a diff, then a summary by file. Control characters are always escaped, so that a file
cannot disguise them. On a terminal, review then offers to approve or deny.`,
		Example:           "  vendofs approvals\n  vendofs review 0194b7c2-5e1a-7c3d-9f40-2a6b8c1d3e5f",
		Args:              takes(1, 1),
		ValidArgsFunction: byPosition(c.completeQuestions),
		RunE: func(cmd *cobra.Command, args []string) error {
			review, err := call(cmd.Context(), c, control.Review, control.ReviewRequest{ID: args[0]})
			if err != nil {
				return err
			}
			if c.json {
				c.stdout.json(review)
				return nil
			}
			if err := c.printReview(cmd.Context(), review); err != nil {
				return err
			}
			request.ID = review.ApprovalID
			if keyboard, ok := c.stdin.(*os.File); ok && isTerminal(keyboard) && c.stdout.terminal {
				return c.offerAnswer(cmd.Context(), keyboard, request)
			}
			c.notef("Answer with `vendofs approve %s` or `vendofs deny %[1]s`.", request.ID)
			return nil
		},
	}
	cmd.Flags().StringVar(&request.As, "as", "", approverUsage)
	return cmd
}

func (c *cli) printReview(ctx context.Context, r control.ReviewResult) error {
	t := c.stdout.table()
	t.row("Question", bold(r.ApprovalID))
	t.row("Tool", r.ToolName)
	if r.Session != "" {
		t.row("From", r.User+", in session "+r.Session)
	}
	t.row("Asked", moment(r.Asked)+", "+questionState(r.Question))
	t.end()
	if r.Detail != "" {
		c.stdout.linef("")
	}
	for line := range strings.Lines(r.Detail) {
		c.stdout.linef("    %s", strings.TrimSuffix(line, "\n"))
	}
	if len(r.Files) == 0 {
		return nil
	}

	client, err := c.client()
	if err != nil {
		return err
	}
	patch, err := control.ReviewDiff.Open(ctx, client, control.ReviewRequest{ID: r.ApprovalID})
	if err != nil {
		return err
	}
	defer patch.Close()
	c.stdout.linef("")
	// Escaped in a pipe too: a pager or a CI log is still read by the person who approves.
	if err := text.CopyPatch(c.stdout, patch, c.stdout.colour); err != nil {
		return err
	}
	// The summary comes last, so that it is on the screen with the prompt.
	c.stdout.linef("")
	c.stdout.diffSummary(r.DiffSummary)
	return nil
}

func (c *cli) offerAnswer(ctx context.Context, keyboard *os.File, request control.AnswerRequest) error {
	if err := c.stdout.Flush(); err != nil {
		return err
	}
	// Keys pressed before the changes were on the screen are no answer to them.
	if err := unix.IoctlSetInt(int(keyboard.Fd()), unix.TCFLSH, unix.TCIFLUSH); err != nil {
		return fmt.Errorf("read from the terminal: %w", err)
	}
	lines := bufio.NewReader(keyboard)
	prompt := func(question string) string {
		fmt.Fprint(c.stdout.direct, question)
		line, err := lines.ReadString('\n')
		if err != nil {
			c.stdout.linef("")
			return ""
		}
		return strings.TrimSpace(line)
	}
	for {
		switch strings.ToLower(prompt("\n[a]pprove, [d]eny, or Enter to leave it open: ")) {
		case "a", "approve":
			return c.answer(ctx, control.Approve, request)
		case "d", "deny":
			request.Reason = prompt("Reason (optional): ")
			return c.answer(ctx, control.Deny, request)
		case "", "q":
			c.stdout.linef("Left open.")
			return nil
		}
	}
}
