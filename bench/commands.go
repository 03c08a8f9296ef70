package main

import (
	"fmt"
	"slices"
	"strings"

	"vendofs/control"
)

// The one-file commands are measured on the small store beside git, and on larger stores beside
// the small one. Their rows are a prefix and the command's name.
const (
	besideGit  = "commands/"
	tenfold    = "growth/ten-trees-"
	longPast   = "growth/many-commits-"
	stagedTree = "growth/staged-tree-checkpoint"

	quickRepeats = 7 // in each run, of a command that takes milliseconds
	editedFile   = "src/fmt/print.go"
)

var oneFile = []string{"commit", "checkpoint", "status", "rewind", "mount", "fork"}

func prefixed(prefix string, names []string) (ids []string) {
	for _, name := range names {
		ids = append(ids, prefix+name)
	}
	return ids
}

func (b *bench) wholeCommit() {
	const row = "commands/whole-tree"
	if !b.wants(row) {
		return
	}
	tree := b.tree()
	b.repeat(func() {
		s := b.newDaemon().mount()
		tree.untar(s.place)
		b.timeCommit(row, ours, s, tree.entries)
		s.daemon.verify(tree)

		repo := b.tempDir()
		tree.untar(repo)
		repo.run("git", "init", "-q")
		b.time(row, git, server{}, repo.gitCommit)
		expect(repo.run("git", "status", "--porcelain") == "", "git left changes")
	})
}

// committed returns a session of a new daemon that has committed the trees.
func (b *bench) committed(trees ...input) session {
	s := b.newDaemon().mount()
	s.load(trees...)
	return s
}

func (s session) load(trees ...input) {
	entries := 0
	for _, tree := range trees {
		tree.untar(s.place)
		entries += tree.entries
	}
	s.commit(entries)
}

func (b *bench) oneFileCommands() {
	large := map[string]session{}
	if b.wants(prefixed(tenfold, oneFile)...) || b.wants(tenTreeRows...) {
		large[tenfold] = b.growTenTrees()
	}
	if !b.wants(slices.Concat(prefixed(besideGit, oneFile), prefixed(tenfold, oneFile), prefixed(longPast, oneFile), []string{stagedTree})...) {
		return
	}
	small := b.committed(b.tree())
	if b.wants(prefixed(longPast, oneFile)...) {
		large[longPast] = b.afterManyCommits()
	}
	repo := b.tempDir()
	if b.wants(prefixed(besideGit, oneFile)...) {
		b.tree().untar(repo)
		repo.run("git", "init", "-q")
		repo.gitCommit()
	}

	for _, name := range oneFile {
		for range b.runs {
			if row := besideGit + name; b.wants(row) {
				for range quickRepeats {
					b.record(row, ours, b.oneFileCommand(small, name))
				}
				b.gitCommand(repo, name)
			}
			for prefix, s := range large {
				b.compareCommand(prefix+name, name, s, small)
			}
		}
	}
	if b.wants(stagedTree) {
		staged := b.newDaemon().mount()
		b.tree().untar(staged.place)
		staged.vendofs("checkpoint")
		small.daemon.vendofs("unmount", small.name)
		clean := small.daemon.mount()
		for range b.runs {
			b.compareCommand(stagedTree, "checkpoint", staged, clean)
		}
	}
}

func (b *bench) compareCommand(row, name string, large, small session) {
	for i := 0; i < quickRepeats && b.wants(row); i++ {
		b.record(row, ours, b.oneFileCommand(large, name))
		b.record(row, baseline, b.oneFileCommand(small, name))
	}
}

// afterManyCommits makes its commits all over the tree, and one in ten to the file that is measured.
func (b *bench) afterManyCommits() session {
	s, files := b.committed(b.tree()), b.tree().files
	for i := range 10_000 {
		name := files[i%len(files)]
		if i%10 == 0 {
			name = editedFile
		}
		edit(s.place, name)
		result := value(control.Commit.Call(b.ctx, s.client(), control.CommitRequest{}))
		expect(len(result.Changed) == 1, "commit %d changed %d paths", i, len(result.Changed))
	}
	return s
}

// edit adds a line to a file, and returns the file's text before and after.
func edit(p place, name string) (before, after string) {
	before = p.read(name)
	after = fmt.Sprintf("%s// %d\n", before, len(before))
	p.write(name, after)
	return before, after
}

// oneFileCommand changes one file, and measures one command.
func (b *bench) oneFileCommand(s session, name string) (measured sample) {
	d, output := s.daemon, ""
	run := func(p place, args ...string) {
		measured = b.measure(d.server, func() { output = p.run(d.binary, args...) })
	}
	checkpoint := func() string { return decode[control.CheckpointInfo](s.vendofs("checkpoint", "--json")).ID }
	switch name {
	case "commit":
		_, text := edit(s.place, editedFile)
		run(s.place, "commit", "-m", "bench")
		expect(s.vendofs("show", editedFile) == text, "the commit is not there")
	case "checkpoint":
		_, text := edit(s.place, editedFile)
		run(s.place, "checkpoint", "--json")
		s.write(editedFile, "")
		s.vendofs("rewind", decode[control.CheckpointInfo](output).ID)
		expect(s.read(editedFile) == text, "the checkpoint does not hold the change")
	case "status":
		edit(s.place, editedFile)
		run(s.place, "status")
		expect(strings.Contains(output, editedFile), "status missed the change")
	case "rewind":
		id := checkpoint()
		text, _ := edit(s.place, editedFile)
		run(s.place, "rewind", id)
		expect(s.read(editedFile) == text, "rewind left the change")
	case "mount":
		other := d.next()
		run(d.place, "mount", other.name, "-s", other.name)
		expect(other.read(editedFile) == s.vendofs("show", editedFile), "the new session differs")
		other.close()
	case "fork":
		_, text := edit(s.place, editedFile)
		other := d.next()
		run(s.place, "fork", other.name, "--mount", d.path(other.name))
		expect(other.read(editedFile) == text, "the fork differs")
		other.close()
	}
	return measured
}

// gitCommand measures what git users run in place of a one-file command.
func (b *bench) gitCommand(repo place, name string) {
	timed := func(work func()) { b.time(besideGit+name, git, server{}, work) }
	if name == "mount" || name == "fork" {
		b.scope(func() {
			other := b.tempDir()
			timed(func() { repo.run("git", "worktree", "add", "-q", "--detach", other.dir) })
			expect(other.read(editedFile) == repo.read(editedFile), "the worktree differs")
		})
		return
	}
	for range quickRepeats {
		before, after := edit(repo, editedFile)
		switch name {
		case "commit", "checkpoint":
			timed(repo.gitCommit)
			expect(repo.run("git", "show", "HEAD:"+editedFile) == after, "git's commit is not there")
		case "status":
			timed(func() { expect(strings.Contains(repo.run("git", "status"), editedFile), "git missed the change") })
			repo.run("git", "reset", "-q", "--hard")
		case "rewind":
			timed(func() { repo.run("git", "reset", "-q", "--hard") })
			expect(repo.read(editedFile) == before, "git left the change")
		}
	}
}
