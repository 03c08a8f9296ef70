package integration

import (
	"strings"
	"testing"
)

func TestInteractiveShellUnderRunHasJobControl(t *testing.T) {
	sandboxAsBothUsers(t, func(t *testing.T, w *Workspace) {
		tmux := func(args ...string) string {
			t.Helper()
			return w.WithEnv("SHELL=/bin/sh").Exec("tmux", append([]string{"-S", w.Path("tmux"), "-f", "/dev/null"}, args...)...).Want(0).Stdout
		}
		// step presses keys, and waits until the screen ends in the text.
		step := func(end string, keys ...string) {
			t.Helper()
			tmux(append([]string{"send-keys"}, keys...)...)
			var screen string
			defer func() {
				if t.Failed() {
					t.Log(screen)
				}
			}()
			Eventually(t, end, func() bool {
				screen = strings.Join(strings.Fields(tmux("capture-pane", "-p")), " ")
				return strings.HasSuffix(screen, end)
			})
		}
		tmux("new-session", "-d", "-x", "100", "-y", "40", "env", "PS1=host>", "HISTFILE=", "bash", "--norc")
		defer tmux("kill-server")

		step("host>")
		step("box>", "vendofs run --env 'PS1=box>' -- bash --norc", "Enter")
		step("40 100 box>", "stty size", "Enter")
		tmux("resize-window", "-x", "120", "-y", "50")
		step("50 120 box>", `until [ "$(stty size)" != '40 100' ]; do sleep 0.02; done; stty size`, "Enter")

		step("job 1", "sh -c 'echo job $((0+1)); exec sleep 600'", "Enter")
		step("Stopped sh -c 'echo job $((0+1)); exec sleep 600' box>", "C-z")
		step("& box>", "bg", "Enter")
		step("job 2", "kill %1; wait; sh -c 'echo job $((1+1)); exec sleep 600'", "Enter")
		step("^C box>", "C-c")
		step("130 box>", "echo $?", "Enter")
		step("exit host>", "exit 9", "Enter")
		step("9 host>", "echo $?", "Enter")

		// With no shell inside, the host's shell gets the job.
		step("job 3", "vendofs run -- sh -c 'echo job $((1+2)); exec cat'", "Enter")
		step("exec cat' host>", "C-z")
		step("fg vendofs run -- sh -c 'echo job $((1+2)); exec cat'", "fg", "Enter")
		step("again again", "again", "Enter")
		step("host>", "C-c")
		step("130 host>", "echo $?", "Enter")
	})
}
