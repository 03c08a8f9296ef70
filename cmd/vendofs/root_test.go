package main

import (
	"io"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/spf13/cobra"
)

// ownCommands returns the commands that do something, without those that cobra adds.
func ownCommands(cmd *cobra.Command) (list []*cobra.Command) {
	for _, sub := range cmd.Commands() {
		if sub.Hidden || sub.Name() == "help" || sub.Name() == "completion" {
			continue
		}
		if !sub.HasSubCommands() {
			list = append(list, sub)
		}
		list = append(list, ownCommands(sub)...)
	}
	return list
}

func newRoot() *cobra.Command { return newCLI(nil, io.Discard, io.Discard).root() }

func TestEveryCommandHasExamplesThatParse(t *testing.T) {
	invocation := regexp.MustCompile(`(?m)(?:^ *|\$\(|&& |-- )vendofs ((?:'[^']*'|"[^"]*"|[^|&>)#\n'"])+)`)
	for _, cmd := range ownCommands(newRoot()) {
		shown := false
		for _, match := range invocation.FindAllStringSubmatch(cmd.Example, -1) {
			// The shell only splits the words: no substitution is left in them.
			words, err := exec.Command("sh", "-fc", `printf '%s\0' `+strings.NewReplacer("$", "", "`", "").Replace(match[1])).Output()
			if err != nil {
				t.Fatalf("%s: %v", match[0], err)
			}
			found, args, err := newRoot().Find(strings.Split(strings.TrimSuffix(string(words), "\x00"), "\x00"))
			if err == nil {
				err = found.ParseFlags(args)
			}
			if err == nil {
				err = found.ValidateArgs(found.Flags().Args())
			}
			if err != nil {
				t.Errorf("%s: %v", match[0], err)
			}
			shown = shown || found.CommandPath() == cmd.CommandPath()
		}
		if !shown {
			t.Errorf("%s has no example of itself", cmd.CommandPath())
		}
	}
}
