package fusefs

import (
	"fmt"
	"os"
	"strconv"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"vendofs/fault"
)

// mountID tells one mount from another, which a path does not: a mount moves with the directories
// above it, and anything may be mounted in its place.
type mountID struct{ number, major, minor int }

func errOldKernel() error {
	return fault.New(fault.Unavailable, "this kernel's FUSE is too old: mounting needs Linux 5.8 or later")
}

// identify returns the mount that holds a path, without sending it a request.
func identify(path string) (mountID, error) {
	var st unix.Statx_t
	if err := unix.Statx(unix.AT_FDCWD, path, unix.AT_STATX_DONT_SYNC, unix.STATX_MNT_ID, &st); err != nil {
		return mountID{}, os.NewSyscallError("statx", err)
	}
	if st.Mask&unix.STATX_MNT_ID == 0 {
		return mountID{}, errOldKernel()
	}
	return mountID{int(st.Mnt_id), int(st.Dev_major), int(st.Dev_minor)}, nil
}

// locate returns the path by which to unmount one of our mounts, or "" if there is no such mount.
func (id mountID) locate() (string, error) {
	found, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		match := id == mountID{m.ID, m.Major, m.Minor} && m.FSType == Type
		return !match, match
	})
	if err != nil || len(found) == 0 {
		return "", err
	}
	dir := found[0].Mountpoint
	if top, err := identify(dir); err != nil {
		return "", err
	} else if top != id {
		return "", fault.New(fault.Busy, "another filesystem is mounted over the session: unmount that first")
	}
	return dir, nil
}

// widenReadAhead lets the kernel read ahead by whole requests. The protocol can only lower its
// default of 128 KiB, and only root can raise it, so a failure is of no consequence.
func (id mountID) widenReadAhead() {
	setting := fmt.Sprintf("/sys/class/bdi/%d:%d/read_ahead_kb", id.major, id.minor)
	_ = os.WriteFile(setting, []byte(strconv.Itoa(4*maxTransfer>>10)), 0)
}
