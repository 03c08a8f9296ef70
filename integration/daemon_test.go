package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"vendofs/control"
)

func daemonInfo(w *Workspace) control.DaemonInfo {
	return JSON[control.DaemonInfo](w.Must("daemon", "status", "--json"))
}

func daemonWantFiles(t *testing.T, p Place, want string, names ...string) {
	t.Helper()
	if got := p.Sh(`cat "$@"`, names...); got != want {
		t.Errorf("%v hold %q, want %q", names, got, want)
	}
}

// daemonWantBare checks that dir is a mount point with nothing on it, where nothing can be saved.
func daemonWantBare(t *testing.T, dir string) {
	t.Helper()
	info, err := os.Stat(dir)
	if err != nil {
		t.Fatal(err)
	}
	if entries, err := os.ReadDir(dir); err != nil || len(entries) > 0 || info.Mode()&0o222 != 0 {
		t.Errorf("%s has mode %v and holds %v (%v)", dir, info.Mode(), entries, err)
	}
}

const daemonSomeWork = `echo committed > user/a; vendofs commit; echo staged > user/b; echo scratch > user/scratch/c`

func daemonWantWork(t *testing.T, p Place) {
	t.Helper()
	daemonWantFiles(t, p, "committed\nstaged\nscratch\n", "user/a", "user/b", "user/scratch/c")
	if status := JSON[control.StatusResult](p.Must("status", "--json")); len(status.Changes) != 1 || status.Changes[0].Path != "/user/b" {
		t.Errorf("the status is %+v", status)
	}
}

func TestDaemonStopKeepsWorkAndGuardsTheMountPoint(t *testing.T) {
	t.Parallel()
	w := New(t, OrdinaryUser())
	w.Must("mount", "work")
	work := w.In("work")
	work.Sh(daemonSomeWork)
	w.StopDaemon()
	daemonWantBare(t, work.Dir)
	w.TrySh(`mkdir -p work/user`).Want(1, "Permission denied")
	w.Run("daemon", "status").Want(1, "not running")
	if w.Must("daemon", "stop"); w.DaemonPID() != 0 {
		t.Error("status or stop started a daemon")
	}

	w.Must("unmount", "work")
	w.Run("unmount", "typo").Want(4, "no session is mounted")
	session := JSON[control.Session](w.Must("mount", "work", "--json"))
	daemonWantWork(t, work)
	w.Must("close", session.Name, "--discard")
	w.Sh(`touch work/mine`)
}

func TestDaemonKilledMountsAgainAtTheNextCommand(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]Option{"caller": nil, "ordinary": {OrdinaryUser()}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := New(t, options...)
			a, unmounted := w.Mount("a"), w.Mount("unmounted")
			unmounted.Unmount()
			a.Sh(daemonSomeWork)
			w.Must("mount", "old", "--at", "1")
			// A shell that stands in the dead mount is the usual source of the next command.
			a.In("user").Sh(`kill -9 "$1"; while ls . >/dev/null 2>&1 && touch scratch/probe; do sleep 0.01; done; vendofs status`, fmt.Sprint(w.DaemonPID()))
			daemonWantWork(t, a.Place)
			daemonWantFiles(t, w.Place, "committed\n", "old/user/a")
			daemonWantBare(t, unmounted.Dir)
			if n := strings.Count(w.Sh(`cat /proc/mounts`), " "+a.Dir+" "); n != 1 {
				t.Errorf("%d mounts are at %s", n, a.Dir)
			}
		})
	}
}

func TestDaemonTerminatedDetachesBusyMountsAndTheNextMountsThem(t *testing.T) {
	t.Parallel()
	w := New(t)
	daemon := w.Start("vendofs", "daemon", "run", "--keep-revisions", "7")
	Eventually(t, "the daemon listens", func() bool { return w.DaemonPID() == daemon.PID() })
	w.Must("daemon", "status").Want(0, "VENDOFS_KEEP_REVISIONS    7")
	w.Run("daemon", "run").Want(1, "a daemon is running")
	a := w.Mount("a")
	a.Sh(daemonSomeWork)
	holder := a.Start("sleep", "600")
	daemon.Signal(syscall.SIGTERM)
	daemon.Wait().Want(0, "daemon stopped")
	holder.Kill()
	daemonWantBare(t, a.Dir)
	w.StartDaemon()
	daemonWantWork(t, a.Place)
}

