package daemon

import (
	"os"
	"path/filepath"
	"strings"

	"vendofs/fault"
	"vendofs/mounts"
)

// maxSymlinks is the kernel's own limit on the symlinks in one path.
const maxSymlinks = 40

// location is a path of the host, with the mount that holds it if one of this daemon's does.
type location struct {
	path    string // absolute, with no symlink outside a mount
	session *session
	mount   string
	inside  string // the workspace path
}

// hostPath resolves a path of the host a name at a time, and looks at nothing inside a mount of
// this daemon: from a mount point on, the path is taken as written. The path need not exist.
func (d *Daemon) hostPath(path, cwd string) (location, error) {
	whole, err := absolute(path, cwd)
	if err != nil {
		return location{}, err
	}
	at := location{path: "/"}
	for rest, links := whole, 0; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(at.path, name)
		if next == at.path {
			continue
		}
		if at.session != nil && mounts.Within(next, at.mount) {
			at.path = next
		} else if s := d.sessions.mountedAt(next); s != nil {
			at = location{path: next, session: s, mount: next}
		} else if target, err := os.Readlink(next); err != nil {
			at = location{path: next}
		} else if links++; links > maxSymlinks {
			return location{}, fault.At(fault.Invalid, path, "too many levels of symbolic links")
		} else if rest = target + "/" + rest; filepath.IsAbs(target) {
			at = location{path: "/"}
		}
	}
	if at.session != nil {
		at.inside = filepath.Join("/", at.path[len(at.mount):])
	}
	return at, nil
}

// absolute starts a relative path at cwd. It leaves ".." alone, which a symlink may precede.
func absolute(path, cwd string) (string, error) {
	switch {
	case path == "":
		return "", fault.New(fault.Invalid, "the path is empty")
	case strings.Contains(path, "\x00") || strings.Contains(cwd, "\x00"):
		return "", fault.New(fault.Invalid, "a path cannot hold a NUL byte")
	case len(path) > 2*mounts.MaxPath || len(cwd) > 2*mounts.MaxPath: // a mount point, and a workspace path
		return "", fault.New(fault.TooLarge, "a path is over the limit of %d bytes", mounts.MaxPath)
	case filepath.IsAbs(path):
		return path, nil
	case !filepath.IsAbs(cwd):
		return "", fault.At(fault.Invalid, path, "the path is relative, and the working directory is not known: give it from /")
	}
	return cwd + "/" + path, nil
}

// outsideMounts resolves a path of the host that the daemon is to open.
func (d *Daemon) outsideMounts(path, cwd string) (string, error) {
	at, err := d.hostPath(path, cwd)
	switch {
	case err != nil:
		return "", err
	case at.session != nil:
		return "", fault.At(fault.Invalid, at.path, "it is inside the mount of the session %q: choose a directory outside it", at.session.name())
	case mounts.Within(at.path, d.home.dir):
		return "", fault.At(fault.Invalid, at.path, "it is inside the data directory: choose a directory outside it")
	}
	return at.path, nil
}

// hostDir resolves a directory of the host that must exist.
func (d *Daemon) hostDir(path, cwd string) (string, error) {
	dir, err := d.outsideMounts(path, cwd)
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(dir + "/"); err != nil {
		return "", badDir(dir, err)
	}
	return dir, nil
}
