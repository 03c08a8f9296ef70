package sandbox

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"vendofs/fault"
)

// Where the sandbox has what is ours.
const (
	innerDir     = "/.vendofs"
	innerProgram = innerDir + "/bin/vendofs"
	innerSocket  = innerDir + "/session.sock"
	spareHome    = "/home/sandbox"
)

// access is what the sandbox has at a path. Of two layers at one path, the greater is on top.
type access int

const (
	private access = iota // an empty directory that ends with the command
	writable
	readOnly
)

// layer is one mount. A host path is shown under its own name, which has no symlinks.
type layer struct {
	path    string
	access  access
	granted bool // by an option
}

type symlink struct{ path, target string }

// tree is the part of the sandbox's file tree that does not come from the session.
type tree struct {
	layers []layer
	links  []symlink // that lead to the layers
	home   string

	receivesMounts bool // later mounts of the host would appear under a granted path; set by arguments
}

func systemPaths() []string {
	return []string{
		"/usr", "/etc", "/opt", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store",
		"/sys/devices/system/cpu",
		"/etc/resolv.conf", // often a link into /run
	}
}

func workspaceDirs() []string { return []string{"/user", "/orgs", "/host"} }

func inWorkspace(p string) bool { return withinAny(p, workspaceDirs()) }

// ours reports whether the sandbox has something of its own at p, which no host path may replace.
func ours(p string) bool { return inWorkspace(p) || withinAny(p, []string{"/proc", "/dev", innerDir}) }

func within(p, dir string) bool {
	rest, ok := strings.CutPrefix(p, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

func withinAny(p string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return within(p, dir) })
}

func newTree(readOnlyPaths, writablePaths []string) (tree, error) {
	t := tree{layers: []layer{{path: "/tmp"}, {path: "/var/tmp"}}}
	for _, p := range systemPaths() {
		real, links, err := resolve(p)
		if err != nil {
			continue // not on this system
		}
		if t.links = append(t.links, links...); !t.shows(real) {
			t.layers = append(t.layers, layer{path: real, access: readOnly})
		}
	}
	// The home keeps its name, so that --ro ~/.gitconfig lands where programs look for it.
	var err error
	if t.home, _, err = resolve(os.Getenv("HOME")); err != nil || t.home == "/" || ours(t.home) || t.shows(t.home) {
		t.home = spareHome
	}
	t.layers = append(t.layers, layer{path: t.home})

	for _, p := range readOnlyPaths {
		if err := t.grant("--ro", p, readOnly); err != nil {
			return tree{}, err
		}
	}
	for _, p := range writablePaths {
		if err := t.grant("--rw", p, writable); err != nil {
			return tree{}, err
		}
	}
	return t, nil
}

// grant shows a host path that an option names.
func (t *tree) grant(option, given string, a access) error {
	if given == "" {
		return fault.New(fault.Invalid, "%s needs a path", option)
	}
	abs, err := filepath.Abs(given)
	if err != nil {
		return err
	}
	real, links, err := resolve(abs)
	switch {
	case ours(abs) || ours(real):
		return fault.At(fault.Invalid, abs, "%s cannot show it: the sandbox has its own /user, /orgs, /host, /proc and /dev", option)
	case err != nil:
		return fault.At(fault.Invalid, abs, "%s cannot show it: %w", option, cmp.Or(errors.Unwrap(err), err))
	case real == "/":
		return t.grantRoot(a)
	}
	t.add(layer{real, a, true}, links)
	return nil
}

// grantRoot shows the root entry by entry, since the sandbox's root holds more than the host's.
func (t *tree) grantRoot(a access) error {
	entries, err := os.ReadDir("/")
	for _, entry := range entries {
		if real, links, err := resolve("/" + entry.Name()); err == nil && !ours(real) && real != "/" && real != "/tmp" {
			t.add(layer{real, a, true}, links)
		}
	}
	return err
}

// add puts an option's layer in place of a default one.
func (t *tree) add(l layer, links []symlink) {
	t.layers = slices.DeleteFunc(t.layers, func(old layer) bool { return old.path == l.path && (!old.granted || old == l) })
	t.layers, t.links = append(t.layers, l), append(t.links, links...)
}

func stacking(a, b layer) int {
	return cmp.Or(strings.Compare(a.path, b.path), cmp.Compare(a.access, b.access))
}

// top returns the layer in which the sandbox finds p. Where there is none, it is private.
func (t *tree) top(p string) (top layer) {
	for _, l := range t.layers {
		if within(p, l.path) && stacking(l, top) > 0 {
			top = l
		}
	}
	return top
}

// shows reports whether the sandbox has the host's p.
func (t *tree) shows(p string) bool { return t.top(p).access != private }

// arguments returns bubblewrap's options for the whole tree.
func (t *tree) arguments(session Session, self string) ([]string, error) {
	covers, err := t.conceal(session.Hide)
	if err != nil {
		return nil, err
	}
	args := []string{"--proc", "/proc", "--dev", "/dev"}
	slices.SortFunc(t.layers, stacking) // parents first
	for _, l := range t.layers {
		switch l.access {
		case private:
			args = append(args, "--tmpfs", l.path)
		case writable:
			args = append(args, "--bind", l.path, l.path)
		case readOnly:
			args = append(args, "--ro-bind", l.path, l.path)
		}
	}
	made := map[string]bool{}
	for _, link := range t.links {
		if !made[link.path] && !t.shows(link.path) && !ours(link.path) {
			args, made[link.path] = append(args, "--symlink", link.target, link.path), true
		}
	}
	return slices.Concat(args, covers, []string{
		"--bind", session.Mount + "/user", "/user",
		"--bind-try", session.Mount + "/orgs", "/orgs",
		"--ro-bind-try", session.Mount + "/host", "/host",
		"--ro-bind", self, innerProgram,
		"--ro-bind-try", session.Socket, innerSocket,
		"--remount-ro", "/",
	}), nil
}

// resolve is filepath.EvalSymlinks for an absolute path, and also returns the links on the way.
func resolve(p string) (real string, links []symlink, err error) {
	const maxLinks = 40 // as in the kernel
	if !filepath.IsAbs(p) {
		return "", nil, fs.ErrNotExist
	}
	real = "/"
	for rest := p; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		next := filepath.Join(real, name)
		switch target, err := os.Readlink(next); {
		case errors.Is(err, syscall.EINVAL): // it exists, and is no link
			real = next
		case err != nil:
			return "", nil, err
		case len(links) == maxLinks:
			return "", nil, syscall.ELOOP
		default:
			if links, rest = append(links, symlink{next, target}), target+"/"+rest; filepath.IsAbs(target) {
				real = "/"
			}
		}
	}
	return real, links, nil
}
