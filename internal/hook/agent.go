// Package hook serves the command hooks of Claude Code and Gemini CLI: a checkpoint at each
// prompt, and a question to a person before a tool call.
//
// Both agents pass one JSON event on stdin. They take exit code 2 as "block", with stderr as the
// reason, and go ahead after any other failure, a timeout included. So whatever may be a tool
// call fails with a [Blocked] error, and a prompt never does.
package hook

import (
	"time"

	"vendofs/fault"
)

// Agent is what differs between the protocols.
type Agent struct {
	Name     string
	Settings string // the project's file that holds hooks

	promptEvent string
	toolEvent   string
	timeoutUnit time.Duration
	onFailure   string // makes the agent itself block when the hook times out; empty if it cannot
	allow       string // the output that lets a tool call through
}

// Agents lists the agents whose protocols are served.
func Agents() []Agent {
	return []Agent{{
		Name:        "claude",
		Settings:    ".claude/settings.json",
		promptEvent: "UserPromptSubmit",
		toolEvent:   "PreToolUse",
		timeoutUnit: time.Second,
		onFailure:   "block",
		allow:       `{"hookSpecificOutput":{"hookEventName":"PreToolUse","permissionDecision":"allow","permissionDecisionReason":"A person approved it in vendofs."}}`,
	}, {
		Name:        "gemini",
		Settings:    ".gemini/settings.json",
		promptEvent: "BeforeAgent",
		toolEvent:   "BeforeTool",
		timeoutUnit: time.Millisecond,
		allow:       `{"decision":"allow"}`,
	}}
}

// Find returns the agent of that name.
func Find(name string) (Agent, error) {
	switch name {
	case "claude-code":
		name = "claude"
	case "gemini-cli":
		name = "gemini"
	}
	for _, a := range Agents() {
		if a.Name == name {
			return a, nil
		}
	}
	return Agent{}, fault.New(fault.Invalid, "unknown agent %q: choose claude or gemini", name)
}

// Config is the part of an agent's settings that installs the hooks.
type Config struct {
	Hooks map[string][]group `json:"hooks"` // by event
}

type group struct {
	Matcher string    `json:"matcher,omitempty"`
	Hooks   []handler `json:"hooks"`
}

type handler struct {
	Type      string `json:"type"`
	Command   string `json:"command"`
	Timeout   int64  `json:"timeout"`
	OnFailure string `json:"onFailure,omitempty"`
}

// margin is how much longer an agent waits for the hook than the hook waits for a person.
const margin = 30 * time.Second

// Config returns the settings that run a shell command at each prompt, and before each call of
// a tool whose name matches ask, unless that is empty. The command ends within timeout.
func (a Agent) Config(command, ask string, timeout time.Duration) Config {
	h := handler{Type: "command", Command: command, Timeout: int64((timeout + margin) / a.timeoutUnit)}
	config := Config{Hooks: map[string][]group{a.promptEvent: {{Hooks: []handler{h}}}}}
	if ask != "" {
		h.Command += " || exit 2" // block also if the command is missing, or is killed
		h.OnFailure = a.onFailure
		config.Hooks[a.toolEvent] = []group{{Matcher: ask, Hooks: []handler{h}}}
	}
	return config
}
