package sandbox

import (
	"errors"
	"fmt"
	"os"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"
	"golang.org/x/term"
)

// foregroundPoll is how often, in milliseconds, a background job looks whether it has the keyboard.
// A shell's fg does not tell a job that is running.
const foregroundPoll = 100

// terminal joins the caller's terminal to the command's.
type terminal struct {
	keyboard *os.File // nil unless the caller's input is a terminal
	screen   *os.File
	shared   bool // a pipeline may write to the screen too, so it goes on translating newlines
	master   *os.File
	masterFD int // kept, since asking for it makes it blocking
	inner    *os.File

	wake  *os.File // a byte written here makes the relay take a task
	woken *os.File
	tasks chan func()
	ended chan struct{}

	// Only the relay uses these.
	cooked *term.State // while the keyboard is raw
	typed  []byte      // not yet taken by the command's terminal
}

func openTerminal(stdio Stdio) (*terminal, error) {
	t := &terminal{shared: !isTerminal(stdio.In) || !isTerminal(stdio.Out), tasks: make(chan func()), ended: make(chan struct{})}
	if isTerminal(stdio.In) {
		t.keyboard = stdio.In
	}
	for _, f := range []*os.File{stdio.In, stdio.Err, stdio.Out} {
		if isTerminal(f) {
			t.screen = f
		}
	}
	var err error
	if t.master, t.inner, err = pty.Open(); err != nil {
		return nil, fmt.Errorf("open a terminal for the command: %w", err)
	}
	if t.woken, t.wake, err = os.Pipe(); err != nil {
		return nil, errors.Join(err, t.master.Close(), t.inner.Close())
	}
	model := t.screen
	if !inForeground(model) {
		model = t.inner // the caller's has the modes of its shell's line editor
	}
	if modes, err := unix.IoctlGetTermios(int(model.Fd()), unix.TCGETS); err == nil {
		if t.shared {
			modes.Oflag &^= unix.OPOST
		}
		_ = unix.IoctlSetTermios(int(t.inner.Fd()), unix.TCSETS, modes) // the defaults would serve
	}
	t.masterFD = int(t.master.Fd())
	t.copySize()
	return t, nil
}

// inForeground is also true of a terminal that does not control this process.
func inForeground(f *os.File) bool {
	group, err := unix.IoctlGetUint32(int(f.Fd()), unix.TIOCGPGRP)
	return err != nil || int(group) == unix.Getpgrp()
}

// do runs a task in the relay's goroutine, and waits for it.
func (t *terminal) do(task func()) {
	done := make(chan struct{})
	_, _ = t.wake.Write([]byte{0})
	select {
	case t.tasks <- func() { task(); close(done) }:
		<-done
	case <-t.ended:
	}
}

func (t *terminal) resize() { t.do(t.copySize) }

func (t *terminal) copySize() {
	if size, err := unix.IoctlGetWinsize(int(t.screen.Fd()), unix.TIOCGWINSZ); err == nil {
		_ = unix.IoctlSetWinsize(t.masterFD, unix.TIOCSWINSZ, size)
	}
}

// aside shows what the command has written, and gives the caller's terminal back while task runs.
func (t *terminal) aside(task func()) {
	t.do(func() {
		buffer := make([]byte, 4096)
		const most = 32 // more than a terminal holds; a background job may write for ever
		for i := 0; i < most && t.show(buffer) == nil; i++ {
		}
		t.releaseKeyboard()
		task()
		t.copySize()
	})
}

// relay copies both ways until nobody has the command's terminal open. It polls, because a read left
// waiting on the keyboard would take a line that is meant for the caller's shell.
func (t *terminal) relay() error {
	defer func() {
		t.releaseKeyboard()
		close(t.ended)
		_ = errors.Join(t.master.Close(), t.wake.Close(), t.woken.Close())
	}()
	if err := unix.SetNonblock(t.masterFD, true); err != nil {
		return err
	}
	buffer, keys := make([]byte, 32<<10), make([]byte, 4096)
	for listening := t.keyboard != nil; ; {
		fds := []unix.PollFd{{Fd: int32(t.masterFD), Events: unix.POLLIN}, {Fd: int32(t.woken.Fd()), Events: unix.POLLIN}, {Fd: -1}}
		timeout := -1
		switch {
		case len(t.typed) > 0:
			fds[0].Events |= unix.POLLOUT
		case listening && t.takeKeyboard():
			fds[2] = unix.PollFd{Fd: int32(t.keyboard.Fd()), Events: unix.POLLIN}
		case listening:
			timeout = foregroundPoll
		}
		if _, err := unix.Poll(fds, timeout); err != nil && !errors.Is(err, unix.EINTR) {
			return os.NewSyscallError("poll", err)
		}
		if fds[0].Revents&^unix.POLLOUT != 0 && errors.Is(t.show(buffer), unix.EIO) {
			return nil
		}
		if fds[1].Revents != 0 {
			_, _ = t.woken.Read(buffer[:1])
			(<-t.tasks)()
			continue // the keys that the poll saw may have gone to the shell
		}
		if fds[2].Revents != 0 {
			n, err := t.keyboard.Read(keys)
			t.typed, listening = keys[:n], err == nil || fds[2].Revents == unix.POLLIN
		}
		if len(t.typed) > 0 {
			n, _ := unix.Write(t.masterFD, t.typed)
			t.typed = t.typed[max(n, 0):]
		}
	}
}

// show passes on one read of the command's output.
func (t *terminal) show(buffer []byte) error {
	n, err := unix.Read(t.masterFD, buffer)
	if n > 0 {
		_, _ = t.screen.Write(buffer[:n]) // a terminal that has hung up says so with a signal
	}
	return err
}

// takeKeyboard makes the keyboard raw, so that the command's terminal is the one to act on Ctrl-C.
func (t *terminal) takeKeyboard() bool {
	if t.cooked != nil || !inForeground(t.keyboard) {
		return t.cooked != nil
	}
	fd := int(t.keyboard.Fd())
	before, err := unix.IoctlGetTermios(fd, unix.TCGETS)
	if err == nil {
		t.cooked, err = term.MakeRaw(fd)
	}
	if raw, rawErr := unix.IoctlGetTermios(fd, unix.TCGETS); err == nil && rawErr == nil && t.shared {
		raw.Oflag = before.Oflag
		_ = unix.IoctlSetTermios(fd, unix.TCSETS, raw)
	}
	t.copySize()
	return err == nil
}

func (t *terminal) releaseKeyboard() {
	if t.cooked != nil && inForeground(t.keyboard) {
		_ = term.Restore(int(t.keyboard.Fd()), t.cooked)
	}
	t.cooked = nil
}
