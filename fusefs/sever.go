package fusefs

import (
	"errors"
	"fmt"
	"os"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"vendofs/fault"
)

// Sever ends the connections of mounts whose daemon was killed but has not ended, and leaves the
// mounts for Clear.
//
// On most kernels no signal interrupts a notification that waits for a lock, and the caller who
// holds that lock may be waiting for an answer. The kernel would fail that request when the device
// is closed, but the waiting thread keeps it open.
//
// orphaned says whether a mount is such a daemon's. It is asked while the mount is held, so the
// answer cannot be applied to a later mount in the same place.
func Sever(orphaned func(source, dir string) bool) error {
	all, err := mountinfo.GetMounts(mountinfo.FSTypeFilter(Type))
	for _, m := range all {
		err = errors.Join(err, sever(m, orphaned))
	}
	return err
}

func sever(m *mountinfo.Info, orphaned func(source, dir string) bool) error {
	// Asked first too, because holding somebody else's mount would make it busy.
	if !orphaned(m.Source, m.Mountpoint) {
		return nil
	}
	fd, err := unix.Open(m.Mountpoint, unix.O_PATH|unix.O_CLOEXEC, 0) // sends no request
	if err != nil {
		return fault.At(fault.Failed, m.Mountpoint, "cannot reach the mount: %w", err)
	}
	defer unix.Close(fd)
	held := fmt.Sprintf("/proc/self/fd/%d", fd)
	if id, err := identify(held); err != nil || id != (mountID{m.ID, m.Major, m.Minor}) || !orphaned(m.Source, m.Mountpoint) {
		return err
	}
	// The owner's way needs fusectl to be mounted, which a container may lack. Root's way ends the
	// connection before it finds the mount in use.
	err = os.WriteFile(fmt.Sprintf("/sys/fs/fuse/connections/%d/abort", m.Minor), []byte("1"), 0)
	if err == nil || errors.Is(unix.Unmount(held, unix.MNT_FORCE), unix.EBUSY) {
		return nil
	}
	return fault.At(fault.Failed, m.Mountpoint, "cannot end the mount's connection: %w", err)
}
