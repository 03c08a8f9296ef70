package integration

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"vendofs/content"
)

// A side is one of the two places where each operation is done.
type modelSide int

const (
	modelPlain modelSide = iota
	modelMount
)

// modelNames are few, so that operations collide. "a-b" sorts between "a" and "a/a".
var modelNames = []string{"a", "a-b", "c", "d", "é \xff\n"}

const (
	modelMaxOpen = 8
	modelMapped  = 4 * content.ChunkSize
)

// modelFile is a file or directory that is held open on both sides.
type modelFile struct {
	name     string // as it was opened
	fd       [2]int
	mapping  [2][]byte // of a regular file
	writable bool
	replaced bool // by the daemon
}

// modelOperation is a kind of step, with its share of the steps.
type modelOperation struct {
	name   string
	weight int
	do     func(*modelTwin)
}

var modelFileOperations = []modelOperation{
	{"write", 14, (*modelTwin).write},
	{"read", 8, (*modelTwin).read},
	{"stat", 8, func(t *modelTwin) { t.stat(t.anyPath()) }},
	{"list", 4, (*modelTwin).list},
	{"mkdir", 8, (*modelTwin).mkdir},
	{"symlink", 1, (*modelTwin).symlink},
	{"link", 4, (*modelTwin).link},
	{"rename", 10, (*modelTwin).rename},
	{"remove", 7, (*modelTwin).remove},
	{"chmod", 3, (*modelTwin).chmod},
	{"utimes", 5, (*modelTwin).utimes},
	{"open", 6, (*modelTwin).open},
	{"pread", 6, func(t *modelTwin) { t.withFile(false, t.pread) }},
	{"uncache", 2, func(t *modelTwin) { t.withFile(false, t.uncache) }},
	{"pwrite", 8, func(t *modelTwin) { t.withFile(true, t.pwrite) }},
	{"ftruncate", 3, func(t *modelTwin) { t.withFile(true, t.ftruncate) }},
	{"fallocate", 2, func(t *modelTwin) { t.withFile(true, t.fallocate) }},
	{"mmap", 3, func(t *modelTwin) { t.withFile(true, t.writeMapped) }},
}

// both does one thing on each side, and fails unless the results and the errnos agree.
func (t *modelTwin) both(what string, do func(modelSide) (string, error)) (succeeded bool) {
	t.t.Helper()
	var outcomes [2]string
	for _, side := range []modelSide{modelPlain, modelMount} {
		result, err := do(side)
		if errno, ok := errors.AsType[syscall.Errno](err); ok {
			result = unix.ErrnoName(errno)
		} else {
			t.must(err)
		}
		outcomes[side], succeeded = result, err == nil
	}
	if outcomes[modelPlain] != outcomes[modelMount] {
		t.t.Fatalf("%s: %s gives %q on the mount, and %q on the plain directory", t.session.Name, what, outcomes[modelMount], outcomes[modelPlain])
	}
	if succeeded {
		t.succeeded[t.doing]++
	}
	return succeeded
}

// change is both for a step that has no result but its errno.
func (t *modelTwin) change(what string, do func(modelSide) error) (succeeded bool) {
	t.t.Helper()
	if succeeded = t.both(what, func(side modelSide) (string, error) { return "", do(side) }); succeeded {
		t.note("%s", what)
	}
	return succeeded
}

func (t *modelTwin) at(side modelSide, path string) string {
	return [2]string{t.plain, t.session.Dir}[side] + "/" + path
}

func modelPick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

// pathIn returns a path below one of some directories. Its parent is mostly there.
func (t *modelTwin) pathIn(dirs []string) string {
	path := modelPick(t.random, dirs...)
	for depth := 0; ; depth++ {
		if t.random.IntN(25) == 0 { // a name that the kernel may never have looked up
			return fmt.Sprint(path, "/rare", t.random.IntN(8))
		}
		path += "/" + modelPick(t.random, modelNames...)
		deeper := 4
		if info, err := os.Stat(t.at(modelPlain, path)); err == nil && info.IsDir() {
			deeper = 75 - 20*depth
		}
		if t.random.IntN(100) >= deeper {
			return path
		}
	}
}

// ownPath returns a path that the session may change without racing the other.
func (t *modelTwin) ownPath() string {
	if own := t.own(); len(own) > 0 && t.random.IntN(8) > 0 {
		return t.pathIn(own)
	}
	return t.pathIn([]string{"user/scratch"})
}

