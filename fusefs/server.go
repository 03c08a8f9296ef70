package fusefs

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"

	"vendofs/staging"
)

const (
	outHeaderSize = int(unsafe.Sizeof(fuse.OutHeader{}))

	// A read of this size takes longer than waking another thread for it.
	largeRead = 128 << 10

	dropWait = 250 * time.Millisecond

	// rootAlias is the root's id as go-fuse gets to see it. Under the real one, go-fuse answers
	// for a file of its own, ".go-fuse-epoll-hack". A NodeID drops the high bit again.
	rootAlias = 1<<32 | uint64(staging.RootID)
)

// server answers the requests of one mount: in order on one goroutine, except for the slow ones.
type server struct {
	dev      device
	fs       *filesystem
	protocol *protocol
	aside    sync.WaitGroup // the slow requests

	closing  sync.Mutex // keeps stop off a descriptor that has been closed
	stopping atomic.Bool
	done     chan struct{}
}

// newServer agrees on the protocol with the kernel. If that succeeds, run must follow, and closes fd.
func newServer(fd int, fs *filesystem) (*server, error) {
	dev, err := newDevice(fd)
	if err != nil {
		return nil, err
	}
	s := &server{dev: dev, fs: fs, done: make(chan struct{})}
	s.protocol = newProtocol(fs, &fuse.MountOptions{
		MaxWrite:                 maxTransfer,
		MaxBackground:            16,
		DisableXAttrs:            true,
		EnableSymlinkCaching:     true,
		ExplicitDataCacheControl: true,
		// Never ATOMIC_O_TRUNC: the truncation would be left to an OPEN that is not sent.
		ExtraCapabilities:    fuse.CAP_HANDLE_KILLPRIV_V2 | fuse.CAP_NO_OPENDIR_SUPPORT,
		DisabledCapabilities: fuse.CAP_PASSTHROUGH,
		Logger:               slog.NewLogLogger(fs.log.Handler(), slog.LevelDebug),
		PanicHandler:         fs.panicked,
	})
	if err := s.handshake(); err != nil {
		return nil, errors.Join(err, unix.Close(dev.wake))
	}
	fs.kernel.open(fd)
	return s, nil
}

// handshake answers INIT, which the kernel queues as it mounts.
func (s *server) handshake() error {
	const needed = fuse.CAP_NO_OPEN_SUPPORT | fuse.CAP_NO_OPENDIR_SUPPORT | fuse.CAP_READDIRPLUS
	in := buffers.Get().(*buffer)
	defer buffers.Put(in)
	request, err := s.dev.read(in)
	for request == nil && err == nil {
		if err = s.dev.sleep(); err == nil {
			request, err = s.dev.read(in)
		}
	}
	if err != nil {
		return fmt.Errorf("the kernel did not start the mount: %w", err)
	}
	if init := view[fuse.InitIn](in[:]); init.Opcode != opInit || init.Flags&needed != needed {
		return errOldKernel()
	}
	count(opInit)
	s.answer(request, make([]byte, outHeaderSize+int(unsafe.Sizeof(fuse.InitOut{}))))
	return nil
}

// run serves until the mount ends or stop is called, and then gives the session back.
func (s *server) run() {
	var err error
	for err == nil && !s.stopping.Load() {
		if err = s.dev.sleep(); err == nil {
			err = s.serveBurst()
		}
	}
	if err != nil && !disconnected(err) {
		s.fs.log.Error("cannot read the kernel's requests", "error", err)
	}
	s.aside.Wait()
	s.fs.kernel.close()
	s.closing.Lock()
	defer s.closing.Unlock()
	s.stopping.Store(true)
	if err := s.dev.close(); err != nil {
		s.fs.log.Error("cannot end the kernel's connection", "error", err)
	}
	s.fs.tree.Detach()
	close(s.done)
}

// stop ends the connection, and waits for run.
func (s *server) stop() {
	s.fs.kernel.close()
	s.closing.Lock()
	if !s.stopping.Swap(true) {
		s.dev.interrupt()
	}
	s.closing.Unlock()
	<-s.done
}

// serveBurst serves requests until there is a pause. Only meanwhile does the mount hold buffers.
func (s *server) serveBurst() error {
	in, out := buffers.Get().(*buffer), buffers.Get().(*buffer)
	defer buffers.Put(in)
	defer buffers.Put(out)
	for !s.stopping.Load() {
		request, err := s.dev.read(in)
		if request == nil && err == nil {
			spin(func() bool {
				request, err = s.dev.read(in)
				return request != nil || err != nil
			})
		}
		if request == nil {
			return err
		}
		s.dispatch(request, out[:])
	}
	return nil
}

func (s *server) dispatch(request, out []byte) {
	header := view[fuse.InHeader](request)
	count(header.Opcode)
	if header.NodeId == uint64(staging.RootID) {
		header.NodeId = rootAlias
	}
	switch op := header.Opcode; {
	case op == opInterrupt:
		// The request is finished all the same: Go programs, for one, are signalled all the time.
	case op == opFsync || op == opFsyncDir:
		request := slices.Clone(request)
		s.aside.Go(func() { s.answer(request, make([]byte, outHeaderSize)) })
	case op == opRead && (view[fuse.ReadIn](request).Size >= largeRead || s.fs.tree.Slow(nodeOf(header))):
		request := slices.Clone(request)
		s.aside.Go(func() {
			out := buffers.Get().(*buffer)
			defer buffers.Put(out)
			s.answer(request, out[:])
		})
	default:
		s.answer(request, out)
	}
}

func (s *server) answer(request, out []byte) {
	n, status := s.protocol.handle(request, out)
	header := view[fuse.InHeader](request)
	if !status.Ok() {
		// go-fuse wrote no reply, and the caller would wait for ever.
		n = copy(out, bytesOf(&fuse.OutHeader{Length: uint32(outHeaderSize), Status: -int32(status), Unique: header.Unique}))
	}
	if n == 0 {
		return // FORGET has none
	}
	if header.Opcode == opWrite && view[fuse.OutHeader](out).Status != 0 {
		write, refusal := *view[fuse.WriteIn](request), slices.Clone(out[:n])
		s.aside.Go(func() {
			s.dropRefused(&write)
			s.reply(opWrite, refusal)
		})
		return
	}
	s.reply(header.Opcode, out[:n])
}

func (s *server) reply(opcode uint32, answer []byte) {
	if err := s.dev.reply(answer); err != nil {
		s.fs.log.Error("the kernel refused a reply", "opcode", opcode, "error", err)
	}
}

// dropRefused takes the bytes of a failed write out of the page cache, where the kernel has put
// them already. If they lie within the file, that comes before the answer, or the writer could
// read them back. But the kernel keeps a last page that it has not read locked until the answer,
// and does not say so: hence the bound on the wait. Such a page is never shown.
func (s *server) dropRefused(write *fuse.WriteIn) {
	id, dropped := nodeOf(&write.InHeader), make(chan struct{})
	go func() {
		defer close(dropped)
		s.fs.kernel.DropNode(id)
	}()
	if a, err := s.fs.tree.Attr(id); err != nil || int64(write.Offset) >= a.Size || write.WriteFlags&fuse.WRITE_CACHE != 0 {
		return
	}
	select {
	case <-dropped:
	case <-time.After(dropWait):
	}
}

// view returns the structure with which a request starts.
func view[T any](request []byte) *T {
	var zero T
	return (*T)(unsafe.Pointer(unsafe.SliceData(request[:unsafe.Sizeof(zero)])))
}
