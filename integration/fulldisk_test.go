package integration

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

const fullDiskSize = 24 << 20

// fullDisk is the real disk of a workspace's data directory.
type fullDisk struct{ *Workspace }

func newFullDisk(t *testing.T) fullDisk {
	return fullDisk{New(t, HomeOnTmpfs(fullDiskSize), Env("VENDOFS_KEEP_REVISIONS=1"))}
}

func (d fullDisk) filler() string { return filepath.Join(filepath.Dir(d.Home), "filler") }

// leave takes all the room on the disk but that many pages.
func (d fullDisk) leave(pages int) {
	d.t.Helper()
	f, err := os.OpenFile(d.filler(), os.O_WRONLY|os.O_CREATE, 0o600)
	d.must(err)
	defer f.Close()
	info, err := f.Stat()
	d.must(err)
	var disk syscall.Statfs_t
	d.must(syscall.Fstatfs(int(f.Fd()), &disk))
	size := info.Size() + (int64(disk.Bavail)-int64(pages))*disk.Bsize
	d.must(syscall.Fallocate(int(f.Fd()), 0, 0, size))
	d.must(f.Truncate(size))
}

func (d fullDisk) free() { d.must(os.Remove(d.filler())) }

// Each step starts with no room, and gets one more page each time that it fails, so that the disk
// runs out at every point on its way.
func TestFullDiskFailsEachStepCleanlyUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	for _, drill := range drills() {
		if drill.setUp == nil {
			continue // the first start has a test of its own
		}
		t.Run(drill.name, func(t *testing.T) {
			t.Parallel()
			d := newFullDisk(t)
			s, oracle := &drillSession{w: d.Workspace, name: "a"}, drillOracle{acknowledged: newDrillState()}
			try := func(step drillStep) error {
				oracle.underWay = &step
				err := step.do(s)
				if err == nil {
					oracle.acknowledge()
					oracle.unsynced = nil
				}
				return err
			}
			for _, step := range drill.setUp {
				d.must(try(step))
			}
			refusals := 0
			for _, step := range drill.steps {
				for pages := 0; ; pages += 1 + pages/16 {
					d.leave(pages)
					err := try(step)
					if err == nil {
						break
					} else if !drillExplains(err) || strings.Contains(err.Error(), syscall.EIO.Error()) {
						t.Fatalf("%s, with %d pages free: %v", step.name, pages, err)
					}
					refusals++
					d.StartDaemon()
					d.must(s.check())
				}
			}
			if refusals == 0 {
				t.Error("the disk never ran out")
			}
			d.leave(0)
			d.KillDaemon()
			d.Must("check") // a daemon starts and mounts with no room at all
			d.free()
			got, err := s.observe()
			d.must(err)
			d.must(oracle.judge(got))
		})
	}
}

func TestFullDiskAtTheFirstStart(t *testing.T) {
	t.Parallel()
	d := newFullDisk(t)
	for pages := 0; ; pages += 1 + pages/16 {
		d.leave(pages)
		result := d.Run("mount", "a", "-s", "a")
		if result.Code == 0 && pages > 0 {
			break
		}
		result.Want(1, "no space")
	}
	d.free()
	d.In("a").Sh(`echo hello > user/note; vendofs commit`)
}

func TestFullDiskKeepsEveryWriteThatReturned(t *testing.T) {
	t.Parallel()
	d := newFullDisk(t)
	a, b := d.Mount("a"), d.Mount("b", "--user", "bob")
	b.Sh(`echo committed > user/committed; vendofs commit; echo staged > user/staged`)
	data := drillBytes("huge", 2*fullDiskSize)
	f, err := os.Create(a.Path("user/huge"))
	d.must(err)
	n, err := f.WriteString(data)
	if d.must(f.Close()); n < fullDiskSize/2 || !errors.Is(err, syscall.ENOSPC) {
		t.Fatalf("wrote %d bytes, and then got %v", n, err)
	}
	intact := func(when string) {
		t.Helper()
		if got := a.Read("user/huge"); got != data[:n] {
			t.Fatalf("%s, the file has %d bytes, and not the %d that were taken", when, len(got), n)
		}
		if got := b.Sh(`cat user/committed user/staged`); got != "committed\nstaged\n" {
			t.Fatalf("%s, the other session has %q", when, got)
		}
	}
	intact("with the disk full")
	for _, command := range []string{"commit", "checkpoint"} {
		a.Run(command).Want(1, "no space")
	}
	d.KillDaemon()
	d.Must("check")
	intact("after a kill")

	d.ResizeTmpfs(filepath.Dir(d.Home), 3*fullDiskSize)
	a.Commit()
	a = d.Mount("c")
	intact("committed")
}

func TestFullDiskIsFreedByDeletingWhatFilledIt(t *testing.T) {
	t.Parallel()
	d := newFullDisk(t)
	a := d.Mount("a")
	a.TrySh(`echo kept > user/kept; dd if=/dev/urandom of=user/huge bs=4K`).Want(1, "No space")
	a.Run("commit").Want(1, "no space")
	a.Sh(`rm user/huge`)
	Eventually(t, "the room to come back by itself", func() bool { return daemonInfo(d.Workspace).Free > fullDiskSize/2 })
	a.Sh(`head -c 4M /dev/urandom > user/next`)
	if got := fmt.Sprint(a.Commit().Changed); got != "[/user/kept /user/next]" {
		t.Errorf("committed %s", got)
	}
}