func (t *modelTwin) anyPath() string {
	if t.random.IntN(2) == 0 {
		return t.ownPath()
	}
	return t.pathIn(modelAreas)
}

// offset is mostly within a few pages, and now and then beside the edge of a chunk.
func (t *modelTwin) offset() int64 {
	switch n := t.random.IntN(100); {
	case n < 2:
		return content.ChunkSize*(1+t.random.Int64N(2)) + modelPick[int64](t.random, -5000, -1, 0, 1)
	case n < 30:
		return 4096 * t.random.Int64N(4)
	default:
		return t.random.Int64N(20_000)
	}
}

// bytes are often some that have been written before, so that content is stored again.
func (t *modelTwin) bytes() []byte {
	if t.random.IntN(3) == 0 {
		return slices.Repeat([]byte{modelPick[byte](t.random, 0, 'x', '\n')}, modelPick(t.random, 1, 4096, 9000))
	}
	data := make([]byte, 1+t.random.IntN(modelPick(t.random, 30, 300, 10_000)))
	for i := range data {
		data[i] = byte(t.random.Uint32())
	}
	return data
}

// mode leaves the owner every right, so that the tree can be read by a user who is not root.
func (t *modelTwin) mode() uint32 { return modelPick[uint32](t.random, 0o700, 0o755, 0o751, 0o1777) }

func modelUse(path string, flags int, use func(fd int) error) error {
	fd, err := unix.Open(path, flags|unix.O_CLOEXEC, 0o744)
	if err != nil {
		return err
	}
	return errors.Join(use(fd), unix.Close(fd))
}

func (t *modelTwin) write() {
	path, data, offset := t.ownPath(), t.bytes(), modelPick(t.random, 0, 0, t.offset())
	flags := unix.O_WRONLY | modelPick(t.random, 0, unix.O_APPEND, unix.O_TRUNC, unix.O_CREAT,
		unix.O_CREAT|unix.O_TRUNC, unix.O_CREAT|unix.O_TRUNC, unix.O_CREAT|unix.O_EXCL, unix.O_CREAT|unix.O_APPEND)
	t.change(fmt.Sprintf("write %q, flags %#o, %d bytes at %d", path, flags, len(data), offset), func(side modelSide) error {
		return modelUse(t.at(side, path), flags, func(fd int) error { return modelPwrite(fd, data, offset) })
	})
}

func modelPwrite(fd int, data []byte, offset int64) error {
	n, err := unix.Pwrite(fd, data, offset)
	if err == nil && n != len(data) {
		err = fmt.Errorf("wrote %d of %d bytes", n, len(data))
	}
	return err
}

func (t *modelTwin) read() {
	path := t.anyPath()
	t.both(fmt.Sprintf("read %q", path), func(side modelSide) (string, error) {
		data, err := os.ReadFile(t.at(side, path))
		return modelDigest(data), err
	})
}

// modelEpoch is later than any time that utimes sets, and earlier than any that a clock gives.
var modelEpoch = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)

// modelAttributes has what does not depend on the kind of disk or on the clock.
func modelAttributes(st *unix.Stat_t) string {
	text := fmt.Sprintf("mode %o", st.Mode)
	if st.Mode&unix.S_IFMT != unix.S_IFDIR {
		text += fmt.Sprintf(", size %d, %d links", st.Size, st.Nlink)
	}
	if st.Mtim.Nano() < modelEpoch.UnixNano() {
		text += fmt.Sprint(", mtime ", st.Mtim.Nano())
	}
	return text
}

func (t *modelTwin) stat(path string) {
	t.t.Helper()
	t.both(fmt.Sprintf("stat %q", path), func(side modelSide) (string, error) {
		var st unix.Stat_t
		err := unix.Lstat(t.at(side, path), &st)
		return modelAttributes(&st), err
	})
}

func (t *modelTwin) list() {
	path := filepath.Dir(t.anyPath())
	t.both(fmt.Sprintf("list %q", path), func(side modelSide) (string, error) {
		entries, err := os.ReadDir(t.at(side, path))
		return fmt.Sprint(entries), err
	})
}

func (t *modelTwin) mkdir() {
	path, mode := t.ownPath(), t.mode()
	t.change(fmt.Sprintf("mkdir %q %o", path, mode), func(side modelSide) error { return unix.Mkdir(t.at(side, path), mode) })
}

