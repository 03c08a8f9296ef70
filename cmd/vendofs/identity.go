package main

import (
	"strconv"

	"github.com/spf13/cobra"

	"vendofs/control"
)

// identityFlags adds the flags that say who a session acts as, and fills id from them.
func identityFlags(cmd *cobra.Command, id *control.Identity) {
	f := cmd.Flags()
	f.StringVar(&id.User, "user", "", "act as the user `ID` (default: the login name)")
	f.StringArrayVar((*[]string)(&id.Orgs), "org", nil, "show the org `ID` under /orgs; may be repeated")
	f.StringArrayVar((*[]string)(&id.Teams), "team", nil, "belong to the team `ORG/ID`; may be repeated")
	f.StringArrayVar((*[]string)(&id.Admin), "admin", nil, "be an admin of `ORG`; may be repeated")
	f.StringVar((*string)(&id.Host), "host", "", "show `DIR` read-only at /host")
	f.StringArrayVar((*[]string)(&id.Approve), "approve", nil, "make commits of paths that match `GLOB` wait for a person; may be repeated")
	f.BoolFunc("no-approve", "drop the --approve globs of a resumed session", func(value string) error {
		drop, err := strconv.ParseBool(value)
		if drop {
			id.Approve = control.List[string]{}
		}
		return err
	})
	cmd.MarkFlagsMutuallyExclusive("approve", "no-approve")
	completeFlag(cmd, "host", completeDirs)
}
