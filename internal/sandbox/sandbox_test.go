package sandbox

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"vendofs/fault"
)

// The test binary plays three parts: the caller, the supervisor, and a command that dials a socket.
func TestMain(m *testing.M) {
	var err error
	code := 0
	switch os.Args[min(1, len(os.Args)-1)] {
	case SupervisorCommand:
		err = Supervise()
	case "call":
		code, err = call(os.Args[2])
	case "dial":
		_, err = net.Dial("unix", os.Args[2])
	default:
		code = m.Run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = max(code, 1)
	}
	syscall.Exit(code) // os.Exit lingers for a second under the race detector
}

// rig is a sandbox whose session is a plain directory.
type rig struct {
	Options
	Session
	t   *testing.T
	dir string // stands for the rest of the host, and is the caller's home
	env []string
}

func call(encoded string) (int, error) {
	var r rig
	if err := json.Unmarshal([]byte(encoded), &r); err != nil {
		return 1, err
	}
	s, err := New(r.Options)
	if err != nil {
		return 1, err
	}
	return s.Run(context.Background(), r.Session, Stdio{os.Stdin, os.Stdout, os.Stderr})
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, dir: t.TempDir()}
	r.Mount, r.Socket = t.TempDir(), r.dir+"/absent.sock"
	r.env = []string{"PATH=/usr/bin:/bin", "HOME=" + r.dir, "TERM=dumb"}
	must(t, os.Mkdir(r.Mount+"/user", 0o755))
	return r
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// put writes an executable file on the host, and returns its path.
func (r *rig) put(name, text string) string {
	p := filepath.Join(r.dir, name)
	must(r.t, os.MkdirAll(filepath.Dir(p), 0o755))
	must(r.t, os.WriteFile(p, []byte(text), 0o755))
	return p
}

func (r *rig) command(words ...string) *exec.Cmd {
	r.Command = words
	encoded, err := json.Marshal(r)
	must(r.t, err)
	self, err := os.Executable()
	must(r.t, err)
	ctx, cancel := context.WithTimeout(r.t.Context(), time.Minute)
	r.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, self, "call", string(encoded))
	cmd.Env, cmd.Dir = r.env, r.dir
	return cmd
}

func (r *rig) expect(code int, part string, words ...string) {
	r.t.Helper()
	cmd := r.command(words...)
	out, _ := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != code || !strings.Contains(string(out), part) {
		r.t.Errorf("%q: %v, and printed %q; want exit %d and %q", words, cmd.ProcessState, out, code, part)
	}
}

func (r *rig) sh(want, script string) {
	r.t.Helper()
	if out, err := r.command("sh", "-ec", script).CombinedOutput(); err != nil || string(out) != want {
		r.t.Errorf("%s: %v, and printed %q; want %q", script, err, out, want)
	}
}

// start runs a script until it has printed a line.
func (r *rig) start(script string) (*exec.Cmd, *bufio.Reader) {
	cmd := r.command("sh", "-c", script)
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	pr, pw, err := os.Pipe()
	must(r.t, err)
	r.t.Cleanup(func() { pr.Close() })
	cmd.Stdout, cmd.Stderr = pw, os.Stderr
	must(r.t, errors.Join(cmd.Start(), pw.Close(), pr.SetReadDeadline(time.Now().Add(time.Minute))))
	out := bufio.NewReader(pr)
	_, err = out.ReadString('\n')
	must(r.t, err)
	return cmd, out
}

func bothWays(t *testing.T, test func(*testing.T, *rig)) {
	for name, unconfined := range map[string]bool{"confined": false, "unconfined": true} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.Unconfined = unconfined
			test(t, r)
		})
	}
}

func TestOnlyTheWorkspaceTakesWrites(t *testing.T) {
	r := newRig(t)
	must(t, errors.Join(os.MkdirAll(r.Mount+"/orgs/acme", 0o755), os.Mkdir(r.Mount+"/host", 0o755)))
	r.put("secret", "x")
	r.sh("/user\nCapEff:\t0000000000000000\n", `pwd; grep CapEff /proc/self/status
		mkdir a b; echo 1 > a/f; ln a/f b/g; mv b/g /orgs/acme/f
		test ! -e ~/secret; touch ~/mine /tmp/mine
		for dir in / /usr /etc /host /.vendofs/bin/vendofs; do grep -q " $dir [^ ]* ro," /proc/self/mounts || echo $dir is writable; done`)
	if _, err := os.Stat(r.Mount + "/orgs/acme/f"); err != nil {
		t.Error(err)
	}
	if _, err := os.Stat(r.dir + "/mine"); err == nil {
		t.Error("the private home is the caller's")
	}
}

