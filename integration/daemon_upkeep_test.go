package integration

import (
	"strconv"
	"strings"
	"testing"

	"vendofs/control"
)

// daemonDiskUse returns the KiB that a path takes.
func daemonDiskUse(t *testing.T, w *Workspace, path string) int {
	t.Helper()
	size, err := strconv.Atoi(strings.TrimSpace(w.Sh(`du -sk "$1" | cut -f1`, path)))
	if err != nil {
		t.Fatal(err)
	}
	return size
}

func TestDaemonBackupHoldsEverythingAndMountsNothing(t *testing.T) {
	t.Parallel()
	w := New(t)
	a := w.Mount("a")
	a.Sh(`echo first > user/a; vendofs checkpoint first; ` + daemonSomeWork)
	w.Sh(`mkdir plain full; touch full/x; echo before > plain/f
		vendofs history track --scope s --root plain f; vendofs checkpoint c --scope s --root plain; echo after > plain/f`)
	w.Run("backup", "full").Want(2, "not empty")
	w.Run("backup", "a/user/backup").Want(2, "inside the mount")
	w.Must("backup", "back up")
	a.Sh(`rm user/a user/b; vendofs commit`)

	restored := New(t, HomeAt(w.Path("back up")))
	restored.StartDaemon()
	if info := daemonInfo(restored); len(info.Mounts) != 0 || info.Head != 1 || len(info.Problems) != 0 {
		t.Errorf("got %+v", info)
	}
	copied := restored.Mount("a")
	daemonWantWork(t, copied.Place)
	copied.Must("rewind", "first")
	restored.Must("rewind", "c", "--scope", "s", "--root", w.Path("plain"))
	daemonWantFiles(t, copied.Place, "first\nbefore\n", "user/a", w.Path("plain/f"))
}

func TestDaemonGCGivesSpaceBackAndSparesWhatIsLive(t *testing.T) {
	t.Parallel()
	w := New(t, Env("VENDOFS_KEEP_REVISIONS=1", "VENDOFS_KEEP_CLOSED=1ms"))
	a := w.Mount("a")
	a.Sh(`head -c 8M /dev/urandom > user/big; vendofs commit; sha256sum user/big > "$1"`, w.Path("sum"))
	old := w.Mount("old")
	a.Sh(`echo small > user/big; vendofs commit; head -c 8M /dev/urandom > user/dropped; vendofs status`)
	w.Must("close", "a", "--discard")
	w.Must("gc")
	if used := daemonDiskUse(t, w, w.Home); used > 10<<10 {
		t.Errorf("with the closed session collected, the data directory takes %d KiB", used)
	}
	old.Sh(`sha256sum -c "$1"; vendofs refresh`, w.Path("sum"))
	w.Must("close", "old")
	w.Must("gc")
	if used := daemonDiskUse(t, w, w.Home); used > 2<<10 {
		t.Errorf("with the old revision unused, the data directory takes %d KiB", used)
	}
	b := w.Mount("b")
	daemonWantFiles(t, b.Place, "small\n", "user/big")
	b.Run("show", "user/big", "--rev", "1").Want(4, "no longer kept")
}

func TestDaemonCompactShrinksTheRowsOnlyWhenStopped(t *testing.T) {
	t.Parallel()
	w := New(t, Env("VENDOFS_KEEP_REVISIONS=1"))
	w.Mount("a").In("user").Sh(`for round in 1 2 3 4 5 6; do for i in {1..400}; do echo $round $i > file$i; done; vendofs commit; done`)
	w.Run("gc", "--compact").Want(1, "vendofs daemon stop")
	w.StopDaemon()
	before := daemonDiskUse(t, w, w.Home+"/rows.db")
	w.Must("gc", "--compact")
	if after := daemonDiskUse(t, w, w.Home+"/rows.db"); after > before/2 || w.DaemonPID() != 0 {
		t.Errorf("the rows went from %d to %d KiB, and the daemon's pid is %d", before, after, w.DaemonPID())
	}
	daemonWantFiles(t, w.Mount("a").Place, "6 400\n", "user/file400")
}

func TestDaemonCheckNamesTheDamagedPath(t *testing.T) {
	t.Parallel()
	w := New(t)
	w.NoCheck()
	w.Mount("a").Sh(`echo 'these bytes will rot' > user/rotten; echo sound > user/sound; vendofs commit; vendofs check`)
	w.StopDaemon()
	w.Sh(`grep -rl 'these bytes will rot' "$1/content" | xargs sed -i 's/these bytes will rot/these bytes have rot/'`, w.Home)
	result := JSON[control.CheckResult](w.Run("check", "--json").Want(1))
	if len(result.Problems) != 1 || result.Problems[0].Path != "/user/rotten" {
		t.Errorf("got %+v", result)
	}
}
