package audit

import "slices"

// facts is what the lines so far prove, as far as later lines and answers can need it. An ask that
// has ended is forgotten, and a later line about it finds nothing.
type facts struct {
	asked   int
	open    map[string]*openAsk              // by approval id: unsettled, or allowed with its leg open
	byTask  map[string]map[*openAsk]struct{} // the open asks that their task's next leg_closed bears on
	parked  map[string]*parkedAsk            // by approval id
	anchors map[anchor]*parkedAsk            // nil where several parked asks share the anchor
	rows    []*Row                           // the newest verdicts, oldest first
	owned   map[string][]*Row                // the same for each owner
}

type openAsk struct {
	Ask
	order       int
	legClosed   bool // while it was unsettled
	allowed     bool
	allowedAtMs int64
	converged   bool
}

type parkedAsk struct {
	approvalID, taskID string
	answered           bool
}

// anchor is what a late answer knows of its ask.
type anchor struct{ session, toolCall string }

func newFacts() facts {
	return facts{
		open: map[string]*openAsk{}, byTask: map[string]map[*openAsk]struct{}{},
		parked: map[string]*parkedAsk{}, anchors: map[anchor]*parkedAsk{}, owned: map[string][]*Row{},
	}
}

func (f *facts) knows(approvalID string) bool {
	return f.open[approvalID] != nil || f.parked[approvalID] != nil
}

func (f *facts) learn(r record) {
	switch r := r.(type) {
	case Ask:
		if !f.knows(r.ApprovalID) {
			f.asked++
			a := &openAsk{Ask: r, order: f.asked}
			f.open[r.ApprovalID] = a
			f.awaitLeg(a)
		}
	case Settle:
		if a := f.open[r.ApprovalID]; a != nil && !a.allowed {
			f.settle(a, r)
		}
	case legClosed:
		for a := range f.byTask[r.TaskID] {
			if a.legClosed = true; a.allowed {
				delete(f.open, a.ApprovalID)
			}
		}
		delete(f.byTask, r.TaskID)
	case crashConverged:
		if a := f.open[r.ApprovalID]; a != nil && !a.converged {
			f.converge(a, r)
		}
	case lateSettle:
		if r.ApprovalID != nil && f.parked[*r.ApprovalID] != nil {
			f.parked[*r.ApprovalID].answered = true
		}
	}
}

func (f *facts) settle(a *openAsk, s Settle) {
	if s.Outcome == Allowed && a.LegTracked && !a.converged {
		a.allowed, a.allowedAtMs = true, s.SettledAtMs
		f.awaitLeg(a) // a leg_closed from before the answer does not close this leg
		return
	}
	f.ignoreLeg(a)
	delete(f.open, a.ApprovalID)
	if s.Outcome != Expired || !s.ParkRouted {
		return
	}
	p := &parkedAsk{approvalID: a.ApprovalID, taskID: a.TaskID}
	f.parked[a.ApprovalID] = p
	for _, session := range slices.Compact([]string{a.SessionID, a.SourceTaskID}) {
		key := anchor{session, a.ToolCallID}
		if _, taken := f.anchors[key]; taken {
			f.anchors[key] = nil
		} else if session != "" {
			f.anchors[key] = p
		}
	}
}

func (f *facts) awaitLeg(a *openAsk) {
	if f.byTask[a.TaskID] == nil {
		f.byTask[a.TaskID] = map[*openAsk]struct{}{}
	}
	f.byTask[a.TaskID][a] = struct{}{}
}

func (f *facts) ignoreLeg(a *openAsk) {
	if delete(f.byTask[a.TaskID], a); len(f.byTask[a.TaskID]) == 0 {
		delete(f.byTask, a.TaskID)
	}
}
