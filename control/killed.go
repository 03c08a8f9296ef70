package control

import (
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// ErrKilled is from Dial. A process keeps its socket until its last thread has left the kernel.
var ErrKilled = errors.New("the daemon was killed, and has not ended")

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
