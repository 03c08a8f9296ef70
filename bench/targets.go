package main

// table is a set of rows with the same sides. The first side is the one that is judged.
type table struct {
	title string
	sides []side
	rows  []row
}

type row struct {
	id, work string
	unit     unit
	targets  []target
}

// target is one of: at least so many times as fast as a side, at most so many times as slow as a
// side, or below a limit. A bound of zero only asks for the ratio.
type target struct {
	relation relation
	side     side
	bound    float64
}

type relation int

const (
	faster relation = iota
	within
	under
)

type unit int

const (
	seconds unit = iota
	size
	share // of a core
)

// meanRow is worked out from the eight small-file rows.
const meanRow = "mount/mean"

func tables() []table {
	timed := func(id, work string, targets ...target) row { return row{id, work, seconds, targets} }
	capped := func(id, work string, u unit, limit float64) row {
		return row{id, work, u, []target{{relation: under, bound: limit}}}
	}
	overPeer := func(times float64) target { return target{faster, overlay, times} }
	overGit := func(times float64) target { return target{faster, git, times} }
	ofBaseline := func(times float64) target { return target{within, baseline, times} }
	nearDisk, ofBolt := target{within, disk, 2}, target{within, bolt, 0}

	var growth []row
	for _, name := range oneFile {
		growth = append(growth, timed(tenfold+name, "`"+name+"` with ten times the tree, against one tree", ofBaseline(1.5)))
	}
	for _, name := range oneFile {
		growth = append(growth, timed(longPast+name, "`"+name+"` after 10,000 commits, against a new store", ofBaseline(1.5)))
	}
	return []table{
		{"Inside the mount", []side{ours, overlay, disk}, []row{
			timed("mount/untar", "untar", overPeer(2.5)),
			timed("mount/git-commit", "`git add -A` and commit", overPeer(2.5)),
			timed("mount/sed", "`sed -i` on 500 files", overPeer(2.5)),
			timed("mount/cp", "`cp -r`", overPeer(2.5)),
			timed("mount/rm", "`rm -rf`", overPeer(2.5)),
			timed("mount/find", "warm `find`", overPeer(1.5), nearDisk),
			timed("mount/grep", "warm `grep -r`", overPeer(1.5), nearDisk),
			timed("mount/git-status", "warm `git status`", overPeer(1.5), nearDisk),
			timed(meanRow, "geometric mean of those eight", overPeer(3), overPeer(4)),
			timed("mount/cold-grep", "first `grep -r` in a new session", overPeer(2)),
			timed("mount/cold-git-status", "first `git status` in a new session", overPeer(2)),
			timed("mount/small-writes", "50,000 writes of 100 bytes", overPeer(2)),
			timed("mount/large-write", "write 512 MiB and sync", overPeer(1.25)),
			timed("mount/large-read", "read it in a new session", overPeer(1)),
			timed("mount/two-untars", "two untars at once", overPeer(1.5)),
			timed("mount/untar-under-load", "untar beside two CPU hogs", overPeer(1)),
		}},
		{"The commands", []side{ours, git}, []row{
			timed("commands/whole-tree", "commit the whole tree; `git add -A && git commit`", overGit(3)),
			timed("commands/commit", "commit one changed file; the same", overGit(8)),
			timed("commands/checkpoint", "checkpoint one changed file; the same", overGit(8)),
			timed("commands/status", "status with one changed file; `git status`", overGit(5)),
			timed("commands/rewind", "rewind one changed file; `git reset --hard`", overGit(5)),
			timed("commands/mount", "new session, mounted; `git worktree add`", overGit(50)),
			timed("commands/fork", "fork, mounted; the same", overGit(50)),
		}},
		{"Growth", []side{ours, baseline}, append(growth,
			timed(stagedTree, "one-file checkpoint with the whole tree staged, against none", ofBaseline(1.5)),
			timed("growth/ten-trees-load", "untar and commit ten times the tree, against one", ofBaseline(12)),
			timed("growth/huge-directory", "untar and commit a directory of 200,000 entries, against 20,000", ofBaseline(12)),
			capped("growth/one-byte", "more stored after changing one byte of 2 GiB", size, 4<<20),
			capped("growth/huge-file", "anonymous memory to write and commit 4 GiB", size, 256<<20),
			capped("growth/memory-written", "anonymous memory per entry written", size, 1<<10),
			capped("growth/memory-read", "anonymous memory per entry looked up", size, 1<<10),
			capped("growth/idle-memory", "resident memory with 100 idle mounts", size, 300<<20),
			capped("growth/idle-cpu", "CPU with 100 idle mounts", share, 0.01),
			timed("growth/ledger", "start with a ledger of 1,000,000 lines, against 100,000", ofBaseline(12)),
		)},
		{"Postgres", []side{postgres, bolt}, []row{
			timed("postgres/whole-tree", "commit the whole tree", ofBolt),
			timed("postgres/commit", "commit one changed file", ofBolt),
			timed("postgres/cold-grep", "first `grep -r` in a new session", ofBolt),
			timed("postgres/remote-grep", "the same on a second daemon, whose cache is empty", ofBolt),
		}},
		{"Many sessions", []side{ours, baseline}, []row{
			timed("wide/sixteen-committers", "16 sessions commit 20 times each at once, against in turn", ofBaseline(0)),
		}},
	}
}

func rowIDs() (ids []string) {
	for _, t := range tables() {
		for _, r := range t.rows {
			if r.id != meanRow {
				ids = append(ids, r.id)
			}
		}
	}
	for _, work := range wideWork {
		for _, in := range wideInputs {
			ids = append(ids, wideID(work, in.name))
		}
	}
	return ids
}
