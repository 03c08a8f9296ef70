package main

import (
	"archive/tar"
	"bufio"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// input is a tree, kept as an archive with one top directory.
type input struct {
	archive string
	top     string
	entries int
	files   []string
}

func (in input) untar(p place) { p.run("tar", "-xf", in.archive) }

// verify compares bytes, sizes, modes and times, and counts the entries.
func (in input) verify(p place) {
	p.run("tar", "-df", in.archive)
	found := lines(p.run("find", in.top))
	expect(found == in.entries, "%s holds %d entries, want %d", p.path(in.top), found, in.entries)
}

// archiver adds entries below an input's top directory.
type archiver struct {
	input
	out *tar.Writer
}

func (a *archiver) add(name string, h tar.Header, data []byte) {
	h.Name, h.Size, h.Format = filepath.Join(a.top, name), int64(len(data)), tar.FormatGNU
	h.Uid, h.Gid, h.ModTime = os.Getuid(), os.Getgid(), time.Unix(1_700_000_000, 0)
	check(a.out.WriteHeader(&h))
	value(a.out.Write(data))
	a.entries++
	if h.Typeflag == tar.TypeReg {
		a.files = append(a.files, h.Name)
	}
}

func (a *archiver) dir(name string) { a.add(name, tar.Header{Typeflag: tar.TypeDir, Mode: 0o755}, nil) }

func (a *archiver) file(name string, data []byte) {
	a.add(name, tar.Header{Typeflag: tar.TypeReg, Mode: 0o644}, data)
}

// copy adds the directories and files below root, each file with suffix after its bytes.
func (a *archiver) copy(root, suffix string) {
	tree := os.DirFS(root)
	check(fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		check(err)
		if entry.Type().IsRegular() {
			a.file(name, append(value(fs.ReadFile(tree, name)), suffix...))
		} else if entry.IsDir() && name != "." {
			a.dir(name)
		}
		return nil
	}))
}

// input builds an input the first time that it is asked for.
func (b *bench) input(top string, fill func(*archiver)) input {
	if in, built := b.inputs[top]; built {
		return in
	}
	file := value(os.Create(filepath.Join(b.dir, top+".tar")))
	defer file.Close()
	buffer := bufio.NewWriterSize(file, 1<<20)
	a := &archiver{input: input{archive: file.Name(), top: top}, out: tar.NewWriter(buffer)}
	a.dir(".")
	fill(a)
	check(a.out.Close())
	check(buffer.Flush())
	b.inputs[top] = a.input
	return a.input
}

func (b *bench) goSource() string {
	return filepath.Join(strings.TrimSpace(b.at(".").run("go", "env", "GOROOT")), "src")
}

// tree is the main input: the source of the installed Go toolchain.
func (b *bench) tree() input { return b.input("src", func(a *archiver) { a.copy(b.goSource(), "") }) }

// tenTrees share no bytes, so that storing content once does not flatter the result.
func (b *bench) tenTrees() []input {
	trees := []input{b.tree()}
	for i := 1; i < 10; i++ {
		trees = append(trees, b.input(fmt.Sprint("src", i), func(a *archiver) { a.copy(b.goSource(), fmt.Sprintln("//", i)) }))
	}
	return trees
}

func (b *bench) flat(files int) input {
	return b.input(fmt.Sprint("flat", files), func(a *archiver) {
		for i := range files {
			// Not in order of name, which would suit a sorted index.
			a.file(fmt.Sprintf("%08x.txt", uint32(i)*2654435761), fmt.Appendln(nil, "file", i))
		}
	})
}

func (b *bench) deep() input {
	return b.input("deep", func(a *archiver) {
		for depth := 1; depth <= 1000; depth++ {
			dir := strings.Repeat("d/", depth)
			a.dir(dir)
			a.file(dir+"f", fmt.Appendln(nil, "depth", depth))
		}
	})
}

// nodeModules is the installed npm with its dependencies: a real tree that needs no network.
func (b *bench) nodeModules() input {
	return b.input("node_modules", func(a *archiver) {
		script := strings.TrimSpace(b.at(".").run("sh", "-c", `realpath "$(command -v npm)"`))
		a.copy(filepath.Dir(filepath.Dir(script)), "")
	})
}

func (b *bench) database() input {
	return b.input("sqlite", func(a *archiver) {
		dir := b.tempDir()
		dir.run("sqlite3", "db", "create table t as select value as id, randomblob(1000) as data from generate_series(1, 250000)")
		a.copy(dir.dir, "")
	})
}

// writeNoise writes a file of which no two pages are alike, and returns its checksum.
func writeNoise(path string, size int64) uint32 {
	file := value(os.Create(path))
	defer file.Close()
	block, sum := make([]byte, 1<<20), crc32.NewIEEE()
	value(rand.NewChaCha8([32]byte{}).Read(block))
	for at := int64(0); at < size; at += int64(len(block)) {
		for page := 0; page < len(block); page += 4096 {
			binary.LittleEndian.PutUint64(block[page:], uint64(at)+uint64(page))
		}
		value(io.MultiWriter(file, sum).Write(block))
	}
	return sum.Sum32()
}

func checksum(path string) uint32 {
	file := value(os.Open(path))
	defer file.Close()
	sum := crc32.NewIEEE()
	value(io.Copy(sum, file))
	return sum.Sum32()
}
