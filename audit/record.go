package audit

// Outcome is how the wait for an answer ended.
type Outcome string

// The outcomes. Expired is not an ending if the question was parked.
const (
	Allowed Outcome = "allowed"
	Denied  Outcome = "denied"
	Expired Outcome = "expired"
)

// Decider is what gave a late answer.
type Decider string

// The deciders.
const (
	Person     Decider = "person"
	SLATimeout Decider = "sla_timeout"
)

// OrphanState is how far an ask had come when its process died.
type OrphanState string

// The verdicts.
const (
	Pending OrphanState = "pending" // unanswered: nothing ran
	Decided OrphanState = "decided" // allowed: it may have half run
)

// Ask records a question, before anyone is shown it. Times are milliseconds since the epoch.
type Ask struct {
	ApprovalID   string  `json:"approvalId"`
	TaskID       string  `json:"taskId"`
	SourceTaskID string  `json:"sourceTaskId,omitempty"`
	SessionID    string  `json:"sessionId,omitempty"`
	Owner        *string `json:"owner"`
	ToolName     string  `json:"toolName"`
	ToolCallID   string  `json:"toolCallId,omitempty"`
	LegTracked   bool    `json:"legTracked"` // the end of the leg will be recorded
	MintedAtMs   int64   `json:"mintedAtMs"` // zero is taken from the clock
	ExpiresAtMs  int64   `json:"expiresAtMs"`
	Digest       string  `json:"digest,omitempty"`
}

// Settle records the end of the wait for an answer.
type Settle struct {
	ApprovalID  string  `json:"approvalId"`
	Outcome     Outcome `json:"outcome"`
	ParkRouted  bool    `json:"parkRouted,omitempty"`
	SettledBy   string  `json:"settledBy,omitempty"`
	SettledAtMs int64   `json:"settledAtMs"` // zero is taken from the clock
}

// LateAnswer is an accepted answer to a parked question. The ledger finds its ask.
type LateAnswer struct {
	SessionID   string // an ask's SessionID or SourceTaskID
	ToolCallID  string
	ResumeToken string // only the start of its hash is stored
	Outcome     Outcome
	DecidedBy   Decider
	Approver    string
	SettledAtMs int64 // zero is taken from the clock
}

type legClosed struct {
	TaskID     string `json:"taskId"`
	ClosedAtMs int64  `json:"closedAtMs"`
}

type crashConverged struct {
	ApprovalID    string      `json:"approvalId"`
	OrphanState   OrphanState `json:"orphanState"`
	ConvergedAtMs int64       `json:"convergedAtMs"`
}

const ambiguousAnchor = "ambiguous_anchor"

type lateSettle struct {
	ApprovalID      *string `json:"approvalId"`
	Unresolved      string  `json:"unresolved,omitempty"`
	TaskID          string  `json:"taskId,omitempty"`
	SessionID       string  `json:"sessionId"`
	ToolCallID      string  `json:"toolCallId,omitempty"`
	TokenHash       string  `json:"checkpointTokenHash,omitempty"`
	Outcome         Outcome `json:"outcome"`
	DecidedBy       Decider `json:"decidedBy"`
	Approver        string  `json:"approver,omitempty"`
	LateAfterExpiry bool    `json:"lateAfterExpiry"`
	SettledAtMs     int64   `json:"settledAtMs"`
}

// record is one of the five kinds of line.
type record interface{ kind() string }

func (Ask) kind() string            { return "ask" }
func (Settle) kind() string         { return "settle" }
func (legClosed) kind() string      { return "leg_closed" }
func (crashConverged) kind() string { return "crash_converged" }
func (lateSettle) kind() string     { return "late_settle" }

// parse reads a line. It leaves the line's fields in o, and fails for a corrupt line.
func (o *object) parse(line []byte) (record, error) {
	if o.split(line); o.err != nil {
		return nil, o.err
	}
	var r record
	switch kind := o.id("kind"); kind {
	case Ask{}.kind():
		r = Ask{
			ApprovalID: o.id("approvalId"), TaskID: o.id("taskId"), SourceTaskID: o.text("sourceTaskId"),
			SessionID: o.text("sessionId"), Owner: o.nullable("owner"), ToolName: o.id("toolName"),
			ToolCallID: o.text("toolCallId"), LegTracked: o.flag(o.need("legTracked")),
			MintedAtMs: o.time(o.need("mintedAtMs")), ExpiresAtMs: o.time(o.need("expiresAtMs")), Digest: o.text("digest"),
		}
	case Settle{}.kind():
		r = Settle{
			ApprovalID: o.id("approvalId"), Outcome: oneOf(o, "outcome", Allowed, Denied, Expired),
			ParkRouted: o.flag("parkRouted"), SettledBy: o.text("settledBy"), SettledAtMs: o.time(o.need("settledAtMs")),
		}
	case legClosed{}.kind():
		r = legClosed{TaskID: o.id("taskId"), ClosedAtMs: o.time("closedAtMs")}
	case crashConverged{}.kind():
		r = crashConverged{
			ApprovalID: o.id("approvalId"), OrphanState: oneOf(o, "orphanState", Pending, Decided),
			ConvergedAtMs: o.time(o.need("convergedAtMs")),
		}
	case lateSettle{}.kind():
		r = o.lateSettle()
	default:
		o.fail("kind", "is unknown")
	}
	if o.err != nil {
		return nil, o.err
	}
	return r, nil
}

func (o *object) lateSettle() lateSettle {
	r := lateSettle{
		ApprovalID: o.nullable("approvalId"), TaskID: o.text("taskId"), SessionID: o.id("sessionId"),
		ToolCallID: o.text("toolCallId"), TokenHash: o.text("checkpointTokenHash"),
		Outcome: oneOf(o, "outcome", Allowed, Denied), DecidedBy: oneOf(o, "decidedBy", Person, SLATimeout),
		Approver: o.text("approver"), LateAfterExpiry: o.flag("lateAfterExpiry"), SettledAtMs: o.time(o.need("settledAtMs")),
	}
	if o.value("unresolved") != nil {
		r.Unresolved = oneOf(o, "unresolved", ambiguousAnchor)
	}
	switch {
	case !r.LateAfterExpiry:
		o.fail("lateAfterExpiry", "must be true")
	case r.Unresolved == "":
		o.id("approvalId")
	case r.ApprovalID != nil || o.value("taskId") != nil:
		o.fail("unresolved", "rules out an approvalId and a taskId")
	}
	return r
}
