package integration

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/moby/sys/mountinfo"

	"vendofs/control"
)

func sandboxAsBothUsers(t *testing.T, test func(*testing.T, *Workspace)) {
	t.Parallel()
	for name, options := range map[string][]Option{"self": nil, "ordinary": {OrdinaryUser()}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, New(t, options...))
		})
	}
}

// sandboxArgs are the arguments that run a script under `vendofs run` with the given flags.
func sandboxArgs(script string, flags ...string) []string {
	return append(append([]string{"run"}, flags...), "--", "bash", "-euo", "pipefail", "-c", script)
}

func sandboxSessions(w *Workspace) []control.Session {
	return JSON[control.SessionList](w.Must("sessions", "--json")).Sessions
}

// sandboxHeld starts a script that has printed "ready" when this returns.
func sandboxHeld(t *testing.T, w *Workspace, script string, flags ...string) *Process {
	t.Helper()
	run := w.Start("vendofs", sandboxArgs(script, flags...)...)
	Eventually(t, "the command to start", func() bool { return strings.Contains(run.Stdout(), "ready") || run.Stderr() != "" })
	if !strings.Contains(run.Stdout(), "ready") {
		t.Fatal(run.Kill())
	}
	return run
}

func TestSandboxedScriptWorksAndItsCommitWaits(t *testing.T) {
	sandboxAsBothUsers(t, func(t *testing.T, w *Workspace) {
		// Node may be installed outside the system's directories.
		node := strings.TrimSpace(w.Sh(`dirname "$(dirname "$(readlink -f "$(command -v node)")")"`))
		w.Sh(`mkdir -p in/package; cd in; echo '{"name":"dep","version":"1.0.0"}' > package/package.json
			echo 'module.exports = 42' > package/index.js; tar czf dep.tgz --owner=1234 package`)
		ran := w.Run(sandboxArgs(`git config --global user.name test; git config --global user.email test@example.com
			git init -q app; cd app; echo '{"name":"app"}' > package.json
			npm install --offline --no-audit --no-fund /host/dep.tgz >&2
			tar xf /host/dep.tgz; git add -A; git commit -qm first
			vendofs checkpoint good >&2
			rm -rf node_modules .git; echo broken > package.json
			vendofs rewind good >&2
			git fsck >&2; git status --porcelain; node -p 'require("dep")'
			vendofs commit --no-wait -m app >&2`, "--no-network", "--host", "in", "--ro", node)...).Want(5, "vendofs review")

		pending := approvalList(w).Pending
		if ran.Stdout != "42\n" || len(pending) != 1 || approvalDaemon(w).Head != 0 {
			t.Fatalf("questions: %+v, after %s", pending, ran)
		}
		w.Must("approve", pending[0].ApprovalID)
		w.Must(sandboxArgs(`git fsck; test -z "$(git status --porcelain)"; git log --format=%s`, "--cwd", "app")...).Want(0, "first")
	})
}

