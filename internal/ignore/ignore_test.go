package ignore

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// tree is the content of ignore files, by the directory that holds them.
type tree map[string]string

// ignored combines verdicts the way a caller has to.
func ignored(rules map[string]*Rules, rel string, isDir bool) bool {
	if parent := path.Dir(rel); parent != "." && ignored(rules, parent, true) {
		return true
	}
	for dir := path.Dir(rel); ; dir = path.Dir(dir) {
		if v := rules[dir].Match(strings.TrimPrefix(rel, dir+"/"), isDir); v != Undecided {
			return v == Ignored
		}
		if dir == "." {
			return false
		}
	}
}

// agreeWithGit holds every tree against git check-ignore. Paths that end in a slash are directories.
func agreeWithGit(t *testing.T, trees []tree, paths []string) {
	t.Helper()
	repo := t.TempDir()
	git := func(stdin string, args ...string) []byte {
		cmd := exec.CommandContext(t.Context(), "git", args...)
		cmd.Dir, cmd.Stdin = repo, strings.NewReader(stdin)
		cmd.Env = []string{"GIT_CONFIG_NOSYSTEM=1", "HOME=" + repo}
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("git %v: %v: %s", args, err, out)
		}
		return out
	}
	git("", "init", "-q")

	var query strings.Builder
	for i, files := range trees {
		for _, p := range paths {
			fmt.Fprintf(&query, "%d/%s\x00", i, strings.TrimSuffix(p, "/"))
			// git takes whatever does not exist for a file.
			if strings.HasSuffix(p, "/") {
				if err := os.MkdirAll(fmt.Sprintf("%s/%d/%s", repo, i, p), 0o700); err != nil {
					t.Fatal(err)
				}
			}
		}
		for dir, data := range files {
			if err := os.WriteFile(filepath.Join(repo, fmt.Sprint(i), dir, ".gitignore"), []byte(data), 0o600); err != nil {
				t.Fatal(err)
			}
		}
	}
	byGit := map[string]bool{}
	for p := range bytes.SplitSeq(git(query.String(), "check-ignore", "--no-index", "--stdin", "-z"), []byte{0}) {
		byGit[string(p)] = true
	}

	for i, files := range trees {
		rules := map[string]*Rules{}
		for dir, data := range files {
			rules[dir] = Parse([]byte(data))
		}
		for _, p := range paths {
			rel, isDir := strings.CutSuffix(p, "/")
			if got, want := ignored(rules, rel, isDir), byGit[fmt.Sprintf("%d/%s", i, rel)]; got != want {
				t.Errorf("%q: %q is ignored: %v, but git says %v", files, p, got, want)
				break
			}
		}
	}
}

