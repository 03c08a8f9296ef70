package control

import "time"

// Questions that wait for a person.
var (
	// Approvals lists the open questions, and those that a crash cut short.
	Approvals = Call[ApprovalsRequest, ApprovalList]{Method: get, Route: "/v1/approvals"}
	// Review describes an open question, and sums up the change set that it is bound to.
	Review = Call[ReviewRequest, ReviewResult]{Method: get, Route: "/v1/approvals/review"}
	// ReviewDiff streams that change set as a patch. Its bytes are not escaped for a terminal.
	ReviewDiff = Download[ReviewRequest]{Method: get, Route: "/v1/approvals/diff"}
	// Approve allows a question. If it is a commit's, the result says how landing it went.
	Approve = Call[AnswerRequest, AnswerResult]{Method: post, Route: "/v1/approvals/approve"}
	// Deny refuses a question.
	Deny = Call[AnswerRequest, AnswerResult]{Method: post, Route: "/v1/approvals/deny"}
	// Ask puts any question to a person, and waits. It needs no session. A denial is an error.
	Ask = Call[AskRequest, AskResult]{Method: post, Route: "/v1/ask", Sandbox: true}
)

// Question is a question that can still be answered.
type Question struct {
	ApprovalID string     `json:"approvalId"`
	ToolName   string     `json:"toolName"`
	Parked     bool       `json:"parked"`
	Session    string     `json:"session"` // its name
	SessionID  string     `json:"sessionId"`
	User       string     `json:"user"`
	Paths      List[Path] `json:"paths"`
	Detail     string     `json:"detail"`           // for a commit, its message
	Digest     string     `json:"digest,omitempty"` // of the change set
	Asked      time.Time  `json:"asked"`
	Expires    time.Time  `json:"expires"` // when it is parked, if nobody has answered
}

// ApprovalsRequest narrows the lists.
type ApprovalsRequest struct {
	Owner string `json:"owner,omitempty"` // only this user's
}

// ApprovalList holds the open questions, oldest first, and the verdicts on crashed ones, newest first.
type ApprovalList struct {
	Pending        List[Question] `json:"pending"`
	CrashConverged List[Crashed]  `json:"crashConverged"`
}

// Crashed is the verdict on a question that a crash cut short. Times are in milliseconds since the epoch.
type Crashed struct {
	ApprovalID       string `json:"approvalId"`
	ToolName         string `json:"toolName"`
	TaskID           string `json:"taskId"`
	SessionID        string `json:"sessionId,omitempty"`
	TS               int64  `json:"ts"` // when it was asked
	ExpiresAtMs      int64  `json:"expiresAtMs"`
	Decision         string `json:"decision"`    // denied
	Cause            string `json:"cause"`       // crashed_before_park
	OrphanState      string `json:"orphanState"` // pending or decided
	ConvergedAtMs    int64  `json:"convergedAtMs"`
	ResumeSafe       bool   `json:"resumeSafe"`
	OriginalDecision string `json:"originalDecision,omitempty"` // approve, if it was decided
	DecidedAtMs      int64  `json:"decidedAtMs,omitempty"`
}

// ReviewRequest names a question.
type ReviewRequest struct {
	ID string `json:"id"`
}

// ReviewResult is a question with what approving it would land.
type ReviewResult struct {
	Question
	DiffSummary
}

// AnswerRequest answers a question.
type AnswerRequest struct {
	ID     string `json:"id"`
	As     string `json:"as,omitempty"` // the approver; default: the login name
	Reason string `json:"reason,omitempty"`
}

// AnswerResult is an answer that counted.
type AnswerResult struct {
	ApprovalID string        `json:"approvalId"`
	Outcome    Outcome       `json:"outcome"`          // allowed or denied
	Landed     *CommitResult `json:"landed,omitempty"` // of an approved commit: ok or conflict
}

// AskRequest is a question about anything.
type AskRequest struct {
	Tool   string `json:"tool"`
	Detail string `json:"detail,omitempty"`
	NoWait bool   `json:"noWait,omitempty"` // park it at once
}

// AskResult is a question that was not denied.
type AskResult struct {
	Status     Outcome `json:"status"` // allowed or parked
	ApprovalID string  `json:"approvalId"`
	By         string  `json:"by,omitempty"`
}
