package sandbox

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"vendofs/internal/text"
)

// screen is the far end of the caller's terminal.
type screen struct {
	t      *testing.T
	master *os.File
	output chan string
	unread string
}

// shell starts an interactive shell in which "box" runs the words in the sandbox.
func (r *rig) shell(words ...string) *screen {
	box := r.command(words...)
	r.put("box", "#!/bin/sh\nexec "+text.ShellWord(box.Path)+" call "+text.ShellWord(box.Args[2])+"\n")
	cmd := exec.CommandContext(r.t.Context(), "bash", "--norc", "--noediting", "-i")
	cmd.Env = append(r.env, "PATH=/usr/bin:/bin:"+r.dir, "PS1=outer> ", "HISTFILE=")
	master, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 80})
	must(r.t, err)
	s := &screen{t: r.t, master: master, output: make(chan string, 1<<16)}
	go func() {
		for buffer := make([]byte, 4096); ; {
			n, err := master.Read(buffer)
			if err != nil {
				return
			}
			s.output <- string(buffer[:n])
		}
	}()
	r.t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGHUP)
		_ = cmd.Wait()
		master.Close()
	})
	s.step("", "outer> ")
	return s
}

// step types keys, and waits for each text in turn.
func (s *screen) step(keys string, texts ...string) {
	s.t.Helper()
	_, err := s.master.WriteString(keys)
	must(s.t, err)
	for _, want := range texts {
		for !strings.Contains(s.unread, want) {
			select {
			case more := <-s.output:
				s.unread += more
			case <-time.After(30 * time.Second):
				s.t.Fatalf("after %q: no %q in %q", keys, want, s.unread)
			}
		}
		_, s.unread, _ = strings.Cut(s.unread, want)
	}
}

func TestCommandHasATerminalOfItsOwn(t *testing.T) {
	r := newRig(t)
	s := r.shell("sh", "-c", `tty; stty size; for fd in 0 1 2; do [ $(stat -Lc %T /proc/$$/fd/$fd) = $(cat outer) ] && exit 1; done
		stty -echo; seq 5000; exit 3`)
	s.step("stat -Lc %T /dev/stdin > "+r.Mount+"/user/outer; before=$(stty -g); box; echo code $?\n", "/dev/", "24 80\r\n", "\r\n5000\r\ncode 3\r\n")
	s.step(`[ "$before" = "$(stty -g)" ]; echo same $?`+"\n", "same 0")
}

func TestControlKeysActOnTheCommand(t *testing.T) {
	bothWays(t, func(t *testing.T, r *rig) {
		s := r.shell("sh", "-c", `trap 'exit 5' INT; trap 'stty size' WINCH; echo ready; while :; do read -r l && echo "got $l"; done`)
		s.step("box\n", "ready")
		must(t, pty.Setsize(s.master, &pty.Winsize{Rows: 40, Cols: 100}))
		s.step("", "40 100")
		s.step("\x1a", "Stopped", "outer> ")
		s.step("bg; echo $((6*7))\n", "42", "outer> ")
		s.step("fg\n", "box")
		s.step("one\n", "got one")
		s.step("\x03", "outer> ")
		s.step("echo code $?\n", "code 5")
	})
}

func TestPipelineKeepsItsBytesAndTheScreenItsNewlines(t *testing.T) {
	s := newRig(t).shell("sh", "-c", `[ -t 1 ] && echo terminal; echo out; echo err >&2`)
	s.step("box | od -An -c\n", "err\r\n", `o   u   t  \n`+"\r\n")
	s.step("echo | box\n", "terminal\r\nout\r\nerr\r\n")
}
