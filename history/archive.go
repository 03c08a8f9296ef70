package history

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"hash"
	"io"

	"vendofs/content"
	"vendofs/fault"
	"vendofs/internal/disk"
)

// An archive is its magic line, the scope's records, its files, and the SHA-256 of all that. A
// record or a file's header is a frame: its length (4 bytes, little-endian) and its body. An empty
// frame ends the records. A header has the file's Ref, the Ref of an earlier file that it is
// patched from, how much of that it keeps, and which chunks follow the frame.
const (
	archiveMagic = "vendofs history 1\n"
	maxFrame     = 4 << 20

	// The records of an archive may weigh this much in memory, at itemWeight for each version,
	// checkpoint and id, beside their bytes.
	maxWeight  = 512 << 20
	itemWeight = 256
)

type scale int

func (s *scale) add(r record, size int) error {
	if *s += scale(size + itemWeight*(1+len(r.entries)+len(r.ids))); *s > maxWeight {
		return fault.New(fault.TooLarge, "the history is over the limit for an archive, about 1.5 million versions and ids")
	}
	return nil
}

// Export writes the scope with its content as one archive. The scope is free meanwhile.
func (s *Scope) Export(w io.Writer) error {
	pins := s.opts.Content.Begin()
	defer pins.Release()
	records, err := s.freeze(pins, "cannot export it")
	if err != nil {
		return err
	}
	digest := sha256.New()
	out := bufio.NewWriterSize(io.MultiWriter(w, digest), 64<<10) // keeps its first error for Flush
	_, _ = out.WriteString(archiveMagic)
	var weight scale
	for _, r := range records {
		body := r.encode()
		if err := weight.add(r, len(body)); err != nil {
			return err
		}
		writeFrame(out, body)
	}
	writeFrame(out, nil)

	written, latest := map[content.Ref]bool{}, map[string]content.Ref{}
	for _, r := range records {
		for _, e := range r.entries {
			e.refs(func(ref content.Ref) {
				if err == nil && !written[ref] {
					err = exportFile(out, s.opts.Content, latest[e.path], ref)
				}
				written[ref], latest[e.path] = true, ref
			})
			if err != nil {
				return fault.WithPath(e.path, err)
			}
		}
	}
	if err := out.Flush(); err != nil {
		return err
	}
	_, err = w.Write(digest.Sum(nil))
	return err
}

func writeFrame(w *bufio.Writer, body []byte) {
	_, _ = w.Write(binary.LittleEndian.AppendUint32(w.AvailableBuffer(), uint32(len(body))))
	_, _ = w.Write(body)
}

func exportFile(w *bufio.Writer, store *content.Store, base, ref content.Ref) error {
	keep, chunks, err := store.Delta(base, ref)
	if err != nil {
		return err
	}
	if keep == 0 {
		base = content.Ref{}
	}
	var header disk.Encoder
	ref.Encode(&header)
	base.Encode(&header)
	header.Uint(uint64(keep / content.ChunkSize))
	header.Uint(uint64(len(chunks)))
	for _, chunk := range chunks {
		header.Uint(uint64(chunk))
	}
	writeFrame(w, header)
	for _, chunk := range chunks {
		if _, err := io.Copy(w, io.NewSectionReader(store.Reader(ref), chunk*content.ChunkSize, content.ChunkSize)); err != nil {
			return err
		}
	}
	return nil
}

// Import fills this scope, which must be empty, from an archive. Nothing is visible until every
// hash, path and id is checked. A bad archive is invalid, a target that is not empty is a
// conflict, and an I/O fault is import-failed.
func (s *Scope) Import(r io.Reader) error {
	if err := s.checkVacant(); err != nil {
		return err
	}
	batch := s.opts.Content.Begin()
	defer batch.Release()
	in := &archiveReader{in: bufio.NewReaderSize(r, 64<<10), digest: sha256.New()}
	line, err := s.readRecords(in)
	if err == nil {
		err = in.files(line, batch)
	}
	if err == nil {
		err = in.end()
	}
	if err == nil {
		err = batch.Sync()
	}
	if kind := fault.KindOf(err); kind == fault.Invalid || kind == fault.TooLarge {
		return err
	} else if err != nil {
		return fault.New(fault.ImportFailed, "cannot import the archive: %w", err)
	}
	return s.fill(line, fault.ImportFailed)
}

