package fusefs

import (
	"bytes"
	"unsafe"

	"github.com/hanwen/go-fuse/v2/fuse"
)

// protocol turns requests into calls of a filesystem, and their results into replies.
type protocol struct {
	fs       fuse.RawFileSystem
	general  *fuse.ProtocolServer
	panicked func(cause any) fuse.Status
}

func newProtocol(fs fuse.RawFileSystem, opts *fuse.MountOptions) *protocol {
	return &protocol{fs, fuse.NewProtocolServer(fs, opts), opts.PanicHandler}
}

// handle writes the reply to out, and returns its length. After a failure there is none.
func (p *protocol) handle(request, out []byte) (int, fuse.Status) {
	if n := p.handleFrequent(request, out); n > 0 {
		return n, fuse.OK
	}
	return p.general.HandleRequest([][]byte{request}, [][]byte{out})
}

// handleFrequent answers the requests that come several times for each file, and returns 0 for any
// other. go-fuse would allocate a kilobyte for each, and collecting that takes longer the more
// files a daemon holds.
func (p *protocol) handleFrequent(request, out []byte) (n int) {
	fs, h, reply := p.fs, view[fuse.InHeader](request), out[outHeaderSize:]
	finish := func(status fuse.Status, size int) int {
		if n = outHeaderSize; status.Ok() {
			n += size
		}
		*view[fuse.OutHeader](out) = fuse.OutHeader{Length: uint32(n), Status: -int32(status), Unique: h.Unique}
		return n
	}
	defer func() {
		if cause := recover(); cause != nil {
			n = finish(p.panicked(cause), 0)
		}
	}()
	switch h.Opcode {
	case opLookup:
		entry, size := blank[fuse.EntryOut](reply)
		return finish(fs.Lookup(nil, h, nameAfter(h, request), entry), size)
	case opMknod:
		in := view[fuse.MknodIn](request)
		entry, size := blank[fuse.EntryOut](reply)
		return finish(fs.Mknod(nil, in, nameAfter(in, request), entry), size)
	case opUnlink:
		return finish(fs.Unlink(nil, h, nameAfter(h, request)), 0)
	case opGetAttr:
		attr, size := blank[fuse.AttrOut](reply)
		return finish(fs.GetAttr(nil, view[fuse.GetAttrIn](request), attr), size)
	case opSetAttr:
		attr, size := blank[fuse.AttrOut](reply)
		return finish(fs.SetAttr(nil, view[fuse.SetAttrIn](request), attr), size)
	case opWrite:
		in := view[fuse.WriteIn](request)
		count, status := fs.Write(nil, in, request[unsafe.Sizeof(*in):])
		written, size := blank[fuse.WriteOut](reply)
		written.Size = count
		return finish(status, size)
	}
	return 0
}

// blank starts a reply with a zero structure, and returns that with its size.
func blank[T any](reply []byte) (*T, int) {
	var zero T
	*view[T](reply) = zero
	return view[T](reply), int(unsafe.Sizeof(zero))
}

// nameAfter returns the name that follows the structure with which a request starts.
func nameAfter[T any](in *T, request []byte) string {
	name, _, _ := bytes.Cut(request[unsafe.Sizeof(*in):], []byte{0})
	return string(name)
}
