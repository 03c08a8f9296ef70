package audit

import (
	"cmp"
	"maps"
	"slices"
)

// MaxRows is the most verdicts that a list holds.
const MaxRows = 200

// Row is the verdict on an ask that a crash cut short. It holds no owner and no arguments.
type Row struct {
	ApprovalID    string      `json:"approvalId"`
	ToolName      string      `json:"toolName"`
	TaskID        string      `json:"taskId"`
	SessionID     string      `json:"sessionId,omitempty"`
	Ts            int64       `json:"ts"` // when it was asked
	ExpiresAtMs   int64       `json:"expiresAtMs"`
	Decision      Outcome     `json:"decision"`
	Cause         string      `json:"cause"`
	OrphanState   OrphanState `json:"orphanState"`
	ConvergedAtMs int64       `json:"convergedAtMs"`
	// ResumeSafe presumes a complete ledger: a missing line proves nothing.
	ResumeSafe       bool   `json:"resumeSafe"`
	OriginalDecision string `json:"originalDecision,omitempty"`
	DecidedAtMs      int64  `json:"decidedAtMs,omitempty"`
}

// judge gives each ask that earlier runs left open its verdict, in line order.
func (l *Ledger) judge() {
	byOrder := func(a, b *openAsk) int { return cmp.Compare(a.order, b.order) }
	for _, a := range slices.SortedFunc(maps.Values(l.facts.open), byOrder) {
		verdict := crashConverged{ApprovalID: a.ApprovalID, OrphanState: Pending, ConvergedAtMs: l.stamp(0)}
		switch {
		case a.converged:
			continue
		case a.allowed:
			verdict.OrphanState = Decided
			l.stats.Decided++
		case a.legClosed:
			l.stats.Inconsistent++
			continue
		default:
			l.stats.Pending++
		}
		if recorded, _ := l.append(verdict); !recorded {
			l.facts.learn(verdict) // earlier lines prove it all the same, and the next start writes it
		}
	}
}

func (f *facts) converge(a *openAsk, v crashConverged) {
	row := &Row{
		ApprovalID: a.ApprovalID, ToolName: a.ToolName, TaskID: a.TaskID, SessionID: a.SessionID,
		Ts: a.MintedAtMs, ExpiresAtMs: a.ExpiresAtMs, Decision: Denied, Cause: "crashed_before_park",
		OrphanState: v.OrphanState, ConvergedAtMs: v.ConvergedAtMs, ResumeSafe: v.OrphanState == Pending,
	}
	if v.OrphanState == Decided {
		row.OriginalDecision, row.DecidedAtMs = "approve", a.allowedAtMs
	}
	f.rows = pushRow(f.rows, row)
	if a.Owner != nil {
		f.owned[*a.Owner] = pushRow(f.owned[*a.Owner], row)
	}
	// An unsettled one stays known: a host that outlived us may yet record that it parked it.
	a.converged = true
	if f.ignoreLeg(a); a.allowed {
		delete(f.open, a.ApprovalID)
	}
}

func pushRow(rows []*Row, row *Row) []*Row {
	return append(rows[max(len(rows)-MaxRows+1, 0):], row)
}

// CrashConverged lists the verdicts of this and earlier starts for the operator, newest first.
func (l *Ledger) CrashConverged() []Row {
	l.mu.Lock()
	defer l.mu.Unlock()
	return newestFirst(l.facts.rows)
}

// CrashConvergedOf is CrashConverged for one owner. Asks with no owner are nobody's.
func (l *Ledger) CrashConvergedOf(owner string) []Row {
	l.mu.Lock()
	defer l.mu.Unlock()
	return newestFirst(l.facts.owned[owner])
}

func newestFirst(rows []*Row) []Row {
	list := make([]Row, 0, len(rows))
	for _, row := range slices.Backward(rows) {
		list = append(list, *row)
	}
	return list
}
