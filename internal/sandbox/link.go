package sandbox

import (
	"context"
	"encoding/json"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"vendofs/control"
)

// The link is a socket between the caller and the supervisor. The caller sends a job and then signal
// numbers, and the supervisor sends reports, all as JSON. Each takes the other's silence as its end.

// hangupPatience is how long a command that was hung up on has before it is killed.
const hangupPatience = 2 * time.Second

// job is the command. Its words are paths, since they may hold any bytes.
type job struct {
	Command, Env []control.Path
	Dir          control.Path
	Confined     bool
	Terminal     bool // the supervisor's standard output is the command's terminal
}

func newJob(command, env []string, dir string, confined bool) job {
	return job{Command: convert[control.Path](command), Env: convert[control.Path](env), Dir: control.Path(dir), Confined: confined}
}

func convert[To, From ~string](from []From) []To {
	to := make([]To, len(from))
	for i, s := range from {
		to[i] = To(s)
	}
	return to
}

// report says that the command has stopped, ended, or could not be started.
type report struct {
	Stopped bool
	Code    int
	Error   *control.Error
}

func newLink() (near, far *os.File, err error) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, nil, os.NewSyscallError("socketpair", err)
	}
	return os.NewFile(uintptr(fds[0]), "link"), os.NewFile(uintptr(fds[1]), "link"), nil
}

// attend is the caller's side of the link. It returns the last report, if the supervisor lived to make it.
func attend(ctx context.Context, link *os.File, j job, signals signals, term *terminal) (end report, heard bool) {
	reports := make(chan report)
	go func() {
		defer close(reports)
		for in := json.NewDecoder(link); ; {
			var r report
			if in.Decode(&r) != nil {
				return
			}
			reports <- r
		}
	}()
	out := json.NewEncoder(link)
	_ = out.Encode(j) // a supervisor that is gone shows in the reports
	send := func(sig syscall.Signal) { _ = out.Encode(sig) }

	var overdue <-chan time.Time
	askedToStop := false
	for done := ctx.Done(); ; {
		select {
		case r, open := <-reports:
			switch {
			case !open:
				return end, heard
			case !r.Stopped:
				end, heard = r, true
			case term != nil:
				// A Ctrl-Z typed at the command's terminal has not reached the rest of our job.
				term.aside(func() { suspend(!askedToStop && term.keyboard != nil) })
				askedToStop = false
				send(syscall.SIGCONT)
			case askedToStop:
				suspend(false)
				askedToStop = false
				send(syscall.SIGCONT)
			}
		case sig := <-signals:
			if term != nil && sig == syscall.SIGWINCH {
				term.resize() // the kernel then signals the command
				continue
			} else if term != nil && sig == syscall.SIGCONT {
				term.aside(func() {}) // a shell may have had the terminal meanwhile
			}
			askedToStop = askedToStop || sig == syscall.SIGTSTP
			send(sig.(syscall.Signal))
		case <-done:
			send(syscall.SIGHUP)
			done, overdue = nil, time.After(hangupPatience)
		case <-overdue:
			send(syscall.SIGKILL)
		}
	}
}
