package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"vendofs/fault"
	"vendofs/internal/text"
)

// mountType is how the kernel lists a session's mount.
const mountType = "fuse.vendofs"

// conceal returns bubblewrap's options that cover what the layers must not show: the given directories
// under any of their names, every session's mount, and what only root may read in /etc.
func (t *tree) conceal(hide []string) ([]string, error) {
	table, err := mountinfo.GetMounts(nil)
	if err != nil {
		return nil, err
	}
	var dirs []string
	for _, dir := range hide {
		if real, _, err := resolve(dir); err == nil {
			dirs = append(append(dirs, real), aliases(table, real)...)
		}
	}
	for _, m := range table {
		if isOwnSession(m) {
			dirs = append(dirs, m.Mountpoint)
		}
	}
	for _, l := range t.layers {
		if !l.granted {
			continue
		}
		if err := refuseHidden(l.path, dirs); err != nil {
			return nil, err
		}
		t.receivesMounts = t.receivesMounts || propagates(table, l.path)
	}

	var args, covered []string
	slices.Sort(dirs)
	for _, dir := range dirs {
		if !t.shows(dir) || withinAny(dir, covered) {
			continue
		}
		if errors.Is(unix.Statfs(dir, new(unix.Statfs_t)), unix.ENOTCONN) { // bubblewrap cannot cover it
			return nil, fault.At(fault.Unavailable, dir, "a dead mount lies under a path that the sandbox would show: "+
				"clear it with `fusermount3 -uz %s`", text.ShellWord(dir))
		}
		t.pinAncestors(dir)
		args, covered = append(args, cover(dir, true)...), append(covered, dir)
	}
	if os.Geteuid() == 0 { // even without capabilities, root is the owner of the machine's secrets
		args = append(args, t.coverSecrets("/etc", covered)...)
	}
	return args, nil
}

func cover(p string, isDir bool) []string {
	if isDir {
		return []string{"--perms", "0000", "--tmpfs", p, "--remount-ro", p}
	}
	return []string{"--ro-bind", os.DevNull, p} // bound without its device, so it cannot be opened
}

func refuseHidden(p string, hidden []string) error {
	if withinAny(p, hidden) {
		return fault.At(fault.Forbidden, p, "a sandbox cannot be shown the data directory or a session's mount; "+
			"its own session is at /user, and --host shows a directory at /host")
	}
	return nil
}

// pinAncestors makes mount points of the writable directories above a hidden one. Otherwise the command
// could rename one, and find what was hidden under its new name in a later run.
func (t *tree) pinAncestors(hidden string) {
	for dir := filepath.Dir(hidden); dir != "/"; dir = filepath.Dir(dir) {
		if top := t.top(dir); top.access == writable && top.path != dir {
			t.layers = append(t.layers, layer{path: dir, access: writable})
		}
	}
}

// coverSecrets covers what other users may not read under root, unless an option names it.
func (t *tree) coverSecrets(root string, covered []string) (args []string) {
	_ = filepath.WalkDir(root, func(p string, entry fs.DirEntry, err error) error {
		if err != nil || entry.Type() == fs.ModeSymlink {
			return nil // what we cannot read, the command cannot
		}
		if slices.Contains(covered, p) {
			return fs.SkipDir
		}
		info, err := entry.Info()
		if err != nil || info.Mode()&0o005 != 0 || !t.shows(p) ||
			slices.ContainsFunc(t.layers, func(l layer) bool { return l.granted && within(l.path, p) }) {
			return nil
		}
		if args = append(args, cover(p, entry.IsDir())...); entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	return args
}

// isOwnSession leaves out other users' mounts, which the kernel does not let us enter.
func isOwnSession(m *mountinfo.Info) bool {
	return m.FSType == mountType && slices.Contains(strings.Split(m.VFSOptions, ","), fmt.Sprint("user_id=", os.Getuid()))
}

// mountOf returns the mount that holds p.
func mountOf(table []*mountinfo.Info, p string) *mountinfo.Info {
	holder := &mountinfo.Info{}
	for _, m := range table {
		if within(p, m.Mountpoint) && len(m.Mountpoint) >= len(holder.Mountpoint) {
			holder = m
		}
	}
	return holder
}

// aliases returns the other names that bind mounts give a directory.
func aliases(table []*mountinfo.Info, dir string) (names []string) {
	holder := mountOf(table, dir)
	onDevice := filepath.Join(holder.Root, strings.TrimPrefix(dir, holder.Mountpoint))
	for _, m := range table {
		if m == holder || m.Major != holder.Major || m.Minor != holder.Minor || !within(onDevice, m.Root) {
			continue
		}
		if name := filepath.Join(m.Mountpoint, strings.TrimPrefix(onDevice, m.Root)); mountOf(table, name) == m {
			names = append(names, name)
		}
	}
	return names
}

// propagates reports whether a mount made under p would appear in namespaces copied from ours.
func propagates(table []*mountinfo.Info, p string) bool {
	holder := mountOf(table, p)
	return slices.ContainsFunc(table, func(m *mountinfo.Info) bool {
		return (m == holder || within(m.Mountpoint, p)) && m.Optional != ""
	})
}

// checkConcealed runs inside, and catches a session that was mounted while the tree was being built.
func checkConcealed() error {
	table, err := mountinfo.GetMounts(mountinfo.FSTypeFilter(mountType))
	for _, m := range table {
		var stat unix.Statx_t
		if !inWorkspace(m.Mountpoint) && isOwnSession(m) &&
			unix.Statx(unix.AT_FDCWD, m.Mountpoint, unix.AT_STATX_DONT_SYNC, 0, &stat) == nil &&
			int(stat.Dev_major) == m.Major && int(stat.Dev_minor) == m.Minor {
			return fault.At(fault.Busy, m.Mountpoint, "a session was mounted there while the sandbox started, and would be within its reach: try again")
		}
	}
	return err
}
