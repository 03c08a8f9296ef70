package daemon

import (
	"context"
	"io"
	"path"
	"strings"

	"vendofs/control"
	"vendofs/fault"
	"vendofs/mounts"
)

// call is a request that acts in one session, which stays loaded until the call ends.
type call struct {
	*session
	caller  control.Caller
	sandbox *sandbox // the one whose socket the request came through, or nil
}

// enter finds and acquires the caller's session.
func (d *Daemon) enter(ctx context.Context, c control.Caller) (call, error) {
	s, err := d.sessionOf(ctx, c)
	if err == nil && s == nil {
		err = fault.New(fault.Invalid, "no session: run this inside a mount, or name a session with --session or %s", control.EnvSession)
	}
	if err == nil {
		err = s.acquire(ctx)
	}
	return call{s, c, sandboxOf(ctx)}, err
}

// sessionOf returns the open session that a request names or stands in, or nil if it does neither.
func (d *Daemon) sessionOf(ctx context.Context, c control.Caller) (*session, error) {
	if box := sandboxOf(ctx); box != nil {
		if s := box.session; c.Session == "" || c.Session == s.id || c.Session == s.name() {
			return s, nil
		}
		return nil, errSandboxed("name another session")
	}
	if c.Session != "" {
		s := d.sessions.find(c.Session)
		if s == nil {
			return nil, errNoSession(c.Session)
		}
		return s, s.usable()
	}
	if !path.IsAbs(c.Cwd) {
		return nil, nil
	}
	at, err := d.hostPath(c.Cwd, "")
	return at.session, err
}

// inSession makes a handler of a function that acts in the caller's session.
func inSession[Request, Result any](d *Daemon, serve func(call, context.Context, Request) (Result, error),
) func(context.Context, control.Caller, Request) (Result, error) {
	return func(ctx context.Context, c control.Caller, r Request) (none Result, err error) {
		in, err := d.enter(ctx, c)
		if err != nil {
			return none, err
		}
		defer in.release()
		return serve(in, ctx, r)
	}
}

// streamInSession is inSession for a download.
func streamInSession[Request any](d *Daemon, serve func(call, context.Context, Request, io.Writer) error,
) func(context.Context, control.Caller, Request, io.Writer) error {
	return func(ctx context.Context, c control.Caller, r Request, w io.Writer) error {
		in, err := d.enter(ctx, c)
		if err != nil {
			return err
		}
		defer in.release()
		return serve(in, ctx, r, w)
	}
}

// workspacePath turns a PATH argument into a workspace path.
func (c call) workspacePath(arg control.Path) (string, error) {
	whole, err := absolute(string(arg), c.caller.Cwd)
	if err != nil {
		return "", err
	}
	clean := path.Clean(whole)
	if c.sandbox != nil { // it may learn nothing about the host's tree
		if dir := c.sandbox.mount; dir != "" && mounts.Within(clean, dir) {
			clean = "/" + clean[len(dir):]
		}
		return mounts.Clean(clean)
	}
	at, err := c.d.hostPath(whole, "")
	switch {
	case err == nil && at.session == c.session:
		return mounts.Clean(at.inside)
	case inWorkspace(clean):
		return mounts.Clean(clean)
	case err != nil:
		return "", err
	case at.session != nil:
		return "", fault.At(fault.Invalid, string(arg), "it is in the mount of the session %q, not in that of %q", at.session.name(), c.name())
	case c.caller.Cwd == "": // a program, which means a workspace path
		return mounts.Clean(clean)
	}
	return "", fault.At(fault.NotFound, string(arg), "it is neither a workspace path, such as /user/a.txt, nor inside the mount of the session %q", c.name())
}

func inWorkspace(clean string) bool {
	return clean == "/" || mounts.WithinAny(clean, []string{mounts.UserRoot, mounts.OrgsRoot, mounts.HostRoot})
}

// workspacePaths gives nil, which means all, for no arguments.
func (c call) workspacePaths(args []control.Path) (paths []string, err error) {
	for _, arg := range args {
		p, err := c.workspacePath(arg)
		if err != nil {
			return nil, err
		}
		paths = append(paths, p)
	}
	return paths, nil
}

func (c call) progress(done, total int64) {
	c.caller.Notify(control.Notice{Progress: &control.Progress{Done: done, Total: total}})
}

func checkMessage(message string) error {
	if len(message) > control.MaxMessage {
		return fault.New(fault.TooLarge, "a message of %d bytes is over the limit of 64 KiB", len(message))
	}
	if strings.Contains(message, "\x00") {
		return fault.New(fault.Invalid, "a message cannot hold a NUL byte")
	}
	return nil
}
