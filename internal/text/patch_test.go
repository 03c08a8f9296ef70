package text

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func file(mode uint32, data string) Side {
	return Side{Kind: File, Mode: mode, Size: int64(len(data)), Load: func() ([]byte, error) { return []byte(data), nil }}
}

func symlink(target string) Side {
	s := file(0o777, target)
	s.Kind = Symlink
	return s
}

func dir(mode uint32) Side { return Side{Kind: Dir, Mode: mode} }

// onDisk describes a path as far as git tracks it.
func onDisk(t *testing.T, path string) Side {
	t.Helper()
	info, err := os.Lstat(path)
	switch {
	case err != nil || info.IsDir():
		return Side{}
	case info.Mode().IsRegular():
		data, err := os.ReadFile(path)
		must(t, err)
		return file(uint32(info.Mode().Perm()), string(data))
	}
	target, err := os.Readlink(path)
	must(t, err)
	return symlink(target)
}

func describe(s Side) string {
	if s.Kind == Dir {
		s = Side{}
	}
	data, _ := s.content()
	return fmt.Sprintf("%s %q", gitMode(s), data)
}

// applyWithGit writes one patch for all changes, applies it to their old sides and expects the
// new ones, or the old where the content was only summarised.
func applyWithGit(t *testing.T, changes map[string][2]Side) {
	t.Helper()
	root := t.TempDir()
	var all bytes.Buffer
	var added, removed int
	want := map[string]Side{}
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		from, to, path := changes[name][0], changes[name][1], filepath.Join(root, name)
		switch from.Kind {
		case Absent:
		case Dir:
			must(t, os.Mkdir(path, 0o700))
		case File:
			content, _ := from.Load()
			must(t, os.WriteFile(path, content, os.FileMode(from.Mode)))
		case Symlink:
			target, _ := from.Load()
			must(t, os.Symlink(string(target), path))
		}
		stat, err := WritePatch(&all, name, from, to)
		must(t, err)
		added, removed, want[name] = added+stat.Added, removed+stat.Removed, to
		if stat.Binary {
			want[name] = from
		}
	}

	counts, err := git(t, root, all.Bytes(), "apply", "--numstat")
	must(t, err)
	for line := range strings.Lines(string(counts)) {
		var a, r int
		_, err := fmt.Sscan(line, &a, &r)
		must(t, err)
		added, removed = added-a, removed-r
	}
	if added != 0 || removed != 0 {
		t.Errorf("counted %d more added and %d more removed lines than git", added, removed)
	}
	_, err = git(t, root, all.Bytes(), "apply")
	must(t, err)
	for name, side := range want {
		if got := describe(onDisk(t, filepath.Join(root, name))); got != describe(side) {
			t.Errorf("%q is %s, want %s", name, got, describe(side))
		}
	}
}

func TestGitAppliesEveryChangeOfKindModeAndContent(t *testing.T) {
	sides := []Side{
		{}, dir(0o755), dir(0o700), symlink("x"), symlink("odd\nname"), file(0o644, ""), file(0o755, ""), file(0o644, "x"),
		file(0o644, "x\n"), file(0o755, "x\n"), file(0o600, "x\n"), file(0o700, "x\r\ny\r\n"), file(0o644, "-- a/x\n\\ y\n\n\xff"),
	}
	changes := map[string][2]Side{
		"to-dir": {file(0o644, "x\n"), dir(0o755)}, "to-dir/child": {{}, file(0o644, "y\n")},
		"to-file": {dir(0o755), file(0o644, "x\n")}, "to-file/child": {file(0o644, "y\n"), {}},
		"bin-0": {{}, file(0o644, "")}, "bin-1": {file(0o644, "\x00a"), file(0o644, "\x00b")},
		"bin-2": {{}, file(0o644, "\x00")}, "bin-3": {file(0o644, "\x00"), {}}, "bin-4": {file(0o644, "\x00"), file(0o755, "\x00")},
	}
	for i, from := range sides {
		for j, to := range sides {
			changes[fmt.Sprint(i, "-", j)] = [2]Side{from, to}
		}
	}
	applyWithGit(t, changes)
}

