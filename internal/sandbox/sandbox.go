// Package sandbox runs a command in a mounted session, confined by bubblewrap.
//
// Three processes take part. The caller keeps the real terminal, and relays bytes and signals.
// bubblewrap builds the file tree. This executable, as the supervisor, is process 1 inside: it starts
// the command, and ends when the command or the caller does, which ends all that is left. Opening the
// session, and deciding what its socket serves, is left to the daemon.
package sandbox

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"vendofs/fault"
)

// Exit codes of a command that could not be started, as shells give them.
const (
	ExitCannotRun = 126
	ExitNotFound  = 127
)

// Options say what to run, and what it may reach beyond its session.
type Options struct {
	Command    []string
	Dir        string   // a workspace path, or one relative to /user
	Home       string   // a lasting home directory, created if need be
	Env        []string // NAME=VALUE, or NAME for the caller's value
	ReadOnly   []string // host paths
	Writable   []string
	NoNetwork  bool
	Unconfined bool // no bubblewrap: the command runs in the mount, with all of the caller's rights
}

// Session is where the daemon has put a session, on the host.
type Session struct {
	Mount  string
	Socket string
	Hide   []string // must stay out of reach, whatever the options show
}

// Stdio are the caller's streams. The command gets a pipe or socket as it is, and nothing else.
type Stdio struct{ In, Out, Err *os.File }

// Sandbox is a command whose options have been checked.
type Sandbox struct {
	opts  Options
	self  string // this executable
	bwrap string
	env   environment
	tree  tree
}

// New checks the options, so that a mistake is reported before any session is opened.
func New(o Options) (*Sandbox, error) {
	switch {
	case len(o.Command) == 0 || o.Command[0] == "":
		return nil, fault.New(fault.Invalid, "no command was given")
	case o.Unconfined && (o.NoNetwork || len(o.ReadOnly)+len(o.Writable) > 0):
		return nil, fault.New(fault.Invalid, "--no-network, --ro and --rw need the sandbox: leave out them or --no-sandbox")
	}
	if !path.IsAbs(o.Dir) {
		o.Dir = path.Join("/user", o.Dir)
	}
	if o.Dir = path.Clean(o.Dir); o.Unconfined && !inWorkspace(o.Dir) {
		return nil, fault.At(fault.Invalid, o.Dir, "--cwd takes a workspace path, such as /user/project")
	}
	s := &Sandbox{opts: o, env: inherited(os.Environ(), o.Unconfined)}
	var err error
	if s.self, err = os.Executable(); err != nil {
		return nil, err
	}
	if !o.Unconfined {
		if s.bwrap, err = findBubblewrap(); err != nil {
			return nil, err
		}
		if s.tree, err = newTree(o.ReadOnly, o.Writable); err != nil {
			return nil, err
		}
		s.env["HOME"] = s.tree.home
		if os.Geteuid() == 0 {
			s.env["TAR_OPTIONS"] = "--no-same-owner" // tar takes it that root may give files away
		}
	}
	if o.Home != "" {
		if s.env["HOME"], err = filepath.Abs(o.Home); err != nil {
			return nil, err
		}
	}
	if err := s.env.add(o.Env); err != nil {
		return nil, err
	}
	return s, nil
}