func TestExitCodes(t *testing.T) {
	bothWays(t, func(t *testing.T, r *rig) {
		must(t, errors.Join(os.WriteFile(r.Mount+"/user/plain", nil, 0o644), os.WriteFile(r.Mount+"/user/bare", []byte("exit 9"), 0o755)))
		r.expect(7, "", "sh", "-c", "exit 7")
		r.expect(128+9, "", "sh", "-c", "kill -9 $$")
		r.expect(9, "", "./bare")
		r.expect(127, "no-such-thing: command not found", "no-such-thing")
		r.expect(126, "permission denied", "./plain")
		r.Dir = "nowhere"
		r.expect(1, "--cwd", "true")
	})
}

func TestEnvironmentHoldsOnlyWhatIsAskedFor(t *testing.T) {
	r := newRig(t)
	r.env = append(r.env, "VENDOFS_STORE=postgres://s3cret", "TOKEN=s3cret", "https_proxy=s3cret", "KEY=given", "LANG=C")
	r.Env = []string{"KEY", "A=b=c"}
	r.sh("given b=c C /.vendofs/session.sock /.vendofs/bin/vendofs\n",
		`echo $KEY $A $LANG $VENDOFS_SOCKET $(command -v vendofs); grep -ls 's3cre[t]' /proc/$$/environ /proc/$PPID/environ /proc/$PPID/cmdline || true`)
	r.Unconfined = true
	r.sh("s3cret unset\n", `echo $TOKEN ${VENDOFS_STORE-unset}`)
}

func TestBadOptionsAreRefused(t *testing.T) {
	for want, o := range map[string]Options{
		"--env takes":        {Env: []string{"=x"}},
		"is not set":         {Env: []string{"VENDOFS_TEST_UNSET"}},
		"cannot set":         {Env: []string{"VENDOFS_STORE=x"}},
		"no such file":       {ReadOnly: []string{"/no/such"}},
		"has its own":        {Writable: []string{"/proc/self"}},
		"needs a path":       {Writable: []string{""}},
		"need the sandbox":   {Unconfined: true, NoNetwork: true},
		"takes a workspace ": {Unconfined: true, Dir: "../.."},
	} {
		o.Command = []string{"true"}
		if _, err := New(o); !fault.Is(err, fault.Invalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: %v; want %q", o, err, want)
		}
	}
	t.Setenv("PATH", t.TempDir())
	if _, err := New(Options{Command: []string{"true"}}); err == nil || !strings.Contains(err.Error(), " bubblewrap`") {
		t.Errorf("without bwrap: %v", err)
	}
}

func TestGrantedPathsKeepTheirNamesAndLinks(t *testing.T) {
	r := newRig(t)
	r.put("real dir/f", "seen\n")
	r.put("real dir/out/f", "")
	must(t, os.Symlink("real dir", r.dir+"/link"))
	r.ReadOnly, r.Writable, r.Home = []string{"link"}, []string{"link/out"}, "agent home"
	r.Env = []string{"D=" + r.dir}
	r.sh("seen\n", `cat $D/link/f; test ! -w $D/link/f; echo 1 > $D/link/out/f; echo login > ~/token`)
	r.sh("login\n1\n", `cat ~/token "$D/real dir/out/f"`)
}

func TestHiddenPathsStayHiddenUnderAnyParent(t *testing.T) {
	for name, grant := range map[string]func(*rig){
		"ro":   func(r *rig) { r.ReadOnly = []string{r.dir} },
		"rw":   func(r *rig) { r.Writable = []string{r.dir} },
		"home": func(r *rig) { r.Home = r.dir },
		"root": func(r *rig) { r.ReadOnly = []string{"/", r.dir} },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.put("share/data/rows", "secret")
			r.put("share/other", "seen\n")
			must(t, os.Symlink("share/data", r.dir+"/alias"))
			r.Hide = []string{r.dir + "/alias"}
			grant(r)
			r.sh("seen\n", `cd; cat share/other; exec 2>/dev/null
				for try in 'cat share/data/rows' 'touch share/data/new' 'chmod 700 share/data' 'mv share/data d' 'mv share s'; do
					if $try; then echo "$try worked"; fi
				done`)
			r.ReadOnly = []string{"alias/rows"}
			r.expect(1, "cannot be shown the data directory", "true")
		})
	}
}

