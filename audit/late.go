package audit

import (
	"crypto/sha256"
	"encoding/hex"
)

// Match is what the ledger made of a late answer.
type Match struct {
	ApprovalID string // of the one parked ask that fits; empty if none or several do
	Ambiguous  bool   // several fit
	Recorded   bool
}

// LateSettle records a late answer that the caller has accepted, against the asks that were recorded
// as parked under its session and tool call. With no such ask it writes nothing.
func (l *Ledger) LateSettle(a LateAnswer) (Match, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	r := lateSettle{
		SessionID: a.SessionID, ToolCallID: a.ToolCallID, Outcome: a.Outcome, DecidedBy: a.DecidedBy,
		Approver: a.Approver, LateAfterExpiry: true, SettledAtMs: l.stamp(a.SettledAtMs),
	}
	if a.ResumeToken != "" {
		sum := sha256.Sum256([]byte(a.ResumeToken))
		r.TokenHash = hex.EncodeToString(sum[:8])
	}
	var m Match
	ask, found := l.facts.anchors[anchor{a.SessionID, a.ToolCallID}]
	if ask != nil {
		r.ApprovalID, r.TaskID, m.ApprovalID = &ask.approvalID, ask.taskID, ask.approvalID
	} else {
		r.Unresolved, m.Ambiguous = ambiguousAnchor, found
	}
	var err error
	if found {
		m.Recorded, err = l.append(r)
	} else {
		_, _, err = l.encode(r) // a malformed answer is refused, match or no match
	}
	return m, err
}

// Parked says whether an ask is recorded as parked, and if so whether a late answer to it is too.
func (l *Ledger) Parked(approvalID string) (parked, answered bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	p := l.facts.parked[approvalID]
	return p != nil, p != nil && p.answered
}
