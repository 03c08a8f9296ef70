package fusefs

import (
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"vendofs/staging"
)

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
			f.server.protocol = fuse.NewProtocolServer(late, &fuse.MountOptions{})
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
