package sandbox

import (
	"os"
	"os/signal"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"
)

// signals are those that reach the caller and are meant for the command.
type signals chan os.Signal

func catchSignals() signals {
	caught := make(signals, 16)
	for _, sig := range []os.Signal{
		unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGTSTP, unix.SIGCONT, unix.SIGWINCH,
	} {
		if !signal.Ignored(sig) { // as under nohup
			signal.Notify(caught, sig)
		}
	}
	return caught
}

func (s signals) release() { signal.Stop(s) }

// suspend stops this process as Ctrl-Z would, and returns once it is continued. SIGSTOP would not do:
// the kernel drops only SIGTSTP where there is no shell to continue us.
func suspend(wholeJob bool) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	const byDefault, ignore = 0, 1
	ours := swapStopAction(sigaction{ignore})
	defer swapStopAction(ours)
	if wholeJob {
		_ = unix.Kill(0, unix.SIGTSTP)
	}
	swapStopAction(sigaction{byDefault})
	_ = unix.Tgkill(os.Getpid(), unix.Gettid(), unix.SIGTSTP) // to this thread, so that it acts before the call returns
}

// sigaction has room for the kernel's structure, which starts with the handler.
type sigaction [8]uintptr

// swapStopAction goes around os/signal, which cannot give a caught SIGTSTP its default action back.
func swapStopAction(action sigaction) (old sigaction) {
	const maskSize = 8
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGTSTP),
		uintptr(unsafe.Pointer(&action)), uintptr(unsafe.Pointer(&old)), maskSize, 0, 0)
	return old
}