// Run runs the command to its end, and returns its exit code: 128 plus the number of a signal that
// ended it. Signals to this process go to the command meanwhile. When ctx ends, the command is hung up
// on, and then killed. With an error the code is not 0.
func (s *Sandbox) Run(ctx context.Context, session Session, stdio Stdio) (code int, err error) {
	argv, job, err := s.prepare(session)
	if err != nil {
		return 1, err
	}
	streams, err := connect(stdio)
	if err != nil {
		return 1, err
	}
	near, far, err := newLink()
	if err != nil {
		return 1, errors.Join(err, streams.wait())
	}
	defer near.Close()
	signals := catchSignals()
	defer signals.release()
	job.Terminal = streams.terminal != nil

	// bubblewrap dies with the thread that started it.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var complaints bytes.Buffer
	start := func(attr *syscall.SysProcAttr) (*exec.Cmd, error) {
		attr.Setsid = true // out of reach of a Ctrl-C that is meant for the command
		cmd := &exec.Cmd{
			Path: argv[0], Args: argv, Dir: "/", Env: []string{}, Stderr: &complaints, SysProcAttr: attr,
			ExtraFiles: append([]*os.File{far}, streams.files[:]...),
		}
		if job.Terminal {
			cmd.Stdout = streams.terminal.inner // bubblewrap gives it a name inside
		}
		return cmd, cmd.Start()
	}
	var cmd *exec.Cmd
	if s.tree.receivesMounts {
		if cmd, err = start(withoutPropagation()); err != nil {
			fmt.Fprintf(stdio.Err, "vendofs: warning: a session that is mounted under a --ro, --rw or --home path while this command "+
				"runs will be within its reach: a private mount namespace was refused (%v)\n", errors.Unwrap(err))
		}
	}
	if cmd == nil || err != nil {
		cmd, err = start(&syscall.SysProcAttr{})
	}
	_ = far.Close()
	streams.release()
	if err != nil {
		return 1, errors.Join(err, streams.wait())
	}

	end, heard := attend(ctx, near, job, signals, streams.terminal)
	waitErr, streamErr := cmd.Wait(), streams.wait()
	switch {
	case ctx.Err() != nil:
		return 1, context.Cause(ctx)
	case !heard:
		return 1, setupError(strings.TrimSpace(complaints.String()), waitErr)
	case end.Code == ExitNotFound && !s.opts.Unconfined:
		if err := s.explainHidden(); err != nil {
			return end.Code, err
		}
	}
	if end.Error != nil {
		return end.Code, end.Error
	}
	if streamErr != nil {
		return max(end.Code, 1), streamErr
	}
	return end.Code, nil
}

// Capture is Run with no input, and with both outputs returned.
func (s *Sandbox) Capture(ctx context.Context, session Session) (code int, output string, err error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return 1, "", err
	}
	defer null.Close()
	r, w, err := os.Pipe()
	if err != nil {
		return 1, "", err
	}
	defer r.Close()
	printed := make(chan []byte)
	go func() {
		all, _ := io.ReadAll(r) // a pipe has no errors
		printed <- all
	}()
	code, err = s.Run(ctx, session, Stdio{null, w, w})
	_ = w.Close()
	return code, string(<-printed), err
}

// prepare returns the command line that starts the supervisor, and the job to give it.
func (s *Sandbox) prepare(session Session) ([]string, job, error) {
	if s.opts.Home != "" {
		if err := s.makeHome(session.Hide); err != nil {
			return nil, job{}, err
		}
	}
	if s.opts.Unconfined {
		dir := filepath.Join(session.Mount, s.opts.Dir)
		env := s.env.list(session.Socket, dir, s.env["PATH"], filepath.Dir(s.self))
		return []string{s.self, SupervisorCommand}, newJob(s.opts.Command, env, dir, false), nil
	}
	layout, err := s.tree.arguments(session, s.self)
	if err != nil {
		return nil, job{}, err
	}
	argv := []string{s.bwrap, "--unshare-all", "--new-session", "--die-with-parent", "--as-pid-1", "--cap-drop", "ALL"}
	if !s.opts.NoNetwork {
		argv = append(argv, "--share-net")
	}
	argv = append(append(argv, layout...), "--", innerProgram, SupervisorCommand)
	env := s.env.list(innerSocket, s.opts.Dir, path.Dir(innerProgram), s.env["PATH"])
	return argv, newJob(s.opts.Command, env, s.opts.Dir, true), nil
}

// makeHome shows the lasting home at its own path. Put in place of the caller's, it would hold mount
// points, and one run could leave symlinks there for bubblewrap to follow in the next.
func (s *Sandbox) makeHome(hide []string) error {
	home, err := filepath.Abs(s.opts.Home)
	if err == nil {
		err = refuseHidden(home, hide)
	}
	if err != nil {
		return err
	}
	if err := os.MkdirAll(home, 0o700); err != nil {
		return fault.New(fault.Invalid, "--home: %w", err)
	}
	if s.opts.Unconfined {
		return nil
	}
	return s.tree.grant("--home", home, writable)
}

// withoutPropagation starts bubblewrap where later mounts of the host do not arrive. bubblewrap itself
// lets them in, and writable too.
func withoutPropagation() *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS} // Go then makes every mount private
	if uid, gid := os.Getuid(), os.Getgid(); uid != 0 {
		attr.Cloneflags = syscall.CLONE_NEWUSER
		attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: uid, HostID: uid, Size: 1}}
		attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: gid, HostID: gid, Size: 1}}
	}
	return attr
}
