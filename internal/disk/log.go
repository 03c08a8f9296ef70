package disk

import (
	"bufio"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"vendofs/fault"
)

// A log file starts with a header: how many of its bytes are known to be durable (8 bytes) and
// a checksum of that (4). Each record is its length (4), a checksum of the length and the body
// (4), and the body. Numbers are little-endian, and checksums are CRC-32C.
const (
	headerSize = 12
	frameSize  = 8

	// MaxRecord is the largest body that a log takes.
	MaxRecord = 1<<31 - 1

	// Records of this size come in streams, which the disk can take while more arrive.
	bulkRecord    = 512 << 10
	writebackSize = 8 << 20
)

var castagnoli = sync.OnceValue(func() *crc32.Table { return crc32.MakeTable(crc32.Castagnoli) })

// Checksum returns the CRC-32C of the parts, one after the other.
func Checksum(parts ...[]byte) uint32 {
	var sum uint32
	for _, part := range parts {
		sum = crc32.Update(sum, castagnoli(), part)
	}
	return sum
}

// Log is an append-only file of checksummed records. Its header says how far it was synced,
// which tells the torn tail that a crash leaves from damage to what was durable. It is safe for
// concurrent use, and appends go on during a sync.
type Log struct {
	path string
	file *os.File
	fd   int

	syncing sync.Mutex // taken before mu
	synced  int64
	named   bool // the file's name is durable

	mu      sync.Mutex
	size    int64
	started int64 // how far the disk has been asked to write
	frame   []byte
	broken  error // why it takes no appends
	spoilt  error // why it cannot be synced either
}

// CreateLog starts an empty log, in place of any file at path. Nothing is durable before Sync.
func CreateLog(path string) (*Log, error) {
	f, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	l := &Log{path: path, file: f, fd: int(f.Fd()), size: headerSize}
	if err := l.mark(0); err != nil {
		return nil, errors.Join(err, f.Close(), os.Remove(path))
	}
	return l, nil
}

// ReplaceLog writes a new log with fill and puts it in place of the one at path, durably and all
// at once. If it returns a log along with an error, that log is in place but refuses writes.
func ReplaceLog(path string, fill func(*Log) error) (*Log, error) {
	l, err := CreateLog(path + TempSuffix)
	if err != nil {
		return nil, err
	}
	if err = fill(l); err == nil {
		err = l.mark(l.size) // true by the time that the file has its name
	}
	if err == nil {
		err = SyncData(l.file)
	}
	if err == nil {
		err = os.Rename(l.path, path)
	}
	if err != nil {
		return nil, errors.Join(err, l.Close(), os.Remove(l.path))
	}
	l.path, l.synced, l.named = path, l.size, true
	l.broken = SyncDir(filepath.Dir(path))
	l.spoilt = l.broken
	return l, l.broken
}

// Visit is given each record's body, valid only during the call, and where in the file it lies.
type Visit func(body []byte, at int64) error

