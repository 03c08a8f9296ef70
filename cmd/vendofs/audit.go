package main

import (
	"github.com/spf13/cobra"

	"vendofs/control"
)

func (c *cli) auditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Read and verify the ledger of questions and answers",
	}
	cmd.AddCommand(&cobra.Command{
		Use:     "log",
		Short:   "Print the ledger, one JSON object a line",
		Example: `  vendofs audit log | jq 'select(.kind == "settle")'`,
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return printStream(cmd.Context(), c, control.AuditLog, control.None{}, false)
		},
	}, c.verifyCommand())
	return cmd
}

func (c *cli) verifyCommand() *cobra.Command {
	var request control.VerifyRequest
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Check the ledger's hash chain",
		Long: `Check the ledger's hash chain, name the first line that was altered, removed or
inserted (exit 1), and print the last line's hash. Keep that hash elsewhere: only
--head can reveal a ledger that was cut off or rewritten whole.`,
		Example: "  vendofs audit verify --json | jq -r .head > head.txt\n  vendofs audit verify --head \"$(cat head.txt)\"",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			result, err := call(cmd.Context(), c, control.AuditVerify, request)
			if err != nil {
				return err
			}
			printResult(c, result, c.describeVerified)
			if !result.OK {
				return exitFailed
			}
			return nil
		},
	}
	cmd.Flags().StringVar(&request.Head, "head", "", "also require a line with this `HASH`, which an earlier check printed")
	return cmd
}

func (c *cli) describeVerified(r control.VerifyResult) {
	switch {
	case r.OK:
		c.stdout.linef("The ledger is %s: %s.", green("intact"), count(r.Lines, "line"))
	case r.Line > 0:
		c.stdout.linef("The ledger is %s at line %d: %s", red("broken"), r.Line, r.Problem)
	default:
		c.stdout.linef("The ledger is %s: %s", red("broken"), r.Problem)
	}
	for _, line := range r.Torn {
		c.stdout.linef("Line %d is torn: a crash or a full disk cut it short.", line)
	}
	if r.Head != "" {
		c.stdout.linef("Head: %s", r.Head)
	}
}