func TestPatternsAgreeWithGit(t *testing.T) {
	var trees []tree
	for _, data := range []string{
		"", "\n\n", "# x", "#x", `\#x`, `\!x`, "!x", "*\n!!x", "*\n!#x", " x", "x ", `x\ `, `x\  `, `x\\ `, `x\`, "x\t",
		"x", "/x", "x/", "build", "build/", "build/ ", "/build/", "a/build", "a/build/", "a//x", "//x", "/", "!", "build//",
		"*", "*/", "/*", "/*/", "*/*", "*.log", "*.LOG", ".*", "?", "??", "a?x", "a*x", "a/*", "a/*/x", `\*`, `\x`, `a\/x`,
		"**", "**/", "/**", "**/x", "**/build/", "**/build/x", "a/**", "a/**/", "a/**/x", "a/**/**/x", "a/***/x", "**x", "a/**x",
		"[x]", "[a-x]", "[!a]", "[^a]", "[]]", "[", "[x", "[[:alpha:]]", "[[:nope:]]", `[\]]`, "a[/]x", "a[!b]x",
		"é", "[é]", "\xff", "\xff*", "{x,y}", "x\r\nbuild/\r\n", "\ufeffx", "\ufeff# x\r\n\r\n*.log\r\n", "x\r\r\n", "x\r",
		"*.log\n!keep.log", "!keep.log\n*.log", "build/\n!build/x", "build/*\n!build/x", "*\n!*/\n!*.log",
		"/*\n!/a\n/a/*\n!/a/build", "a/x\n!x", "x\n!a/x", "a/**\n!a/**/\n!x",
	} {
		trees = append(trees, tree{".": data})
	}
	trees = append(trees,
		tree{".": "build/", "a": "!build/"},
		tree{".": "**/build", "a": "!/build"},
		tree{".": "a/", "a": "!x"},
		tree{".": "!x", "a": "x"},
		tree{".": "*.log", "a": "!keep.log\n/x"},
	)
	agreeWithGit(t, trees, []string{
		"a/", "a/build/", "build/", "a/b/", "a/b/build", "x", "a/x", "a/b/x", "a/build/x", "build/x", "build/y", "a/bx",
		"#x", "!x", " x", "x ", "x  ", `x\`, `x\ `, "x\t", "x\r", "*", "]", "[", "[x", "axx", ".env", "é", "\xff", "\xffy",
		"{x,y}", "e.log", "keep.log", "a/e.log", "a/keep.log", "new\nline.log",
	})
}

func TestRandomPatternsAgreeWithGit(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	pick := func(from ...string) string { return from[rng.IntN(len(from))] }
	file := func() string {
		var b strings.Builder
		for range 1 + rng.IntN(4) {
			b.WriteString(pick("", "", "!") + pick("", "", "", "/"))
			for n := rng.IntN(3); n >= 0; n-- {
				b.WriteString(pick("a", "b", "ab", "c", "*", "**", "?", "a*", "*b", "*.c", "[ab]", "[!a]*", `\a`, "?*", "**b"))
				if n > 0 {
					b.WriteByte('/')
				}
			}
			b.WriteString(pick("", "", "", "/", " ") + pick("\n", "\r\n"))
		}
		return b.String()
	}
	trees := make([]tree, 300)
	for i := range trees {
		trees[i] = tree{".": file(), "a": file()}
	}
	agreeWithGit(t, trees, []string{
		"a/", "a/b/", "a/b/a/", "b/", "ab", "c", "a/a", "a/ab", "a/x.c", "a/b/b", "a/b/c", "a/b/a/b", "a/b/a/x.c", "b/a", "b/ab",
	})
}

func TestOnlyThePathItselfIsJudged(t *testing.T) {
	rules := Parse([]byte("build/\na/out\n!keep\n"))
	for rel, want := range map[string]Verdict{
		"build": Ignored, "a/out": Ignored, "build/x": Undecided, "a/out/x": Undecided, "build/keep": Included, "": Undecided,
	} {
		if got := rules.Match(rel, true); got != want {
			t.Errorf("%q: got %d, want %d", rel, got, want)
		}
	}
}

func TestOddBracketsMatchNothing(t *testing.T) {
	for _, pattern := range []string{"[x-a]", "[x/]"} {
		if got := Parse([]byte(pattern)).Match("x", false); got != Undecided {
			t.Errorf("%q: got %d", pattern, got)
		}
	}
}

func TestManyStarsDoNotTakeExponentialTime(t *testing.T) {
	rules := Parse([]byte(strings.Repeat("*a", 40) + "[b]\n" + strings.Repeat("**/a*/", 30) + "[b]\n"))
	start := time.Now()
	if got := rules.Match(strings.Repeat("a/", 100)+strings.Repeat("a", 255), false); got != Undecided {
		t.Errorf("got %d", got)
	}
	if took := time.Since(start); took > 2*time.Second {
		t.Errorf("took %v", took)
	}
}

func FuzzLineEndingsDoNotMatter(f *testing.F) {
	f.Add("*.log\n!a/**/[k-m]eep.log\nb\\ \n", "a/b/keep.log", false)
	f.Fuzz(func(t *testing.T, data, rel string, isDir bool) {
		data = "\n" + strings.ReplaceAll(data, "\r", "")
		typed := "\ufeff" + strings.ReplaceAll(data, "\n", "\r\n")
		if got, want := Parse([]byte(typed)).Match(rel, isDir), Parse([]byte(data)).Match(rel, isDir); got != want {
			t.Errorf("got %d, want %d", got, want)
		}
	})
}
