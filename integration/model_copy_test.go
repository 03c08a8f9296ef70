package integration

import (
	"fmt"
	"hash/crc32"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// modelAreas are the writable mounts. The plain directory has the same layout as a session.
var modelAreas = []string{"user", "orgs/acme", "orgs/beta"}

// modelCopy is a copy of all that is in the areas, by path from the root.
type modelCopy map[string]modelEntry

type modelEntry struct {
	mode uint32 // kind and permission bits
	data string // bytes, or a link's target
}

func (e modelEntry) kind() uint32 { return e.mode & unix.S_IFMT }

func (e modelEntry) String() string {
	if e.mode == 0 {
		return "nothing"
	}
	return fmt.Sprintf("mode %o with %s", e.mode, modelDigest([]byte(e.data)))
}

func modelDigest(data []byte) string {
	return fmt.Sprintf("%d bytes (%08x)", len(data), crc32.ChecksumIEEE(data))
}

func modelWithin(path string, dirs ...string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return strings.HasPrefix(path+"/", dir+"/") })
}

// modelStored reports whether a path is in one of some areas, and not in its scratch.
func modelStored(path string, areas []string) bool {
	return slices.ContainsFunc(areas, func(area string) bool {
		return modelWithin(path, area) && !modelWithin(path, area+"/scratch")
	})
}

// emptyModelCopy is what a new session has in a new store.
func emptyModelCopy() modelCopy {
	empty := modelCopy{}
	for _, area := range modelAreas {
		empty[area+"/scratch"] = modelEntry{mode: unix.S_IFDIR | 0o755}
	}
	return empty
}

func readModelCopy(root string) (modelCopy, error) {
	all := modelCopy{}
	visit := func(path string, _ fs.DirEntry, err error) error {
		if name := path[len(root)+1:]; err == nil && !slices.Contains(modelAreas, name) {
			all[name], err = readModelEntry(path)
		}
		return err
	}
	for _, area := range modelAreas {
		if err := filepath.WalkDir(filepath.Join(root, area), visit); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func readModelEntry(path string) (e modelEntry, err error) {
	var st unix.Stat_t
	if err := unix.Lstat(path, &st); err != nil {
		return e, fmt.Errorf("%q is listed, and stat gives: %w", path, err)
	}
	switch e.mode = st.Mode; e.kind() {
	case unix.S_IFLNK:
		e.data, err = os.Readlink(path)
	case unix.S_IFREG:
		var data []byte
		data, err = os.ReadFile(path)
		e.data = string(data)
	}
	return e, err
}

// with returns the copy with what another has in some areas, scratch aside.
func (c modelCopy) with(other modelCopy, areas []string) modelCopy {
	mixed := maps.Clone(c)
	maps.DeleteFunc(mixed, func(path string, _ modelEntry) bool { return modelStored(path, areas) })
	for path, e := range other {
		if modelStored(path, areas) {
			mixed[path] = e
		}
	}
	return mixed
}

// differing lists the paths at which two copies differ, each directory before what it holds.
func (c modelCopy) differing(other modelCopy) (paths []string) {
	for path, e := range c {
		if other[path] != e {
			paths = append(paths, path)
		}
	}
	for path := range other {
		if _, both := c[path]; !both {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)
	return paths
}

// become changes the plain directory that c is a copy of, as the daemon changes a session: what is
// right already is not touched, and a file is replaced rather than written to.
func (c modelCopy) become(want modelCopy, root string) error {
	paths := c.differing(want)
	inPlace := map[string]bool{}
	for _, path := range paths {
		was, now := c[path], want[path]
		var st unix.Stat_t
		inPlace[path] = was.kind() == now.kind() && was.data == now.data &&
			unix.Lstat(filepath.Join(root, path), &st) == nil && (was.kind() == unix.S_IFDIR || st.Nlink == 1)
	}
	for _, path := range slices.Backward(paths) {
		if _, exists := c[path]; exists && !inPlace[path] {
			if err := os.Remove(filepath.Join(root, path)); err != nil {
				return err
			}
		}
	}
	for _, path := range paths {
		if e, exists := want[path]; exists {
			if err := e.put(filepath.Join(root, path), inPlace[path]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e modelEntry) put(path string, inPlace bool) (err error) {
	switch {
	case inPlace:
		err = unix.Utimes(path, nil)
	case e.kind() == unix.S_IFLNK:
		return os.Symlink(e.data, path)
	case e.kind() == unix.S_IFDIR:
		err = os.Mkdir(path, 0o700)
	default:
		err = os.WriteFile(path, []byte(e.data), 0o600)
	}
	if err != nil {
		return err
	}
	return unix.Chmod(path, e.mode&0o7777)
}
