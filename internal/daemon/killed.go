package daemon

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sys/unix"

	"vendofs/control"
	"vendofs/fault"
	"vendofs/fusefs"
)

// killedPatience is how long a killed daemon that cannot be freed gets to end by itself.
const killedPatience = 2 * time.Second

var errKilled = errors.New("the daemon was killed, and has not ended")

// probe returns nil if a daemon serves the data directory.
func (h home) probe(ctx context.Context) error {
	conn, err := control.Dial(ctx, control.SocketIn(h.dir))
	if err != nil {
		return err
	}
	defer conn.Close()
	if peerKilled(conn) {
		return errKilled
	}
	return nil
}

// awaitKilled frees a killed daemon that waits on its own mounts, and waits for its end or that
// of ctx. Until then it keeps the lock and the socket.
func (h home) awaitKilled(ctx context.Context) error {
	remains := func() bool { return errors.Is(h.probe(ctx), errKilled) }
	// While it remains, no other daemon can have mounted these sessions.
	err := fusefs.Sever(func(source, dir string) bool { return h.mounts(source, dir) && remains() })
	for start := time.Now(); remains(); time.Sleep(5 * time.Millisecond) {
		if err != nil && time.Since(start) > killedPatience {
			return fault.New(fault.Busy, "%w (as root, run `umount -f` on each of its mounts): %s", errKilled, err.Error())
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

// peerKilled reports whether the process that listens at the other end will never run again.
func peerKilled(conn net.Conn) bool {
	raw, err := conn.(*net.UnixConn).SyscallConn()
	if err != nil {
		return false
	}
	var status []byte // stays empty for a process that this one cannot see, which counts as alive
	_ = raw.Control(func(fd uintptr) {
		if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
			status, _ = os.ReadFile(fmt.Sprintf("/proc/%d/status", peer.Pid))
		}
	})
	// Either its first thread has ended, or that is the one which waits, with the signal pending.
	for line := range strings.Lines(string(status)) {
		switch name, value, _ := strings.Cut(strings.TrimSpace(line), ":\t"); name {
		case "State":
			if strings.HasPrefix(value, "Z") {
				return true
			}
		case "SigPnd", "ShdPnd":
			if pending, err := strconv.ParseUint(value, 16, 64); err == nil && pending&(1<<(unix.SIGKILL-1)) != 0 {
				return true
			}
		}
	}
	return false
}
