package integration

import (
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

type workspaceKey struct{}

// RunScripts runs each testscript in dir as a parallel subtest, in a workspace of its own.
func RunScripts(t *testing.T, dir string, options ...Option) {
	// Left to itself, testscript would remove a script's directory while it still holds mounts.
	root, err := os.MkdirTemp(os.Getenv(envRunDir), "s")
	if err != nil {
		t.Fatal(err)
	}
	testscript.Run(t, testscript.Params{
		Dir:                dir,
		WorkdirRoot:        root,
		RequireUniqueNames: true,
		Setup: func(env *testscript.Env) error {
			w := newWorkspace(env.T().(testing.TB), options...)
			w.Dir = env.WorkDir
			env.Vars = append(env.Vars, w.Environ()...)
			env.Values[workspaceKey{}] = w
			w.t.Cleanup(w.watch())
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"vendofs": func(ts *testscript.TestScript, neg bool, args []string) {
				scriptExpect(ts, neg, ts.Exec("vendofs", args...))
			},
			"sh": func(ts *testscript.TestScript, neg bool, args []string) {
				scriptUsage(ts, len(args) == 1, "sh SCRIPT")
				scriptExpect(ts, neg, ts.Exec("bash", bashArgs(args[0])...))
			},
			"exits":      scriptExits,
			"json":       scriptJSON,
			"capture":    scriptCapture,
			"eventually": scriptEventually,
			"sametree":   scriptSameTree,
			"kill-daemon": func(ts *testscript.TestScript, _ bool, _ []string) {
				ts.Value(workspaceKey{}).(*Workspace).KillDaemon()
			},
			"no-check": func(ts *testscript.TestScript, _ bool, _ []string) {
				ts.Value(workspaceKey{}).(*Workspace).NoCheck()
			},
		},
	})
}

func scriptUsage(ts *testscript.TestScript, ok bool, usage string) {
	if !ok {
		ts.Fatalf("usage: %s", usage)
	}
}

func scriptExpect(ts *testscript.TestScript, neg bool, err error) {
	if !neg {
		ts.Check(err)
	} else if _, failed := errors.AsType[*exec.ExitError](err); !failed {
		ts.Fatalf("want a failure, got %v", err)
	}
}

func scriptExits(ts *testscript.TestScript, neg bool, args []string) {
	scriptUsage(ts, !neg && len(args) >= 2, "exits N PROGRAM ARG...")
	code, err := 0, ts.Exec(args[1], args[2:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		code, err = exit.ExitCode(), nil
	}
	ts.Check(err)
	if strconv.Itoa(code) != args[0] {
		ts.Fatalf("exit %d, want %s", code, args[0])
	}
}

func scriptJSON(ts *testscript.TestScript, neg bool, args []string) {
	scriptUsage(ts, len(args) == 2, "json PATH VALUE")
	var value any
	ts.Check(json.Unmarshal([]byte(ts.ReadFile("stdout")), &value))
	for key := range strings.SplitSeq(args[0], ".") {
		found := false
		switch v := value.(type) {
		case map[string]any:
			value, found = v[key]
		case []any:
			if key == "len" {
				value, found = len(v), true
			} else if i, err := strconv.Atoi(key); err == nil && i >= 0 && i < len(v) {
				value, found = v[i], true
			}
		}
		if !found {
			ts.Fatalf("stdout has no %s", args[0])
		}
	}
	got, isString := value.(string)
	if !isString {
		data, err := json.Marshal(value)
		ts.Check(err)
		got = string(data)
	}
	if (got == args[1]) == neg {
		ts.Fatalf("%s is %s", args[0], got)
	}
}

func scriptCapture(ts *testscript.TestScript, neg bool, args []string) {
	scriptUsage(ts, !neg && len(args) == 2, "capture VAR REGEXP")
	pattern, err := regexp.Compile("(?m)" + args[1])
	ts.Check(err)
	match := pattern.FindStringSubmatch(ts.ReadFile("stdout"))
	if match == nil {
		ts.Fatalf("no match for %s in stdout", args[1])
	}
	ts.Setenv(args[0], match[min(1, len(match)-1)])
}

func scriptEventually(ts *testscript.TestScript, neg bool, args []string) {
	scriptUsage(ts, !neg && len(args) == 1, "eventually SCRIPT")
	if !pollFor(30*time.Second, func() bool { return ts.Exec("bash", bashArgs(args[0])...) == nil }) {
		ts.Fatalf("gave up waiting")
	}
}

func scriptSameTree(ts *testscript.TestScript, neg bool, args []string) {
	scriptUsage(ts, len(args) == 2, "sametree DIR DIR")
	want, err := scanTree(ts.MkAbs(args[0]))
	ts.Check(err)
	got, err := scanTree(ts.MkAbs(args[1]))
	ts.Check(err)
	if diff := want.Diff(got); diff != "" && !neg {
		ts.Fatalf("the trees differ:\n%s", diff)
	} else if diff == "" && neg {
		ts.Fatalf("the trees are the same")
	}
}
