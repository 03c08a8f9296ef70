// Package fault is the one error type of vendofs. An error carries a kind, and each door (the
// mount, the socket, the command line) has one table that turns kinds into its own codes.
package fault

import (
	"errors"
	"fmt"
	"syscall"
)

// Kind says what went wrong. Its value is the code that scripts see in JSON errors.
type Kind string

// The kinds of error.
const (
	Failed       Kind = "failed"        // none of the below
	Invalid      Kind = "invalid"       // malformed input, or a request that makes no sense here
	NotFound     Kind = "not-found"     // absent, or hidden from the caller
	Forbidden    Kind = "forbidden"     // visible to the caller, who may not do this
	Denied       Kind = "denied"        // a person said no
	Conflict     Kind = "conflict"      // somebody else got there first
	Exists       Kind = "exists"        // the name is taken
	Busy         Kind = "busy"          // in use, or holding work that would be lost
	Gone         Kind = "gone"          // removed by retention
	TooLarge     Kind = "too-large"     // past a documented limit
	Corrupt      Kind = "corrupt"       // stored data failed its check
	NoSpace      Kind = "no-space"      // the disk is full
	Unavailable  Kind = "unavailable"   // a server or device cannot be reached
	AdoptFailed  Kind = "adopt-failed"  // an I/O fault while adopting a history
	ImportFailed Kind = "import-failed" // an I/O fault while importing a history
)

// Error is an error with a kind and, where one is to blame, a path.
type Error struct {
	Kind Kind
	Path string
	Err  error
}

// New returns an error of the given kind. The format is that of fmt.Errorf.
func New(kind Kind, format string, args ...any) error {
	return &Error{Kind: kind, Err: fmt.Errorf(format, args...)}
}

// At is New for an error about one path.
func At(kind Kind, path, format string, args ...any) error {
	return &Error{Kind: kind, Path: path, Err: fmt.Errorf(format, args...)}
}

// WithPath blames path for err, keeping its kind. It leaves alone nil, and an error that
// already names a path.
func WithPath(path string, err error) error {
	if err == nil || PathOf(err) != "" {
		return err
	}
	return &Error{Kind: KindOf(err), Path: path, Err: err}
}

func (e *Error) Error() string {
	if e.Path == "" {
		return e.Err.Error()
	}
	return e.Path + ": " + e.Err.Error()
}

func (e *Error) Unwrap() error { return e.Err }

// KindOf returns the kind of the outermost Error in err's chain. Without one, it tells a full
// disk from any other failure. The kind of nil is empty.
func KindOf(err error) Kind {
	if err == nil {
		return ""
	}
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Kind
	}
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return NoSpace
	}
	return Failed
}

// Is reports whether err is of the given kind.
func Is(err error, kind Kind) bool { return KindOf(err) == kind }

// PathOf returns the path that err blames, or "".
func PathOf(err error) string {
	for {
		e, ok := errors.AsType[*Error](err)
		if !ok {
			return ""
		}
		if e.Path != "" {
			return e.Path
		}
		err = e.Err
	}
}
