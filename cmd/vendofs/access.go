package main

import (
	"github.com/spf13/cobra"

	"vendofs/control"
)

func (c *cli) accessCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "access",
		Short: "Grant and revoke access to an org's apps",
		Long: `Members read and write everything in their org, except policy.json and the apps. An
app, /orgs/ORG/apps/ID, is governed by grants of viewer, editor or owner to a
PRINCIPAL: user:ID, team:ID or org:ID. The highest grant wins, and an admin is owner
everywhere. To a session that may not view an app, it does not exist.`,
	}
	cmd.AddCommand(&cobra.Command{
		Use:               "grant PATH PRINCIPAL LEVEL",
		Short:             "Give a level on an app, and create the app if need be",
		Example:           "  vendofs access grant /orgs/acme/apps/billing team:finance editor",
		Args:              takes(3, 3),
		ValidArgsFunction: byPosition(completeFiles, cobra.NoFileCompletions, completeWords("viewer", "editor", "owner")),
		RunE: func(cmd *cobra.Command, args []string) error {
			request := control.GrantRequest{Path: control.Path(args[0]), Principal: args[1], Level: args[2]}
			return report(cmd.Context(), c, control.Grant, request, c.describeGrants)
		},
	}, &cobra.Command{
		Use:     "revoke PATH PRINCIPAL",
		Short:   "Take a grant away, from running sessions too",
		Example: "  vendofs access revoke /orgs/acme/apps/billing user:ben",
		Args:    takes(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			request := control.RevokeRequest{Path: control.Path(args[0]), Principal: args[1]}
			return report(cmd.Context(), c, control.Revoke, request, c.describeGrants)
		},
	}, &cobra.Command{
		Use:     "list PATH",
		Short:   "List the grants on an app",
		Example: "  vendofs access list /orgs/acme/apps/billing",
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return report(cmd.Context(), c, control.Grants, control.PathRequest{Path: control.Path(args[0])}, c.describeGrants)
		},
	}, &cobra.Command{
		Use:   "expel ORG USER",
		Short: "Take an org away from all of a user's sessions",
		Long: `Take an org away from every session that a user has now. What they have staged there
can no longer be committed. Asserting the org again, with mount or open, lets them back in.`,
		Example:           "  vendofs access expel acme ben",
		Args:              takes(2, 2),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			request := control.ExpelRequest{Org: args[0], User: args[1]}
			return report(cmd.Context(), c, control.Expel, request, func(r control.ExpelResult) {
				c.stdout.linef("Expelled %s from %s, in %s.", request.User, request.Org, count(len(r.Sessions), "session"))
			})
		},
	})
	return cmd
}

func (c *cli) describeGrants(l control.GrantList) {
	if len(l.Grants) == 0 {
		c.stdout.linef("%s has no grants: only admins see it.", l.Path)
		return
	}
	t := c.stdout.table("PRINCIPAL", "LEVEL")
	for _, g := range l.Grants {
		t.row(g.Principal, g.Level)
	}
	t.end()
}

func (c *cli) canCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "can PATH",
		Short:   "Ask whether this session could commit a path now",
		Long:    "Exit 0 if the live grants let this session commit PATH, and otherwise 4, with the error that the commit would give.",
		Example: "  vendofs can /orgs/acme/apps/billing/rates.csv",
		Args:    takes(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return report(cmd.Context(), c, control.Can, control.PathRequest{Path: control.Path(args[0])}, func(r control.CanResult) {
				c.stdout.linef("This session can commit %s.", r.Path)
			})
		},
	}
}
