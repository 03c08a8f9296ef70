package control

// The audit ledger. The record calls are for a host with its own approval flow: they refuse a
// malformed record, and do not fail when the append does. Times are in milliseconds since the epoch.
var (
	// AuditLog streams the ledger as it is on disk, one JSON object a line.
	AuditLog = Download[None]{Method: get, Route: "/v1/audit/log"}
	// AuditVerify checks the ledger's hash chain.
	AuditVerify = Call[VerifyRequest, VerifyResult]{Method: get, Route: "/v1/audit/verify"}
	// RecordAsk records that a question is about to be shown.
	RecordAsk = Call[AskRecord, Recorded]{Method: post, Route: "/v1/audit/ask"}
	// RecordSettle records how the wait for an answer ended.
	RecordSettle = Call[SettleRecord, Recorded]{Method: post, Route: "/v1/audit/settle"}
	// RecordLegClosed records the end of the work that asked.
	RecordLegClosed = Call[LegRecord, Recorded]{Method: post, Route: "/v1/audit/leg-closed"}
	// RecordLateSettle records an accepted answer to a parked question, which the ledger finds itself.
	RecordLateSettle = Call[LateSettleRecord, Recorded]{Method: post, Route: "/v1/audit/late-settle"}
)

// VerifyRequest may name a line that the ledger must still hold.
type VerifyRequest struct {
	Head string `json:"head,omitempty"` // a hash that an earlier check printed
}

// VerifyResult is the verdict on the hash chain. Lines count from 1.
type VerifyResult struct {
	OK      bool      `json:"ok"`
	Lines   int       `json:"lines"`
	Head    string    `json:"head"`              // the hash of the last intact line
	Torn    List[int] `json:"torn"`              // lines that a crash or a full disk cut short, which is no tampering
	Line    int       `json:"line,omitempty"`    // the first that was altered, removed or inserted
	Problem string    `json:"problem,omitempty"` // why it is not ok
}

// AskRecord is an ask line.
type AskRecord struct {
	ApprovalID   string  `json:"approvalId"`
	TaskID       string  `json:"taskId"`
	SourceTaskID string  `json:"sourceTaskId,omitempty"`
	SessionID    string  `json:"sessionId,omitempty"`
	Owner        *string `json:"owner,omitempty"`
	ToolName     string  `json:"toolName"`
	ToolCallID   string  `json:"toolCallId,omitempty"`
	LegTracked   bool    `json:"legTracked,omitempty"` // the end of the leg will be recorded
	MintedAtMs   int64   `json:"mintedAtMs,omitempty"` // default: now
	ExpiresAtMs  int64   `json:"expiresAtMs"`
	Digest       string  `json:"digest,omitempty"`
}

// SettleRecord is a settle line.
type SettleRecord struct {
	ApprovalID string `json:"approvalId"`
	Outcome    string `json:"outcome"` // allowed, denied or expired
	ParkRouted bool   `json:"parkRouted,omitempty"`
	SettledBy  string `json:"settledBy,omitempty"`
}

// LegRecord is a leg_closed line.
type LegRecord struct {
	TaskID string `json:"taskId"`
}

// LateSettleRecord is a late answer.
type LateSettleRecord struct {
	SessionID       string `json:"sessionId"`
	ToolCallID      string `json:"toolCallId,omitempty"`
	CheckpointToken string `json:"checkpointToken,omitempty"` // only the start of its hash is stored
	Outcome         string `json:"outcome"`                   // allowed or denied
	DecidedBy       string `json:"decidedBy"`                 // person or sla_timeout
	Approver        string `json:"approver,omitempty"`
}

// Recorded says whether a line was added to the ledger.
type Recorded struct {
	Written bool `json:"written"`
}
