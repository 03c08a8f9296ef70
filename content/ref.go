package content

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"

	"vendofs/internal/disk"
)

const (
	// ChunkSize is the length of every chunk of a file but its last.
	ChunkSize = 1 << 20

	// MaxSize is the length of the largest file that a store takes.
	MaxSize = 1 << 40
)

// Hash is the SHA-256 of a piece: a chunk, or the manifest of a file of several chunks.
type Hash [32]byte

func (h Hash) String() string { return hex.EncodeToString(h[:]) }

// IsZero reports whether h stands for nothing but zeros, which are never stored.
func (h Hash) IsZero() bool { return h == Hash{} }

// Ref names a file's bytes. Up to ChunkSize, Hash is that of the bytes. Beyond, it is that of a
// manifest. An empty or all-zero file has the zero Hash. Equal bytes have equal Refs, however
// they were written.
type Ref struct {
	Hash Hash
	Size int64
}

// Encode appends r to a record.
func (r Ref) Encode(e *disk.Encoder) {
	if r.Hash.IsZero() {
		e.Uint(uint64(r.Size) << 1)
		return
	}
	e.Uint(uint64(r.Size)<<1 | 1)
	e.Raw(r.Hash[:])
}

// DecodeRef reads what Encode wrote.
func DecodeRef(d *disk.Decoder) Ref {
	v := d.Uint()
	if v>>1 > MaxSize || v == 1 {
		d.Fail()
		return Ref{}
	}
	r := Ref{Size: int64(v >> 1)}
	if v&1 != 0 {
		copy(r.Hash[:], d.Raw(len(r.Hash)))
	}
	return r
}

// chunked reports whether r's hash names a manifest.
func (r Ref) chunked() bool { return r.Size > ChunkSize }

// chunkCount returns how many chunks, holes included, a file of that size has.
func chunkCount(size int64) int64 { return (size + ChunkSize - 1) / ChunkSize }

// chunkLen returns the length of chunk i of a file of that size, which is 0 past its end.
func chunkLen(size, i int64) int { return int(min(max(size-i*ChunkSize, 0), ChunkSize)) }

// hashChunk names a chunk, giving the zero Hash to a hole.
func hashChunk(data []byte) Hash {
	if len(data) == 0 || data[0] == 0 && bytes.Equal(data[1:], data[:len(data)-1]) {
		return Hash{}
	}
	return sha256.Sum256(data)
}

// Remote is where a store that is only a cache finds the pieces that it lacks.
type Remote interface {
	// Fetch calls found, one call at a time, with each of the pieces that it has, and stops at
	// found's first error. The bytes need only be valid during the call.
	Fetch(ctx context.Context, hashes []Hash, found func(Hash, []byte) error) error
}
