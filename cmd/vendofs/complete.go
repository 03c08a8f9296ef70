package main

import (
	"context"
	"time"

	"github.com/spf13/cobra"

	"vendofs/control"
	"vendofs/internal/text"
)

func completeFlag(cmd *cobra.Command, flag string, complete cobra.CompletionFunc) {
	if err := cmd.RegisterFlagCompletionFunc(flag, complete); err != nil {
		panic(err) // a misspelt flag, which any run of any command shows
	}
}

// byPosition completes each argument in its own way. Those past the list are files.
func byPosition(complete ...cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, prefix string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) >= len(complete) {
			return completeFiles(cmd, args, prefix)
		}
		return complete[len(args)](cmd, args, prefix)
	}
}

func completeFiles(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return nil, cobra.ShellCompDirectiveDefault
}

func completeDirs(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return nil, cobra.ShellCompDirectiveFilterDirs
}

func completeWords(words ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)
}

// offer adds one completion with its description.
type offer func(word, about string)

// suggest completes from the result of a call. Pressing Tab never starts a daemon, or waits long for one.
func suggest[Request, Result any](cmd *cobra.Command, c *cli, e control.Call[Request, Result], request Request, list func(Result, offer)) ([]cobra.Completion, cobra.ShellCompDirective) {
	ctx, cancel := context.WithTimeout(cmd.Context(), 2*time.Second)
	defer cancel()
	client, err := c.runningClient()
	if err != nil {
		return nil, cobra.ShellCompDirectiveNoFileComp
	}
	var words []cobra.Completion
	if result, err := e.Call(ctx, client, request); err == nil {
		list(result, func(word, about string) {
			words = append(words, cobra.CompletionWithDesc(text.Escape(word), text.Escape(headline(about))))
		})
	}
	return words, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}

func (c *cli) completeSessions(cmd *cobra.Command, _ []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return suggest(cmd, c, control.Sessions, control.SessionsRequest{}, func(l control.SessionList, add offer) {
		for _, s := range l.Sessions {
			add(s.Name, s.User)
		}
	})
}

func (c *cli) completeClosed(cmd *cobra.Command, _ []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return suggest(cmd, c, control.Sessions, control.SessionsRequest{Closed: true}, func(l control.SessionList, add offer) {
		for _, s := range l.Sessions {
			add(s.ID, s.Name)
		}
	})
}

func (c *cli) completeMounts(cmd *cobra.Command, _ []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return suggest(cmd, c, control.DaemonStatus, control.None{}, func(d control.DaemonInfo, add offer) {
		for _, m := range d.Mounts {
			add(string(m.Dir), m.Session)
		}
	})
}

func (c *cli) completeQuestions(cmd *cobra.Command, _ []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	return suggest(cmd, c, control.Approvals, control.ApprovalsRequest{}, func(l control.ApprovalList, add offer) {
		for _, q := range l.Pending {
			add(q.ApprovalID, q.ToolName+" "+q.Detail)
		}
	})
}

// completeCheckpoints reads the scope when it is called, by which time its flags have been parsed.
func (c *cli) completeCheckpoints(scope *control.Scope) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
		return suggest(cmd, c, control.Checkpoints, *scope, func(l control.CheckpointList, add offer) {
			for _, k := range l.Checkpoints {
				add(k.ID, k.Message)
			}
		})
	}
}
