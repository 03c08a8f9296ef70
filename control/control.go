// Package control is the socket API of the daemon: its endpoints, their types, how they travel
// over HTTP, and the Go client. It knows nothing of what the calls do.
//
// Each endpoint is declared once, as a value that both sides use:
//
//	c := control.NewClient(socket, nil).In("work", "")
//	status, err := control.Status.Call(ctx, c, control.None{})
//
// Every call is one request. The daemon finds the session and resolves PATH arguments from the
// session name and working directory given to [Client.In]. Results marshal to the JSON that the
// command line prints. A failed call returns an [*Error], on which the fault package's
// functions work. openapi.yaml describes the same API for other languages.
package control

import (
	"os"
	"path/filepath"

	"vendofs/fault"
)

// Version is the version of this build, set by the linker in a release. A daemon refuses
// a client of another version, except to describe or stop itself.
var Version = "0.1.0"

// The environment variables that lead a client to its daemon and session.
const (
	EnvHome    = "VENDOFS_HOME"
	EnvSocket  = "VENDOFS_SOCKET" // set inside a sandbox, where no daemon can be started
	EnvSession = "VENDOFS_SESSION"
)

// Limits on requests, in bytes.
const (
	MaxRequest = 1 << 20  // a JSON body; file bodies stream and have no such limit
	MaxMessage = 64 << 10 // a message, reason or detail
)

// Home returns the absolute path of the data directory, which need not exist.
func Home() (string, error) {
	if home := os.Getenv(EnvHome); home != "" {
		return filepath.Abs(home)
	}
	if data := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(data) {
		return filepath.Join(data, "vendofs"), nil
	}
	user, err := os.UserHomeDir()
	if err != nil {
		return "", fault.New(fault.Invalid, "no data directory: %w; set %s", err, EnvHome)
	}
	return filepath.Abs(filepath.Join(user, ".local", "share", "vendofs"))
}

// SocketIn returns the path of the control socket of a data directory.
func SocketIn(home string) string { return filepath.Join(home, "control.sock") }

// Socket returns the socket that this process should use, and whether it is a sandbox's.
func Socket() (path string, sandboxed bool, err error) {
	if path := os.Getenv(EnvSocket); path != "" {
		return path, true, nil
	}
	home, err := Home()
	if err != nil {
		return "", false, err
	}
	return SocketIn(home), false, nil
}