func TestGitAppliesPatchesForAnyName(t *testing.T) {
	changes := map[string][2]Side{}
	for _, name := range []string{" ", "a b", "end ", "tab\t", "new\nline", `"q"`, `back\`, "é", "\xff\x1b\x7f", "-", "%s", "x b/y", "cr\r", "é x"} {
		changes["new"+name] = [2]Side{{}, file(0o600, "x\n")}
		changes["empty"+name] = [2]Side{{}, file(0o644, "")}
		if !strings.Contains(name, "/") {
			changes[name] = [2]Side{file(0o644, "x\n"), file(0o644, "y\n")}
			changes["mode"+name] = [2]Side{file(0o644, "x\n"), file(0o755, "x\n")}
			changes["gone"+name] = [2]Side{file(0o644, "x\n"), {}}
		}
	}
	applyWithGit(t, changes)
}

func TestGitAppliesRandomEdits(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 5))
	side := func(text []string) Side {
		return file(0o644, strings.TrimSuffix(string(join(text)), []string{"", "", "\n"}[rng.IntN(3)]))
	}
	changes := map[string][2]Side{}
	for i := range 500 {
		vocabulary := []int{1, 2, 10, 1 << 30}[i%4]
		before := randomLines(rng, rng.IntN(80), vocabulary)
		changes[fmt.Sprint(i)] = [2]Side{side(before), side(mutate(rng, before, rng.IntN(10), vocabulary))}
	}
	applyWithGit(t, changes)
}

func TestPatchSaysWhatGitCannotCarry(t *testing.T) {
	// These have no Load, so loading them would panic.
	large := Side{Kind: File, Mode: 0o644, Size: MaxSize + 1, Hash: [32]byte{1}}
	largeProgram := Side{Kind: File, Mode: 0o755, Size: MaxSize + 1, Hash: [32]byte{1}}
	for _, c := range []struct {
		from, to Side
		want     string
		stat     Stat
	}{
		{file(0o644, "x"), file(0o100644, "x"), "", Stat{}},
		{dir(0o755), dir(0o755), "", Stat{}},
		{Side{}, dir(0o750), "# New directory b/p (mode 0750)\n", Stat{}},
		{dir(0o755), Side{}, "# Deleted directory a/p\n", Stat{}},
		{dir(0o755), dir(0o1777), "# Mode of b/p changed from 0755 to 1777\n", Stat{}},
		{file(0o755, "x"), file(0o4755, "x"), "# Mode of b/p changed from 0755 to 4755\n", Stat{}},
		{Side{}, file(0o600, ""), "# Mode of b/p is 0600\ndiff --git a/p b/p\nnew file mode 100644\n", Stat{}},
		{Side{}, file(0o755, "\x00"), "# Binary files /dev/null and b/p differ (0 -> 1 bytes)\n# Mode of b/p is 0755\n", Stat{Binary: true}},
		{file(0o644, "x"), large, "# Large files a/p and b/p differ (1 -> 8388609 bytes)\n# Files over 8 MiB are not compared line by line\n", Stat{TooLarge: true}},
		{large, largeProgram, "diff --git a/p b/p\nold mode 100644\nnew mode 100755\n", Stat{}},
		{
			file(0o644, "1\n2\n3\n4\n5\n6\n7\n8\n9\n10\n11\n12\n13\n14\n15\n16\n"), file(0o644, "2\n3\n4\nx\n6\n7\n8\n9\n10\n11\n12\n13\n14\n15\n16\ny"),
			"diff --git a/p b/p\n--- a/p\n+++ b/p\n@@ -1,8 +1,7 @@\n-1\n 2\n 3\n 4\n-5\n+x\n 6\n 7\n 8\n" +
				"@@ -14,3 +13,4 @@\n 14\n 15\n 16\n+y\n\\ No newline at end of file\n",
			Stat{Added: 2, Removed: 2},
		},
	} {
		var got strings.Builder
		stat, err := WritePatch(&got, "p", c.from, c.to)
		if err != nil || got.String() != c.want || stat != c.stat {
			t.Errorf("got %q, %+v, %v; want %q, %+v", &got, stat, err, c.want, c.stat)
		}
	}
}

func TestUnreadableContentFailsThePatch(t *testing.T) {
	broken := Side{Kind: File, Load: func() ([]byte, error) { return nil, io.ErrUnexpectedEOF }}
	var out bytes.Buffer
	_, err := WritePatch(&out, "p", symlink("x"), broken)
	if !errors.Is(err, io.ErrUnexpectedEOF) || out.Len() > 0 {
		t.Errorf("got %v, after writing %q", err, &out)
	}
}
