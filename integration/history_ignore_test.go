package integration

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestIgnoreFilesAgreeWithGit(t *testing.T) {
	t.Parallel()
	rules := map[string]string{
		".": "*.log\n!keep.log\n# a comment\n\n/top\nbuild/\n!build/wanted\ndocs/**/*.tmp\n**/cache\n" +
			"\\#hash\n\\!bang\ntrailing   \nspace\\ \nfile[0-9].?\nall/*\n!all/but\n[[:upper:]]*.md\n",
		"sub": "!again.log\n/local\nonly/here\n",
	}
	var files []string
	for _, dir := range []string{"", "sub/", "sub/deep/"} {
		for _, name := range []string{
			"a.log", "keep.log", "again.log", "top", "build/x", "build/wanted", "other/build", "docs/a.tmp", "docs/x/y/a.tmp",
			"cache/x", "#hash", "# a comment", "!bang", "trailing", "space ", "space", "file1.c", "file1.cc", "all/x", "all/but",
			"README.md", "notes.md", "local", "only/here", "plain",
		} {
			files = append(files, dir+name)
		}
	}
	w := New(t)
	for name, typed := range map[string]func(string) string{
		"clean": func(text string) string { return text },
		"crlf":  func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
		"bom":   func(text string) string { return "\ufeff" + text },
		"both":  func(text string) string { return "\ufeff" + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\r\n") },
	} {
		s := w.Mount(name, "--user", name)
		for _, file := range files {
			s.Write("user/"+file, "text")
			w.Write(name+".git/"+file, "text")
		}
		for dir, text := range rules {
			s.Write("user/"+dir+"/.vendofsignore", typed(text))
			w.Write(name+".git/"+dir+"/.gitignore", typed(text))
		}
		ignored := strings.Split(w.In(name+".git").WithStdin(strings.Join(files, "\x00")).Sh(`git init -q . && git check-ignore -z --stdin`), "\x00")
		if len(ignored) < 30 {
			t.Fatalf("%s: git ignores only %q", name, ignored)
		}
		s.Commit()
		landed := ReadTree(t, w.Mount(name+"-after", "--user", name).Path("user"))
		for _, file := range files {
			if _, committed := landed[file]; committed == slices.Contains(ignored, file) {
				t.Errorf("%s: %q: committed: %v, but git says otherwise", name, file, committed)
			}
		}
	}
}

func TestIgnoredPathsStayOutOfCheckpoints(t *testing.T) {
	t.Parallel()
	s := New(t).Mount("a")
	user := s.In("user")
	user.Sh(`echo one > committed.log; vendofs commit
		printf 'node_modules/\n*.log\n' > .vendofsignore
		mkdir -p node_modules/old; echo one > node_modules/old/f; echo one > changed.log; echo one > code`)
	s.Must("checkpoint", "one")
	user.Sh(`rm -r node_modules/old; mkdir -p node_modules/new app/node_modules; echo two | tee app/code app/node_modules/f changed.log committed.log code`)
	if diff := s.Must("diff", "--from", "one").Stdout; strings.Contains(diff, "node_modules") || strings.Contains(diff, "changed.log") {
		t.Fatalf("the diff shows ignored paths:\n%s", diff)
	}
	result := historyRewind(s.Place, "one")
	historyExpect(t, "changed", result.Changed, "[/user/app/code /user/code /user/committed.log]")
	historyExpect(t, "the files", user.Sh(`cat code committed.log changed.log app/node_modules/f; ls node_modules`), "one\none\ntwo\ntwo\nnew")
	historyExpect(t, "undone", historyRewind(s.Place, result.Undo).Changed, fmt.Sprint(result.Changed))
}