func TestSecretsAreCovered(t *testing.T) {
	r := newRig(t)
	must(t, errors.Join(
		os.Chmod(r.put("etc/shadow", ""), 0o640), os.Chmod(r.put("etc/named", ""), 0o600),
		os.Chmod(filepath.Dir(r.put("etc/private/key", "")), 0o710), os.Chmod(r.put("etc/passwd", ""), 0o644)))
	etc := r.dir + "/etc"
	tr := tree{layers: []layer{{etc, readOnly, false}, {etc + "/named", readOnly, true}}}
	want := append(cover(etc+"/private", true), cover(etc+"/shadow", false)...)
	if got := tr.coverSecrets(etc, nil); fmt.Sprint(got) != fmt.Sprint(want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestHiddenCommandNamesWhatItNeeds(t *testing.T) {
	r := newRig(t)
	r.put("runtime/bin/lang", "#!/bin/sh\necho ran\n")
	r.put("runtime/lib/x", "")
	r.put("pkgs/node_modules/agent/cli", "#!/usr/bin/env lang\n")
	r.put("alone", "#!/bin/sh\n")
	must(t, errors.Join(os.Mkdir(r.dir+"/my bin", 0o755), os.Symlink("../pkgs/node_modules/agent/cli", r.dir+"/my bin/agent")))
	r.env[0] += ":" + r.dir + "/my bin:" + r.dir + "/runtime/bin"
	r.expect(127, fmt.Sprintf("add --ro '%s/my bin' --ro %[1]s/pkgs/node_modules --ro %[1]s/runtime\n", r.dir), "agent")
	r.expect(127, "add --ro "+r.dir+"/alone\n", r.dir+"/alone")
	r.expect(127, "add --ro "+r.dir+"/alone and call it", "./alone")
	r.ReadOnly = []string{"my bin", "pkgs/node_modules"}
	r.expect(127, "add --ro "+r.dir+"/runtime\n", "agent")
	r.ReadOnly = append(r.ReadOnly, "runtime")
	r.expect(0, "ran\n", "agent")
}

func TestFilesArriveAsPipes(t *testing.T) {
	r := newRig(t)
	data := bytes.Repeat([]byte("\x00\xff\r\n"), 100_000)
	in, err := os.Open(r.put("in", string(data)))
	must(t, err)
	defer in.Close()
	out, err := os.Create(r.dir + "/out")
	must(t, err)
	defer out.Close()
	cmd := r.command("sh", "-ec", `for fd in 0 1 2; do test -p /proc/$$/fd/$fd; done; test ! -e /proc/$$/fd/9; cat; echo b >&2; echo c`)
	cmd.Stdin, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = in, out, out, []*os.File{6: in}
	must(t, cmd.Run())
	if got, _ := os.ReadFile(out.Name()); !bytes.Equal(got, append(data, "b\nc\n"...)) {
		t.Errorf("got %d bytes, want %d", len(got), len(data)+4)
	}

	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	must(t, err)
	defer full.Close()
	cmd = r.command("echo", "lost")
	if cmd.Stdout = full; cmd.Run() == nil {
		t.Error("output that could not be written counts as success")
	}
}

func TestSignalsReachTheCommand(t *testing.T) {
	bothWays(t, func(t *testing.T, r *rig) {
		cmd, out := r.start(`trap 'echo usr1' USR1; trap 'exit 42' TERM; sleep 60 & echo ready; while :; do wait; done`)
		must(t, cmd.Process.Signal(syscall.SIGTSTP))
		var status syscall.WaitStatus
		if _, err := syscall.Wait4(cmd.Process.Pid, &status, syscall.WUNTRACED, nil); err != nil || status.StopSignal() != syscall.SIGTSTP {
			t.Fatalf("after SIGTSTP: %v, %v", status, err)
		}
		must(t, errors.Join(cmd.Process.Signal(syscall.SIGCONT), cmd.Process.Signal(syscall.SIGUSR1)))
		if line, err := out.ReadString('\n'); line != "usr1\n" {
			t.Fatalf("after SIGUSR1: %q, %v", line, err)
		}
		must(t, cmd.Process.Signal(syscall.SIGTERM))
		if _ = cmd.Wait(); cmd.ProcessState.ExitCode() != 42 {
			t.Errorf("after SIGTERM: %v", cmd.ProcessState)
		}
	})
}

// Each process holds the output open, so its end shows that all are gone.
func TestNothingOutlivesTheCaller(t *testing.T) {
	bothWays(t, func(t *testing.T, r *rig) {
		for _, end := range []string{"exit", "wait"} {
			cmd, out := r.start(`trap '' HUP TERM; setsid sh -c 'sleep 600 & sleep 600' & echo ready; ` + end)
			if end == "wait" {
				must(t, cmd.Process.Kill())
			}
			_, err := io.ReadAll(out)
			must(t, err)
			_ = cmd.Wait()
		}
	})
}

func TestSessionSocketIsReachedAndAbstractOnesAreNot(t *testing.T) {
	r := newRig(t)
	r.Socket = r.dir + "/s"
	abstract := fmt.Sprint("@vendofs-test-", os.Getpid())
	for _, name := range []string{r.Socket, abstract} {
		l, err := net.Listen("unix", name)
		must(t, err)
		defer l.Close()
	}
	r.expect(0, "", "vendofs", "dial", innerSocket)
	if landlockScopes() {
		r.expect(1, "not permitted", "vendofs", "dial", abstract)
	}
	r.NoNetwork = true
	r.expect(1, "dial unix", "vendofs", "dial", abstract)
	r.sh("lo\n", `sed -n 's/ *\(.*\):.*/\1/p' /proc/net/dev | grep -x -e lo -e 'e.*[0-9]' | grep -v erspan`)
}

func landlockScopes() bool {
	const createRuleset, askVersion, firstWithScopes = 444, 1, 6
	version, _, errno := syscall.Syscall(createRuleset, 0, 0, askVersion)
	return errno == 0 && version >= firstWithScopes
}
