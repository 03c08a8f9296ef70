// Package daemon wires the stores, sessions, mounts, history and approvals together, and serves
// them on the control socket. It owns the data directory and the life of each session. The rules
// of commits, access and history belong to the packages that it calls.
//
// The daemon never opens or stats anything inside its own mounts, since it would wait on itself.
// Every path of the host that a request names goes through hostPath first.
//
// The command line needs four things from here: Spawn, to give control.NewClient a way to start
// a daemon; Run and Settings, for `daemon run`; and Compact, for `gc --compact`.
package daemon

import (
	"context"
	"io"
)

// Config is what a daemon is started with.
type Config struct {
	Home   string            // the data directory, as an absolute path
	Flags  map[string]string // the settings that were given as flags, by Setting.Flag
	Stderr io.Writer         // gets a copy of the log; may be nil
}

// Run serves until ctx ends or a client stops the daemon. When ctx ends, busy mounts are
// detached, and the next daemon mounts every session again where it was.
func Run(ctx context.Context, cfg Config) error {
	spawner := findSpawner()
	d, err := Start(ctx, cfg)
	if err == nil && spawner != nil {
		d.warn("cannot open the crash log", d.home.keepCrashes())
	}
	spawner.report(err)
	if err != nil {
		return err
	}
	return d.Wait(ctx)
}

// Compact collects garbage and shrinks the database files of a data directory. It fails with
// fault.Busy while a daemon runs there. It returns the size of rows and content before and after.
func Compact(ctx context.Context, cfg Config) (before, after int64, err error) {
	return compact(ctx, cfg)
}
