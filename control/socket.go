package control

import (
	"context"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// Dial connects to the socket at path, however long the path is.
func Dial(ctx context.Context, path string) (net.Conn, error) {
	return atShortPath(path, func(short string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "unix", short)
		if err == nil && peerKilled(conn) {
			_ = conn.Close()
			return nil, ErrKilled
		}
		return conn, err
	})
}

// Listen creates a socket of mode 0600 at path, however long the path is. The directory must be
// private, since the mode is set afterwards. Closing the listener leaves the file.
func Listen(path string) (*net.UnixListener, error) {
	return atShortPath(path, func(short string) (*net.UnixListener, error) {
		l, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: short})
		if err != nil {
			return nil, fmt.Errorf("create the socket %s: %w", path, err)
		}
		l.SetUnlinkOnClose(false) // by then the short path may name something else
		if err := os.Chmod(path, 0o600); err != nil {
			_ = l.Close()
			return nil, err
		}
		return l, nil
	})
}

// atShortPath calls use with a name for path that fits in a socket address.
func atShortPath[T any](path string, use func(short string) (T, error)) (T, error) {
	if len(path) < len(unix.RawSockaddrUnix{}.Path) {
		return use(path)
	}
	dir, err := os.OpenFile(filepath.Dir(path), unix.O_PATH|unix.O_DIRECTORY, 0)
	if err != nil {
		var none T
		return none, err
	}
	defer dir.Close()
	return use(fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path)))
}