func TestDaemonReportsABusyMountAndGoesOn(t *testing.T) {
	t.Parallel()
	w := New(t)
	others := []*Session{w.Mount("b"), w.Mount("c"), w.Mount("d")}
	a := w.Mount("a")
	pid, holder := w.DaemonPID(), a.Start("sleep", "600")
	for _, args := range [][]string{{"unmount", "a"}, {"close", "a"}, {"daemon", "stop"}} {
		w.Run(args...).Want(1, a.Dir, "in use")
	}
	for _, s := range append(others, a) {
		s.Sh(`echo alive > user/a`)
	}
	if w.DaemonPID() != pid {
		t.Error("the daemon did not go on")
	}
	w.Must("unmount", "a", "--force")
	holder.Kill()
	daemonWantFiles(t, w.Mount("a").Place, "alive\n", "user/a")
}

func TestDaemonRacingStartsGetOneDaemonAndOneSession(t *testing.T) {
	t.Parallel()
	w := New(t)
	for range 2 { // on a new data directory, and after a crash
		var racers []*Process
		for range 8 {
			racers = append(racers, w.Start("vendofs", "mount", "work"))
		}
		for _, racer := range racers {
			racer.Wait().Want(0)
		}
		if info := daemonInfo(w); info.Sessions != 1 || len(info.Mounts) != 1 {
			t.Errorf("got %+v", info)
		}
		w.KillDaemon()
	}
	if starts := strings.Count(w.DaemonLog(), "daemon started"); starts != 2 {
		t.Errorf("%d daemons started", starts)
	}
}

func TestDaemonKeepsNoDescriptorOfTheCommandThatStartedIt(t *testing.T) {
	t.Parallel()
	w := New(t)
	w.Sh(`vendofs sessions 9> held`)
	if open := w.Sh(`ls -l /proc/"$1"/fd`, fmt.Sprint(w.DaemonPID())); strings.Contains(open, w.Path("held")) {
		t.Errorf("the daemon has open:\n%s", open)
	}
}

func TestDaemonNoticesAnotherUnmountAndTheLossOfItsDirectory(t *testing.T) {
	t.Parallel()
	w := New(t)
	w.NoCheck()
	a := w.Mount("a")
	a.Sh(daemonSomeWork)
	w.Sh(`fusermount3 -u a`)
	Eventually(t, "the daemon notices", func() bool { return len(daemonInfo(w).Mounts) == 0 })
	daemonWantWork(t, w.Mount("a").Place)

	w.Sh(`mv "$1" moved`, w.Home)
	Eventually(t, "the daemon unmounts", func() bool { return !strings.Contains(w.Sh(`cat /proc/mounts`), " "+a.Dir+" ") })
	w.Sh(`flock moved/lock mv moved "$1"`, w.Home)
	daemonWantWork(t, w.Mount("a").Place)
}

func TestDaemonRefusesAMountPointThatWouldHideOrNest(t *testing.T) {
	t.Parallel()
	w := New(t)
	a := w.Mount("a")
	w.Sh(`mkdir full; touch full/.hidden file; ln -s a/user link`)
	for dir, says := range map[string]string{
		"full": `not empty (it holds ".hidden")`, "file": "not a directory", "file/below": "not a directory",
		"a/user/inner": "inside the mount", "link/inner": "inside the mount", filepath.Join(w.Home, "inner"): "data directory",
	} {
		w.Run("mount", dir).Want(2, says)
	}
	w.Run("mount", "a", "-s", "b").Want(1, `"a" is mounted there`)
	w.Run("mount", "b", "-s", "a").Want(1, a.Dir, "already")
	w.Run("mount", "b", "--at", "9").Want(4)
	w.Run("mount", "b", "--host", "link").Want(2, "inside the mount")
	w.Sh(`test ! -e b; test -w full`)
	if info := daemonInfo(w); info.Sessions != 1 || info.Closed != 0 {
		t.Errorf("got %+v", info)
	}
}

