package main

import (
	"context"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"vendofs/control"
)

// cli is what all commands share: the streams and the global flags.
type cli struct {
	stdin  io.Reader
	stdout *printer
	stderr *printer

	session string
	json    bool

	parsed bool // the command line was accepted, so that an error is not one of usage
}

func newCLI(stdin io.Reader, stdout, stderr io.Writer) *cli {
	return &cli{stdin: stdin, stdout: newPrinter(stdout), stderr: newPrinter(stderr)}
}

func (c *cli) root() *cobra.Command {
	root := &cobra.Command{
		Use:   "vendofs",
		Short: "A filesystem whose changes stay private until they are committed",
		Long: `vendofs gives each agent, shell or editor a private directory tree over one shared
store. What a session writes stays its own until a commit lands all of it or none
of it. Any moment can be checkpointed, and a commit can be made to wait for a person.

A command finds its session from --session, else VENDOFS_SESSION, else the mount
that holds the current directory. A PATH is a workspace path, such as /user/a.txt,
or an ordinary path into the mount. Data is kept in VENDOFS_HOME, by default
~/.local/share/vendofs. The daemon starts when a command needs it.

Exit codes: 0 done, 1 failed, 2 wrong usage, 3 conflict, 4 refused, 5 parked.`,
		Example: `  vendofs mount ~/work
  cd ~/work/user
  echo hello > a.txt
  vendofs status
  vendofs commit -m "Add a greeting"`,
		Version:       control.Version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.PersistentFlags().StringVarP(&c.session, "session", "s", "", "the `NAME` or id of the session to act in")
	root.PersistentFlags().BoolVar(&c.json, "json", false, "print the result as JSON")
	completeFlag(root, "session", c.completeSessions)

	cobra.EnableCommandSorting = false
	group := func(id, title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: id, Title: title})
		for _, cmd := range commands {
			cmd.GroupID = id
		}
		root.AddCommand(commands...)
	}
	group("sessions", "Sessions:",
		c.mountCommand(), c.unmountCommand(), c.sessionsCommand(), c.openCommand(), c.closeCommand(), c.reopenCommand())
	group("changes", "Staged changes:",
		c.statusCommand(), c.diffCommand(), c.commitCommand(), c.discardCommand(), c.refreshCommand(), c.resolveCommand())
	group("commits", "Commits and access:",
		c.logCommand(), c.showCommand(), c.revertCommand(), c.watchCommand(), c.accessCommand(), c.canCommand())
	group("history", "Checkpoints:",
		c.checkpointCommand(), c.checkpointsCommand(), c.rewindCommand(), c.forkCommand(), c.historyCommand())
	group("agents", "Agents and approvals:",
		c.mcpCommand(), c.hookCommand(),
		c.runCommand(), c.approvalsCommand(), c.reviewCommand(), c.approveCommand(), c.denyCommand(), c.askCommand(), c.auditCommand())
	group("upkeep", "Upkeep:",
		c.daemonCommand(), c.checkCommand(), c.gcCommand(), c.backupCommand(), c.storeCommand(), c.doctorCommand(), c.versionCommand())
	root.AddCommand(supervisorCommand())
	root.SetHelpCommandGroupID("upkeep")
	root.SetCompletionCommandGroupID("upkeep")

	root.SetOut(c.stdout)
	root.SetErr(c.stderr.direct)
	root.InitDefaultCompletionCmd()
	root.InitDefaultHelpCmd()
	c.checkUsage(root)
	return root
}

// execute runs a command line, and returns the exit code.
func (c *cli) execute(ctx context.Context, args []string) int {
	root := c.root()
	root.SetArgs(append([]string{}, args...)) // nil would mean os.Args
	cmd, err := root.ExecuteContextC(ctx)
	if err != nil && !c.parsed {
		// Parsing may have stopped before it came to this flag.
		c.json = c.json || slices.Contains(args, "--json")
		err = usageError(cmd, err)
	}
	return c.finish(err)
}
