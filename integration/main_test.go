package integration

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestMain(m *testing.M) { Main(m) }

func TestScripts(t *testing.T) {
	t.Parallel()
	RunScripts(t, "testdata/script")
}

func TestExamples(t *testing.T) {
	t.Parallel()
	pages, err := filepath.Glob(Repo("docs", "*.md"))
	if err != nil {
		t.Fatal(err)
	}
	for _, path := range append(pages, Repo("README.md")) {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Error(err)
		}
		if steps, err := parseExamples(string(text), ""); err == nil && len(steps) == 0 {
			continue
		}
		t.Run(strings.TrimSuffix(filepath.Base(path), ".md"), func(t *testing.T) {
			t.Parallel()
			New(t).RunExamples(strings.TrimPrefix(path, Repo()+"/"), "")
		})
	}
}