func TestDaemonLeavesAFilledMountPointAloneAndSaysSo(t *testing.T) {
	t.Parallel()
	w := New(t)
	w.Mount("a").Sh(daemonSomeWork)
	w.KillDaemon()
	w.Sh(`fusermount3 -uz a; chmod u+w a; echo mine > a/saved`)
	w.StartDaemon()
	w.Run("daemon", "status").Want(0, "could not be mounted again", "not empty")
	daemonWantFiles(t, w.Place, "mine\n", "a/saved")
	w.Must("mount", "elsewhere", "-s", "a")
	daemonWantWork(t, w.In("elsewhere"))
}

func TestDaemonWorksWithLongPathsAndSpaces(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("a long, odd\\ name ", 12)
	w := New(t, OrdinaryUser(), HomeAt(filepath.Join(long, long, "data")))
	work := w.In(long+"2", long)
	w.Must("mount", work.Dir)
	work.Sh(daemonSomeWork)
	w.KillDaemon()
	w.StartDaemon()
	daemonWantWork(t, work)
	w.Sh(`ln -s "$1/user" link`, work.Dir)
	w.In("link").Must("diff", "b", "../user/b", w.Path("link/b")).Want(0, "+staged")
	if modes := w.Sh(`stat -c %a "$1" "$1/control.sock"`, w.Home); modes != "700\n600\n" {
		t.Errorf("the data directory and the socket have the modes %q", modes)
	}
}

func TestDaemonThatCannotStartSaysWhyAndTouchesNothing(t *testing.T) {
	t.Parallel()
	w := New(t)
	w.WithEnv("VENDOFS_KEEP_CHECKPOINTS=lots").Run("mount", "a").Want(2, "VENDOFS_KEEP_CHECKPOINTS", `"lots"`)
	w.Run("daemon", "run", "--max-file-size", "big").Want(2, "--max-file-size")
	w.Sh(`test ! -e a; test ! -e "$1"; mkdir other; touch other/thesis.tex`, w.Home)
	w.WithEnv("VENDOFS_HOME="+w.Path("other")).Run("sessions").Want(2, "not a vendofs data directory", "thesis.tex")

	w.Mount("a").Sh(daemonSomeWork)
	w.StopDaemon()
	w.Sh(`printf '\xef\xbb\xbfVENDOFS_KEEP_REVISIONS=9\r\n\r\nkeep\r\n' > "$1/settings"`, w.Home)
	w.Run("sessions").Want(2, "settings", "line 3")
	w.Sh(`sed -i 3d "$1/settings"; echo 999 > "$1/format"`, w.Home)
	const list = `find "$1" -printf '%p %m %s %T@\n' | sort`
	before := w.Sh(list, w.Home)
	for _, args := range [][]string{{"sessions"}, {"gc", "--compact"}} {
		w.Run(args...).Want(2, "format 999", "upgrade")
	}
	if after := w.Sh(list, w.Home); after != before {
		t.Errorf("the data directory went from\n%s\nto\n%s", before, after)
	}
	w.Sh(`echo 1 > "$1/format"`, w.Home)
	daemonWantWork(t, w.Mount("a").Place)
	w.Must("daemon", "status").Want(0, "VENDOFS_KEEP_REVISIONS    9")
}

func TestDaemonOfAnotherVersionIsNamedAndCanBeStopped(t *testing.T) {
	t.Parallel()
	w := New(t)
	// The version is one string in the binary, so a copy with that string changed is another release.
	binary, err := os.ReadFile(Binary())
	if err != nil {
		t.Fatal(err)
	}
	w.StartDaemon()
	version := daemonInfo(w).Version
	other := "X" + version[1:]
	if err := os.WriteFile(w.Path("copy"), []byte(strings.ReplaceAll(string(binary), version, other)), 0o644); err != nil {
		t.Fatal(err)
	}
	w.Sh(`install -m 755 copy other`) // a file that this process had open for writing may be busy
	w.Exec(w.Path("other"), "sessions").Want(1, version, other, "vendofs daemon stop")
	w.Exec(w.Path("other"), "daemon", "status").Want(0, version)
	w.Exec(w.Path("other"), "daemon", "stop").Want(0)
}
