package integration

import (
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"vendofs/control"
)

// hookProtocol is what an agent's documentation says about its hooks.
type hookProtocol struct {
	agent                  string
	promptEvent, toolEvent string
	common, toolFields     string // of its events
	tool                   string
	second                 int    // in the unit of its timeouts
	allowed                string // in the answer
}

func forEachHookProtocol(t *testing.T, test func(*testing.T, hookProtocol)) {
	t.Parallel()
	for _, p := range []hookProtocol{{
		agent: "claude", promptEvent: "UserPromptSubmit", toolEvent: "PreToolUse", tool: "Bash", second: 1,
		common:     `"session_id":"abc123","transcript_path":"/tmp/t.jsonl","permission_mode":"default"`,
		toolFields: `"tool_use_id":"toolu_01",`,
		allowed:    `{"hookSpecificOutput":{"hookEventName":"PreToolUse","permissionDecision":"allow"`,
	}, {
		agent: "gemini", promptEvent: "BeforeAgent", toolEvent: "BeforeTool", tool: "run_shell_command", second: 1000,
		common:  `"session_id":"abc123","transcript_path":"/tmp/t.json","timestamp":"2026-01-05T10:00:00Z"`,
		allowed: `{"decision":"allow"}`,
	}} {
		t.Run(p.agent, func(t *testing.T) {
			t.Parallel()
			test(t, p)
		})
	}
}

// installed returns the shell commands in the settings that --print-config gives.
func (p hookProtocol) installed(w *Workspace, flags ...string) (prompt, tool string) {
	w.t.Helper()
	type handler struct {
		Type, Command string
		Timeout       int
	}
	config := JSON[struct {
		Hooks map[string][]struct {
			Matcher string
			Hooks   []handler
		}
	}](w.Must(append([]string{"hook", p.agent, "--print-config", "--ask", p.tool}, flags...)...))
	atPrompt, atTool := config.Hooks[p.promptEvent], config.Hooks[p.toolEvent]
	if len(atPrompt) != 1 || len(atTool) != 1 || atTool[0].Matcher != p.tool {
		w.t.Fatalf("the settings are %+v", config)
	}
	// An agent that gives up before the hook does lets the call through.
	if h := atTool[0].Hooks[0]; h.Type != "command" || len(flags) == 0 && (h.Timeout <= 9*60*p.second || h.Timeout > 600*p.second) {
		w.t.Fatalf("the tool hook is %+v", h)
	}
	return atPrompt[0].Hooks[0].Command, atTool[0].Hooks[0].Command
}

func (p hookProtocol) prompt(at Place, text string) Place {
	quoted, _ := json.Marshal(text)
	return at.WithStdin(fmt.Sprintf(`{%s,"cwd":%q,"hook_event_name":%q,"prompt":%s}`, p.common, at.Dir, p.promptEvent, quoted))
}

func (p hookProtocol) toolCall(at Place, command string) Place {
	return at.WithStdin(fmt.Sprintf(`{%s,"cwd":%q,"hook_event_name":%q,%s"tool_name":%q,"tool_input":{"command":%q}}`,
		p.common, at.Dir, p.toolEvent, p.toolFields, p.tool, command))
}

// hookQuestion waits for a question whose caller is waiting.
func hookQuestion(w *Workspace) (waiting control.Question) {
	w.t.Helper()
	Eventually(w.t, "a question", func() bool {
		for _, q := range JSON[control.ApprovalList](w.Must("approvals", "--json")).Pending {
			if waiting = q; !q.Parked {
				return true
			}
		}
		return false
	})
	return waiting
}

func TestHookCheckpointsSilentlyAtEachPrompt(t *testing.T) {
	forEachHookProtocol(t, func(t *testing.T, p hookProtocol) {
		w := New(t)
		a := w.Mount("it's a")
		hook, _ := p.installed(w)
		named, _ := p.installed(w, "-s", a.Name)
		prompts := []string{`Rename "$(foo)" to bar`, "From outside the mount", "By name", strings.Repeat("é", 1<<20), "Nul \x00 inside"}
		for i, run := range []func(Place) Result{
			func(Place) Result { return p.prompt(a.In("user"), prompts[0]).TrySh(hook) },
			func(at Place) Result {
				return p.prompt(at, prompts[1]).WithEnv("CLAUDE_PROJECT_DIR=" + a.Path("user")).TrySh(hook)
			},
			func(at Place) Result { return p.prompt(at, prompts[2]).TrySh(named) },
			func(Place) Result { return p.prompt(a.Place, prompts[3]).TrySh(hook) },
			func(Place) Result { return p.prompt(a.Place, prompts[4]).TrySh(hook) },
		} {
			a.Write("user/f", fmt.Sprint(i))
			// Whatever a prompt's hook prints is added to the model's context.
			if r := run(w.Place).Want(0); r.Stdout+r.Stderr != "" {
				t.Fatal(r)
			}
		}
		list := JSON[control.CheckpointList](a.Must("checkpoints", "--json")).Checkpoints
		if len(list) != len(prompts) || list[0].Message != prompts[0] || list[0].Class != "automatic" || !strings.HasPrefix(prompts[3], list[3].Message) {
			t.Fatalf("the checkpoints are %+v", list)
		}
		a.Must("rewind", list[1].ID)
		if got := a.Read("user/f"); got != "1" {
			t.Fatalf("rewinding to the second prompt gives %q", got)
		}

		// Exit 2 would erase the prompt.
		p.prompt(w.Place, "No session here").WithEnv("CLAUDE_PROJECT_DIR=").TrySh(hook).Want(1, "no checkpoint was made")
		w.WithStdin(`{"hook_event_name":"SessionStart","source":"startup"}`).Sh(hook)
	})
}

