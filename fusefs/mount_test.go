package fusefs

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"vendofs/fault"
)

// eachMounter runs a test with every way of mounting that this user has.
func eachMounter(t *testing.T, test func(*testing.T, mounter)) {
	t.Run("fusermount3", func(t *testing.T) { test(t, fusermount{}) })
	if os.Geteuid() == 0 {
		t.Run("syscalls", func(t *testing.T) { test(t, syscalls{}) })
	}
}

func mountsAt(t *testing.T, dir string) []*mountinfo.Info {
	t.Helper()
	found, err := mountinfo.GetMounts(mountinfo.PrefixFilter(dir))
	must(t, err)
	return found
}

func TestMountHasItsTypeSourceAndOptions(t *testing.T) {
	eachMounter(t, func(t *testing.T, how mounter) {
		f := mountBy(t, how)
		info := mountsAt(t, f.dir)[0]
		if info.FSType != Type || info.Source != `ann,\x y` {
			t.Errorf("mounted %q of type %q", info.Source, info.FSType)
		}
		options := info.Options + "," + info.VFSOptions
		for _, want := range []string{"nosuid", "nodev", "noatime", "default_permissions"} {
			if !strings.Contains(options, want) {
				t.Errorf("%s lacks %s", options, want)
			}
		}
		if strings.Contains(options, "allow_other") {
			t.Errorf("%s lets other users in", options)
		}
		f.expect(`ls -l /proc/$$/fd | grep -c -e /dev/fuse -e eventfd || true`, "0")
	})
}

func TestBusyMountStays(t *testing.T) {
	eachMounter(t, func(t *testing.T, how mounter) {
		f := mountBy(t, how)
		finish := hold(t, f.command(`echo ready; read _; echo kept >a; cat a`))
		if err := f.Unmount(); !fault.Is(err, fault.Busy) {
			t.Errorf("Unmount = %v, want busy", err)
		}
		if got := finish(); got != "kept\n" {
			t.Errorf("after the refusal the mount gave %q", got)
		}
		must(t, f.Unmount())
		if len(mountsAt(t, f.dir)) > 0 {
			t.Error("still mounted")
		}
	})
}

func TestAbortCutsOffWhoeverIsInside(t *testing.T) {
	eachMounter(t, func(t *testing.T, how mounter) {
		f := mountBy(t, how)
		finish := hold(t, f.command(`echo ready; read _; mkdir late || true`))
		must(t, f.Abort())
		if got := finish(); !strings.Contains(got, "not connected") {
			t.Errorf("a write after Abort gave %q", got)
		}
		if len(mountsAt(t, f.dir)) > 0 {
			t.Error("still mounted")
		}
	})
}

func TestUnmountEndsCopiesInOtherNamespaces(t *testing.T) {
	f := mount(t)
	args := []string{"--mount", "sh", "-c", `cd "$0/user" && echo ready; read _; LC_ALL=C mkdir late || true`, f.dir}
	if os.Geteuid() != 0 {
		args = append([]string{"--map-root-user"}, args...)
	}
	finish := hold(t, exec.CommandContext(t.Context(), "unshare", args...))
	must(t, f.Unmount())
	if got := finish(); !strings.Contains(got, "not connected") {
		t.Errorf("a write after Unmount gave %q", got)
	}
}

func TestSessionMountsAgainAfterSomebodyElsesUnmount(t *testing.T) {
	f := mount(t)
	f.expect(`echo kept >a`, "")
	if _, err := Mount(t.TempDir(), f.session, Options{}); !fault.Is(err, fault.Busy) {
		t.Fatalf("a second mount gave %v, want busy", err)
	}
	must(t, fusermount{}.unmount(f.dir, ifUnused))
	f.awaitEnd()

	again, err := Mount(f.dir, f.session, Options{})
	must(t, err)
	defer func() { must(t, again.Unmount()) }()
	must(t, f.Unmount()) // must leave the newer mount alone
	f.expect(`cat a`, "kept")
}

func TestUnmountFollowsAMovedMountPoint(t *testing.T) {
	f := mount(t)
	moved := filepath.Join(t.TempDir(), "moved")
	must(t, os.Rename(filepath.Dir(f.dir), moved))
	must(t, f.Unmount())
	if len(mountsAt(t, moved)) > 0 {
		t.Error("still mounted")
	}
}

func TestClearRemovesOnlyDeadMounts(t *testing.T) {
	f := mount(t)
	must(t, Clear(f.dir))
	must(t, Clear(t.TempDir()))
	must(t, Clear(filepath.Join(t.TempDir(), "absent")))
	f.expect(`ls ..`, "user")

	f.server.stop() // as if the daemon had died
	if !dead(f.dir) {
		t.Fatal("the mount still answers")
	}
	must(t, Clear(f.dir))
	if len(mountsAt(t, f.dir)) > 0 {
		t.Error("still mounted")
	}
}

func TestFailedMountSaysWhyAndFreesTheSession(t *testing.T) {
	s, dir := newSession(t), t.TempDir()
	file := filepath.Join(dir, "file")
	must(t, os.WriteFile(file, nil, 0o600))
	for _, bad := range []string{file, filepath.Join(dir, "absent")} {
		if _, err := Mount(bad, s, Options{}); !fault.Is(err, fault.Invalid) || fault.PathOf(err) != bad {
			t.Errorf("Mount(%s) = %v", bad, err)
		}
	}
	t.Run("without fusermount3", func(t *testing.T) {
		t.Setenv("PATH", t.TempDir())
		_, err := mountWith(fusermount{}, t.TempDir(), s, Options{})
		if !fault.Is(err, fault.Unavailable) || !strings.Contains(err.Error(), "fuse3") {
			t.Errorf("got %v", err)
		}
	})
	m, err := Mount(t.TempDir(), s, Options{})
	must(t, err)
	must(t, m.Unmount())
}

func TestMountLeavesNoDescriptorBehind(t *testing.T) {
	eachMounter(t, func(t *testing.T, how mounter) {
		s, dir := newSession(t), t.TempDir()
		open := func() int {
			m, err := mountWith(how, dir, s, Options{})
			must(t, err)
			must(t, unix.Statfs(dir, new(unix.Statfs_t)))
			must(t, m.Unmount())
			fds, err := os.ReadDir("/proc/self/fd")
			must(t, err)
			return len(fds)
		}
		if first, second := open(), open(); second > first {
			t.Errorf("%d descriptors, and then %d", first, second)
		}
	})
}
