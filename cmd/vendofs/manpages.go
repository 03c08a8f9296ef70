//go:build manpages

package main

import (
	"log"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
	"github.com/spf13/pflag"

	"vendofs/control"
)

// main writes a manual page for each command, so that the released binary need not hold the
// generator:
//
//	go run -tags manpages ./cmd/vendofs DIR
func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: go run -tags manpages ./cmd/vendofs DIR")
	}
	dir := os.Args[1]
	if err := os.MkdirAll(dir, 0o755); err != nil {
		log.Fatal(err)
	}
	root := newCLI(os.Stdin, os.Stdout, os.Stderr).root()
	root.DisableAutoGenTag = true
	nameValues(root)
	header := &doc.GenManHeader{Section: "1", Source: "vendofs " + control.Version, Manual: "vendofs manual"}
	if err := doc.GenManTree(root, header, dir); err != nil {
		log.Fatal(err)
	}
}

// nameValues makes the pages say --org=ID, where the generator would print an empty default.
func nameValues(cmd *cobra.Command) {
	cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
		if name, _ := pflag.UnquoteUsage(f); name != "" && name != "string" {
			f.DefValue = name
		}
	})
	for _, sub := range cmd.Commands() {
		nameValues(sub)
	}
}
