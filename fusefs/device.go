package fusefs

import (
	"errors"
	"os"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// maxTransfer is the most that one request reads or writes.
const maxTransfer = 1 << 20

// buffer holds any request or reply. The kernel refuses to read a request into less.
type buffer [maxTransfer + 4096]byte

var buffers = sync.Pool{New: func() any { return new(buffer) }}

// spinTime is how long the device is watched after a request. Waking a thread that sleeps costs
// more than serving most requests, and a busy program sends its next one well within this.
const spinTime = 200 * time.Microsecond

// spinners counts the mounts that are being watched so.
var spinners atomic.Int32

// device is the kernel's end of one mount. It stays out of Go's poller, which would wake a
// thread for every request.
type device struct {
	fd          int
	wake        int   // an eventfd that ends a sleep
	maxSpinners int32 // each leaves a core for the program that it waits for
}

func newDevice(fd int) (device, error) {
	if err := unix.SetNonblock(fd, true); err != nil {
		return device{}, os.NewSyscallError("fcntl", err)
	}
	wake, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	cores := min(runtime.NumCPU(), runtime.GOMAXPROCS(0))
	return device{fd: fd, wake: wake, maxSpinners: int32(cores / 2)}, os.NewSyscallError("eventfd", err)
}

// receive returns the next request, or nil if none comes soon.
func (d device) receive(buf *buffer) ([]byte, error) {
	request, err := d.read(buf)
	if request != nil || err != nil {
		return request, err
	}
	defer spinners.Add(-1)
	if spinners.Add(1) > d.maxSpinners {
		return nil, nil
	}
	for start := time.Now(); request == nil && err == nil && time.Since(start) < spinTime; {
		request, err = d.read(buf)
	}
	return request, err
}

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
