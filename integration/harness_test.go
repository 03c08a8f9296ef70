package integration

import (
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"vendofs/control"
)

// harnessSpy is a test whose failures are collected, and whose end comes when it is told.
type harnessSpy struct {
	testing.TB
	mu     sync.Mutex
	errors []string
	end    func()
}

func (s *harnessSpy) Cleanup(end func()) { s.end = end }
func (s *harnessSpy) Failed() bool       { return s.reported() != "" }

func (s *harnessSpy) Errorf(format string, args ...any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.errors = append(s.errors, fmt.Sprintf(format, args...))
}

func (s *harnessSpy) reported() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(s.errors, "\n")
}

func TestHarnessFreesATestFromAHungDaemon(t *testing.T) {
	t.Parallel()
	spy := &harnessSpy{TB: t}
	w := New(spy)
	defer spy.end()
	s := w.Mount("a")
	if err := w.lastDaemon().Signal(syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	w.timeout = 100 * time.Millisecond
	defer w.watch()()
	for os.WriteFile(s.Path("user/stuck"), nil, 0o644) == nil { // until the signal has stopped it
	}
	if !strings.Contains(spy.reported(), "killing the daemon") {
		t.Errorf("the watchdog reported %q", spy.reported())
	}
}

func TestHarnessSeesWhatAnOpenSessionHolds(t *testing.T) {
	t.Parallel()
	w := New(t)
	w.Mount("a").Write("user/file", "staged")
	open := JSON[control.SessionList](w.Must("sessions", "--json")).Sessions
	report := fmt.Sprint(w.leaks(w.DaemonPID(), open))
	for _, want := range []string{"the mount " + w.Path("a"), "descriptor of " + fuseDevice, open[0].ID, "vendofs/fusefs."} {
		if !strings.Contains(report, want) {
			t.Errorf("want %q in %s", want, report)
		}
	}
}

func TestHarnessEndsWithACheck(t *testing.T) {
	t.Parallel()
	spy := &harnessSpy{TB: t}
	w := New(spy)
	s := w.Mount("a")
	s.Write("user/file", strings.Repeat("intact", 100_000))
	s.Commit()
	w.StopDaemon()
	w.Sh(`grep -rlZ intact "$VENDOFS_HOME/content" | xargs -0 sed -i s/intact/broken/g`)
	spy.end()
	if !strings.Contains(spy.reported(), "/user/file") {
		t.Errorf("the end of the test reported %q", spy.reported())
	}
}

func TestHarnessComparesTrees(t *testing.T) {
	t.Parallel()
	w := New(t)
	w.Sh(`mkdir -p a/dir; echo one > a/file; ln -s file a/link; cp -a a same`)
	SameTree(t, w.Path("a"), w.Path("same"))
	for _, change := range []string{
		`echo two > file`, `chmod +x file`, `ln -sf dir link`, `rmdir dir`, `touch dir/new`, `rmdir dir; touch dir`,
	} {
		w.Sh(`rm -rf b; cp -a a b; cd b; ` + change)
		if ReadTree(t, w.Path("a")).Diff(ReadTree(t, w.Path("b"))) == "" {
			t.Errorf("%q went unnoticed", change)
		}
	}
}

func TestHarnessFailsAnExampleThatIsWrong(t *testing.T) {
	t.Parallel()
	w := New(t)
	for _, c := range []struct {
		block string
		right bool
	}{
		{"console\n$ x=1\n$ echo $x  a\n1 a", true},
		{"console\n$ echo a\nb", false},
		{"console\n$ seq 3\n1\n2", false},
		{"console\n$ seq 13\n1\n...\n1...", true},
		{"console\n$ cat <<EOF\n$ a\nEOF\n...a", true},
		{"console\n$ echo a \\\n  b\na b", true},
		{"console\n$ false", false},
		{"console\n$ (exit 3)  # exit 3", true},
		{"console\n$ true  # exit 3", false},
		{"sh\nfalse\ntrue", false},
		{"sh\ntest $hidden = set", true},
	} {
		steps, err := parseExamples("<!-- test: hidden=set -->\n<!-- test -->\n```"+c.block+"\n```\n```sh\nfalse\n```\n", "")
		if err != nil {
			t.Fatal(err)
		}
		if err := w.runSteps(steps); (err == nil) != c.right {
			t.Errorf("%q: got %v", c.block, err)
		}
	}
}
