package daemon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"vendofs/control"
	"vendofs/fault"
)

// readyEnv names the descriptor on which a spawned daemon says, once, how its start went.
const readyEnv = "VENDOFS_READY_FD"

// Spawn runs this executable with args, which must lead it to call Run, as a daemon for the data
// directory home. It returns once a daemon serves there, this one or one that won the race, or
// with the reason why none does. It is what control.NewClient wants as its start.
func Spawn(ctx context.Context, home string, args ...string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	report, childEnd, err := os.Pipe()
	if err != nil {
		return err
	}
	defer report.Close()
	cmd := exec.Command(self, args...) //nolint:noctx // the daemon outlives the command that starts it
	cmd.Dir = "/"
	cmd.Env = append(os.Environ(), control.EnvHome+"="+home, readyEnv+"=3")
	cmd.ExtraFiles = []*os.File{childEnd}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := errors.Join(cmd.Start(), childEnd.Close()); err != nil {
		return fmt.Errorf("start the daemon: %w", err)
	}
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	defer context.AfterFunc(ctx, func() { _ = report.Close() })()

	var failure control.Failure
	switch err := json.NewDecoder(report).Decode(&failure); {
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil:
		return fault.New(fault.Failed, "the daemon ended while starting (%v): run `vendofs daemon run` to see why, or read %s",
			<-exited, filepath.Join(home, logFile))
	case failure.Error != nil:
		return fmt.Errorf("the daemon cannot start: %w", failure.Error)
	}
	return nil
}

// spawner is the pipe to the command that spawned this process.
type spawner struct{ pipe *os.File }

// findSpawner returns nil in a daemon that was started by hand.
func findSpawner() *spawner {
	fd, err := strconv.Atoi(os.Getenv(readyEnv))
	if err != nil {
		return nil
	}
	_ = os.Unsetenv(readyEnv) // cannot fail for this name
	syscall.CloseOnExec(fd)
	closeInherited()
	return &spawner{os.NewFile(uintptr(fd), "spawner")}
}

// closeInherited closes what the spawning shell left open, such as a pipe whose reader would
// otherwise wait for the daemon's end. Only those descriptors lack close-on-exec.
func closeInherited() {
	open, _ := os.ReadDir("/proc/self/fd") // without /proc they stay open
	for _, entry := range open {
		fd, _ := strconv.Atoi(entry.Name())
		if flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFD, 0); fd > 2 && err == nil && flags&unix.FD_CLOEXEC == 0 {
			_ = unix.Close(fd)
		}
	}
}

// report tells the spawner that a daemon serves, or why not.
func (s *spawner) report(err error) {
	if s == nil {
		return
	}
	var failure control.Failure
	if err != nil && !errors.Is(err, errRunning) {
		failure.Error = control.ErrorOf(err)
	}
	// The spawner may have given up; the daemon goes on all the same.
	_ = json.NewEncoder(s.pipe).Encode(failure)
	_ = s.pipe.Close()
}
