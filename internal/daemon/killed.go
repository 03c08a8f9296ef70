package daemon

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/google/uuid"

	"vendofs/control"
	"vendofs/fault"
	"vendofs/fusefs"
)

// killedPatience is how long a killed daemon that cannot be freed gets to end by itself.
const killedPatience = 2 * time.Second

// probe returns nil if a daemon serves the data directory.
func (h home) probe(ctx context.Context) error {
	conn, err := control.Dial(ctx, control.SocketIn(h.dir))
	if err != nil {
		return err
	}
	_ = conn.Close()
	return nil
}

// awaitKilled frees a killed daemon that waits on its own mounts, and waits for its end or that
// of ctx. Until then it keeps the lock and the socket.
func (h home) awaitKilled(ctx context.Context) error {
	remains := func() bool { return errors.Is(h.probe(ctx), control.ErrKilled) }
	// While it remains, no other daemon can have mounted these sessions.
	err := fusefs.Sever(func(source, dir string) bool { return h.mounts(source, dir) && remains() })
	for start := time.Now(); remains(); time.Sleep(5 * time.Millisecond) {
		if err != nil && time.Since(start) > killedPatience {
			return fault.New(fault.Busy, "%w (as root, run `umount -f` on each of its mounts): %s", control.ErrKilled, err.Error())
		}
	}
	return nil
}

// mounts reports whether a mount is of this data directory. The session's id alone does not say
// so, since a restored backup has the same ids.
func (h home) mounts(source, dir string) bool {
	id, ok := strings.CutPrefix(source, sourcePrefix)
	if !ok || uuid.Validate(id) != nil {
		return false
	}
	if dir == h.path(runDir, id+mountSuffix) {
		return true
	}
	r, _, err := readRecord(h.path(sessionsDir, id))
	return err == nil && string(r.Mount) == dir
}
