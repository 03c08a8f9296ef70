package approval

import (
	"time"

	"vendofs/fault"
	"vendofs/mounts"
	"vendofs/rowstore"
)

// Limits on questions.
const (
	MaxText       = 64 << 10 // bytes of a detail, a message or a reason
	MaxPerSession = 1000     // open questions
)

// CommitTool is the tool name of a question about a change set.
const CommitTool = "commit"

// Question is what a person is asked.
type Question struct {
	Session     string // its id
	SessionName string
	User        string
	Tool        string
	Detail      string
	Paths       []string           // for a commit, Ask fills in those of Changes
	Message     string             // of the commit
	Changes     rowstore.ChangeSet // empty unless the question is about a commit

	// Ask fills in the rest.
	ID         string
	TaskID     string
	ToolCallID string
	Digest     [32]byte // of Changes
	Asked      time.Time
	Expires    time.Time // when its window ends
	Parked     bool
}

// IsCommit reports whether approving the question lands a change set.
func (q *Question) IsCommit() bool { return len(q.Changes) > 0 }

func (q *Question) check() error {
	switch {
	case q.Session == "":
		return fault.New(fault.Invalid, "a question needs a session")
	case q.Tool == "":
		return fault.New(fault.Invalid, "a question needs a tool name")
	case len(q.Tool) > mounts.MaxName:
		return fault.New(fault.TooLarge, "a tool name of %d bytes is over the limit of %d", len(q.Tool), mounts.MaxName)
	}
	if err := checkText("detail", q.Detail); err != nil {
		return err
	}
	return checkText("message", q.Message)
}

func checkText(what, s string) error {
	if len(s) > MaxText {
		return fault.New(fault.TooLarge, "a %s of %d bytes is over the limit of %d", what, len(s), MaxText)
	}
	return nil
}

// State is what has become of a question.
type State string

// The states. The last four are endings.
const (
	Asked     State = "asked"
	Parked    State = "parked"
	Allowed   State = "allowed"
	Denied    State = "denied"
	Withdrawn State = "withdrawn"
	Expired   State = "expired" // its window ended, and it could not be parked
)

// Outcome is a question's state, and what came with it.
type Outcome struct {
	ID     string
	State  State
	By     string          // who answered
	Reason string          // for a denial
	Result rowstore.Result // of an allowed commit that landed
}

// refusal is what the asker is told of a denial or a withdrawal.
func (o Outcome) refusal() error {
	switch {
	case o.State == Withdrawn:
		return errWithdrawn()
	case o.State != Denied:
		return nil
	case o.Reason == "":
		return fault.New(fault.Denied, "denied by %s", o.By)
	}
	return fault.New(fault.Denied, "denied by %s: %s", o.By, o.Reason)
}

func errWithdrawn() error {
	return fault.New(fault.Denied, "the question was withdrawn: its session has since committed, discarded, rewound or resolved its paths")
}
