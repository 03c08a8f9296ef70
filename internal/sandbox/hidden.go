package sandbox

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"vendofs/fault"
	"vendofs/internal/text"
)

// explainHidden names the --ro options that the command lacks, if that is why it was not found.
func (s *Sandbox) explainHidden() error {
	name := s.opts.Command[0]
	if strings.Contains(name, "/") && !filepath.IsAbs(name) {
		abs, err := filepath.Abs(name)
		if _, missing := exec.LookPath(name); err != nil || missing != nil || s.tree.shows(abs) {
			return nil
		}
		return fault.New(fault.NotFound, "%s was looked for in %s, inside the sandbox; to run the host's, add --ro %s and call it %s",
			name, s.opts.Dir, text.ShellWord(s.tree.installation(abs)), text.ShellWord(abs))
	}
	var needs []string
	const maxInterpreters = 4
	for range maxInterpreters {
		program, missing := s.locate(name)
		for _, p := range missing {
			if dir := s.tree.installation(p); !withinAny(dir, needs) {
				needs = append(needs, dir)
			}
		}
		if name = interpreter(program); name == "" {
			break
		}
	}
	if len(needs) == 0 {
		return nil
	}
	var options string
	for _, dir := range needs {
		options += " --ro " + text.ShellWord(dir)
	}
	return fault.New(fault.NotFound, "the sandbox hides %s or what it runs on: add%s", s.opts.Command[0], options)
}

// locate finds a program on the host, and what the sandbox lacks of the way to it. It prefers one that
// the sandbox has, as the search inside did.
func (s *Sandbox) locate(name string) (program string, missing []string) {
	candidates := []string{name}
	if !filepath.IsAbs(name) {
		candidates = nil
		for _, dir := range filepath.SplitList(s.env["PATH"]) {
			candidates = append(candidates, filepath.Join(dir, name))
		}
	}
	for _, candidate := range candidates {
		real, links, err := resolve(candidate)
		if _, unfit := exec.LookPath(real); err != nil || unfit != nil || real == s.self {
			continue
		}
		var lacks []string
		if slices.ContainsFunc(links, func(l symlink) bool { return !s.tree.shows(l.path) && !slices.Contains(s.tree.links, l) }) {
			lacks = append(lacks, candidate)
		}
		if !s.tree.shows(real) {
			lacks = append(lacks, real)
		}
		if lacks == nil {
			return real, nil
		} else if program == "" {
			program, missing = real, lacks
		}
	}
	return program, missing
}

// installation guesses the directory that holds a program with its libraries. It never suggests one
// that holds much else.
func (t *tree) installation(program string) string {
	broad := func(dir string) bool { return within(t.home, dir) || dir == t.home+"/.local" || dir == "/tmp" }
	dir := filepath.Dir(program)
	if before, _, found := strings.Cut(program, "/node_modules/"); found {
		return before + "/node_modules"
	}
	if prefix := filepath.Dir(dir); filepath.Base(dir) == "bin" && !broad(prefix) {
		if _, err := os.Stat(prefix + "/lib"); err == nil {
			return prefix
		}
	}
	if broad(dir) {
		return program
	}
	return dir
}

// interpreter returns the program that a script's first line names, looking past env.
func interpreter(script string) string {
	f, err := os.Open(script)
	if err != nil {
		return ""
	}
	defer f.Close()
	const maxLine = 256 // as in the kernel
	head, _ := io.ReadAll(io.LimitReader(f, maxLine))
	line, _, _ := bytes.Cut(head, []byte{'\n'})
	if line, ok := bytes.CutPrefix(line, []byte("#!")); ok {
		for word := range strings.FieldsSeq(string(line)) {
			if filepath.Base(word) != "env" && word[0] != '-' && !strings.Contains(word, "=") {
				return word
			}
		}
	}
	return ""
}
