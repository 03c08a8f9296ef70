package fusefs

import (
	"errors"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// maxTransfer is the most that one request reads or writes.
const maxTransfer = 1 << 20

// buffer holds any request or reply. The kernel refuses to read a request into less.
type buffer [maxTransfer + 4096]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// device is the kernel's end of one mount. It stays out of Go's poller, which would wake a
// thread for every request.
type device struct {
	fd   int
	wake int // an eventfd that ends a sleep
}

func newDevice(fd int) (device, error) {
	if err := unix.SetNonblock(fd, true); err != nil {
		return device{}, os.NewSyscallError("fcntl", err)
	}
	wake, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	return device{fd: fd, wake: wake}, os.NewSyscallError("eventfd", err)
}

// read returns the next request, or nil if there is none yet.
func (d device) read(buf *buffer) ([]byte, error) {
	n, err := unix.Read(d.fd, buf[:])
	switch err {
	case nil:
		return buf[:n], nil
	case unix.EAGAIN, unix.EINTR, unix.ENOENT:
		return nil, nil
	}
	return nil, err
}

// sleep returns when there may be a request, or interrupt has been called.
func (d device) sleep() error {
	_, err := unix.Poll([]unix.PollFd{{Fd: int32(d.fd), Events: unix.POLLIN}, {Fd: int32(d.wake), Events: unix.POLLIN}}, -1)
	if errors.Is(err, unix.EINTR) {
		return nil
	}
	return err
}

// interrupt ends the present sleep and all later ones.
func (d device) interrupt() {
	one := uint64(1)
	_, _ = unix.Write(d.wake, bytesOf(&one)) // fails only if the counter overflows
}

func (d device) reply(message []byte) error {
	_, err := unix.Write(d.fd, message)
	// ENOENT: the request ended with its connection.
	if err == nil || errors.Is(err, unix.ENOENT) || disconnected(err) {
		return nil
	}
	return err
}

// close ends the connection, for the mount's copies in every namespace.
func (d device) close() error { return errors.Join(unix.Close(d.fd), unix.Close(d.wake)) }

func disconnected(err error) bool {
	return errors.Is(err, unix.ENODEV) || errors.Is(err, unix.ECONNABORTED)
}

// ended asks a device whether its connection is over, without taking a request from it.
func ended(fd int) bool {
	polled := []unix.PollFd{{Fd: int32(fd)}}
	_, err := unix.Poll(polled, 0)
	return err == nil && polled[0].Revents&unix.POLLERR != 0
}
