package main

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"vendofs/fault"
)

// many is the upper bound of a command that takes any number of arguments.
const many = math.MaxInt

// takes accepts from least to most arguments. An empty one is refused: it is an unset shell
// variable far more often than not, and as a path it would stand for the whole directory.
func takes(least, most int) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) < least:
			return fmt.Errorf("an argument is missing: it takes %s", strings.TrimPrefix(cmd.Use, cmd.Name()+" "))
		case len(args) > most:
			return fmt.Errorf("unexpected argument %q", args[most])
		case slices.Contains(args, ""):
			return errors.New("an argument is empty")
		}
		return nil
	}
}

// checkUsage gives cmd and all below it the checks that cobra lacks, and makes them note when
// their command line has been accepted.
func (c *cli) checkUsage(cmd *cobra.Command) {
	for _, sub := range cmd.Commands() {
		c.checkUsage(sub)
	}
	if cmd.Name() == "help" {
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			_, _, err := cmd.Root().Find(args)
			return err
		}
	}
	run := cmd.RunE
	if run == nil {
		if cmd.HasParent() && cmd.HasSubCommands() { // cobra reports an unknown command only at the top
			cmd.Args, cmd.RunE = cobra.ArbitraryArgs, needSubcommand
		}
		return
	}
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := refuseEmptyFlags(cmd.Flags()); err != nil {
			return err
		}
		c.parsed = true
		return run(cmd, args)
	}
}

func needSubcommand(cmd *cobra.Command, args []string) error {
	var names []string
	for _, sub := range cmd.Commands() {
		names = append(names, sub.Name())
	}
	if len(args) > 0 {
		return fmt.Errorf("unknown command %q: choose from %s", args[0], strings.Join(names, ", "))
	}
	return fmt.Errorf("a command is missing: choose from %s", strings.Join(names, ", "))
}

// refuseEmptyFlags keeps -s "$UNSET" from acting on some other session. Only free text may be empty.
func refuseEmptyFlags(flags *pflag.FlagSet) (err error) {
	flags.Visit(func(f *pflag.Flag) {
		if placeholder, _ := pflag.UnquoteUsage(f); f.Value.Type() == "string" && f.Value.String() == "" && placeholder != "TEXT" {
			err = fmt.Errorf("--%s is empty", f.Name)
		}
	})
	return err
}

// usageError describes a wrong command line, on one line.
func usageError(cmd *cobra.Command, err error) error {
	message, similar, found := strings.Cut(err.Error(), "\n\nDid you mean this?")
	if found {
		message += " (did you mean " + strings.Join(strings.Fields(similar), " or ") + "?)"
	}
	return fault.New(fault.Invalid, "%s; see `%s --help`", message, cmd.CommandPath())
}

func parseCommit(text string) (uint64, error) {
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		return 0, fault.New(fault.Invalid, "%q is not the number of a commit: `vendofs log` lists them", text)
	}
	return n, nil
}
