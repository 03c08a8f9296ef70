package main

import (
	"bytes"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strings"
)

// place is a directory and an environment in which to run programs.
type place struct {
	ctx context.Context
	dir string
	env []string
}

// tempDir makes a directory that lasts until the scope ends.
func (b *bench) tempDir() place {
	dir := value(os.MkdirTemp(b.dir, ""))
	b.later(func() { check(os.RemoveAll(dir)) })
	return b.at(dir)
}

func (b *bench) at(dir string) place {
	env := slices.DeleteFunc(os.Environ(), func(pair string) bool {
		return strings.HasPrefix(pair, "VENDOFS_") || strings.HasPrefix(pair, "GIT_")
	})
	return place{ctx: b.ctx, dir: dir, env: append(env, "LC_ALL=C",
		"GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=bench", "GIT_AUTHOR_EMAIL=bench@example.com",
		"GIT_COMMITTER_NAME=bench", "GIT_COMMITTER_EMAIL=bench@example.com",
		// After a large commit git would repack in the background, under the next measurement.
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=gc.auto", "GIT_CONFIG_VALUE_0=0",
	)}
}

func (p place) path(name string) string { return p.dir + "/" + name }

func (p place) in(name string) place {
	p.dir = p.path(name)
	return p
}

// regardless returns a place for cleaning up, which an interrupt does not stop.
func (p place) regardless() place {
	p.ctx = context.WithoutCancel(p.ctx)
	return p
}

func (p place) command(program string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(p.ctx, program, args...)
	cmd.Dir, cmd.Env = p.dir, p.env
	return cmd
}

// run returns the output of a program that has to succeed.
func (p place) run(program string, args ...string) string { return p.exits(0, program, args...) }

func (p place) exits(code int, program string, args ...string) string {
	var stdout, stderr bytes.Buffer
	cmd := p.command(program, args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != code {
		expect(false, "%.300s in %s: %v, want exit %d\n%.1000s%.1000s", cmd, p.dir, err, code, &stdout, &stderr)
	}
	return stdout.String()
}

func (p place) write(name, text string) { check(os.WriteFile(p.path(name), []byte(text), 0o644)) }

func (p place) read(name string) string { return string(value(os.ReadFile(p.path(name)))) }

func (p place) gitCommit() {
	p.run("git", "add", "-A")
	p.run("git", "commit", "-qm", "bench")
}

func decode[T any](text string) (v T) {
	check(json.Unmarshal([]byte(text), &v))
	return v
}

func lines(text string) int { return strings.Count(text, "\n") }

// together runs n pieces of work at once, and fails if any does.
func together(n int, work func(i int)) {
	ends := make(chan any)
	for i := range n {
		go func() {
			defer func() { ends <- recover() }()
			work(i)
		}()
	}
	var failed any
	for range n {
		if end := <-ends; end != nil {
			failed = end
		}
	}
	if failed != nil {
		panic(failed)
	}
}
