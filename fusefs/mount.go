package fusefs

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strings"

	"golang.org/x/sys/unix"

	"vendofs/fault"
)

// mounter makes and removes the kernel's mounts.
type mounter interface {
	// mount returns the descriptor on which the requests will come. No child inherits it.
	mount(dir, source string) (fd int, err error)
	unmount(dir string, when urgency) error
}

// urgency says what unmounting does to a mount that is in use.
type urgency bool

const (
	ifUnused urgency = false
	lazily   urgency = true
)

const devicePath = "/dev/fuse"

func defaultMounter() mounter {
	if os.Geteuid() == 0 {
		return syscalls{}
	}
	return fusermount{}
}

func errInUse() error {
	return fault.New(fault.Busy, "the mount is in use: leave it and close its files (`fuser -vm` on it lists who has not)")
}

func errNoDevice(cause error) error {
	return fault.New(fault.Unavailable,
		"FUSE is not available: %s: %w (load it with `modprobe fuse`; give a container `--device /dev/fuse`)", devicePath, cause)
}

// syscalls is root's way to mount.
type syscalls struct{}

func (syscalls) mount(dir, source string) (int, error) {
	fd, err := unix.Open(devicePath, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, errNoDevice(err)
	}
	options := fmt.Sprintf("fd=%d,rootmode=%o,user_id=%d,group_id=%d,default_permissions", fd, unix.S_IFDIR, os.Getuid(), os.Getgid())
	err = unix.Mount(source, dir, Type, unix.MS_NOATIME|unix.MS_NOSUID|unix.MS_NODEV, options)
	if err == nil {
		return fd, nil
	}
	_ = unix.Close(fd)
	if errors.Is(err, os.ErrPermission) {
		return 0, fault.New(fault.Unavailable,
			"mounting is not permitted: %w (give a container `--cap-add SYS_ADMIN --security-opt apparmor=unconfined`)", err)
	}
	return 0, fmt.Errorf("cannot mount: %w", err)
}

func (syscalls) unmount(dir string, when urgency) error {
	flags := unix.UMOUNT_NOFOLLOW
	if when == lazily {
		flags |= unix.MNT_DETACH
	}
	err := unix.Unmount(dir, flags)
	if errors.Is(err, unix.EBUSY) {
		return errInUse()
	}
	return os.NewSyscallError("umount", err)
}

// fusermount is everybody else's way: a set-uid program mounts, and passes the descriptor back.
type fusermount struct{}

func (f fusermount) mount(dir, source string) (int, error) {
	if err := unix.Access(devicePath, unix.R_OK|unix.W_OK); err != nil {
		return 0, errNoDevice(err)
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, os.NewSyscallError("socketpair", err)
	}
	defer unix.Close(pair[0])
	theirs := os.NewFile(uintptr(pair[1]), "fusermount3")
	defer theirs.Close()

	source = strings.NewReplacer(`\`, `\\`, `,`, `\,`).Replace(source)
	cmd := f.command("-o", "default_permissions,noatime,nosuid,nodev,subtype="+subtype+",fsname="+source, "--", dir)
	cmd.Env, cmd.ExtraFiles = append(cmd.Env, "_FUSE_COMMFD=3"), []*os.File{theirs}
	if err := f.run(cmd); err != nil {
		return 0, err
	}
	fd, err := receiveDescriptor(pair[0])
	if err != nil {
		return 0, errors.Join(fmt.Errorf("fusermount3 passed no descriptor: %w", err), f.unmount(dir, lazily))
	}
	return fd, nil
}

func receiveDescriptor(socket int) (int, error) {
	control := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := unix.Recvmsg(socket, make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC|unix.MSG_DONTWAIT)
	if err != nil {
		return 0, err
	}
	messages, err := unix.ParseSocketControlMessage(control[:n])
	if err != nil || len(messages) == 0 {
		return 0, unix.EBADMSG
	}
	fds, err := unix.ParseUnixRights(&messages[0])
	if err != nil || len(fds) == 0 {
		return 0, unix.EBADMSG
	}
	return fds[0], nil
}

func (f fusermount) unmount(dir string, when urgency) error {
	flags := "-u"
	if when == lazily {
		flags = "-uz"
	}
	err := f.run(f.command(flags, "--", dir))
	// The exit code is the same for every failure.
	if err != nil && strings.HasSuffix(strings.ToLower(err.Error()), "resource busy") {
		return errInUse()
	}
	return err
}

func (fusermount) command(args ...string) *exec.Cmd {
	cmd := exec.Command("fusermount3", args...)
	cmd.Env = append(os.Environ(), "LC_ALL=C")
	return cmd
}

func (fusermount) run(cmd *exec.Cmd) error {
	said, err := cmd.CombinedOutput()
	switch {
	case err == nil:
		return nil
	case errors.Is(err, exec.ErrNotFound):
		return fault.New(fault.Unavailable, "fusermount3 is not installed: it comes with the package fuse3")
	case len(said) == 0:
		return fmt.Errorf("fusermount3: %w", err)
	}
	return errors.New(strings.TrimSpace(string(said)))
}
