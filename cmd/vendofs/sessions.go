package main

import (
	"cmp"
	"time"

	"github.com/spf13/cobra"

	"vendofs/control"
)

const salvageUsage = "open a damaged session with the changes that precede the damage"

func (c *cli) mountCommand() *cobra.Command {
	var (
		request control.MountRequest
		at      string
	)
	cmd := &cobra.Command{
		Use:   "mount DIR",
		Short: "Open or resume a session, and show it at a directory",
		Long: `Open or resume a session, and show it at DIR, which is created if need be and must
be empty. The mount holds user, orgs if an org is given, and host if --host is.

With no --session, the session last mounted at DIR is resumed. A resumed session
keeps its identity unless flags assert it anew. Its user cannot change.`,
		Example: `  vendofs mount ~/work
  vendofs mount ~/review -s review --org acme --approve '/orgs/acme/prod/**'
  vendofs mount ~/past --org acme --at 12`,
		Args:              takes(1, 1),
		ValidArgsFunction: completeDirs,
		RunE: func(cmd *cobra.Command, args []string) error {
			request.Dir, request.Name = control.Path(args[0]), c.sessionName()
			if at != "" {
				commit, err := parseCommit(at)
				if err != nil {
					return err
				}
				// The view is a session of its own, and not the one that the environment names.
				request.At, request.Name = &commit, c.session
			}
			return report(cmd.Context(), c, control.Mount, request, c.describeOpened)
		},
	}
	identityFlags(cmd, &request.Identity)
	cmd.Flags().StringVar(&at, "at", "", "show the workspace as it was after `COMMIT`, read-only")
	cmd.Flags().BoolVar(&request.Salvage, "salvage", false, salvageUsage)
	return cmd
}

func (c *cli) describeOpened(s control.Session) {
	verb, where := "Opened", ""
	if s.Resumed {
		verb = "Resumed"
	}
	if s.Mount != "" {
		where = " at " + string(s.Mount)
	}
	if s.ReadOnly {
		c.stdout.linef("Mounted commit %d%s, read-only.", s.Base, where)
	} else {
		c.stdout.linef("%s session %s for %s%s%s.", verb, bold(s.Name), s.User, where, withStaged(s))
	}
	if len(s.Salvaged) > 0 {
		c.notef("%s changes past the damage were left out. Copies of the damaged files:", yellow("warning:"))
		c.notePaths(s.Salvaged)
	}
}

func withStaged(s control.Session) string {
	if s.Staged == 0 {
		return ""
	}
	return ", with " + count(s.Staged, "staged change")
}

func (c *cli) unmountCommand() *cobra.Command {
	var request control.UnmountRequest
	cmd := &cobra.Command{
		Use:               "unmount DIR",
		Aliases:           []string{"umount"},
		Short:             "Take a session off its directory; staged work stays",
		Example:           "  vendofs unmount ~/work",
		Args:              takes(1, 1),
		ValidArgsFunction: byPosition(c.completeMounts),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.Dir = control.Path(args[0])
			return report(cmd.Context(), c, control.Unmount, request, func(s control.Session) {
				c.stdout.linef("Unmounted session %s%s.", bold(s.Name), withStaged(s))
			})
		},
	}
	cmd.Flags().BoolVar(&request.Force, "force", false, "detach it even if programs are using it")
	return cmd
}

func (c *cli) sessionsCommand() *cobra.Command {
	var request control.SessionsRequest
	cmd := &cobra.Command{
		Use:     "sessions",
		Short:   "List sessions",
		Example: "  vendofs sessions\n  vendofs sessions --closed",
		Args:    takes(0, 0),
		RunE: func(cmd *cobra.Command, _ []string) error {
			return report(cmd.Context(), c, control.Sessions, request, func(l control.SessionList) {
				switch {
				case len(l.Sessions) == 0:
					c.stdout.linef("No sessions.")
				case request.Closed:
					c.listClosed(l.Sessions)
				default:
					c.listOpen(l.Sessions)
				}
			})
		},
	}
	cmd.Flags().BoolVar(&request.Closed, "closed", false, "list the closed sessions that can still be reopened")
	return cmd
}

