package integration

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

const (
	envBinary = "VENDOFS_TEST_BINARY"
	envRunDir = "VENDOFS_TEST_RUN" // set only in the supervised process
	envRepo   = "VENDOFS_TEST_REPO"

	fuseDevice = "/dev/fuse"
)

// Binary returns the path of the binary under test.
func Binary() string { return filepath.Join(os.Getenv(envRunDir), "bin", "vendofs") }

// Repo returns a path in the source tree.
func Repo(elem ...string) string {
	return filepath.Join(os.Getenv(envRepo), filepath.Join(elem...))
}

// Main is the body of TestMain. It runs the tests in a child process, so that no daemon or mount
// outlives them even if they panic or time out.
func Main(m *testing.M) {
	code, err := 1, error(nil)
	if os.Getenv(envRunDir) == "" {
		code, err = superviseTests()
	} else if err = prepareNamespace(); err == nil {
		code = m.Run()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "integration:", err)
	}
	os.Exit(code)
}

func superviseTests() (code int, err error) {
	device, err := os.OpenFile(fuseDevice, os.O_RDWR, 0)
	if err != nil {
		return 1, fmt.Errorf("these tests need FUSE: %w\nInstall fuse3; give a container --device /dev/fuse --cap-add SYS_ADMIN (see docs/ci.md)", err)
	}
	device.Close()
	module, err := exec.Command("go", "env", "GOMOD", "GOCACHE", "GOMODCACHE", "GOENV").Output()
	if err != nil {
		return 1, fmt.Errorf("go env: %w", err)
	}
	goEnv := strings.Split(string(module), "\n")
	dir, err := os.MkdirTemp("", "vendofs-test-")
	if err != nil {
		return 1, err
	}
	defer os.RemoveAll(dir)
	os.Setenv(envRunDir, dir)
	os.Setenv(envRepo, filepath.Dir(goEnv[0]))
	// Workspaces have their own home directories, and would otherwise lack Go's caches and settings.
	os.Setenv("GOCACHE", goEnv[1])
	os.Setenv("GOMODCACHE", goEnv[2])
	os.Setenv("GOENV", goEnv[3])
	syscall.Umask(0o022)
	if err := errors.Join(os.Chmod(dir, 0o755), provideBinary()); err != nil {
		return 1, err
	}

	// Daemons leave the commands that start them, and so become children of this process.
	if err := unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err != nil {
		return 1, err
	}
	tests := exec.Command(os.Args[0], os.Args[1:]...)
	tests.Stdout, tests.Stderr = os.Stdout, os.Stderr
	if os.Geteuid() == 0 {
		tests.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGHUP)
	if err := tests.Start(); err != nil {
		return 1, fmt.Errorf("start the tests (root needs CAP_SYS_ADMIN, see docs/ci.md): %w", err)
	}
	go func() {
		for s := range signals {
			_ = tests.Process.Signal(s)
		}
	}()
	defer detachMounts(dir)
	defer killChildren()
	for {
		var status syscall.WaitStatus
		switch pid, err := syscall.Wait4(-1, &status, 0, nil); {
		case err != nil && !errors.Is(err, syscall.EINTR):
			return 1, err
		case pid == tests.Process.Pid && status.Exited():
			return status.ExitStatus(), nil
		case pid == tests.Process.Pid:
			return 1, fmt.Errorf("the tests ended by a signal: %v", status.Signal())
		}
	}
}

// provideBinary puts the binary where an ordinary user can run it too.
func provideBinary() error {
	cmd := exec.Command("go", "build", "-o", Binary(), "vendofs/cmd/vendofs")
	if built := os.Getenv(envBinary); built != "" {
		cmd = exec.Command("install", "-D", built, Binary())
	} else if Race {
		cmd = exec.Command("go", "build", "-race", "-o", Binary(), "vendofs/cmd/vendofs")
	} else {
		cmd.Env = append(os.Environ(), "CGO_ENABLED=0")
	}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}

func killChildren() {
	lists, _ := filepath.Glob("/proc/self/task/*/children")
	for _, list := range lists {
		data, _ := os.ReadFile(list)
		for field := range strings.FieldsSeq(string(data)) {
			if pid, err := strconv.Atoi(field); err == nil {
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
		}
	}
}

// prepareNamespace changes only the tests' own mount namespace, which root has.
func prepareNamespace() error {
	if os.Geteuid() != 0 {
		return nil
	}
	// Copies of other people's mounts would keep those alive while the tests run.
	inherited, err := mountinfo.GetMounts(mountinfo.FSTypeFilter(mountType))
	if err != nil {
		return err
	}
	for _, m := range inherited {
		if !strings.HasPrefix(Repo()+"/", m.Mountpoint+"/") {
			_ = unix.Unmount(m.Mountpoint, unix.MNT_DETACH)
		}
	}

	// Distributions let every user open the device, but it takes udev to do that. Without udev,
	// the tests get a node of their own with the usual mode, and the machine's stays as it is.
	var device unix.Stat_t
	if err := unix.Stat(fuseDevice, &device); err != nil || device.Mode&0o666 == 0o666 {
		return err
	}
	dir := filepath.Join(os.Getenv(envRunDir), "dev")
	node := filepath.Join(dir, "fuse")
	return errors.Join(
		os.Mkdir(dir, 0o700),
		unix.Mount("tmpfs", dir, "tmpfs", 0, "mode=0700"),
		unix.Mknod(node, unix.S_IFCHR, int(device.Rdev)),
		os.Chmod(node, 0o666),
		unix.Mount(node, fuseDevice, "", unix.MS_BIND, ""),
	)
}
