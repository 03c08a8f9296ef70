package history

import (
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"syscall"

	"vendofs/content"
	"vendofs/fault"
)

// Directory is the Tree of a plain directory, opened for one request. It is not safe for
// concurrent use. All that it has read stays pinned until Close.
type Directory struct {
	named, resolved string // the root as it was given, and with no symlink in it
	root            *os.Root
	store           *content.Store
	batch           *content.Batch
	allow           func(string) error

	parents  map[string]string // resolved so far
	captured map[string]State
}

// OpenDirectory opens the directory at an absolute path. If allow is not nil, it is asked about
// every absolute path, with the symlinks above it resolved, before that is touched.
func OpenDirectory(root string, store *content.Store, allow func(path string) error) (d *Directory, err error) {
	if !path.IsAbs(root) {
		return nil, fault.New(fault.Invalid, "the root of a history must be an absolute path, not %q", root)
	}
	if allow == nil {
		allow = func(string) error { return nil }
	}
	d = &Directory{named: path.Clean(root), store: store, allow: allow, parents: map[string]string{}}
	if d.resolved, err = d.resolve(root); err == nil {
		d.root, err = openRoot(d.resolved)
	}
	if missing(err) {
		return nil, fault.At(fault.NotFound, root, "there is no such directory")
	} else if err != nil {
		return nil, err
	}
	d.batch = store.Begin()
	return d, nil
}

// Close ends the use of the directory.
func (d *Directory) Close() error {
	d.batch.Release()
	return d.root.Close()
}

// digest is Batch.Put, or content.Sum where the bytes are not wanted.
type digest func(io.Reader) (content.Ref, error)

func errSpecial() error {
	return fault.New(fault.Invalid, "only files, directories and symlinks can be tracked")
}

func modeOf(info fs.FileInfo) uint16 { return uint16(info.Sys().(*syscall.Stat_t).Mode & 0o7777) }

func (d *Directory) read(name string, digest digest) (State, error) {
	l, err := d.locate(name)
	if err != nil {
		return State{}, fault.WithPath(name, err)
	}
	defer l.close()
	s, err := l.read(digest)
	return s, fault.WithPath(name, err)
}

func (l location) read(digest digest) (s State, err error) {
	if s.Origin = l.origin; l.root == nil {
		return s, nil
	}
	info, err := l.root.Lstat(l.name)
	switch {
	case missing(err):
		return s, nil
	case err != nil:
		return s, err
	case info.IsDir():
		s.Kind, s.Mode = Dir, modeOf(info)
		return s, nil
	case info.Mode().Type() == fs.ModeSymlink:
		s.Kind, s.Mode = Symlink, 0o777
		s.Target, err = l.root.Readlink(l.name)
		return s, err
	case !info.Mode().IsRegular():
		return s, errSpecial()
	case info.Size() > content.MaxSize:
		return s, fault.New(fault.TooLarge, "the file is over the limit of 1 TiB")
	}
	f, err := l.root.OpenFile(l.name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // it may be a FIFO by now
	if err != nil {
		return s, err
	}
	defer f.Close()
	if info, err = f.Stat(); err != nil {
		return s, err
	} else if !info.Mode().IsRegular() {
		return s, errSpecial()
	}
	s.Kind, s.Mode = File, modeOf(info)
	s.Content, err = digest(f)
	return s, err
}

// Capture reads and stores every tracked path.
func (d *Directory) Capture(tracked Tracked) ([]Observation, error) {
	clear(d.parents)
	d.captured = map[string]State{}
	var observations []Observation
	leaves := map[string]bool{} // nothing is looked for through a tracked path that is no directory
	for _, name := range slices.Sorted(tracked.Paths) {
		o := Observation{Path: name}
		if !within(name, leaves) {
			o.Now, o.Err = d.read(name, d.batch.Put)
		}
		if o.Err == nil && o.Now.Kind != Dir {
			leaves[name] = true
		}
		d.captured[name], observations = o.Now, append(observations, o)
	}
	return observations, d.batch.Sync()
}

// Captured has nothing to note: a plain directory is read anew each time.
func (d *Directory) Captured() error { return nil }

// expand returns the names of paths, and of all that is in those that are directories, but for
// FIFOs, sockets and devices.
func (d *Directory) expand(paths []string) ([]string, error) {
	clear(d.parents)
	names := map[string]bool{}
	for _, p := range paths {
		name, err := d.Name(p)
		if err == nil {
			err = d.walk(name, names)
		}
		if err != nil {
			return nil, err
		}
	}
	delete(names, ".")
	return slices.Sorted(maps.Keys(names)), nil
}

func (d *Directory) walk(name string, names map[string]bool) error {
	names[name] = true
	children, err := d.children(name)
	if err != nil {
		return fault.WithPath(name, err)
	}
	for _, child := range children {
		if p := path.Join(name, child.Name()); child.IsDir() {
			if err := d.walk(p, names); err != nil {
				return err
			}
		} else if child.Type()&^fs.ModeSymlink == 0 {
			names[p] = true
		}
	}
	return nil
}

// children lists a directory, and gives nothing for any other path.
func (d *Directory) children(name string) ([]fs.DirEntry, error) {
	l := location{root: d.root, name: name}
	if name != "." {
		var err error
		if l, err = d.locate(name); err != nil {
			return nil, err
		}
		defer l.close()
	}
	if l.root == nil {
		return nil, fault.New(fault.NotFound, "it lies outside the root, in a directory that does not exist")
	}
	if info, err := l.root.Lstat(l.name); err != nil || !info.IsDir() {
		return nil, nil // reading the path reports it
	}
	if path.IsAbs(name) {
		return nil, fault.New(fault.Invalid, "outside the root, name files one by one, not their directory")
	}
	return l.list()
}

func (l location) list() ([]fs.DirEntry, error) {
	f, err := l.root.OpenFile(l.name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	return f.ReadDir(-1)
}
