package fusefs

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"math"
	"strings"
	"syscall"
	"testing"
	"time"

	"vendofs/fault"
	"vendofs/staging"
)

func (f fixture) put(path, text string) {
	f.t.Helper()
	_, err := f.session.WriteFile(f.t.Context(), path, strings.NewReader(text), staging.WriteOptions{})
	must(f.t, err)
}

// requestsFor returns the requests that a script causes.
func (f fixture) requestsFor(script string) map[string]uint64 {
	f.t.Helper()
	before := Requests()
	f.expect(script, "")
	caused := Requests()
	for op, n := range before {
		caused[op] -= n
	}
	maps.DeleteFunc(caused, func(_ string, n uint64) bool { return n == 0 })
	return caused
}

func TestWritesReachTheSession(t *testing.T) {
	f := mount(t)
	f.expect(`mkdir d; echo one >d/a; ln -s d/a s; ln d/a b; mv b c; echo two >>c; chmod 640 c; sync c d; cat s`, "one\ntwo")
	info, err := f.session.Stat(t.Context(), "/user/d/a")
	must(t, err)
	if info.Size != 8 || info.Mode != 0o640 {
		t.Errorf("the session has %+v", info)
	}
	f.expect(`: >c; stat -c '%s %h' d/a; rm c d/a s; rmdir d; ls`, "0 2\nscratch")
}

func TestLargeFileIsReadBackWhole(t *testing.T) {
	f := mount(t)
	var want strings.Builder
	for i := 1; i <= 700_000; i++ {
		fmt.Fprintln(&want, i)
	}
	f.put("/user/a", want.String())
	f.expect(`seq 700000 | cmp - a; dd if=a of=b bs=4M status=none`, "")
	var got bytes.Buffer
	must(t, f.session.ReadFile(t.Context(), "/user/b", &got, 0, 0))
	if got.String() != want.String() {
		t.Error("the copy differs")
	}
}

func TestKernelCachesEverything(t *testing.T) {
	f := mount(t)
	f.expect(`mkdir d; echo one >d/a; ln -s d/a s`, "")
	const look = `{ find . -printf '%s %l'; cat s; test ! -e absent; } >/dev/null`
	f.requestsFor(look)
	f.requestsFor(look)
	caused := f.requestsFor(look)
	delete(caused, "statfs") // which has no cache
	if !cachesAbsence() {
		caused["lookup"]--
		maps.DeleteFunc(caused, func(_ string, n uint64) bool { return n == 0 })
	}
	if len(caused) > 0 {
		t.Errorf("a warm tree caused %v", caused)
	}
	caused = f.requestsFor(`for i in 1 2 3 4 5; do echo text >d/$i; done`)
	if caused["mknod"] != 5 || caused["write"] != 5 || caused["open"]+caused["create"]+caused["flush"]+caused["getxattr"] > 0 {
		t.Errorf("five new files caused %v", caused)
	}
}

func TestChangesBehindTheKernelShowAtOnce(t *testing.T) {
	f := mount(t)
	const look = `ls; cat a b 2>/dev/null || true`
	f.put("/user/a", "old\n")
	f.expect(look, "a\nscratch\nold")
	f.put("/user/a", "longer\n")
	f.put("/user/b", "new\n")
	f.expect(look, "a\nb\nscratch\nlonger\nnew")
	must(t, f.session.Remove(t.Context(), "/user/a", false))
	f.expect(look, "b\nscratch\nnew")
}

func TestRootHasNoFileOfTheLibrarys(t *testing.T) {
	mount(t).expect(`test ! -e ../.go-fuse-epoll-hack; mkdir ../.go-fuse-epoll-hack 2>&1 | grep -o 'Permission denied'`, "Permission denied")
}

func TestIdleMountDoesNotSpin(t *testing.T) {
	f := mount(t)
	f.expect(`echo one >a`, "")
	cpu := func() time.Duration {
		var usage syscall.Rusage
		must(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	before := cpu()
	time.Sleep(400 * time.Millisecond)
	if used := cpu() - before; used > 40*time.Millisecond {
		t.Errorf("an idle mount used %v", used)
	}
}

// panicking is a log that panics at one message, which makes a handler panic.
type panicking struct{ *bytes.Buffer }

func (p panicking) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("request failed")) {
		panic("in a handler")
	}
	return p.Buffer.Write(line)
}

func TestPanicFailsOnlyItsRequest(t *testing.T) {
	s := newSession(t)
	log := panicking{new(bytes.Buffer)}
	m, err := Mount(t.TempDir(), s, Options{Log: slog.New(slog.NewTextHandler(log, nil))})
	must(t, err)
	f := fixture{m, t, s}
	t.Cleanup(func() { must(t, m.Abort()) })
	f.expect(`echo one >a`, "")
	must(t, s.Close()) // from here on, writes fail
	f.expect(`mkdir d 2>&1 | grep -o 'Input/output error'; ls`, "Input/output error\na\nscratch")
	must(t, m.Unmount())
	if !strings.Contains(log.String(), "panic in a request") {
		t.Errorf("the log has %q", log)
	}
}

func TestErrorsBecomeErrno(t *testing.T) {
	for err, want := range map[error]syscall.Errno{
		syscall.ENOTEMPTY: syscall.ENOTEMPTY,
		&fs.PathError{Op: "write", Err: syscall.EDQUOT}: syscall.ENOSPC,
		&fs.PathError{Op: "open", Err: syscall.ENOENT}:  syscall.EIO,
		fault.New(fault.NotFound, "no such piece"):      syscall.EIO,
		fault.New(fault.Corrupt, "bad hash"):            syscall.EIO,
		fault.New(fault.Forbidden, "viewer"):            syscall.EACCES,
		fault.New(fault.TooLarge, "huge"):               syscall.EFBIG,
		errors.New("anything else"):                     syscall.EIO,
	} {
		if got := errnoOf(err); got != want {
			t.Errorf("errnoOf(%v) = %v, want %v", err, got, want)
		}
	}
}

func TestTimesSurviveTheProtocol(t *testing.T) {
	for _, ns := range []int64{0, 1, -1, -1_500_000_000, 1_700_000_000_123_456_789} {
		if got := joinTime(splitTime(ns)); got != ns {
			t.Errorf("%d came back as %d", ns, got)
		}
	}
	late, early := joinTime(math.MaxInt64, 999_999_999), joinTime(1<<63, 0)
	if time.Unix(0, late).Year() != 2262 || time.Unix(0, early).Year() != 1677 || early == staging.Now {
		t.Errorf("times out of range became %d and %d", early, late)
	}
}