func (c *cli) listOpen(sessions []control.Session) {
	t := c.stdout.table("NAME", "USER", "STAGED", "HELD", "IDLE", "MOUNT")
	for _, s := range sessions {
		t.row(s.Name, s.User, s.Staged, size(s.Bytes), span(time.Duration(s.Idle)), cmp.Or(s.Mount, "-"))
	}
	t.end()
	for _, s := range sessions {
		if s.Damage != "" {
			c.notef("%s session %s: %s", yellow("warning:"), s.Name, s.Damage)
		}
	}
}

func (c *cli) listClosed(sessions []control.Session) {
	t := c.stdout.table("ID", "NAME", "USER", "STAGED", "HELD", "CLOSED")
	for _, s := range sessions {
		t.row(s.ID, s.Name, s.User, s.Staged, size(s.Bytes), moment(s.Closed))
	}
	t.end()
}

func (c *cli) openCommand() *cobra.Command {
	var request control.OpenRequest
	cmd := &cobra.Command{
		Use:   "open NAME",
		Short: "Open or resume a session without mounting it",
		Long: `Open a session without mounting it, for use through the socket or MCP. If a session
of that name is open, it is resumed, and identity flags assert its identity anew.`,
		Example:           "  vendofs open turn-41 --user ana@example.com --org acme --ttl 2h",
		Args:              takes(1, 1),
		ValidArgsFunction: byPosition(c.completeSessions),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.Name = args[0]
			return report(cmd.Context(), c, control.Open, request, c.describeOpened)
		},
	}
	identityFlags(cmd, &request.Identity)
	cmd.Flags().Func("ttl", "close it after `TIME` unmounted and idle, such as 90m or 7d", func(text string) error {
		return request.TTL.UnmarshalText([]byte(text))
	})
	cmd.Flags().BoolVar(&request.Salvage, "salvage", false, salvageUsage)
	return cmd
}

func (c *cli) closeCommand() *cobra.Command {
	var request control.CloseRequest
	cmd := &cobra.Command{
		Use:   "close NAME",
		Short: "Unmount a session and free its name",
		Long: `Unmount a session and free its name. A session with staged work is closed only with
--discard. For seven days, by default, reopen brings it back with all that it held.`,
		Example:           "  vendofs close review\n  vendofs close experiment --discard",
		Args:              takes(1, 1),
		ValidArgsFunction: byPosition(c.completeSessions),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.Name = args[0]
			return report(cmd.Context(), c, control.Close, request, func(s control.Session) {
				c.stdout.linef("Closed session %s%s.", bold(s.Name), withStaged(s))
				if !s.ReadOnly {
					c.stdout.linef("To undo: vendofs reopen %s", s.ID)
				}
			})
		},
	}
	cmd.Flags().BoolVar(&request.Discard, "discard", false, "close it although work is staged")
	return cmd
}

func (c *cli) reopenCommand() *cobra.Command {
	var request control.ReopenRequest
	cmd := &cobra.Command{
		Use:               "reopen ID",
		Short:             "Bring a closed session back",
		Example:           "  vendofs sessions --closed\n  vendofs reopen 0194b7c2-5e1a-7c3d-9f40-2a6b8c1d3e5f",
		Args:              takes(1, 1),
		ValidArgsFunction: byPosition(c.completeClosed),
		RunE: func(cmd *cobra.Command, args []string) error {
			request.ID = args[0]
			return report(cmd.Context(), c, control.Reopen, request, func(s control.Session) {
				c.stdout.linef("Reopened session %s%s.", bold(s.Name), withStaged(s))
			})
		},
	}
	cmd.Flags().StringVar(&request.Name, "name", "", "call it `NAME`, for when its old name has been taken")
	return cmd
}
