// Package disktest lets tests meet a disk with no room.
package disktest

import (
	"bytes"
	"os"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"
)

const childVariable = "VENDOFS_TEST_OWN_PROCESS"

// OwnProcess runs the calling top-level test in a process of its own, and reports whether this is
// that process. If not, the test is over and has to return.
func OwnProcess(t *testing.T) bool {
	t.Helper()
	if os.Getenv(childVariable) == t.Name() {
		return true
	}
	cmd := exec.CommandContext(t.Context(), os.Args[0], "-test.v", "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), childVariable+"="+t.Name(), "GORACE=atexit_sleep_ms=0")
	if out, err := cmd.CombinedOutput(); err != nil || !bytes.Contains(out, []byte("--- PASS: "+t.Name())) {
		t.Fatalf("%v\n%s", err, out)
	}
	return false
}

// WithFileLimit runs fn while no file can grow past a size. The limit is the whole process's, and
// would hit the files of the test runner too, so the test has to be in its OwnProcess.
func WithFileLimit(t *testing.T, size int64, fn func()) {
	t.Helper()
	if os.Getenv(childVariable) == "" {
		t.Fatal("the test is not in a process of its own")
	}
	var was unix.Rlimit
	if err := unix.Prlimit(0, unix.RLIMIT_FSIZE, nil, &was); err != nil {
		t.Fatal(err)
	}
	set := func(limit uint64) {
		if err := unix.Setrlimit(unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: limit, Max: was.Max}); err != nil {
			t.Fatal(err)
		}
	}
	set(uint64(size))
	defer set(was.Cur)
	fn()
}
