package fusefs

import (
	"bytes"
	"slices"
	"syscall"
	"testing"

	"github.com/hanwen/go-fuse/v2/fuse"
)

// echo answers with what it was asked, or does what the node's id says.
type echo struct{ fuse.RawFileSystem }

const (
	answering = 2 + iota
	refusing
	faulty
)

func (echo) outcome(h *fuse.InHeader) fuse.Status {
	switch h.NodeId {
	case refusing:
		return fuse.Status(syscall.ENOSPC)
	case faulty:
		panic("on purpose")
	}
	return fuse.OK
}

func (e echo) Lookup(_ <-chan struct{}, h *fuse.InHeader, name string, out *fuse.EntryOut) fuse.Status {
	out.Size = uint64(len(name))
	return e.outcome(h)
}

func (e echo) Mknod(_ <-chan struct{}, in *fuse.MknodIn, name string, out *fuse.EntryOut) fuse.Status {
	out.Mode, out.Size = in.Mode, uint64(len(name))
	return e.outcome(&in.InHeader)
}

func (e echo) Unlink(_ <-chan struct{}, h *fuse.InHeader, name string) fuse.Status {
	if name != "name" {
		return fuse.ENOENT
	}
	return e.outcome(h)
}

func (e echo) GetAttr(_ <-chan struct{}, in *fuse.GetAttrIn, out *fuse.AttrOut) fuse.Status {
	out.Ino = in.NodeId
	return e.outcome(&in.InHeader)
}

func (e echo) SetAttr(_ <-chan struct{}, in *fuse.SetAttrIn, out *fuse.AttrOut) fuse.Status {
	out.Size = in.Size
	return e.outcome(&in.InHeader)
}

func (e echo) Write(_ <-chan struct{}, in *fuse.WriteIn, data []byte) (uint32, fuse.Status) {
	return uint32(len(data)), e.outcome(&in.InHeader)
}

func TestFrequentRequestsGetTheRepliesOfGoFuse(t *testing.T) {
	p := newProtocol(echo{fuse.NewDefaultRawFileSystem()}, &fuse.MountOptions{PanicHandler: func(any) fuse.Status { return fuse.EIO }})
	ask := func(op uint32, node uint64, parts ...[]byte) []byte {
		request := slices.Concat(parts...)
		*view[fuse.InHeader](request) = fuse.InHeader{Length: uint32(len(request)), Opcode: op, Unique: 8, NodeId: node}
		return request
	}
	p.handle(ask(opInit, 0, bytesOf(&fuse.InitIn{Major: 7, Minor: 31})), make([]byte, 512))
	name := []byte("name\x00")
	for op, parts := range map[uint32][][]byte{
		opLookup:  {bytesOf(&fuse.InHeader{}), name},
		opMknod:   {bytesOf(&fuse.MknodIn{Mode: 0o644}), name},
		opUnlink:  {bytesOf(&fuse.InHeader{}), name},
		opGetAttr: {bytesOf(&fuse.GetAttrIn{})},
		opSetAttr: {bytesOf(&fuse.SetAttrIn{SetAttrInCommon: fuse.SetAttrInCommon{Size: 7}})},
		opWrite:   {bytesOf(&fuse.WriteIn{Size: 3}), []byte("abc")},
	} {
		for _, node := range []uint64{answering, refusing, faulty} {
			request := ask(op, node, parts...)
			got, want := bytes.Repeat([]byte{0xff}, 512), make([]byte, 512)
			n, _ := p.general.HandleRequest([][]byte{request}, [][]byte{want})
			if got = got[:p.handleFrequent(request, got)]; len(got) == 0 || !bytes.Equal(got, want[:n]) {
				t.Errorf("%s on node %d: got %x, want %x", opNames[op], node, got, want[:n])
			}
		}
	}
}
