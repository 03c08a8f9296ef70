package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"

	"vendofs/fault"
)

const (
	fuseDevice = "/dev/fuse"

	containerMount   = "start the container with --device /dev/fuse --cap-add SYS_ADMIN --security-opt apparmor=unconfined"
	containerSandbox = "start the container with --cap-add SYS_ADMIN --security-opt seccomp=unconfined " +
		"--security-opt apparmor=unconfined --security-opt systempaths=unconfined"
)

// machine is the root of the files that tell what a machine lacks.
type machine struct{ fs.FS }

func thisMachine() machine { return machine{os.DirFS("/")} }

func (m machine) has(name string) bool {
	_, err := fs.Stat(m, name)
	return err == nil
}

func (m machine) read(name string) string {
	data, _ := fs.ReadFile(m, name)
	return strings.TrimSpace(string(data))
}

func (m machine) inContainer() bool {
	return m.has(".dockerenv") || m.has("run/.containerenv") || m.has("run/secrets/kubernetes.io")
}

// install returns the command that installs a package, whose name the distributions agree on.
func (m machine) install(pkg string) string {
	switch {
	case m.has("usr/bin/dnf"):
		return "sudo dnf install " + pkg
	case m.has("usr/bin/pacman"):
		return "sudo pacman -S " + pkg
	case m.has("usr/bin/zypper"):
		return "sudo zypper install " + pkg
	case m.has("sbin/apk"):
		return "sudo apk add " + pkg
	}
	return "sudo apt install " + pkg
}

// namespaceAdvice says how to let bubblewrap make its namespaces.
func (m machine) namespaceAdvice() string {
	switch {
	case m.inContainer():
		return containerSandbox
	case m.read("proc/sys/user/max_user_namespaces") == "0":
		return "allow user namespaces: sudo sysctl user.max_user_namespaces=15000"
	case m.read("proc/sys/kernel/unprivileged_userns_clone") == "0":
		return "allow user namespaces: sudo sysctl kernel.unprivileged_userns_clone=1"
	case m.read("proc/sys/kernel/apparmor_restrict_unprivileged_userns") == "1":
		return "AppArmor restricts user namespaces: give /usr/bin/bwrap a profile with the rule \"userns,\", " +
			"or lift that for all programs with sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0"
	}
	return "bubblewrap needs a kernel that lets users make namespaces"
}

// mountAdvice says how to get FUSE working, given how opening its device went.
func (m machine) mountAdvice(opening error, root, haveHelper bool) string {
	var steps []string
	switch {
	case errors.Is(opening, fs.ErrPermission) && !root:
		steps = append(steps, "let users open the device: sudo chmod 666 "+fuseDevice)
	case m.inContainer():
		steps = append(steps, containerMount)
	case opening != nil:
		steps = append(steps, "load the kernel's module: sudo modprobe fuse")
	}
	if !root && !haveHelper {
		steps = append(steps, "install fusermount3: "+m.install("fuse3"))
	}
	return strings.Join(steps, "; ")
}

// MountAdvice says what this machine needs before a mount can work. It is empty if nothing is known to
// be missing.
func MountAdvice() string {
	device, opening := os.OpenFile(fuseDevice, os.O_RDWR, 0)
	if opening == nil {
		_ = device.Close()
	}
	_, err := exec.LookPath("fusermount3")
	return thisMachine().mountAdvice(opening, os.Geteuid() == 0, err == nil)
}

func findBubblewrap() (string, error) {
	program, err := exec.LookPath("bwrap")
	if err != nil {
		return "", fault.New(fault.Unavailable, "the sandbox needs bubblewrap, and bwrap is not on the PATH: install it with `%s`; "+
			"--no-sandbox runs a command unconfined", thisMachine().install("bubblewrap"))
	}
	return program, nil
}

// setupError explains a supervisor that ended without a word.
func setupError(complaint string, exit error) error {
	switch {
	case complaint == "":
		return fmt.Errorf("the sandbox ended before its command did: %w", exit)
	case strings.Contains(complaint, "namespace"), strings.Contains(complaint, "Operation not permitted"),
		strings.Contains(complaint, "uid map"), strings.Contains(complaint, "Failed to make / slave"):
		return fault.New(fault.Unavailable, "the sandbox cannot start (%s): %s", complaint, thisMachine().namespaceAdvice())
	}
	return fmt.Errorf("the sandbox cannot start: %s", complaint)
}