// symlink makes links that lead down, and so stay in their area wherever they are moved.
func (t *modelTwin) symlink() {
	path, target := t.ownPath(), modelPick(t.random, modelNames...)+modelPick(t.random, "", "", "/a")
	t.change(fmt.Sprintf("symlink %q to %q", path, target), func(side modelSide) error { return unix.Symlink(target, t.at(side, path)) })
}

func (t *modelTwin) link() {
	from, to := t.ownPath(), t.ownPath()
	t.change(fmt.Sprintf("link %q as %q", from, to), func(side modelSide) error { return unix.Link(t.at(side, from), t.at(side, to)) })
}

func (t *modelTwin) rename() {
	from, to, flags := t.ownPath(), t.ownPath(), modelPick[uint](t.random, 0, 0, unix.RENAME_NOREPLACE, unix.RENAME_EXCHANGE)
	t.change(fmt.Sprintf("rename %q to %q, flags %d", from, to, flags), func(side modelSide) error {
		return unix.Renameat2(unix.AT_FDCWD, t.at(side, from), unix.AT_FDCWD, t.at(side, to), flags)
	})
}

func (t *modelTwin) remove() {
	path, how := t.ownPath(), modelPick(t.random, "unlink", "unlink", "unlink", "rmdir", "rmdir", "rm -r")
	remove := map[string]func(string) error{"unlink": unix.Unlink, "rmdir": unix.Rmdir, "rm -r": os.RemoveAll}[how]
	t.change(fmt.Sprintf("%s %q", how, path), func(side modelSide) error { return remove(t.at(side, path)) })
}

func (t *modelTwin) chmod() {
	path, mode := t.ownPath(), t.mode()
	t.change(fmt.Sprintf("chmod %q %o", path, mode), func(side modelSide) error { return unix.Chmod(t.at(side, path), mode) })
}

func (t *modelTwin) utimes() {
	path, when := t.ownPath(), unix.NsecToTimespec(t.random.Int64N(modelEpoch.UnixNano()))
	t.change(fmt.Sprintf("utimes %q %d", path, when.Nano()), func(side modelSide) error {
		return unix.UtimesNanoAt(unix.AT_FDCWD, t.at(side, path), []unix.Timespec{when, when}, unix.AT_SYMLINK_NOFOLLOW)
	})
}

func (t *modelTwin) open() {
	f, flags, protection := &modelFile{name: t.anyPath()}, unix.O_RDONLY, unix.PROT_READ
	if t.random.IntN(3) > 0 {
		f.name, f.writable, protection = t.ownPath(), true, unix.PROT_READ|unix.PROT_WRITE
		flags = unix.O_RDWR | modelPick(t.random, 0, unix.O_CREAT, unix.O_CREAT|unix.O_APPEND)
	}
	opened := t.change(fmt.Sprintf("open %q, flags %#o", f.name, flags), func(side modelSide) (err error) {
		f.fd[side], err = unix.Open(t.at(side, f.name), flags|unix.O_CLOEXEC, 0o744)
		return err
	})
	if !opened {
		return
	}
	if len(t.files) == modelMaxOpen {
		old := modelPick(t.random, t.files...)
		t.closeFiles(func(f *modelFile) bool { return f == old })
	}
	if t.files = append(t.files, f); t.fstat(f).Mode&unix.S_IFMT == unix.S_IFREG {
		for side, fd := range f.fd {
			var err error
			f.mapping[side], err = unix.Mmap(fd, 0, modelMapped, protection, unix.MAP_SHARED)
			t.must(err)
		}
	}
}

func (t *modelTwin) closeFiles(which func(*modelFile) bool) {
	t.files = slices.DeleteFunc(t.files, func(f *modelFile) bool {
		if !which(f) {
			return false
		}
		for side, fd := range f.fd {
			if f.mapping[side] != nil {
				t.must(unix.Munmap(f.mapping[side]))
			}
			t.must(unix.Close(fd))
		}
		return true
	})
}

func (t *modelTwin) closeAll() { t.closeFiles(func(*modelFile) bool { return true }) }

// fstat describes the plain side of an open file.
func (t *modelTwin) fstat(f *modelFile) (st unix.Stat_t) {
	t.must(unix.Fstat(f.fd[modelPlain], &st))
	return st
}

