package integration

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// killedButHeld kills the daemon, and keeps one of its threads from ending until a request to the
// mount has failed, as an invalidation does that waits for that request's lock. Some kernels let a
// signal end such a wait, so a tracer holds the thread instead.
func killedButHeld(t *testing.T, w *Workspace, s *Session, firstThread bool) (caller *Process) {
	t.Helper()
	daemon := w.lastDaemon()
	thread := daemon.Pid
	tasks, err := os.ReadDir(fmt.Sprintf("/proc/%d/task", daemon.Pid))
	w.must(err)
	for i := 0; !firstThread && thread == daemon.Pid; i++ {
		thread, _ = strconv.Atoi(tasks[i].Name())
	}
	held, callers := make(chan error), make(chan *Process)
	go func() {
		runtime.LockOSThread() // the tracer is a thread
		defer runtime.UnlockOSThread()
		err := killedHoldAtExit(daemon, thread)
		if held <- err; err == nil {
			(<-callers).Wait()
			_ = unix.PtraceDetach(thread)
		}
	}()
	w.must(<-held)
	caller = w.Start("mkdir", s.Path("user/late"))
	callers <- caller
	select {
	case <-caller.Done():
		t.Fatalf("the request did not wait: %s", caller.Wait())
	case <-time.After(200 * time.Millisecond):
	}
	return caller
}

func killedHoldAtExit(p *os.Process, thread int) error {
	if _, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_SEIZE, uintptr(thread), 0, unix.PTRACE_O_TRACEEXIT, 0, 0); errno != 0 {
		return os.NewSyscallError("ptrace", errno)
	}
	return p.Kill()
}

// killedControlFiles shows or hides fusectl, in the mount namespace of the tests.
func killedControlFiles(t *testing.T, fstype string) {
	const dir = "/sys/fs/fuse/connections"
	if err := unix.Mount("none", dir, "tmpfs", unix.MS_RDONLY, ""); err != nil {
		t.Skipf("cannot mount at %s: %v", dir, err)
	}
	t.Cleanup(func() { _ = unix.Unmount(dir, unix.MNT_DETACH) })
	if fstype != "" {
		if err := unix.Mount("none", dir, fstype, 0, ""); err != nil {
			t.Skipf("cannot mount %s: %v", fstype, err)
		}
		t.Cleanup(func() { _ = unix.Unmount(dir, unix.MNT_DETACH) })
	}
}

func TestDaemonKilledButHeldIsFreedByTheNext(t *testing.T) {
	for name, c := range map[string]struct {
		fstype      string
		firstThread bool
		options     []Option
	}{
		"root without fusectl":  {"", true, nil},
		"ordinary with fusectl": {"fusectl", false, []Option{OrdinaryUser()}},
	} {
		t.Run(name, func(t *testing.T) {
			killedControlFiles(t, c.fstype)
			w, neighbour := New(t, c.options...), New(t, c.options...)
			a, other := w.Mount("a"), neighbour.Mount("a")
			a.Sh(`echo staged > user/kept`)
			caller := killedButHeld(t, w, a, c.firstThread)

			w.WithTimeout(30 * time.Second).Must("sessions")
			caller.Wait().Want(1)
			daemonWantFiles(t, a.Place, "staged\n", "user/kept")
			other.Sh(`mkdir user/still-served`)
		})
	}
}

func TestDaemonKilledButHeldSaysWhenOnlyRootCanFreeIt(t *testing.T) {
	killedControlFiles(t, "")
	w := New(t, OrdinaryUser())
	a := w.Mount("a")
	caller := killedButHeld(t, w, a, false)
	w.WithTimeout(30*time.Second).Run("sessions").Want(1, "umount -f", a.Dir)

	_ = unix.Unmount(a.Dir, unix.MNT_FORCE) // it may be in use, and its connection ends all the same
	caller.Wait().Want(1)
	w.StartDaemon()
	a.Sh(`mkdir user/served`)
}