func TestSandboxedCommandIsConfined(t *testing.T) {
	sandboxAsBothUsers(t, func(t *testing.T, w *Workspace) {
		w.Mount("other").Sh(`echo secret > user/theirs`)
		w.Sh(`echo seen > plain; mkdir in; echo seen > in/f`)
		root := filepath.Dir(w.Dir) // above the data directory and the other mount
		const script = `
			refused() { if "$@" >/dev/null 2>&1; then echo "worked: $*"; fi; }
			forbidden() { vendofs "$@" >/dev/null 2>&1 && code=0 || code=$?; [ $code = 4 ] || echo "exit $code: $*"; }
			refused cat "$DATA/format"
			refused cat "$WORK/other/user/theirs"
			refused touch "$DATA/new"
			refused touch "$WORK/other/user/new"
			refused test -S "$DATA/control.sock"
			refused env VENDOFS_SOCKET="$DATA/control.sock" vendofs sessions
			refused unshare -Urm sh -c 'umount "$DATA"; cat "$DATA/format"'
			refused test -e "/proc/$DAEMON/cmdline"
			for dir in / /usr /etc /host; do grep -q " $dir [^ ]* ro," /proc/self/mounts || echo "not read-only: $dir"; done
			refused mkdir /orgs/new
			refused chmod u+w /host/f
			[ "$GRANT" = --rw ] || refused touch "$WORK/new"
			[ "$GRANT" = --env ] || grep -q seen "$WORK/plain"
			refused grep -qs 'hunter[2]' /proc/$$/environ /proc/$PPID/environ

			echo x > mine
			id=$(vendofs commit --no-wait --json | sed -E 's/.*"approvalId":"([^"]*)".*/\1/') || [ $? = 5 ]
			forbidden approve "$id"; forbidden deny "$id"; forbidden approvals; forbidden audit log
			forbidden status -s other; forbidden sessions; forbidden open mine --admin acme; forbidden fork copy
			forbidden mount /tmp/m; forbidden run -- true; forbidden backup /tmp/b; forbidden daemon stop
			forbidden access grant /orgs/acme/apps/x user:me owner
			forbidden checkpoint --scope s --root "$WORK"; forbidden diff --scope s --root "$WORK"
			refused env -u VENDOFS_SOCKET VENDOFS_HOME="$DATA" vendofs status -s other
			echo done`
		for grant, value := range map[string]string{"--env": "A=b", "--ro": root, "--rw": root} {
			ran := w.WithEnv("TOKEN=hunter2").Must(sandboxArgs(script, grant, value, "--org", "acme", "--host", "in", "--env", "GRANT="+grant,
				"--env", "DATA="+w.Home, "--env", "WORK="+w.Dir, "--env", "DAEMON="+strconv.Itoa(w.DaemonPID()))...)
			if ran.Stdout != "done\n" {
				t.Errorf("with %s:\n%s", grant, ran.Stdout)
			}
		}
		if info := approvalDaemon(w); info.Head != 0 || info.Questions != 3 {
			t.Errorf("the store is at commit %d, with %d questions", info.Head, info.Questions)
		}
		for _, path := range []string{w.Home, w.Home + "/run", w.Path("other/user")} {
			w.Run("run", "--ro", path, "--", "true").Want(4, "cannot be shown")
		}
	})
}

// Under systemd every mount is shared, and so later ones reach into namespaces that were copied earlier.
func TestSessionMountedLaterStaysOutOfReach(t *testing.T) {
	sandboxAsBothUsers(t, func(t *testing.T, w *Workspace) {
		shared := w.Tmpfs("shared", 1<<20)
		w.must(syscall.Mount("", shared, "", syscall.MS_SHARED, ""))
		w.Must("mount", shared+"/early")
		run := sandboxHeld(t, w, `echo ready; until [ -e "$DIR/go" ]; do sleep 0.02; done; ls -A "$DIR/late"`, "--ro", shared, "--env", "DIR="+shared)
		w.Must("mount", shared+"/late")
		w.Must("unmount", shared+"/early")
		w.Write("shared/go", "")
		if ran := run.Wait().Want(0); ran.Stdout != "ready\n" {
			t.Error(ran)
		}
	})
}

func TestAnotherDaemonsMountIsHiddenOrNamed(t *testing.T) {
	t.Parallel()
	w, other := New(t), New(t)
	other.Mount("my work").Write("user/f", "")
	w.Must("run", "--ro", other.Dir, "--", "test", "!", "-e", other.Path("my work/user/f"))
	other.KillDaemon()
	w.Run("run", "--ro", other.Dir, "--", "true").Want(1, "a dead mount", "my work'")
	other.StartDaemon()
}

func TestKilledRunLeavesNothingButItsWork(t *testing.T) {
	sandboxAsBothUsers(t, func(t *testing.T, w *Workspace) {
		for i, flags := range [][]string{nil, {"--no-sandbox"}} {
			// Each process inside holds the output open, so its end shows that all are gone.
			run := w.Command("vendofs", sandboxArgs(`trap '' HUP TERM; echo kept > f; setsid sleep 600 3>>f & echo; wait`, flags...)...)
			out, inside, err := os.Pipe()
			w.must(err)
			defer out.Close()
			run.Stdout = inside
			w.must(errors.Join(run.Start(), inside.Close(), out.SetReadDeadline(time.Now().Add(time.Minute))))
			_, err = out.Read(make([]byte, 1))
			w.must(errors.Join(err, run.Process.Kill()))
			_ = run.Wait()
			_, err = io.ReadAll(out)
			w.must(err)
			Eventually(t, "the mount and the socket to go", func() bool {
				mounts, _ := mountinfo.GetMounts(mountinfo.PrefixFilter(w.Home))
				left, _ := os.ReadDir(w.Home + "/run")
				return len(mounts)+len(left) == 0
			})
			w.Must("diff", "-s", sandboxSessions(w)[i].Name).Want(0, "+kept")
		}
	})
}

