package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"vendofs/control"
	"vendofs/fault"
)

// SupervisorCommand is the one argument with which this executable must call Supervise.
const SupervisorCommand = "supervise-sandbox"

// The supervisor's descriptors.
const (
	terminalFD = 1
	linkFD     = 3
	stdioFD    = 4 // and the next two
)

// Supervise starts the command that Run sends, passes signals to it, and returns once it and all that
// it started have ended.
func Supervise() error {
	link := os.NewFile(linkFD, "link")
	in, out := json.NewDecoder(link), json.NewEncoder(link)
	var j job
	if err := in.Decode(&j); err != nil {
		return fault.New(fault.Invalid, "%s is only for vendofs run to call: %w", SupervisorCommand, err)
	}
	signal.Notify(make(chan os.Signal, 1)) // the command cannot end us, and does not inherit that
	pid, code, err := j.start()
	if err != nil {
		return out.Encode(report{Code: code, Error: control.ErrorOf(err)})
	}
	go func() {
		for sig := syscall.Signal(0); in.Decode(&sig) == nil; {
			if sig == unix.SIGUSR1 || sig == unix.SIGUSR2 {
				_ = unix.Kill(pid, sig) // these would kill children that do not expect them
			} else {
				signalGroup(pid, sig)
			}
		}
		_ = unix.Kill(pid, unix.SIGKILL) // the caller is gone
	}()
	if !j.Confined {
		defer killDescendants() // as the kernel does when process 1 ends
	}
	for {
		var status unix.WaitStatus
		switch child, err := unix.Wait4(-1, &status, unix.WUNTRACED, nil); {
		case errors.Is(err, unix.EINTR), err == nil && child != pid:
		case err != nil:
			return os.NewSyscallError("wait", err)
		case status.Stopped():
			_ = out.Encode(report{Stopped: true})
		case status.Signaled():
			return out.Encode(report{Code: 128 + int(status.Signal())})
		default:
			return out.Encode(report{Code: status.ExitStatus()})
		}
	}
}

// signalGroup signals the group that the command is in now, since a shell may have made its own.
func signalGroup(pid int, sig syscall.Signal) {
	if group, err := unix.Getpgid(pid); err == nil && group > 1 {
		_ = unix.Kill(-group, sig)
	} else {
		_ = unix.Kill(pid, sig)
	}
}

// start gives the command a process group of its own. Were it the session's leader, its group would
// count as orphaned, and Ctrl-Z would do nothing.
func (j job) start() (pid, code int, err error) {
	runtime.LockOSThread() // restrictions hold for a thread and its children
	if err := j.isolate(); err != nil {
		return 0, 1, err
	}
	if err := os.Chdir(string(j.Dir)); err != nil {
		return 0, 1, fault.At(fault.Invalid, string(j.Dir), "the command cannot start there (--cwd): %w", errors.Unwrap(err))
	}
	argv, env := convert[string](j.Command), convert[string](j.Env)
	for _, pair := range env {
		if search, ok := strings.CutPrefix(pair, "PATH="); ok {
			_ = os.Setenv("PATH", search) // it came from an environment
		}
	}
	program, err := exec.LookPath(argv[0])
	if err == nil || errors.Is(err, exec.ErrDot) {
		attr := &syscall.ProcAttr{
			Env: env, Files: []uintptr{stdioFD, stdioFD + 1, stdioFD + 2},
			Sys: &syscall.SysProcAttr{Setpgid: true, Foreground: j.Terminal, Ctty: terminalFD},
		}
		if pid, err = syscall.ForkExec(program, argv, attr); errors.Is(err, unix.ENOEXEC) { // a script with no #! line
			pid, err = syscall.ForkExec("/bin/sh", append([]string{"sh", program}, argv[1:]...), attr)
		}
	}
	for fd := range 3 {
		_ = unix.Close(stdioFD + fd)
	}
	errno, _ := errors.AsType[syscall.Errno](err)
	switch {
	case err == nil:
		return pid, 0, nil
	case program != "" && errors.Is(err, fs.ErrNotExist):
		return 0, ExitNotFound, fault.New(fault.NotFound, "%s: its interpreter was not found", argv[0])
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return 0, ExitNotFound, fault.New(fault.NotFound, "%s: command not found", argv[0])
	case errno != 0:
		err = errno
	}
	return 0, ExitCannotRun, fmt.Errorf("%s cannot be run: %w", argv[0], err)
}

// isolate keeps from the command whatever the supervisor holds.
func (j job) isolate() error {
	open, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return err
	}
	for _, entry := range open { // those that the caller's own parent left open too
		if fd, err := strconv.Atoi(entry.Name()); err == nil {
			unix.CloseOnExec(fd)
		}
	}
	if j.Terminal {
		if err := unix.IoctlSetInt(terminalFD, unix.TIOCSCTTY, 0); err != nil {
			return fmt.Errorf("give the command its terminal: %w", err)
		}
	}
	if !j.Confined {
		return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
	}
	return errors.Join(checkConcealed(), scopeAbstractSockets(), unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
}

// scopeAbstractSockets shuts the command out of the host's sockets that have no path, such as X11's,
// which come with its network. Kernels before 6.12, or without Landlock, cannot.
func scopeAbstractSockets() error {
	attr := unix.LandlockRulesetAttr{Scoped: unix.LANDLOCK_SCOPE_ABSTRACT_UNIX_SOCKET}
	rules, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return nil
	}
	defer unix.Close(int(rules))
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, rules, 0, 0); errno != 0 {
		return os.NewSyscallError("landlock_restrict_self", errno)
	}
	return nil
}

// killDescendants kills our children until there are none. Each one's own children then become ours.
func killDescendants() {
	for {
		lists, _ := filepath.Glob("/proc/self/task/*/children")
		killed := false
		for _, list := range lists {
			children, _ := os.ReadFile(list)
			for child := range strings.FieldsSeq(string(children)) {
				if pid, err := strconv.Atoi(child); err == nil && unix.Kill(pid, unix.SIGKILL) == nil {
					_, _ = unix.Wait4(pid, nil, 0, nil)
					killed = true
				}
			}
		}
		if !killed {
			return
		}
	}
}