// OpenLog replays the log at path and readies it for appending, cutting off a torn tail. Damage
// to what had been synced is a corrupt error, and leaves the file as it is.
func OpenLog(path string, visit Visit) (*Log, error) {
	f, err := os.OpenFile(path, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	l := &Log{path: path, file: f, fd: int(f.Fd())}
	var length int64
	if l.size, length, err = replay(f, visit); err == nil && l.size != length {
		err = f.Truncate(l.size)
	}
	if _, known, _ := readHeader(f); err == nil && !known {
		err = l.mark(0) // or the next torn tail would look like damage
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return l, nil
}

// ReadLog replays the log at path as OpenLog does, and changes nothing. It returns how many of
// the file's bytes are intact, along with any error.
func ReadLog(path string, visit Visit) (intact int64, err error) {
	f, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	intact, _, err = replay(f, visit)
	return intact, err
}

// ReadLogStart replays the first size bytes of the log at path, which are known to be durable and
// to end with a record. The log may have grown since.
func ReadLogStart(path string, size int64, visit Visit) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err == nil {
		_, err = replayRecords(f, size, min(size, info.Size()), visit)
	}
	return err
}

// readHeader returns how much of a log is durable, if its header is sound. The zeros that a power
// cut leaves before the first sync are.
func readHeader(f *os.File) (durable int64, known bool, err error) {
	var header [headerSize]byte
	if _, err := f.ReadAt(header[:], 0); err != nil {
		return 0, false, err
	}
	known = header == [headerSize]byte{} || Checksum(header[:8]) == binary.LittleEndian.Uint32(header[8:])
	return int64(binary.LittleEndian.Uint64(header[:])), known, nil
}

func replay(f *os.File, visit Visit) (intact, length int64, err error) {
	// The header is read before the length, so that a log that is growing never looks short.
	durable, known, err := readHeader(f)
	if errors.Is(err, io.EOF) {
		return headerSize, 0, nil // a power cut came before the first sync
	} else if err != nil {
		return 0, 0, err
	}
	info, err := f.Stat()
	if err != nil {
		return 0, 0, err
	}
	if length = info.Size(); !known {
		durable = length // the records may still vouch for themselves
	}
	intact, err = replayRecords(f, durable, length, visit)
	return intact, length, err
}

func replayRecords(f *os.File, durable, length int64, visit Visit) (intact int64, err error) {
	intact = headerSize
	r := bufio.NewReaderSize(io.NewSectionReader(f, intact, length-intact), int(min(length, 1<<20)))
	var frame [frameSize]byte
	var body []byte
	for length-intact >= frameSize {
		if _, err := io.ReadFull(r, frame[:]); err != nil {
			return intact, err
		}
		size := int64(binary.LittleEndian.Uint32(frame[:]))
		if size > length-intact-frameSize {
			break
		}
		if size > int64(cap(body)) {
			body = make([]byte, size)
		}
		if _, err := io.ReadFull(r, body[:size]); err != nil {
			return intact, err
		}
		if Checksum(frame[:4], body[:size]) != binary.LittleEndian.Uint32(frame[4:]) {
			break
		}
		if err := visit(body[:size], intact+frameSize); err != nil {
			return intact, err
		}
		intact += frameSize + size
	}
	if intact < durable {
		return intact, errDamagedLog(f.Name(), intact)
	}
	return intact, nil
}

// Append adds one record whose body is head followed by tail, and returns where in the file the
// body lies. A record that fails is not in the log.
func (l *Log) Append(head, tail []byte) (at int64, err error) {
	size := len(head) + len(tail)
	if size > MaxRecord {
		return 0, fault.New(fault.TooLarge, "a record of %d bytes is over the limit of %d", size, MaxRecord)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.broken != nil {
		return 0, l.broken
	}
	frame := binary.LittleEndian.AppendUint32(l.frame[:0], uint32(size))
	l.frame = binary.LittleEndian.AppendUint32(frame, Checksum(frame, head, tail))
	if err := l.write(l.size, l.frame, head, tail); err != nil {
		// What was written of it must go: a shorter record would leave its bytes to be parsed.
		if l.file.Truncate(l.size) != nil {
			l.broken = err
		}
		return 0, err
	}
	at = l.size + frameSize
	l.size = at + int64(size)
	if size >= bulkRecord && l.size-l.started >= writebackSize {
		go StartWriteback(l.file, l.started, l.size-l.started)
		l.started = l.size
	}
	return at, nil
}

func (l *Log) write(at int64, parts ...[]byte) error {
	n, err := unix.Pwritev(l.fd, parts, at)
	if err != nil {
		return &os.PathError{Op: "write", Path: l.path, Err: err}
	}
	for _, part := range parts { // completes a short write, or learns why it was short
		if n < len(part) {
			if _, err := l.file.WriteAt(part[n:], at+int64(n)); err != nil {
				return err
			}
		}
		at, n = at+int64(len(part)), max(n-len(part), 0)
	}
	return nil
}

func (l *Log) mark(durable int64) error {
	header := binary.LittleEndian.AppendUint64(make([]byte, 0, headerSize), uint64(durable))
	_, err := l.file.WriteAt(binary.LittleEndian.AppendUint32(header, Checksum(header)), 0)
	return err
}

// Sync makes the records so far, and the file's name, durable. After a failure the kernel may
// have dropped them while calling them clean, so the log refuses all further appends and syncs:
// see Broken.
func (l *Log) Sync() error {
	l.syncing.Lock()
	defer l.syncing.Unlock()
	l.mu.Lock()
	size, err := l.size, l.spoilt
	l.mu.Unlock()
	if err != nil || size == l.synced {
		return err
	}
	if err = SyncData(l.file); err == nil && !l.named {
		err = SyncDir(filepath.Dir(l.path))
	}
	if err != nil {
		l.mu.Lock()
		l.broken, l.spoilt = err, err
		l.mu.Unlock()
		return err
	}
	l.synced, l.named = size, true
	_ = l.mark(size) // a header that lags only makes damage look like a torn tail
	return nil
}

// Broken reports whether the log refuses writes. Its owner goes on in a new log.
func (l *Log) Broken() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.broken != nil
}

// CopyRecordsTo appends the log's records to another. Any that is damaged or missing is a corrupt
// error. Nothing may be appended to l meanwhile.
func (l *Log) CopyRecordsTo(other *Log) error {
	intact, _, err := replay(l.file, func(body []byte, _ int64) error {
		_, err := other.Append(body, nil)
		return err
	})
	if err == nil && intact != l.Size() {
		return errDamagedLog(l.path, intact)
	}
	return err
}

// ReadChecked fills p with the bytes that lie skip bytes into the body of a record, and verifies
// the whole record. Append or a replay gave the body's place and size.
func (l *Log) ReadChecked(p []byte, at int64, size, skip int) error {
	around := buffers.Get().(*[]byte)
	defer buffers.Put(around)
	*around = slices.Grow((*around)[:0], frameSize+size-len(p))[:frameSize+size-len(p)]
	before, after := (*around)[:frameSize+skip], (*around)[frameSize+skip:]
	raw, err := l.file.SyscallConn()
	if err != nil {
		return err
	}
	var n int
	if closed := raw.Control(func(fd uintptr) { n, err = unix.Preadv(int(fd), [][]byte{before, p, after}, at-frameSize) }); closed != nil {
		return closed
	} else if err != nil {
		return &os.PathError{Op: "read", Path: l.path, Err: err}
	}
	if n != frameSize+size || Checksum(before[:4], before[frameSize:], p, after) != binary.LittleEndian.Uint32(before[4:]) {
		clear(p)
		return errDamagedLog(l.path, at-frameSize)
	}
	return nil
}

var buffers = sync.Pool{New: func() any { return new([]byte) }}

func errDamagedLog(path string, at int64) error {
	return fault.New(fault.Corrupt, "%s is damaged at byte %d", path, at)
}

// ReadAt reads from the log's file, unchecked, at an offset that Append or a replay gave.
func (l *Log) ReadAt(p []byte, at int64) (int, error) { return l.file.ReadAt(p, at) }

// Size returns the length of the log's file.
func (l *Log) Size() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.size
}

// Close closes the file without syncing it.
func (l *Log) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.broken, l.spoilt = os.ErrClosed, os.ErrClosed
	return l.file.Close()
}
