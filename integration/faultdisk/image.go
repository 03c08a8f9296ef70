package faultdisk

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
)

// Survival says which unsynced changes outlive a power cut. Each function picks one of n states,
// oldest first: of a directory, or of a file's length or one of its sectors.
type Survival struct {
	Name        string
	names, data func(n int) int
}

func oldest(int) int   { return 0 }
func newest(n int) int { return n - 1 }

// Nothing drops all that was not synced.
func Nothing() Survival { return Survival{"nothing unsynced", oldest, oldest} }

// Everything keeps all that is on its way to the disk.
func Everything() Survival { return Survival{"everything", newest, newest} }

// Names keeps every change to a directory, and no unsynced bytes.
func Names() Survival { return Survival{"names but no data", newest, oldest} }

// Some keeps changes at random.
func Some(seed uint64) Survival {
	pick := rand.New(rand.NewPCG(seed, 0)).IntN
	return Survival{fmt.Sprintf("some changes (seed %d)", seed), pick, pick}
}

// Image is the files and directories of a disk, by path. The zero value is an empty disk.
type Image struct{ entries map[string]entry }

type entry struct {
	mode uint32
	bytes
}

func (d *Disk) cut(s Survival) Image {
	image := Image{map[string]entry{}}
	image.add(d.root, "", s)
	return image
}

func (image Image) add(dir *inode, path string, s Survival) {
	names := dir.listings[s.names(len(dir.listings))]
	for _, name := range slices.Sorted(maps.Keys(names)) {
		n, path := names[name], filepath.Join(path, name)
		switch n.mode & syscall.S_IFMT {
		case syscall.S_IFDIR:
			image.entries[path] = entry{mode: n.mode}
			image.add(n, path, s)
		case syscall.S_IFREG:
			image.entries[path] = entry{n.mode, n.survivor(s)}
		}
	}
}

func (n *inode) survivor(s Survival) bytes {
	left := n.durable.clone()
	if s.data(2) == 1 {
		left.size = n.now.size
	}
	for _, index := range slices.Sorted(maps.Keys(n.dirty)) {
		if s.data(2) == 1 {
			left.set(index, n.now.sectors[index])
		}
	}
	maps.DeleteFunc(left.sectors, func(index int64, _ string) bool { return index*sectorSize >= left.size })
	return left
}

// paths puts each directory before what it holds.
func (image Image) paths() []string { return slices.Sorted(maps.Keys(image.entries)) }

func (d *Disk) load(image Image) (root *inode) {
	inodes := map[string]*inode{".": d.newInode(syscall.S_IFDIR | 0o700)}
	for _, path := range image.paths() {
		e := image.entries[path]
		n := d.newInode(e.mode)
		if e.sectors != nil {
			n.now, n.durable = e.clone(), e.clone()
		}
		inodes[path], inodes[filepath.Dir(path)].names()[filepath.Base(path)] = n, n
	}
	return inodes["."]
}

// Without returns the image less the files that drop picks.
func (image Image) Without(drop func(path string) bool) Image {
	entries := maps.Clone(image.entries)
	maps.DeleteFunc(entries, func(path string, _ entry) bool { return drop(path) })
	return Image{entries}
}

// Sum is the same for images that hold the same.
func (image Image) Sum() (sum [sha256.Size]byte) {
	h := sha256.New()
	for _, path := range image.paths() {
		e := image.entries[path]
		fmt.Fprintln(h, path, e.mode, e.size)
		for _, index := range slices.Sorted(maps.Keys(e.sectors)) {
			fmt.Fprintln(h, index, e.sectors[index])
		}
	}
	h.Sum(sum[:0])
	return sum
}

// Unpack writes the image into an empty directory.
func (image Image) Unpack(dir string) (err error) {
	for _, path := range image.paths() {
		e, to := image.entries[path], filepath.Join(dir, path)
		if perm := os.FileMode(e.mode).Perm(); e.mode&syscall.S_IFMT == syscall.S_IFDIR {
			err = errors.Join(err, os.Mkdir(to, perm))
		} else {
			err = errors.Join(err, os.WriteFile(to, e.read(make([]byte, e.size), 0), perm))
		}
	}
	return err
}
