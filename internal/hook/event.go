package hook

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"vendofs/control"
	"vendofs/fault"
)

const (
	maxEvent = 64 << 20 // bytes
	maxLabel = 500      // characters of a prompt that label its checkpoint
)

// Blocked is an error after which the agent must not go ahead.
type Blocked struct{ Err error }

func (b Blocked) Error() string { return "blocked: " + b.Err.Error() }
func (b Blocked) Unwrap() error { return b.Err }

// event holds the fields that the two protocols share.
type event struct {
	Name      string          `json:"hook_event_name"`
	Cwd       string          `json:"cwd"`
	Prompt    string          `json:"prompt"`
	ToolName  string          `json:"tool_name"`
	ToolInput json.RawMessage `json:"tool_input"`
}

// Place says how to find the agent's session.
type Place struct {
	Connect func() (*control.Client, error)
	Session string // its name, if one was given
	Cwd     string // for an event that names no directory
	Project string // the directory that the agent started in, if known
}

// Serve handles the event on in, and writes the agent's answer to out. It ignores the events
// that it has no use for.
func (a Agent) Serve(ctx context.Context, p Place, in io.Reader, out io.Writer) error {
	e, err := awaitEvent(ctx, in)
	if err != nil {
		return Blocked{err}
	}
	e.Cwd = cmp.Or(e.Cwd, p.Cwd)
	switch e.Name {
	case a.promptEvent:
		if err := checkpoint(ctx, p, e); err != nil {
			return fmt.Errorf("no checkpoint was made before this prompt: %w", err)
		}
		return nil
	case a.toolEvent:
		if err := ask(ctx, p, e); err != nil {
			return Blocked{err}
		}
		if _, err := fmt.Fprintln(out, a.allow); err != nil {
			return Blocked{err}
		}
		return nil
	}
	for _, other := range Agents() {
		mixed := fault.New(fault.Invalid, "%s is an event of %s: the settings must say `vendofs hook %[2]s`", e.Name, other.Name)
		switch e.Name {
		case other.toolEvent:
			return Blocked{mixed}
		case other.promptEvent:
			return mixed
		}
	}
	return nil
}

// awaitEvent gives up when ctx ends, which a read of stdin does not.
func awaitEvent(ctx context.Context, in io.Reader) (event, error) {
	var e event
	done := make(chan error, 1)
	go func() {
		var err error
		e, err = readEvent(in)
		done <- err
	}()
	select {
	case err := <-done:
		return e, err
	case <-ctx.Done():
		return event{}, fmt.Errorf("no hook event came on stdin: %w", context.Cause(ctx))
	}
}

func readEvent(in io.Reader) (event, error) {
	var e event
	data, err := io.ReadAll(io.LimitReader(in, maxEvent+1))
	switch {
	case err != nil:
		return e, fmt.Errorf("read the hook event: %w", err)
	case len(data) > maxEvent:
		return e, fault.New(fault.TooLarge, "the hook event is over the limit of %d MiB", maxEvent>>20)
	}
	if err := json.Unmarshal(bytes.TrimPrefix(data, []byte("\ufeff")), &e); err != nil {
		return e, fault.New(fault.Invalid, "stdin is not a hook event in JSON: %w", err)
	}
	if e.Name == "" {
		return e, fault.New(fault.Invalid, "the hook event has no hook_event_name")
	}
	return e, nil
}

func checkpoint(ctx context.Context, p Place, e event) error {
	client, err := p.Connect()
	if err != nil {
		return err
	}
	label := fmt.Sprintf("%.*s", maxLabel, strings.TrimSpace(e.Prompt))
	request := control.CheckpointRequest{Message: strings.ReplaceAll(label, "\x00", ""), Automatic: true}
	_, err = control.Checkpoint.Call(ctx, client.In(p.Session, e.Cwd), request)
	// The agent's shell may have wandered out of the mount that it works in.
	if (fault.Is(err, fault.Invalid) || fault.Is(err, fault.NotFound)) && p.Session == "" && p.Project != "" {
		_, err = control.Checkpoint.Call(ctx, client.In("", p.Project), request)
	}
	return err
}

// ask returns nil only if a person allowed the call.
func ask(ctx context.Context, p Place, e event) error {
	if e.ToolName == "" {
		return fault.New(fault.Invalid, "the hook event has no tool_name")
	}
	// The input is never cut short: the person approves what they see, or the call is refused.
	if len(e.ToolInput) > control.MaxMessage {
		return fault.New(fault.TooLarge, "the input of %s is over the %d KiB that a person can be shown; make smaller calls", e.ToolName, control.MaxMessage>>10)
	}
	var detail bytes.Buffer
	if err := json.Compact(&detail, e.ToolInput); err != nil {
		return fault.New(fault.Invalid, "the hook event has no tool_input")
	}
	fmt.Fprintf(&detail, "\nin %s", e.Cwd)
	client, err := p.Connect()
	if err != nil {
		return err
	}
	result, err := control.Ask.Call(ctx, client.In(p.Session, e.Cwd), control.AskRequest{Tool: e.ToolName, Detail: detail.String()})
	switch {
	case errors.Is(err, context.DeadlineExceeded), err == nil && result.Status != control.Allowed:
		return fmt.Errorf("nobody approved this call of %s in time", e.ToolName)
	default:
		return err
	}
}