func (t *modelTwin) withFile(writing bool, use func(*modelFile)) {
	if len(t.files) == 0 {
		return
	}
	switch f := modelPick(t.random, t.files...); {
	case writing && !f.writable:
	case writing && f.replaced:
		t.note("write to the replaced %q", f.name)
		if err := modelPwrite(f.fd[modelMount], t.bytes(), t.offset()); !errors.Is(err, unix.ESTALE) {
			t.t.Fatalf("writing to %q, which the daemon has replaced, gives %v", f.name, err)
		}
		t.pread(f)
	default:
		use(f)
	}
}

// pread compares all that can be seen through an open file and its mapping.
func (t *modelTwin) pread(f *modelFile) {
	t.t.Helper()
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	t.both(fmt.Sprintf("read the open %q", f.name), func(side modelSide) (string, error) {
		var st unix.Stat_t
		if err := unix.Fstat(f.fd[side], &st); err != nil {
			return "", err
		}
		if f.mapping[side] == nil {
			names, err := modelListOpen(f.fd[side])
			return fmt.Sprintf("%s, holding %q", modelAttributes(&st), names), err
		}
		data := make([]byte, st.Size+1)
		n, err := unix.Pread(f.fd[side], data, 0)
		if err != nil {
			return "", err
		}
		mapped := f.mapping[side][:min(st.Size, modelMapped)]
		return fmt.Sprintf("%s, %s, mapped %s", modelAttributes(&st), modelDigest(data[:n]), modelDigest(mapped)), nil
	})
}

func modelListOpen(fd int) (names []string, err error) {
	buffer := make([]byte, 4096)
	_, err = unix.Seek(fd, 0, 0)
	for n := 1; n > 0 && err == nil; {
		n, err = unix.ReadDirent(fd, buffer)
		_, _, names = unix.ParseDirent(buffer[:max(n, 0)], -1, names)
	}
	slices.Sort(names)
	return names, err
}

// uncache makes the kernel ask the daemon for the bytes, which it otherwise seldom does.
func (t *modelTwin) uncache(f *modelFile) {
	if mapping := f.mapping[modelMount]; mapping != nil {
		t.must(unix.Madvise(mapping, unix.MADV_DONTNEED))
		t.must(unix.Fadvise(f.fd[modelMount], 0, 0, unix.FADV_DONTNEED))
	}
	t.pread(f)
}

func (t *modelTwin) pwrite(f *modelFile) {
	data, offset := t.bytes(), t.offset()
	t.change(fmt.Sprintf("write %d bytes at %d to the open %q", len(data), offset, f.name), func(side modelSide) error {
		return modelPwrite(f.fd[side], data, offset)
	})
}

func (t *modelTwin) ftruncate(f *modelFile) {
	size := t.offset()
	t.change(fmt.Sprintf("truncate the open %q to %d", f.name, size), func(side modelSide) error { return unix.Ftruncate(f.fd[side], size) })
}

func (t *modelTwin) fallocate(f *modelFile) {
	offset, length := t.offset(), 1+t.offset()
	mode := modelPick[uint32](t.random, 0, unix.FALLOC_FL_KEEP_SIZE, unix.FALLOC_FL_KEEP_SIZE|unix.FALLOC_FL_PUNCH_HOLE)
	t.change(fmt.Sprintf("fallocate %d bytes at %d of the open %q, mode %d", length, offset, f.name, mode), func(side modelSide) error {
		if err := unix.Fallocate(f.fd[side], mode, offset, length); err != nil {
			return err
		}
		return unix.Futimes(f.fd[side], nil) // disks differ on when fallocate changes the mtime
	})
}

// writeMapped ends with munmap or msync, from when on a commit has to hold the bytes.
func (t *modelTwin) writeMapped(f *modelFile) {
	size := int(min(t.fstat(f).Size, modelMapped))
	if size == 0 {
		return
	}
	data, offset, held := t.bytes(), t.random.IntN(size), t.random.IntN(8) == 0
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	t.change(fmt.Sprintf("write %d bytes at %d to a mapping of the open %q", len(data), offset, f.name), func(side modelSide) error {
		if held && side == modelMount {
			copy(f.mapping[side][offset:size], data)
			return unix.Msync(f.mapping[side], unix.MS_SYNC)
		}
		mapping, err := unix.Mmap(f.fd[side], 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		if err != nil {
			return err
		}
		copy(mapping[offset:], data)
		return unix.Munmap(mapping)
	})
}
