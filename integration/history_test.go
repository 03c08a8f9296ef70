package integration

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"vendofs/control"
)

func historyRewind(p Place, args ...string) control.RewindResult {
	return JSON[control.RewindResult](p.Must(append([]string{"rewind", "--json"}, args...)...))
}

func historyIDs(p Place) (ids []string) {
	for _, c := range JSON[control.CheckpointList](p.Must("checkpoints", "--json")).Checkpoints {
		ids = append(ids, c.ID)
	}
	return ids
}

// historyExpect compares a value as it prints.
func historyExpect[T any](t *testing.T, what string, got T, want string) {
	t.Helper()
	if text := strings.TrimSpace(fmt.Sprint(got)); text != want {
		t.Fatalf("%s: got %s, want %s", what, text, want)
	}
}

func historySameTree(t *testing.T, want Tree, dir string) {
	t.Helper()
	if diff := want.Diff(ReadTree(t, dir)); diff != "" {
		t.Fatal(diff)
	}
}

// historyStamps returns the inode number and mtime of every file below dir.
func historyStamps(t *testing.T, dir string) map[string]string {
	t.Helper()
	stamps := map[string]string{}
	err := filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			stamps[strings.TrimPrefix(path, dir+"/")] = fmt.Sprint(info.Sys().(*syscall.Stat_t).Ino, " ", info.ModTime().UnixNano())
		}
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	return stamps
}

func TestOneRewindUndoesWhateverAShellDid(t *testing.T) {
	t.Parallel()
	w := New(t)
	s := w.Mount("a")
	user := s.Path("user")
	repo := s.In("user").WithEnv("GIT_AUTHOR_NAME=a", "GIT_AUTHOR_EMAIL=a@example.com", "GIT_COMMITTER_NAME=a", "GIT_COMMITTER_EMAIL=a@example.com")
	repo.Sh(`git init -q . && echo /scratch > .gitignore
		for d in doomed edited moved/deep quiet; do mkdir -p $d; for i in 1 2 3; do echo "line of $d $i" > $d/$i; done; done
		mkdir doomed/empty; ln -s 1 doomed/link; head -c 2500000 /dev/urandom > doomed/large
		echo first > reset; echo echo > tool; echo AAAA > sly
		git add -A; git commit -qm one; echo second > reset; git commit -qam two`)
	s.Commit()
	repo.Sh(`echo staged > uncommitted; echo before > scratch/note`)
	s.Must("checkpoint", "start")
	start := ReadTree(t, user)

	repo.Sh(`git reset -q --hard HEAD~1
		rm -rf doomed; sed -i s/line/LINE/ edited/*; mv moved renamed; chmod 755 tool; chmod 700 edited`)
	landed := s.Commit()
	repo.Sh(`touch -r sly scratch/time; printf BBBB | dd of=sly conv=notrunc status=none; touch -r scratch/time sly
		mkdir doomed; echo new > doomed/new; rm uncommitted; mkdir uncommitted; echo after > scratch/note`)
	later, stamps := ReadTree(t, user), historyStamps(t, user)

	dry := historyRewind(s.Place, "start", "--dry-run")
	historySameTree(t, later, user)
	result := historyRewind(s.Place, "start")
	historySameTree(t, start, user)
	if !slices.Equal(dry.Changed, result.Changed) || len(result.Contested) > 0 || !result.Complete {
		t.Fatalf("the dry run gave %+v, and the rewind %+v", dry, result)
	}
	for path, now := range historyStamps(t, user) {
		if changed := start[path] != later[path]; changed == (now == stamps[path]) || changed != slices.Contains(result.Changed, control.Path("/user/"+path)) {
			t.Errorf("%s: changed: %v, but its inode and mtime went from %s to %s", path, changed, stamps[path], now)
		}
	}
	historyExpect(t, "scratch", s.Read("user/scratch/note"), "after")
	historyExpect(t, "git", repo.Sh(`git fsck --no-dangling; GIT_OPTIONAL_LOCKS=0 git status --porcelain; git log --format=%s -1`), "?? uncommitted\ntwo")
	historyExpect(t, "the committed row", s.Must("show", "/user/edited/1").Stdout, "LINE of edited 1")

	w.KillDaemon()
	historyRewind(w.Place, "-s", "a", result.Undo)
	historySameTree(t, later, user)
	historyRewind(s.Place, "start")
	if again := s.Commit("--strict"); again.Commit != landed.Commit+1 {
		t.Fatalf("committing the rewind gave %+v", again)
	}
	historySameTree(t, start, w.Mount("b").Path("user"))
}

