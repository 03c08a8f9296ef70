package fusefs

import (
	"bytes"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"vendofs/staging"
)

// serveWith gives the requests of a mount that has had none yet to another filesystem.
func (f fixture) serveWith(fs fuse.RawFileSystem) {
	f.server.protocol = newProtocol(fs, &fuse.MountOptions{})
	f.server.stopping.Store(false) // the server loads this before a request, which orders the two
}

// lateLookup keeps back the answer to the first lookup of "a", which is as if its caller were
// slow to wake.
type lateLookup struct {
	*filesystem
	once             sync.Once
	decided, release chan struct{}
}

func (l *lateLookup) Lookup(cancel <-chan struct{}, h *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	status := l.filesystem.Lookup(cancel, h, name, out)
	if name == "a" {
		l.once.Do(func() {
			close(l.decided)
			<-l.release
		})
	}
	return status
}

// lateRead keeps back the answer to every read.
type lateRead struct {
	*filesystem
	asked   func()
	release chan struct{}
}

func (l *lateRead) Read(cancel <-chan struct{}, in *fuse.ReadIn, buf []byte) (fuse.ReadResult, fuse.Status) {
	l.asked()
	<-l.release
	return l.filesystem.Read(cancel, in, buf)
}

// A process that is killed during such a wait never ends, and never lets go of its files.
func TestChangeDoesNotWaitForARead(t *testing.T) {
	f := mount(t)
	f.put("/user/a", "old")
	asked := make(chan struct{})
	late := &lateRead{f.server.fs, sync.OnceFunc(func() { close(asked) }), make(chan struct{})}
	f.serveWith(late)
	reading := f.command(`test "$(cat a)" = old`)
	must(t, reading.Start())
	<-asked
	giveUp := time.AfterFunc(patience/2, func() { close(late.release) })
	f.put("/user/a", "new")
	if !giveUp.Stop() {
		t.Fatal("the change waited for the read")
	}
	close(late.release)
	must(t, reading.Wait())
	f.expect(`cat a`, "new")
}

func TestAnswerOvertakenByAChangeIsNotKept(t *testing.T) {
	for name, c := range map[string]struct {
		before, after string
		mode          uint16
		want          string
	}{
		"made":     {"", "new", 0o644, "644 3"},
		"replaced": {"old", "longer", 0o644, "644 6"},
		"chmod":    {"old", "old", 0o600, "600 3"},
	} {
		t.Run(name, func(t *testing.T) {
			f := mount(t)
			if c.before != "" {
				f.put("/user/a", c.before)
			}
			late := &lateLookup{filesystem: f.server.fs, decided: make(chan struct{}), release: make(chan struct{})}
			f.serveWith(late)
			looking := f.command(`test -e a || true`)
			must(t, looking.Start())
			<-late.decided
			time.AfterFunc(200*time.Millisecond, func() { close(late.release) })
			_, err := f.session.WriteFile(t.Context(), "/user/a", strings.NewReader(c.after), staging.WriteOptions{Mode: c.mode})
			must(t, err)
			must(t, looking.Wait())
			f.expect(`stat -c '%a %s' a`, c.want)
		})
	}
}

// The server may take a while to notice the end, and changes go on meanwhile.
func TestNotificationAfterTheConnectionsEndIsNoError(t *testing.T) {
	eachMounter(t, func(t *testing.T, how mounter) {
		dir := t.TempDir()
		fd, err := how.mount(dir, subtype)
		must(t, err)
		defer unix.Close(fd)
		var logged bytes.Buffer
		kernel := &notifier{log: slog.New(slog.NewTextHandler(&logged, nil))}
		s, err := newServer(fd, newFilesystem(nil, kernel, kernel.log))
		must(t, err)
		defer unix.Close(s.dev.wake)

		kernel.send(fuse.NOTIFY_INVAL_INODE, []byte("too short"), nil)
		if logged.Len() == 0 {
			t.Error("a malformed notification was not logged")
		}
		logged.Reset()
		must(t, how.unmount(dir, lazily))
		must(t, s.dev.sleep()) // until the connection has ended
		kernel.DropName(staging.RootID, "a")
		kernel.DropNode(staging.RootID)
		if logged.Len() > 0 {
			t.Errorf("the mount logged:\n%s", &logged)
		}
	})
}
