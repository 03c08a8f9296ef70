package rowstore

import (
	"math"

	"vendofs/content"
	"vendofs/internal/disk"
	"vendofs/mounts"
)

// Number is the position of a commit in the store's one order. Zero is the empty store.
type Number uint64

// Kind is what a path is.
type Kind uint8

// The kinds. FIFOs and sockets live only in sessions, and are never stored.
const (
	Absent Kind = iota
	File
	Dir
	Symlink
	FIFO
	Socket
)

// Shape returns as much of the kind as access depends on.
func (k Kind) Shape() mounts.Shape {
	switch k {
	case Absent:
		return mounts.Nothing
	case Dir:
		return mounts.Directory
	}
	return mounts.Leaf
}

// Entry is what stands at a path. The zero Entry is absent.
type Entry struct {
	Kind         Kind
	Mode         uint16 // permission bits
	Ino          uint32 // the inode number in the session that wrote it
	Mtime, Ctime int64  // in nanoseconds since 1970
	Content      content.Ref
	Target       string // of a symlink
}

// Exists reports whether anything stands at the path.
func (e Entry) Exists() bool { return e.Kind != Absent }

// Same reports whether kind, mode, bytes and link target are equal. Times and inode numbers
// never make a change.
func (e Entry) Same(o Entry) bool {
	return e.Kind == o.Kind &&
		(e.Kind == Absent || e.Mode == o.Mode && e.Content == o.Content && e.Target == o.Target)
}

// Encode appends e to a record, with only the fields that its kind has.
func (e Entry) Encode(w *disk.Encoder) {
	w.Uint(uint64(e.Kind))
	if e.Kind == Absent {
		return
	}
	w.Uint(uint64(e.Mode))
	w.Uint(uint64(e.Ino))
	w.Int(e.Mtime)
	w.Int(e.Ctime - e.Mtime) // mostly zero; an overflow cancels out when read
	switch e.Kind {
	case File:
		e.Content.Encode(w)
	case Symlink:
		w.Text(e.Target)
	}
}

// DecodeEntry reads what Encode wrote.
func DecodeEntry(r *disk.Decoder) Entry {
	kind := r.Uint()
	if kind == uint64(Absent) {
		return Entry{}
	}
	mode, ino := r.Uint(), r.Uint()
	if kind > uint64(Socket) || mode > math.MaxUint16 || ino > math.MaxUint32 {
		r.Fail()
		return Entry{}
	}
	e := Entry{Kind: Kind(kind), Mode: uint16(mode), Ino: uint32(ino), Mtime: r.Int()}
	e.Ctime = e.Mtime + r.Int()
	switch e.Kind {
	case File:
		e.Content = content.DecodeRef(r)
	case Symlink:
		e.Target = r.Text()
	}
	return e
}

// Revision is one committed state of a path. A deletion has a Rev and an absent Entry. The zero
// Revision stands for a path that never was.
type Revision struct {
	Rev    uint64
	Commit Number
	Entry
}

// Encode appends v to a record.
func (v Revision) Encode(w *disk.Encoder) {
	w.Uint(v.Rev)
	w.Uint(uint64(v.Commit))
	v.Entry.Encode(w)
}

// DecodeRevision reads what Encode wrote.
func DecodeRevision(r *disk.Decoder) Revision {
	return Revision{Rev: r.Uint(), Commit: Number(r.Uint()), Entry: DecodeEntry(r)}
}

// Row is a revision with its path.
type Row struct {
	Path string
	Revision
}

// Difference is a path whose revision differs between two views. An absent side has Kind Absent.
type Difference struct {
	Path     string
	From, To Revision
}