func TestRewoundFilesAreNewAndSeenAtOnce(t *testing.T) {
	t.Parallel()
	s := New(t).Mount("a")
	s.In("user").Sh(`mkdir dir; echo old > dir/file; echo old > dir/gone; touch -d 2001-01-01 dir/*
		vendofs checkpoint one
		cd dir; echo "a longer text" > file; rm gone; echo new > new; cat file new; ! test -e gone; ls
		exec 3< file; touch ../scratch/before
		vendofs rewind one
		test "$(cat file gone)" = "$(printf 'old\nold')"; test "$(ls)" = "$(printf 'file\ngone')"; test "$(stat -c %s file)" = 4
		test "$(cat <&3)" = "a longer text"
		test ! file -ot ../scratch/before; test ! gone -ot ../scratch/before; /bin/pwd`)
}

// historySize returns the bytes that content and histories take after a gc.
func historySize(t *testing.T, w *Workspace) (size int64) {
	t.Helper()
	w.Must("gc")
	for _, pattern := range []string{"content/*.pack", "sessions/*/history/*"} {
		paths, _ := filepath.Glob(filepath.Join(w.Home, pattern))
		for _, path := range paths {
			info, err := os.Stat(path)
			if err != nil {
				t.Fatal(err)
			}
			size += info.Size()
		}
	}
	return size
}

func TestStoreStopsGrowingUnderRetention(t *testing.T) {
	t.Parallel()
	w := New(t)
	s := w.Mount("a")
	for i := range 3000 {
		s.Write(fmt.Sprintf("user/tree/%d/%d", i%50, i), strings.Repeat(fmt.Sprintln("line of file", i), 100))
	}
	text, client := strings.Repeat("a line that stays\n", 500), s.Client()
	var ids []string
	checkpoints := func(n int) (history int64, all string) {
		for range n {
			s.Write("user/tree/edited", fmt.Sprintf("%s%04d\n", text, len(ids)))
			made, err := control.Checkpoint.Call(w.Context(), client, control.CheckpointRequest{})
			if err != nil {
				t.Fatal(err)
			}
			ids = append(ids, made.ID)
		}
		return historySize(t, w), w.Sh(`find "$1" -type f -printf '%s %P\n'`, w.Home)
	}
	checkpoints(200)
	settled, before := checkpoints(200)
	final, after := checkpoints(600)
	t.Log(before, after)
	if reapedIDs := int64(600 * 37); final > settled+reapedIDs+1000 {
		t.Fatalf("content and history grew from %d to %d bytes, of which %d are reaped ids", settled, final, reapedIDs)
	}
	if !slices.Equal(historyIDs(s.Place), ids[900:]) {
		t.Fatalf("%d checkpoints are left, and not the newest 100", len(historyIDs(s.Place)))
	}
	s.Run("rewind", ids[899]).Want(4, "reaped")
	historyRewind(s.Place, ids[900])
	historyExpect(t, "the oldest kept version", strings.TrimPrefix(s.Read("user/tree/edited"), text), "0900")
}

// historyTeam returns two sessions that share the committed file /orgs/acme/f.
func historyTeam(t *testing.T) (w *Workspace, a, b *Session) {
	w = New(t)
	a = w.Mount("a", "--user", "ana", "--org", "acme")
	a.Write("orgs/acme/f", "base\n")
	a.Write("orgs/acme/untracked", "base\n")
	a.Commit()
	return w, a, w.Mount("b", "--user", "ben", "--org", "acme")
}

func TestRewindNeverHidesARace(t *testing.T) {
	t.Parallel()
	w, a, b := historyTeam(t)
	a.Must("checkpoint", "early")
	b.Sh(`cd orgs/acme; echo theirs > f; echo theirs > fresh`)
	b.Commit()
	a.Must("refresh")

	result := historyRewind(a.Place, "early")
	historyExpect(t, "changed and contested", []control.List[control.Path]{result.Changed, result.Contested}, "[[/orgs/acme/f] [/orgs/acme/f]]")
	historyExpect(t, "the files", a.Sh(`cat orgs/acme/f orgs/acme/fresh`), "base\ntheirs")
	a.Write("orgs/acme/f", "mine, made from base\n")
	w.RestartDaemon()
	a, b = w.Mount("a"), w.Mount("b")
	a.Run("commit").Want(3, "/orgs/acme/f")

	historyRewind(a.Place, result.Undo)
	if status := a.Status(); len(status.Changes)+len(status.Conflicts) > 0 || a.Read("orgs/acme/f") != "theirs\n" {
		t.Fatalf("after the undo: %+v", status)
	}
	a.Write("orgs/acme/f", "mine, made from theirs\n")
	a.Commit()
	historyExpect(t, "the row", b.Must("show", "/orgs/acme/f").Stdout, "mine, made from theirs")
}