func TestHookLetsOnlyAnAllowedCallThrough(t *testing.T) {
	forEachHookProtocol(t, func(t *testing.T, p hookProtocol) {
		w := New(t)
		a := w.Mount("a")
		_, hook := p.installed(w)
		call := p.toolCall(a.Place, "make deploy && echo <done>")
		blocked := func(r Result, reason string) {
			t.Helper()
			if r.Want(2); r.Stdout != "" || !strings.Contains(r.Stderr, reason) {
				t.Fatalf("want the reason %q on stderr alone from %s", reason, r)
			}
		}

		running := call.Start("sh", "-c", hook)
		q := hookQuestion(w)
		w.Must("review", q.ApprovalID).Want(0, p.tool, "make deploy && echo <done>", "in session a")
		w.Must("approve", q.ApprovalID)
		if r := running.Wait().Want(0); !strings.HasPrefix(r.Stdout, p.allowed) || !json.Valid([]byte(r.Stdout)) {
			t.Fatal(r)
		}

		// From here on without the shell, whose "|| exit 2" would hide a wrong code.
		running = call.Start("vendofs", "hook", p.agent)
		w.Must("deny", hookQuestion(w).ApprovalID, "--reason", "not on a Friday")
		blocked(running.Wait(), "not on a Friday")

		running = call.Start("vendofs", "hook", p.agent)
		hookQuestion(w)
		w.KillDaemon()
		blocked(running.Wait(), "daemon")

		w.StartDaemon()
		running = call.Start("vendofs", "hook", p.agent)
		hookQuestion(w)
		running.Signal(syscall.SIGTERM)
		blocked(running.Wait(), "blocked")

		blocked(call.Run("hook", p.agent, "--timeout", "200ms"), "nobody approved")
		blocked(call.Run("hook", p.agent, "-s", "missing"), "no open session")
		blocked(p.toolCall(a.Place, strings.Repeat("x", control.MaxMessage)).Run("hook", p.agent), "64 KiB")
		blocked(call.Run("hook", map[string]string{"claude": "gemini", "gemini": "claude"}[p.agent]), "vendofs hook "+p.agent)
		blocked(call.Run("hook", "copilot"), "choose claude or gemini")
		blocked(call.WithEnv("PATH=/nowhere").Exec("/bin/sh", "-c", hook), "not found")
		for _, event := range []string{" ", "{}", "[]", `{"hook_event_name":"` + p.toolEvent + `"}`, `{"hook_event_name":"` + p.toolEvent} {
			blocked(a.WithStdin(event).Run("hook", p.agent), "hook event")
		}

		w.StopDaemon()
		blocked(call.In("/").WithEnv("VENDOFS_APPROVAL_WINDOW=soon").Run("hook", p.agent), "cannot start")
		blocked(call.In("/").WithEnv("VENDOFS_APPROVAL_WINDOW=50ms").Run("hook", p.agent), "nobody approved")
	})
}

func TestHookWorksInASandbox(t *testing.T) {
	forEachHookProtocol(t, func(t *testing.T, p hookProtocol) {
		w := New(t)
		atPrompt, atTool := p.installed(w)
		p.prompt(w.In("/user"), "Inside").In(w.Dir).Must("run", "-s", "agent", "--", "sh", "-c", atPrompt)
		w.Must("checkpoints", "-s", "agent").Want(0, "Inside")

		running := p.toolCall(w.In("/user"), "ls").In(w.Dir).Start("vendofs", "run", "-s", "agent", "--", "sh", "-c", atTool)
		w.Must("approve", hookQuestion(w).ApprovalID)
		running.Wait().Want(0, p.allowed)
	})
}