func errArchive(format string, args ...any) error {
	return fault.New(fault.Invalid, "not a sound history archive: "+format, args...)
}

func (s *Scope) readRecords(in *archiveReader) (*timeline, error) {
	magic := make([]byte, len(archiveMagic))
	if err := in.read(magic); err != nil {
		return nil, err
	}
	if string(magic) != archiveMagic {
		return nil, errArchive("it does not start with %q", archiveMagic)
	}
	line := newTimeline()
	for weight := scale(0); ; {
		body, err := in.frame()
		if err != nil || len(body) == 0 {
			return line, err
		}
		r, err := decodeRecord(body)
		if err == nil && (r.op == opFormat || r.op == opDrop || r.op == opUntrack) {
			err = errors.New("a record is out of place")
		}
		if err == nil {
			if err := weight.add(r, len(body)); err != nil {
				return nil, err
			}
			err = s.admit(line, r)
		}
		if err != nil {
			return nil, errArchive("%w", err)
		}
	}
}

type archiveReader struct {
	in     *bufio.Reader
	digest hash.Hash
	body   bytes.Buffer
}

func (a *archiveReader) Read(p []byte) (int, error) {
	n, err := a.in.Read(p)
	a.digest.Write(p[:n])
	if errors.Is(err, io.EOF) {
		err = errArchive("it is cut short")
	}
	return n, err
}

func (a *archiveReader) read(p []byte) error {
	_, err := io.ReadFull(a, p)
	return err
}

// ReadAt serves Patch, which asks for the chunks in the order in which they follow.
func (a *archiveReader) ReadAt(p []byte, _ int64) (int, error) { return io.ReadFull(a, p) }

// frame returns the next frame's body, which is valid until the next call.
func (a *archiveReader) frame() ([]byte, error) {
	var length [4]byte
	if err := a.read(length[:]); err != nil {
		return nil, err
	}
	n := binary.LittleEndian.Uint32(length[:])
	if n > maxFrame {
		return nil, errArchive("a record of %d bytes is over the limit of 4 MiB", n)
	}
	a.body.Reset()
	_, err := io.CopyN(&a.body, a, int64(n))
	return a.body.Bytes(), err
}

// files stores the content of a timeline. All of it has to be in the archive, even what the store
// has already: knowing a hash must not be enough to read the bytes.
func (a *archiveReader) files(line *timeline, batch *content.Batch) error {
	stored := map[content.Ref]bool{}
	line.refs(func(ref content.Ref) { stored[ref] = false })
	for range len(stored) {
		body, err := a.frame()
		if err != nil {
			return err
		}
		d := disk.Decode(body)
		ref, base, shared := content.DecodeRef(d), content.DecodeRef(d), d.Uint()
		var chunks []int64
		for n := d.Count(); n > 0 && d.Err() == nil; n-- {
			chunk := d.Uint()
			if chunk > uint64(ref.Size-1)/content.ChunkSize || len(chunks) > 0 && int64(chunk) <= chunks[len(chunks)-1] {
				d.Fail()
			}
			chunks = append(chunks, int64(chunk))
		}
		if d.Err() != nil || d.Left() > 0 || shared > uint64(base.Size/content.ChunkSize) {
			return errArchive("a file's header is malformed")
		}
		if done, needed := stored[ref]; done || !needed || base != (content.Ref{}) && !stored[base] {
			return errArchive("content %s is out of place", ref.Hash)
		}
		got, err := batch.Patch(base, int64(shared)*content.ChunkSize, ref.Size, chunks, a)
		if err != nil {
			return err
		}
		if got != ref {
			return errArchive("content %s does not match its hash", ref.Hash)
		}
		stored[ref] = true
	}
	return nil
}

func (a *archiveReader) end() error {
	want, got := a.digest.Sum(nil), make([]byte, sha256.Size)
	if err := a.read(got); err != nil {
		return err
	}
	if !bytes.Equal(got, want) {
		return errArchive("it does not match its digest")
	}
	if _, err := a.in.ReadByte(); err == nil {
		return errArchive("there is more after its end")
	} else if err != io.EOF {
		return err
	}
	return nil
}