func TestRewindPastOwnCommitsIsNoRace(t *testing.T) {
	t.Parallel()
	_, a, b := historyTeam(t)
	a.Must("checkpoint", "early")
	a.Sh(`cd orgs/acme; echo two > f; echo new > new; vendofs commit; rm f; vendofs commit`)
	b.Write("orgs/acme/other", "other\n")
	b.Commit()
	a.Must("refresh")
	historyExpect(t, "contested", historyRewind(a.Place, "early").Contested, "[]")
	historyExpect(t, "landed", a.Commit().Changed, "[/orgs/acme/f /orgs/acme/new]")
}

func TestRewindUnderUserReportsWhatItOverwrites(t *testing.T) {
	t.Parallel()
	w := New(t)
	a := w.Mount("a")
	a.Sh(`echo base > user/f; vendofs commit; echo mine > user/f; vendofs checkpoint mine; vendofs discard --all`)
	w.Mount("b").Sh(`echo theirs > user/f; vendofs commit`)
	a.Must("refresh")
	historyExpect(t, "contested", historyRewind(a.Place, "mine").Contested, "[/user/f]")
	a.Run("commit", "--strict").Want(3)
	historyExpect(t, "overwrote", a.Commit().Overwrote, "[/user/f]")
}

func TestUndoBringsConflictsBack(t *testing.T) {
	t.Parallel()
	w, a, b := historyTeam(t)
	a.Write("orgs/acme/f", "mine\n")
	b.Write("orgs/acme/f", "theirs\n")
	b.Commit()
	undo := func(args ...string) string {
		return JSON[struct{ Undo string }](a.Run(append(args, "--json")...)).Undo
	}
	expectConflict := func(after, text string) {
		t.Helper()
		historyExpect(t, "conflicts after undoing "+after, a.Status().Conflicts, "[/orgs/acme/f]")
		historyExpect(t, "the file after undoing "+after, a.Read("orgs/acme/f"), strings.TrimSpace(text))
		a.Run("commit").Want(3)
	}
	for _, command := range []string{"discard --all", "resolve --theirs", "resolve --mine", "resolve --merge", "refresh", "discard --all", "resolve --mine"} {
		if command == "refresh" {
			a.Must(command)
			continue
		}
		id := undo(strings.Fields(command)...)
		w.Must("gc")
		historyRewind(a.Place, id)
		expectConflict(command, "mine")
	}

	a.Run("resolve", "--merge").Want(3)
	marked := a.Read("orgs/acme/f")
	if !strings.Contains(marked, "<<<<<<<") {
		t.Fatalf("the merge left %q", marked)
	}
	historyRewind(a.Place, undo("resolve", "--mine"))
	expectConflict("the settling of a merge", marked)
}

func TestCheckpointKeepsItsMergeBasePastRetention(t *testing.T) {
	t.Parallel()
	w := New(t, Env("VENDOFS_KEEP_REVISIONS=1"))
	a := w.Mount("a", "--org", "acme")
	a.Sh(`seq 9 > orgs/acme/f; vendofs commit; sed -i s/1/mine/ orgs/acme/f; vendofs checkpoint mine; vendofs discard --all`)
	w.Mount("b", "--org", "acme").Sh(`for i in a b; do sed -i "9s/.*/theirs $i/" orgs/acme/f; vendofs commit; done`)
	a.Must("refresh")
	w.Must("gc")
	historyRewind(a.Place, "mine")
	a.Commit("--merge")
	historyExpect(t, "the merge", a.Sh(`sed -n '1p;9p' orgs/acme/f`), "mine\ntheirs b")
}

func TestForkIsAnIndependentCopy(t *testing.T) {
	t.Parallel()
	w, a, _ := historyTeam(t)
	a.Sh(`head -c 3000000 /dev/urandom > user/large; echo note > user/scratch/note
		vendofs checkpoint reaped; echo one > orgs/acme/f; vendofs checkpoint one; vendofs history reap --keep one
		echo staged > orgs/acme/f`)
	before := historySize(t, w)
	a.Must("fork", "twin", "--mount", w.Path("twin"))
	a.Must("fork", "earlier", "--from", "one", "--mount", w.Path("earlier"))
	twin, earlier := w.Mount("twin"), w.Mount("earlier")
	if grown := historySize(t, w) - before; grown > 10_000 {
		t.Fatalf("two forks took %d bytes", grown)
	}
	SameTree(t, a.Dir, twin.Dir)
	historyExpect(t, "the fork's status", twin.Status().Changes, fmt.Sprint(a.Status().Changes))
	historyExpect(t, "the earlier fork", earlier.Sh(`cat orgs/acme/f user/scratch/note`), "one\nnote")
	twin.Run("checkpoint", "reaped").Want(4, "only once")
	a.Run("fork", "twin").Want(1, "twin")
	a.Run("fork", "nothing", "--from", "missing").Want(4, "missing")
	w.Run("status", "-s", "nothing").Want(4)

	twin.Sh(`echo twin > orgs/acme/f; echo twin > user/scratch/note; vendofs checkpoint two; vendofs commit`)
	historyExpect(t, "the original", a.Sh(`cat orgs/acme/f user/scratch/note`), "staged\nnote")
	historyExpect(t, "its checkpoints", historyIDs(a.Place), "[one]")
	a.Run("commit").Want(3, "/orgs/acme/f")
	w.Must("close", "a", "--discard")
	w.Must("gc")
	historyRewind(twin.Place, "one")
	SameTree(t, earlier.Path("orgs"), twin.Path("orgs"))
}

