package integration

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/creack/pty"

	"vendofs/control"
)

// cliTerminal is one vendofs command on a terminal.
type cliTerminal struct {
	w        *Workspace
	keyboard *os.File
	screen   *processOutput
	wait     func() (code int, screen string)
}

func cliOnTerminal(p Place, typedAhead string, args ...string) cliTerminal {
	w := p.w
	w.t.Helper()
	keyboard, device, err := pty.Open()
	w.must(err)
	defer device.Close()
	term := cliTerminal{w: w, keyboard: keyboard, screen: &processOutput{}}
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		_, _ = io.Copy(term.screen, keyboard) // ends in EIO when the command does
	}()
	term.typeAfter("", typedAhead)
	term.typeAfter(strings.TrimSpace(typedAhead), "") // once it has been echoed, it is in the queue

	p.env = append([]string{"TERM=xterm", "NO_COLOR="}, p.env...)
	cmd := p.Command("vendofs", args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = device, device, device
	w.must(cmd.Start())
	term.wait = func() (int, string) {
		defer keyboard.Close()
		_ = cmd.Wait()
		<-closed
		return cmd.ProcessState.ExitCode(), term.screen.String()
	}
	return term
}

func (term cliTerminal) typeAfter(shown, keys string) {
	term.w.t.Helper()
	Eventually(term.w.t, shown, func() bool { return strings.Contains(term.screen.String(), shown) })
	_, err := term.keyboard.WriteString(keys)
	term.w.must(err)
}

// want waits for the command, which has to succeed and show each text.
func (term cliTerminal) want(texts ...string) string {
	t := term.w.t
	t.Helper()
	got, screen := term.wait()
	for _, text := range texts {
		if !strings.Contains(screen, text) {
			t.Fatalf("want %q on the screen:\n%q", text, screen)
		}
	}
	if got != 0 {
		t.Fatalf("exit %d with the screen:\n%q", got, screen)
	}
	return screen
}

func TestTerminalReviewShowsADiffAndTakesAnAnswer(t *testing.T) {
	t.Parallel()
	const prompt = "[a]pprove, [d]eny"
	w := New(t)
	a := w.Mount("a", "--approve", "/user/**")
	a.Write("user/f", "shown\nhidden\x1b[2K\r\u202e\n")
	park := func() string {
		return JSON[control.CommitResult](a.Run("commit", "--no-wait", "--json", "-m", "Add\x1b[8m f").Want(5)).ApprovalID
	}
	id := park()

	piped := w.Must("review", id).Want(0, `+hidden\x1b[2K\r\u202e`, `Add\x1b[8m f`, "vendofs approve "+id)
	if strings.ContainsAny(piped.Stdout, "\x1b\r\u202e") {
		t.Fatal(piped)
	}

	// An answer typed before the diff was shown does not count.
	term := cliOnTerminal(w.Place, "approve\n", "review", id)
	term.typeAfter(prompt, "\n")
	term.want("\x1b[32m+shown", `hidden\x1b[2K\r\u202e`, "/user/f", "+2 -0", "Left open")

	term = cliOnTerminal(w.Place, "", "review", id)
	term.typeAfter(prompt, "d\nToo risky\n")
	term.want("Denied")
	a.Run("show", "/user/f").Want(4)

	term = cliOnTerminal(w.Place, "", "review", park(), "--as", "ada")
	term.typeAfter(prompt, "what\na\n")
	term.want("Approved", "as commit 1")
	w.Must("audit", "log").Want(0, `"approver":"ada"`)
}

func TestTerminalAloneGetsColourProgressAndEscapes(t *testing.T) {
	t.Parallel()
	w := New(t)
	a := w.Mount("a")
	a.Write("user/f", "\x1b]0;title\a\n")
	cliOnTerminal(a.Place, "", "status").want("\x1b[32madded")
	if screen := cliOnTerminal(a.WithEnv("NO_COLOR=1"), "", "diff").want(`+\x1b]0;title\a`); strings.Contains(screen, "\x1b") {
		t.Fatalf("with NO_COLOR the screen holds %q", screen)
	}

	const large = `head -c 40M /dev/urandom > user/large`
	a.Sh(large)
	if r := a.Must("commit"); r.Stderr != "" {
		t.Fatal(r)
	}
	a.Sh(large)
	cliOnTerminal(a.Place, "", "commit", "-m", "\u009b2J").want("40 MiB", "\r\x1b[KCommitted 1 path")

	cliOnTerminal(a.Place, "", "log", "--json").want(`"message": "\u009b2J"`)
	cliOnTerminal(a.Place, "", "show", "/user/f").want(`\x1b]0;title\a`)
	a.Must("show", "/user/f").Want(0, "\x1b]0;title\a\n")
}
