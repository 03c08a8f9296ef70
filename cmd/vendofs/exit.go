package main

import (
	"errors"
	"fmt"

	"vendofs/control"
	"vendofs/fault"
)

// exitStatus is an exit code. As a command's error, it says that all has been printed already.
type exitStatus int

const (
	exitDone     exitStatus = 0
	exitFailed   exitStatus = 1
	exitUsage    exitStatus = 2
	exitConflict exitStatus = 3
	exitRefused  exitStatus = 4
	exitParked   exitStatus = 5
)

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// exitOf is the command line's table of kinds.
func exitOf(kind fault.Kind) exitStatus {
	switch kind {
	case fault.Invalid:
		return exitUsage
	case fault.Conflict:
		return exitConflict
	case fault.NotFound, fault.Gone, fault.Forbidden, fault.Denied:
		return exitRefused
	default:
		return exitFailed
	}
}

// exitAfter returns what a command that has printed an outcome returns.
func exitAfter(outcome control.Outcome) error {
	switch outcome {
	case control.Conflict:
		return exitConflict
	case control.Parked:
		return exitParked
	default:
		return nil
	}
}

// finish reports a command's error, writes what is buffered, and returns the exit code.
func (c *cli) finish(err error) int {
	status, reported := errors.AsType[exitStatus](err)
	if err != nil && !reported {
		status = exitOf(fault.KindOf(err))
		c.printError(err)
	}
	if unwritten := c.stdout.Flush(); unwritten != nil && status == exitDone {
		c.printError(unwritten)
		status = exitFailed
	}
	return int(status)
}

// printError tells a person on stderr and, with --json, a script on stdout.
func (c *cli) printError(err error) {
	failure := control.ErrorOf(err)
	if c.json {
		c.stdout.json(control.Failure{Error: failure})
	}
	c.notef("%s %s", red("vendofs:"), err.Error())
	if len(failure.Paths) > 1 {
		c.notePaths(failure.Paths)
	}
}
