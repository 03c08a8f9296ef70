package text

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func git(t *testing.T, dir string, stdin []byte, args ...string) ([]byte, error) {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "git", args...)
	cmd.Dir, cmd.Stdin, cmd.Stderr = dir, bytes.NewReader(stdin), &stderr
	cmd.Env = []string{"GIT_CONFIG_NOSYSTEM=1", "HOME=" + dir, "GIT_CEILING_DIRECTORIES=" + filepath.Dir(dir)}
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("git %v: %w: %s", args, err, &stderr)
	}
	return out, err
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func gitMerge(t *testing.T, dir string, base, mine, theirs []byte) ([]byte, bool) {
	t.Helper()
	for name, data := range map[string][]byte{"base": base, "mine": mine, "theirs": theirs} {
		must(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	out, err := git(t, dir, nil, "merge-file", "-p", "mine", "base", "theirs")
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() < 128 {
		return out, false
	}
	must(t, err)
	return out, true
}

func TestMergeGivesTheBytesThatGitGives(t *testing.T) {
	dir := t.TempDir()
	for name, c := range map[string][3]string{
		"apart":                  {"a\nb\nc\n", "A\nb\nc\n", "a\nb\nC\n"},
		"adjacent":               {"a\nb\n", "A\nb\n", "a\nB\n"},
		"same line":              {"a\nb\nc\n", "a\nx\nc\n", "a\ny\nc\n"},
		"same change and more":   {"a\nb\nc\nd\n", "x\nb\nc\nd\n", "x\nb\nc\nD\n"},
		"only mine":              {"a\n", "b\n", "a\n"},
		"only theirs":            {"a\n", "a\n", "b\n"},
		"both append":            {"a\n", "a\nx\n", "a\ny\n"},
		"prepend and append":     {"a\n", "x\na\n", "a\ny\n"},
		"both create":            {"", "h\nx\nt\n", "h\ny\nt\n"},
		"emptied and changed":    {"a\n", "", "b\n"},
		"deleted around a line":  {"a\nb\nc\nd\ne\n", "a\ne\n", "a\nb\nC\nd\ne\n"},
		"chained overlaps":       {"a\nb\nc\nd\ne\n", "A\nb\nC\nd\ne\n", "a\nB\nc\nD\ne\n"},
		"two conflicts":          {"a\n1\n2\n3\n4\nb\n", "x\n1\n2\n3\n4\nx\n", "y\n1\n2\n3\n4\ny\n"},
		"one more equal line":    {"a\nb\nx\nx\nx\nc\nd\n", "A\nb\nx\nx\nx\nx\nc\nd\n", "a\nb\nx\nx\nx\nx\nc\nD\n"},
		"no final newline":       {"a\nb\nc", "A\nb\nc", "a\nb\nC"},
		"final newline added":    {"a\nb\nc", "A\nb\nc", "a\nb\nc\n"},
		"conflict at a bare end": {"a\nb", "a\nx", "a\ny"},
		"append to a bare end":   {"a\nb\n", "a\nb", "a\nb\nc\n"},
		"crlf":                   {"a\r\nb\r\nc\r\n", "A\r\nb\r\nc\r\n", "a\r\nb\r\nC\r\n"},
		"crlf conflict":          {"a\r\nb", "a\r\nx", "a\r\ny"},
		"not utf-8":              {"\xff\nb\n\xfe\n", "\xfd\nb\n\xfe\n", "\xff\nb\n\xfc\n"},
	} {
		base, mine, theirs := []byte(c[0]), []byte(c[1]), []byte(c[2])
		want, wantClean := gitMerge(t, dir, base, mine, theirs)
		if got, clean := Merge(base, mine, theirs); clean != wantClean || !bytes.Equal(got, want) {
			t.Errorf("%s: got %q, %v; git gives %q, %v", name, got, clean, want, wantClean)
		}
	}
}

func TestRandomMergesAgreeWithGit(t *testing.T) {
	dir, rng := t.TempDir(), rand.New(rand.NewPCG(3, 3))
	cleanOnes := 0
	for round := range 300 {
		// Every third line is one of a few, like the blank lines and braces of source code.
		base := randomLines(rng, rng.IntN(60), 1<<30)
		for i := 0; i < len(base); i += 3 {
			base[i] = randomLines(rng, 1, 2)[0]
		}
		common := mutate(rng, base, rng.IntN(2), 1<<30)
		mine, theirs := join(mutate(rng, common, 2, 1<<30)), join(mutate(rng, common, 2, 1<<30))

		want, wantClean := gitMerge(t, dir, join(base), mine, theirs)
		got, clean := Merge(join(base), mine, theirs)
		// Conflicts may be cut up differently, but choosing a side has to give the same text.
		if clean != wantClean || choose(got, 1) != choose(want, 1) || choose(got, 2) != choose(want, 2) {
			t.Errorf("round %d: %q, %q, %q: got %q, %v; git gives %q, %v", round, join(base), mine, theirs, got, clean, want, wantClean)
		}
		if clean {
			cleanOnes++
		}
	}
	if cleanOnes < 50 || cleanOnes > 250 {
		t.Errorf("%d clean merges: one of the outcomes is hardly tested", cleanOnes)
	}
}

// choose settles every conflict for its first or second side.
func choose(merged []byte, side int) string {
	var out strings.Builder
	in := 0
	for line := range strings.Lines(string(merged)) {
		if marker := slices.Index([]string{">>>>>>> theirs\n", "<<<<<<< mine\n", "=======\n"}, line); marker >= 0 {
			in = marker
		} else if in == 0 || in == side {
			out.WriteString(line)
		}
	}
	return out.String()
}

func TestThousandsOfSeparateChangesMergeCleanly(t *testing.T) {
	base := randomLines(rand.New(rand.NewPCG(4, 4)), 40000, 1<<60)
	mine, theirs, want := slices.Clone(base), slices.Clone(base), slices.Clone(base)
	for i := 0; i < len(base); i += 10 {
		// Copies of lines from elsewhere, so that the search cannot set them aside as new.
		mine[i], theirs[i+5] = base[len(base)-2-i], base[len(base)-3-i]
		want[i], want[i+5] = mine[i], theirs[i+5]
	}
	if got, clean := Merge(join(base), join(mine), join(theirs)); !clean || !bytes.Equal(got, join(want)) {
		t.Errorf("clean is %v, or the text is wrong", clean)
	}
}

func TestBinaryAndLargeFilesAreNeverMerged(t *testing.T) {
	for _, middle := range []string{"\x00\n", strings.Repeat("x", MaxSize) + "\n"} {
		mine := []byte("A\n" + middle + "b\n")
		if got, clean := Merge([]byte("a\n"+middle+"b\n"), mine, []byte("a\n"+middle+"B\n")); clean || !bytes.Equal(got, mine) {
			t.Errorf("%.8q: clean is %v, or the result is not mine", middle, clean)
		}
	}
}
