package integration

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Place is a directory in which commands run. Run, Exec, TrySh and Start never fail the test
// themselves, so any goroutine may call them; the other methods do.
type Place struct {
	Dir string

	w       *Workspace
	env     []string
	stdin   string
	timeout time.Duration
}

// Path returns the path of a name in the directory. An absolute name stays as it is.
func (p Place) Path(elem ...string) string {
	name := filepath.Join(elem...)
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(p.Dir, name)
}

// In returns the place at another directory.
func (p Place) In(elem ...string) Place {
	p.Dir = p.Path(elem...)
	return p
}

// WithEnv returns a place whose commands get more KEY=VALUE pairs.
func (p Place) WithEnv(pairs ...string) Place {
	p.env = slices.Concat(p.env, pairs)
	return p
}

// WithStdin returns a place whose commands read text.
func (p Place) WithStdin(text string) Place {
	p.stdin = text
	return p
}

// WithTimeout returns a place whose commands are killed after d, sooner than by the watchdog.
func (p Place) WithTimeout(d time.Duration) Place {
	p.timeout = d
	return p
}

// Run runs vendofs.
func (p Place) Run(args ...string) Result { return p.Exec("vendofs", args...) }

// Must runs vendofs, which has to succeed.
func (p Place) Must(args ...string) Result {
	p.w.t.Helper()
	return p.Run(args...).Want(0)
}

// Exec runs any program.
func (p Place) Exec(program string, args ...string) Result { return p.Start(program, args...).Wait() }

// TrySh runs a bash script that stops at its first failure. The arguments are $1 and so on.
func (p Place) TrySh(script string, args ...string) Result {
	return p.Exec("bash", append(bashArgs(script), args...)...)
}

func bashArgs(script string) []string { return []string{"-euo", "pipefail", "-c", script, "bash"} }

// Sh is TrySh for a script that has to succeed. It returns the script's stdout.
func (p Place) Sh(script string, args ...string) string {
	p.w.t.Helper()
	return p.TrySh(script, args...).Want(0).Stdout
}

// Write writes a file from the test's own process, and makes its parents.
func (p Place) Write(name, text string) {
	p.w.t.Helper()
	p.w.must(os.MkdirAll(filepath.Dir(p.Path(name)), 0o755))
	p.w.must(os.WriteFile(p.Path(name), []byte(text), 0o644))
}

// Read reads a file from the test's own process.
func (p Place) Read(name string) string {
	p.w.t.Helper()
	data, err := os.ReadFile(p.Path(name))
	p.w.must(err)
	return string(data)
}

// Command prepares a program for a test that wires it up, starts it and waits for it itself.
// The program "vendofs" is the binary under test.
func (p Place) Command(program string, args ...string) *exec.Cmd {
	if program == "vendofs" {
		program = Binary()
	}
	cmd := exec.CommandContext(p.w.ctx, program, args...)
	cmd.Dir = p.Dir
	cmd.Env = slices.Concat(p.w.Environ(), []string{"PWD=" + p.Dir}, p.env)
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: p.w.account}
	cmd.WaitDelay = 10 * time.Second
	if p.stdin != "" {
		cmd.Stdin = strings.NewReader(p.stdin)
	}
	return cmd
}

// Process is a program in the background. If it is still running when the test ends, it is
// killed with its process group.
type Process struct {
	cmd            *exec.Cmd
	stdout, stderr processOutput
	done           chan struct{}
	result         Result
}

// Start starts a program in the background.
func (p Place) Start(program string, args ...string) *Process {
	w := p.w
	proc := &Process{cmd: p.Command(program, args...), done: make(chan struct{})}
	proc.result = Result{w: w, Code: -1, command: fmt.Sprintf("%s %q", program, args)}
	proc.cmd.Stdout, proc.cmd.Stderr = &proc.stdout, &proc.stderr
	proc.cmd.SysProcAttr.Setsid = true
	proc.cmd.Cancel = proc.killGroup
	if proc.result.failure = proc.cmd.Start(); proc.result.failure != nil {
		close(proc.done)
		return proc
	}
	w.mu.Lock()
	w.commands = append(w.commands, proc)
	w.mu.Unlock()
	go func() {
		defer close(proc.done)
		if p.timeout > 0 {
			defer time.AfterFunc(p.timeout, func() { _ = proc.killGroup() }).Stop()
		}
		err := proc.cmd.Wait()
		proc.result.Stdout, proc.result.Stderr = proc.Stdout(), proc.Stderr()
		if exit, exited := errors.AsType[*exec.ExitError](err); err == nil {
			proc.result.Code = 0
		} else if exited && exit.Exited() {
			proc.result.Code = exit.ExitCode()
		} else {
			proc.result.failure = err
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		w.commands = slices.DeleteFunc(w.commands, func(other *Process) bool { return other == proc })
	}()
	return proc
}

func (p *Process) killGroup() error { return syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) }

// PID returns the process id, or 0 if the program could not be started.
func (p *Process) PID() int {
	if p.cmd.Process == nil {
		return 0
	}
	return p.cmd.Process.Pid
}

// Signal signals the process alone, if it is still running.
func (p *Process) Signal(s os.Signal) {
	if p.cmd.Process != nil {
		_ = p.cmd.Process.Signal(s)
	}
}

// Kill kills the process with its group, and waits for it.
func (p *Process) Kill() Result {
	select {
	case <-p.done:
	default:
		_ = p.killGroup()
	}
	return p.Wait()
}

// Done is closed once the process has ended.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait waits for the process to end.
func (p *Process) Wait() Result {
	<-p.done
	return p.result
}

// Stdout returns what the process has printed so far.
func (p *Process) Stdout() string { return p.stdout.String() }

// Stderr returns what the process has printed to stderr so far.
func (p *Process) Stderr() string { return p.stderr.String() }

type processOutput struct {
	mu   sync.Mutex
	data bytes.Buffer
}

func (o *processOutput) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.data.Write(p)
}

func (o *processOutput) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.data.String()
}

// Result is how a command ended.
type Result struct {
	Stdout, Stderr string
	Code           int // -1 if it could not start, or was killed

	w       *Workspace
	command string
	failure error
}

// String describes the command and all that it printed.
func (r Result) String() string {
	end := fmt.Sprintf("exit %d", r.Code)
	if r.failure != nil {
		end = r.failure.Error()
	}
	return fmt.Sprintf("%s: %s\n--- stdout\n%s--- stderr\n%s", r.command, end, r.Stdout, r.Stderr)
}

// Err returns nil if the command succeeded.
func (r Result) Err() error {
	if r.Code == 0 {
		return nil
	}
	return errors.New(r.String())
}

// Want fails the test unless the command exited with code and printed each text, to either stream.
func (r Result) Want(code int, texts ...string) Result {
	r.w.t.Helper()
	if r.Code != code {
		r.w.t.Fatalf("want exit %d from %s", code, r)
	}
	for _, text := range texts {
		if !strings.Contains(r.Stdout, text) && !strings.Contains(r.Stderr, text) {
			r.w.t.Fatalf("want %q from %s", text, r)
		}
	}
	return r
}

// JSON decodes a command's stdout, into control.Failure if it is an error.
func JSON[T any](r Result) T {
	r.w.t.Helper()
	var value T
	if err := json.Unmarshal([]byte(r.Stdout), &value); err != nil {
		r.w.t.Fatalf("decode a %T: %v, from %s", value, err, r)
	}
	return value
}
