//go:build !manpages

// Vendofs is the command line of the vendofs filesystem, and its daemon.
//
// A command turns flags into a call of package control, and the result into text or JSON. The
// rules are the daemon's. Results go to stdout; progress, hints and errors go to stderr.
package main

import (
	"context"
	"os"
)

func main() {
	// Signals keep their default effect: the daemon sees the connection end, and acts on that.
	os.Exit(newCLI(os.Stdin, os.Stdout, os.Stderr).execute(context.Background(), os.Args[1:]))
}
