package history

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"vendofs/fault"
)

const maxLinks = 40

func missing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// resolve follows the symlinks in an absolute path, as far as it exists. Unlike
// filepath.EvalSymlinks it asks allow before it touches anything.
func (d *Directory) resolve(p string) (string, error) {
	resolved, rest := "/", p
	for links := 0; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := path.Join(resolved, name)
		if next == resolved {
			continue
		}
		if err := d.allow(next); err != nil {
			return "", err
		}
		target, err := os.Readlink(next)
		if errors.Is(err, syscall.EINVAL) || missing(err) {
			resolved = next
			continue
		} else if err != nil {
			return "", err
		}
		if links++; links > maxLinks {
			return "", &fs.PathError{Op: "resolve", Path: p, Err: syscall.ELOOP}
		}
		if rest = target + "/" + rest; path.IsAbs(target) {
			resolved = "/"
		}
	}
	return resolved, nil
}

// below returns p relative to dir, if it is dir or lies in it.
func below(dir, p string) (string, bool) {
	if p == dir {
		return ".", true
	}
	return strings.CutPrefix(p, strings.TrimSuffix(dir, "/")+"/")
}

func errEscapes() error {
	return fault.New(fault.Forbidden, "a directory above it is a symlink that leads out of the root")
}

// Name returns the name by which a scope knows a path: relative to the root if it lies there, and
// otherwise absolute. A relative path starts at the root, and may not lead out of it.
func (d *Directory) Name(p string) (string, error) {
	if p == "" || hasDotDot(p) || strings.IndexByte(p, 0) >= 0 {
		return "", fault.New(fault.Invalid, "%q cannot name a tracked file: give a path without '..'", p)
	}
	if len(p) > unix.PathMax {
		return "", fault.New(fault.TooLarge, "a path of %d bytes is over the limit of %d", len(p), unix.PathMax)
	}
	full := path.Clean(p)
	if rel, ok := below(d.named, full); ok {
		full = path.Join(d.resolved, rel)
	} else if !path.IsAbs(p) {
		full = path.Join(d.resolved, p)
	}
	_, inside := below(d.resolved, full)
	if full == d.resolved {
		return ".", nil
	}
	parent, err := d.resolve(path.Dir(full))
	if err != nil {
		return "", fault.WithPath(p, err)
	}
	full = path.Join(parent, path.Base(full))
	if rel, ok := below(d.resolved, full); ok {
		return rel, nil
	} else if inside {
		return "", fault.WithPath(p, errEscapes())
	}
	return full, nil
}

// location is a tracked path, made safe to use.
type location struct {
	root   *os.Root // nil for a file outside the root whose parent is gone
	name   string   // in root
	origin string   // for a file outside the root: which directory its parent is
}

func (l location) close() {
	if l.origin != "" {
		_ = l.root.Close() // read-only
	}
}

// locate finds where a name leads now. The os.Root holds even if a link is changed meanwhile.
func (d *Directory) locate(name string) (location, error) {
	full := name
	if !path.IsAbs(name) {
		full = path.Join(d.resolved, name)
	}
	dir, base := path.Dir(full), path.Base(full)
	parent, known := d.parents[dir]
	if !known {
		var err error
		if parent, err = d.resolve(dir); err != nil {
			return location{}, err
		}
		d.parents[dir] = parent
	}
	full = path.Join(parent, base)
	if err := d.allow(full); err != nil {
		return location{}, err
	}
	if !path.IsAbs(name) {
		rel, ok := below(d.resolved, full)
		if !ok {
			return location{}, errEscapes()
		}
		return location{root: d.root, name: rel}, nil
	}
	if parent != dir {
		return location{}, fault.New(fault.Forbidden, "a directory above it has become a symlink")
	}
	root, err := openRoot(parent)
	if missing(err) {
		return location{}, nil
	} else if err != nil {
		return location{}, err
	}
	origin, err := identify(root)
	if err != nil {
		return location{}, errors.Join(err, root.Close())
	}
	return location{root, base, origin}, nil
}

// openRoot ends the name with a slash, so that opening a FIFO fails and does not wait.
func openRoot(dir string) (*os.Root, error) { return os.OpenRoot(dir + "/") }

// identify tells a directory from any other that has had its name. Inode numbers are used again,
// and device numbers change with a reboot, so it adds the time of birth where there is one.
func identify(root *os.Root) (string, error) {
	f, err := root.Open(".")
	if err != nil {
		return "", err
	}
	defer f.Close()
	var st unix.Statx_t
	if err := unix.Statx(int(f.Fd()), "", unix.AT_EMPTY_PATH, unix.STATX_INO|unix.STATX_BTIME, &st); err != nil {
		return "", &fs.PathError{Op: "stat", Path: root.Name(), Err: err}
	}
	return fmt.Sprintf("%d %d.%d", st.Ino, st.Btime.Sec, st.Btime.Nsec), nil
}
