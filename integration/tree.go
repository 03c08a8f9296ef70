package integration

import (
	"crypto/sha256"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// Tree describes everything below a directory, by relative path. Times and owners are left out.
type Tree map[string]Node

// Node is one entry of a Tree.
type Node struct {
	Mode   fs.FileMode // kind and permission bits
	Size   int64       // of a file
	Sum    [sha256.Size]byte
	Target string
}

func (n Node) String() string {
	switch {
	case n.Mode.IsRegular():
		return fmt.Sprintf("%v, %d bytes, sha256 %x", n.Mode, n.Size, n.Sum[:6])
	case n.Target != "":
		return fmt.Sprintf("link to %q", n.Target)
	}
	return n.Mode.String()
}

// ReadTree reads the tree below dir, without the relative paths in skip. It leaves out "scratch"
// too, so that a mount's user directory compares with a plain one.
func ReadTree(t testing.TB, dir string, skip ...string) Tree {
	t.Helper()
	tree, err := scanTree(dir, skip...)
	if err != nil {
		t.Fatal(err)
	}
	return tree
}

func scanTree(dir string, skip ...string) (Tree, error) {
	tree := Tree{}
	dir = filepath.Clean(dir)
	return tree, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == dir {
			return err
		}
		name, err := filepath.Rel(dir, path)
		if err != nil {
			return err
		}
		if name != "scratch" && !slices.Contains(skip, name) {
			tree[name], err = scanNode(path)
		} else if entry.IsDir() {
			return fs.SkipDir
		}
		return err
	})
}

func scanNode(path string) (Node, error) {
	info, err := os.Lstat(path)
	if err != nil {
		return Node{}, err
	}
	node := Node{Mode: info.Mode()}
	if node.Mode.Type() == fs.ModeSymlink {
		node.Target, err = os.Readlink(path)
	}
	if !node.Mode.IsRegular() {
		return node, err
	}
	file, err := os.Open(path)
	if err != nil {
		return node, err
	}
	defer file.Close()
	sum := sha256.New()
	if node.Size, err = io.Copy(sum, file); err == nil && node.Size != info.Size() {
		err = fmt.Errorf("%s: stat gives %d bytes, and read gives %d", path, info.Size(), node.Size)
	}
	sum.Sum(node.Sum[:0])
	return node, err
}

// Diff lists the first ways in which got differs from the tree. It is empty if they are the same.
func (want Tree) Diff(got Tree) string {
	var lines []string
	all := Tree{}
	maps.Copy(all, want)
	maps.Copy(all, got)
	for _, path := range slices.Sorted(maps.Keys(all)) {
		a, wanted := want[path]
		b, found := got[path]
		switch {
		case !found:
			lines = append(lines, fmt.Sprintf("%q is missing: want %v", path, a))
		case !wanted:
			lines = append(lines, fmt.Sprintf("%q should not be there: got %v", path, b))
		case a != b:
			lines = append(lines, fmt.Sprintf("%q: want %v; got %v", path, a, b))
		}
	}
	const most = 20
	if len(lines) > most {
		lines = append(lines[:most], fmt.Sprintf("and %d more", len(lines)-most))
	}
	return strings.Join(lines, "\n")
}

// SameTree fails the test unless two directories hold the same kinds, modes, bytes and link targets.
func SameTree(t testing.TB, want, got string, skip ...string) {
	t.Helper()
	if diff := ReadTree(t, want, skip...).Diff(ReadTree(t, got, skip...)); diff != "" {
		t.Fatalf("%s differs from %s:\n%s", got, want, diff)
	}
}
