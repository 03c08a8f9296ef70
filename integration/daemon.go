package integration

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"vendofs/control"
)

// DaemonPID returns the pid of the running daemon, or 0. It asks the kernel who listens on the
// socket, so it works on a daemon that hangs.
func (w *Workspace) DaemonPID() int {
	conn, err := control.Dial(context.Background(), control.SocketIn(w.Home))
	if err != nil {
		return 0
	}
	defer conn.Close()
	raw, err := conn.(*net.UnixConn).SyscallConn()
	if err != nil {
		return 0
	}
	pid := 0
	_ = raw.Control(func(fd uintptr) {
		if peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED); err == nil {
			pid = int(peer.Pid)
		}
	})
	return pid
}

// lastDaemon returns the running daemon, or else the last one seen, which may have closed its
// socket and still be there. It returns nil if there never was one.
func (w *Workspace) lastDaemon() *os.Process {
	pid := w.DaemonPID()
	w.mu.Lock()
	defer w.mu.Unlock()
	if pid != 0 && pid != os.Getpid() { // a test may listen there itself, to play a daemon
		w.daemon, _ = os.FindProcess(pid) // holds a pidfd, so that a reused pid is never signalled
	}
	return w.daemon
}

func awaitExit(p *os.Process) bool {
	return p == nil || pollFor(30*time.Second, func() bool { return errors.Is(p.Signal(unix.Signal(0)), os.ErrProcessDone) })
}

// StartDaemon starts the daemon as any command would, which mounts again what a crash left.
func (w *Workspace) StartDaemon() {
	w.t.Helper()
	w.Must("sessions")
}

// StopDaemon runs `vendofs daemon stop`, and waits until the process has gone.
func (w *Workspace) StopDaemon() {
	w.t.Helper()
	daemon := w.lastDaemon()
	w.Must("daemon", "stop")
	if !awaitExit(daemon) {
		w.t.Fatalf("the daemon (pid %d) is still there after `daemon stop`", daemon.Pid)
	}
}

// KillDaemon is kill -9, and waits until the process has gone. Its mounts are left dead.
func (w *Workspace) KillDaemon() {
	w.t.Helper()
	daemon := w.lastDaemon()
	if daemon == nil || daemon.Kill() != nil {
		w.t.Fatal("there is no daemon to kill")
	}
	if !awaitExit(daemon) {
		w.t.Fatalf("the daemon (pid %d) is still there after kill -9", daemon.Pid)
	}
}

// RestartDaemon stops the daemon in order and starts it again. Call Mount to resume a session.
func (w *Workspace) RestartDaemon() {
	w.t.Helper()
	w.StopDaemon()
	w.StartDaemon()
}

// DaemonLog returns what the daemons of this workspace have logged.
func (w *Workspace) DaemonLog() string {
	var log strings.Builder
	entries, _ := os.ReadDir(w.Home)
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) == ".log" {
			data, _ := os.ReadFile(filepath.Join(w.Home, entry.Name()))
			log.Write(data)
		}
	}
	return log.String()
}

// goroutines returns the stack of each of the daemon's goroutines.
func (w *Workspace) goroutines() ([]string, error) {
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return control.Dial(ctx, control.SocketIn(w.Home))
		},
	}}
	answer, err := client.Get("http://vendofs/debug/pprof/goroutine?debug=2")
	if err != nil {
		return nil, err
	}
	defer answer.Body.Close()
	dump, err := io.ReadAll(answer.Body)
	if err == nil && answer.StatusCode != http.StatusOK {
		err = fmt.Errorf("the goroutine profile: %s: %s", answer.Status, dump)
	}
	return strings.Split(string(dump), "\n\n"), err
}
