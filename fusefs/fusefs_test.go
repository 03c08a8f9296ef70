package fusefs

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"vendofs/content"
	"vendofs/mounts"
	"vendofs/rowstore"
	"vendofs/rowstore/bolt"
	"vendofs/staging"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = 30 * time.Second

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newSession(t *testing.T) *staging.Session {
	t.Helper()
	home := t.TempDir()
	files, err := content.Open(filepath.Join(home, "content"), content.Options{})
	must(t, err)
	t.Cleanup(func() { must(t, files.Close()) })
	backend, err := bolt.Open(filepath.Join(home, "rows"))
	must(t, err)
	rows := rowstore.New(backend, files, rowstore.Options{})
	t.Cleanup(func() { must(t, rows.Close()) })
	s, err := staging.Create(t.Context(), filepath.Join(home, "session"), staging.Stores{Rows: rows, Content: files}, mounts.Identity{User: "ann"}, nil)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return s
}

// fixture is a mounted session, which the test's own process serves and so never enters.
type fixture struct {
	*Mounted
	t       *testing.T
	session *staging.Session
}

func mount(t *testing.T) fixture { return mountBy(t, defaultMounter()) }

func mountBy(t *testing.T, how mounter) fixture {
	t.Helper()
	s := newSession(t)
	dir := filepath.Join(t.TempDir(), "mount point")
	must(t, os.Mkdir(dir, 0o700))
	var logged bytes.Buffer
	m, err := mountWith(how, dir, s, Options{Source: `ann,\x y`, Log: slog.New(slog.NewTextHandler(&logged, nil))})
	must(t, err)
	t.Cleanup(func() {
		must(t, m.Abort())
		if logged.Len() > 0 {
			t.Errorf("the mount logged:\n%s", &logged)
		}
	})
	return fixture{m, t, s}
}

// command prepares a script that starts in /user.
func (f fixture) command(script string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(f.t.Context(), patience)
	f.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, "sh", "-ec", `cd "$0/user"; `+script, f.dir)
	cmd.Env = append(os.Environ(), "LC_ALL=C")
	return cmd
}

func (f fixture) expect(script, want string) {
	f.t.Helper()
	out, err := f.command(script).CombinedOutput()
	if got := strings.TrimSpace(string(out)); err != nil || got != want {
		f.t.Fatalf("%s\ngot %q (%v), want %q", script, got, err, want)
	}
}

// hold starts a script and waits for its first line. finish lets it past its `read`, and returns
// the rest of what it prints.
func hold(t *testing.T, cmd *exec.Cmd) (finish func() string) {
	t.Helper()
	stdin, err := cmd.StdinPipe()
	must(t, err)
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	cmd.Stderr = cmd.Stdout
	must(t, cmd.Start())
	said := bufio.NewReader(stdout)
	if line, err := said.ReadString('\n'); line != "ready\n" {
		t.Fatalf("%s said %q (%v)", cmd, line, err)
	}
	return func() string {
		_, err := fmt.Fprintln(stdin)
		must(t, err)
		rest, err := io.ReadAll(said)
		must(t, errors.Join(err, cmd.Wait()))
		return string(rest)
	}
}

// inMount runs body in a second process, in /user of a mount that this one serves.
func inMount(t *testing.T, body func()) {
	const marker = "VENDOFS_TEST_IN_MOUNT"
	if os.Getenv(marker) != "" {
		body()
		return
	}
	self, err := os.Executable()
	must(t, err)
	cmd := mount(t).command(`exec "$1" -test.run "^$2\$"`)
	cmd.Args, cmd.Env = append(cmd.Args, self, t.Name()), append(cmd.Env, marker+"=1")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
}

func (f fixture) awaitEnd() {
	f.t.Helper()
	select {
	case <-f.Done():
	case <-time.After(patience):
		f.t.Fatal("the mount did not end")
	}
}
