package main

import (
	"os"
	"slices"
	"strings"
	"time"
)

var eight = []string{
	"mount/untar", "mount/git-commit", "mount/sed", "mount/cp", "mount/rm", "mount/find", "mount/grep", "mount/git-status",
}

// grepFor is found in few files, so that grep has to read nearly all.
const grepFor = "ErrUnexpectedEOF"

func grep(p place, dir string) int { return lines(p.run("grep", "-r", grepFor, dir)) }

func (b *bench) grepMatches() int { return grep(b.at(b.goSource()), ".") }

func (b *bench) smallFiles() {
	cold := b.wants("mount/cold-grep", "mount/cold-git-status")
	if !cold && !b.wants(eight...) {
		return
	}
	tree, matches := b.tree(), b.grepMatches()
	b.onEachVolume(func(v *volume) {
		find := func() { expect(lines(v.run("find", tree.top)) == tree.entries, "find missed entries") }
		search := func() { expect(grep(v.place, tree.top) == matches, "grep missed lines") }
		status := func() { expect(v.run("git", "status", "--porcelain") == "", "git status is not clean") }

		b.timeOn(v, "mount/untar", func() { tree.untar(v.place) })
		tree.verify(v.place)
		b.warm(v, "mount/find", find)
		b.warm(v, "mount/grep", search)
		if b.wants("mount/git-commit", "mount/git-status", "mount/cold-git-status") {
			v.run("git", "init", "-q")
			b.timeOn(v, "mount/git-commit", v.gitCommit)
			status()
			b.warm(v, "mount/git-status", status)
		}
		if b.wants("mount/cp", "mount/rm") {
			b.timeOn(v, "mount/cp", func() { v.run("cp", "-r", tree.top, "copy") })
			v.run("diff", "-r", b.goSource(), "copy")
			b.timeOn(v, "mount/rm", func() { v.run("rm", "-rf", "copy") })
			_, err := os.Lstat(v.path("copy"))
			expect(os.IsNotExist(err), "rm -rf left the tree")
		}
		if b.wants("mount/sed") {
			files := spread(tree.files, 500)
			b.timeOn(v, "mount/sed", func() { v.run("sed", append([]string{"-i", "s/^package /package  /"}, files...)...) })
			edited := lines(v.run("grep", append([]string{"-l", "^package  "}, files...)...))
			expect(edited == len(files), "sed edited %d files", edited)
		}
		if !cold {
			return
		}
		if b.wants("mount/cold-git-status") {
			// git reads again every file that is not a second older than its index.
			time.Sleep(time.Second)
			v.run("git", "commit", "-qam", "sed", "--allow-empty")
		}
		v.keep()
		b.cold(v, "mount/cold-grep", search)
		b.cold(v, "mount/cold-git-status", status)
	})
}

// spread picks n ordinary Go files from all over a tree.
func spread(files []string, n int) (picked []string) {
	files = slices.DeleteFunc(slices.Clone(files), func(name string) bool {
		return !strings.HasSuffix(name, ".go") || strings.Contains(name, "testdata")
	})
	for i := range n {
		picked = append(picked, files[i*len(files)/n])
	}
	return picked
}

// warm times work that is short enough to repeat, after doing it once.
func (b *bench) warm(v *volume, row string, work func()) {
	if b.wants(row) {
		work()
		for range 3 {
			b.timeOn(v, row, work)
		}
	}
}

func (b *bench) cold(v *volume, row string, work func()) {
	if b.wants(row) {
		v.anew()
		b.timeOn(v, row, work)
	}
}

func (b *bench) streams() {
	if b.wants("mount/small-writes") {
		source := b.tempDir().path("source")
		writeNoise(source, 5<<20)
		check(os.Truncate(source, 50_000*100))
		b.onEachVolume(func(v *volume) {
			b.timeOn(v, "mount/small-writes", func() { v.run("dd", "if="+source, "of=file", "bs=100") })
			v.run("cmp", source, "file")
		})
	}
	if b.wants("mount/large-write", "mount/large-read") {
		source := b.tempDir().path("source")
		sum := writeNoise(source, 512<<20)
		b.onEachVolume(func(v *volume) {
			warmMemory()
			b.timeOn(v, "mount/large-write", func() { v.run("dd", "if="+source, "of=file", "bs=1M", "conv=fsync") })
			v.keep()
			warmMemory()
			b.cold(v, "mount/large-read", func() { v.run("dd", "if=file", "of=/dev/null", "bs=1M") })
			expect(checksum(v.path("file")) == sum, "the large file differs")
		})
	}
}

func (b *bench) contention() {
	if b.wants("mount/two-untars") {
		tree, dirs := b.tree(), []string{"a", "b"}
		b.onEachVolume(func(v *volume) {
			v.run("mkdir", dirs...)
			b.timeOn(v, "mount/two-untars", func() { together(len(dirs), func(i int) { tree.untar(v.in(dirs[i])) }) })
			together(len(dirs), func(i int) { tree.verify(v.in(dirs[i])) })
		})
	}
	if b.wants("mount/untar-under-load") {
		tree := b.tree()
		b.onEachVolume(func(v *volume) {
			b.scope(func() {
				for range 2 {
					hog := b.at("/").command("sh", "-c", "while :; do :; done")
					check(hog.Start())
					b.later(func() { _, _ = hog.Process.Kill(), hog.Wait() })
				}
				b.timeOn(v, "mount/untar-under-load", func() { tree.untar(v.place) })
			})
			tree.verify(v.place)
		})
	}
}