func TestSessionHistoryMovesToAnotherStore(t *testing.T) {
	t.Parallel()
	here, there := New(t), New(t)
	a, b := here.Mount("a"), there.Mount("b")
	a.Sh(`cd user; mkdir d; echo one > d/f; vendofs commit; vendofs checkpoint one; echo two > d/f; ln -s d link; vendofs checkpoint two`)
	a.Must("history", "export", here.Path("archive"))
	b.Must("history", "import", here.Path("archive"))
	adopter := here.Mount("adopter")
	adopter.Must("history", "adopt", "--from-session", "a")
	for _, s := range []*Session{b, adopter} {
		historyRewind(s.Place, "two")
		SameTree(t, a.Path("user"), s.Path("user"))
		historyRewind(s.Place, "one")
		historyExpect(t, s.Name, s.Sh(`ls user; cat user/d/f`), "d\nscratch\none")
		historyRewind(s.Place, "two")
		s.Commit()
	}
	SameTree(t, a.Path("user"), there.Mount("c").Path("user"))
}

func TestGCKeepsWhatCheckpointsAndOpenFilesNeed(t *testing.T) {
	t.Parallel()
	w := New(t)
	s := w.Mount("a")
	w.Sh(`for f in kept reaped open; do head -c 2000000 /dev/urandom > $f; done`)
	s.Sh(`for f in kept reaped open; do cp "$1/$f" user/f; vendofs checkpoint $f; done`, w.Dir)
	full := historySize(t, w)
	s.Sh(`exec 3< user/f; rm user/f; vendofs checkpoint last; vendofs history reap --keep kept; vendofs gc; cmp - "$1/open" <&3`, w.Dir)
	w.RestartDaemon()
	if size := historySize(t, w); size > full-3_900_000 {
		t.Fatalf("the store went from %d to %d bytes", full, size)
	}
	w.Mount("a").Sh(`vendofs rewind kept; cmp user/f "$1/kept"`, w.Dir)
}

func TestDamagedHistoryIsDisclosedAndWorkGoesOn(t *testing.T) {
	t.Parallel()
	w := New(t, Env("VENDOFS_KEEP_CHECKPOINTS=2"))
	w.Mount("a").Sh(`for v in one two; do echo "text $v" > user/f; vendofs checkpoint $v; done`)
	w.StopDaemon()
	w.Sh(`sed -i s/two/twO/ "$1"/sessions/*/history/log`, w.Home)
	s := w.Mount("a")

	s.Run("rewind", "one", "--json").Want(1, `"corrupt"`)
	if list := JSON[control.CheckpointList](s.Run("checkpoints", "--json")); len(list.Damage) != 1 {
		t.Fatalf("listed %+v", list)
	}
	w.Run("daemon", "status").Want(0, "session a", "damaged")
	w.Run("check").Want(1, "damaged")
	w.Run("gc").Want(1, "damaged")
	if !strings.Contains(w.DaemonLog(), "damaged") {
		t.Fatalf("the log does not say:\n%s", w.DaemonLog())
	}
	for range 3 {
		s.Run("checkpoint").Want(0, "nothing was trimmed")
	}
	historyExpect(t, "checkpoints kept", len(historyIDs(s.Place)), "3")
	historyRewind(s.Place, JSON[control.DiscardResult](s.Must("discard", "--all", "--json")).Undo)
	historyExpect(t, "the file", s.Read("user/f"), "text two")
	w.Mount("b").Must("checkpoint", "unharmed")

	w.Sh(`rm "$1"/sessions/*/history/damaged-*`, w.Home)
	w.Must("gc")
	historyExpect(t, "problems", JSON[control.DaemonInfo](w.Must("daemon", "status", "--json")).Problems, "[]")
}