func TestRunEndsWithItsDaemon(t *testing.T) {
	t.Parallel()
	w := New(t)
	run := sandboxHeld(t, w, `echo kept > f; echo ready; sleep 600`, "-s", "job")
	w.Run("daemon", "stop").Want(1, "job")
	w.KillDaemon()
	run.Wait().Want(1, "vendofs -s job status")
	w.Must("run", "-s", "job", "--", "cat", "f").Want(0, "kept")
}

func TestRunLeavesStagesOrCommitsItsWork(t *testing.T) {
	t.Parallel()
	w := New(t)
	if ran := w.WithStdin("in").Must("run", "cat", "-"); ran.Stdout != "in" || ran.Stderr != "" || len(sandboxSessions(w)) != 0 {
		t.Errorf("a run that changed nothing: %s", ran)
	}
	w.Must(sandboxArgs(`echo 1 > a`, "--commit", "-m", "one")...).Want(0, "commit 1")
	w.Must(sandboxArgs(`echo 2 > b; vendofs commit b`, "--allow-commit")...).Want(0, "commit 2")
	if left := sandboxSessions(w); len(left) != 0 {
		t.Errorf("still open: %+v", left)
	}

	failed := w.Run(sandboxArgs(`rm a; exit 7`, "--commit")...).Want(7, "/user/a")
	_, undo, _ := strings.Cut(failed.Stderr, "Undo this run:")
	w.Sh(undo)
	w.Must("run", "-s", sandboxSessions(w)[0].Name, "--", "cat", "a").Want(0, "1")

	// Separate mounts make a move between owners a copy.
	mounted := w.Mount("m", "--org", "acme")
	w.Must(sandboxArgs(`[ "$(stat -c %m /user /orgs/acme)" = $'/user\n/orgs' ]; mv a /orgs/acme/`, "-s", "m")...)
	w.Must(sandboxArgs(`vendofs discard b; echo 3 > c; vendofs diff c`, "-s", "m", "--no-sandbox")...).Want(0, "+3")
	mounted.Sh(`test -e orgs/acme/a -a -e user/c`)

	w.Write("tools/tool", "#!/bin/sh\necho ran\n")
	w.must(os.Chmod(w.Path("tools/tool"), 0o755))
	onPath := w.WithEnv("PATH=/usr/bin:/bin:" + w.Path("tools"))
	onPath.Run("run", "--", "tool").Want(127, "--ro "+w.Path("tools"))
	onPath.Must("run", "--ro", "tools", "--", "tool").Want(0, "ran")
	w.WithEnv("PATH=/nowhere").Run("run", "--", "true").Want(1, "install bubblewrap", "--no-sandbox")
	w.Run("run").Want(2, "a command is missing")
}

func TestDoctorTriesAMountAndASandbox(t *testing.T) {
	sandboxAsBothUsers(t, func(t *testing.T, w *Workspace) {
		w.Must("doctor").Want(0, "mounted, written and read", "reached its session")
		w.WithEnv("PATH=/nowhere").Run("doctor", "--json").Want(1, `"ok":false`, "install bubblewrap")
		if left := sandboxSessions(w); len(left) != 0 || approvalDaemon(w).Head != 0 {
			t.Errorf("doctor left %+v", left)
		}
	})
}

// A sandbox stands in for a container without the FUSE device.
func TestDoctorSaysWhatAMachineLacks(t *testing.T) {
	t.Parallel()
	w := New(t, OrdinaryUser())
	w.Run(sandboxArgs(`unset VENDOFS_SOCKET; vendofs doctor`)...).Want(1, "failed  mount", "modprobe fuse")
}
