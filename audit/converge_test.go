package audit

import (
	"encoding/json"
	"fmt"
	"slices"
	"testing"
)

func TestVerdicts(t *testing.T) {
	type lines = []string
	pending, decided := lines{converged("a", Pending)}, lines{converged("a", Decided)}
	for name, c := range map[string]struct {
		ledger, appended lines
		stats            Stats
	}{
		"unsettled":                       {lines{ask("a")}, pending, Stats{Pending: 1}},
		"unsettled and untracked":         {lines{ask("a", `"legTracked":false`)}, pending, Stats{Pending: 1}},
		"leg closed before the ask":       {lines{closed("a"), ask("a")}, pending, Stats{Pending: 1}},
		"another task's leg closed":       {lines{ask("a"), closed("b")}, pending, Stats{Pending: 1}},
		"settle before the ask":           {lines{settle("a", Denied), ask("a")}, pending, Stats{Pending: 1}},
		"late answer to an unsettled ask": {lines{ask("a"), late()}, pending, Stats{Pending: 1}},
		"corrupt settle":                  {lines{ask("a"), settle("a", "ok")}, pending, Stats{Pending: 1, CorruptLines: 1}},
		"unsettled with its leg closed":   {lines{ask("a"), closed("a")}, nil, Stats{Inconsistent: 1}},
		"allowed":                         {lines{ask("a"), settle("a", Allowed)}, decided, Stats{Decided: 1}},
		"leg closed before the answer":    {lines{ask("a"), closed("a"), settle("a", Allowed)}, decided, Stats{Decided: 1}},
		"allowed, then denied":            {lines{ask("a"), settle("a", Allowed), settle("a", Denied)}, decided, Stats{Decided: 1}},
		"allowed and closed":              {ledger: lines{ask("a"), settle("a", Allowed), closed("a")}},
		"allowed and untracked":           {ledger: lines{ask("a", `"legTracked":false`), settle("a", Allowed)}},
		"denied":                          {ledger: lines{ask("a"), settle("a", Denied)}},
		"denied, then allowed":            {ledger: lines{ask("a"), settle("a", Denied), settle("a", Allowed)}},
		"expired":                         {ledger: lines{ask("a"), settle("a", Expired)}},
		"parked":                          {ledger: lines{ask("a"), park("a")}},
		"parked and allowed late":         {ledger: lines{ask("a"), park("a"), late()}},
		"already pending":                 {ledger: lines{ask("a"), pending[0]}},
		"already decided":                 {ledger: lines{ask("a"), settle("a", Allowed), decided[0]}},
		"allowed after its verdict":       {ledger: lines{ask("a"), pending[0], settle("a", Allowed)}},
		"a task's second leg": {
			lines{ask("b", `"taskId":"t-a"`), settle("b", Allowed), closed("a"), ask("a"), settle("a", Allowed)}, decided, Stats{Decided: 1},
		},
		"in line order": {
			lines{ask("c"), ask("a"), ask("b"), settle("a", Allowed)},
			lines{converged("c", Pending), decided[0], converged("b", Pending)}, Stats{Pending: 2, Decided: 1},
		},
	} {
		t.Run(name, func(t *testing.T) {
			file := tapeOf(c.ledger...)
			before := len(file.data)
			first := file.start(t)
			if got := file.since(before); !slices.Equal(got, c.appended) || first.Stats() != c.stats {
				t.Errorf("appended %q, counted %+v", got, first.Stats())
			}
			before = len(file.data)
			if second := file.start(t); len(file.data) != before || !slices.Equal(second.CrashConverged(), first.CrashConverged()) {
				t.Errorf("a second start appended %q, and lists %+v", file.since(before), second.CrashConverged())
			}
		})
	}
}

func TestRowsHoldNoOwnerAndNoArguments(t *testing.T) {
	got, err := json.Marshal(tapeOf(ask("a", `"digest":"d"`, `"args":"x"`), ask("b", `"sessionId":null`), settle("b", Allowed)).start(t).CrashConverged())
	const want = `[{"approvalId":"b","toolName":"sh","taskId":"t-b","ts":1,"expiresAtMs":2,"decision":"denied","cause":"crashed_before_park",` +
		`"orphanState":"decided","convergedAtMs":9000,"resumeSafe":false,"originalDecision":"approve","decidedAtMs":3},` +
		`{"approvalId":"a","toolName":"sh","taskId":"t-a","sessionId":"s","ts":1,"expiresAtMs":2,"decision":"denied",` +
		`"cause":"crashed_before_park","orphanState":"pending","convergedAtMs":9000,"resumeSafe":true}]`
	if err != nil || string(got) != want {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestLimitAppliesAfterTheOwnerFilter(t *testing.T) {
	lines := []string{ask("bob's", `"owner":"bob"`)}
	for i := range 250 {
		lines = append(lines, ask(fmt.Sprint(i)))
	}
	l := tapeOf(append(lines, ask("nobody's", `"owner":null`))...).start(t)
	ends := func(rows []Row) string {
		return fmt.Sprint(len(rows), " ", rows[0].ApprovalID, " ", rows[len(rows)-1].ApprovalID)
	}
	for want, rows := range map[string][]Row{
		"200 nobody's 51": l.CrashConverged(), "200 249 50": l.CrashConvergedOf("ann"), "1 bob's bob's": l.CrashConvergedOf("bob"),
	} {
		if got := ends(rows); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if rows := l.CrashConvergedOf(""); len(rows) != 0 {
		t.Errorf("the empty owner sees %+v", rows)
	}
}

func TestEndedAsksAreForgotten(t *testing.T) {
	f := tapeOf(ask("a"), settle("a", Allowed), closed("a"), ask("b"), settle("b", Denied), ask("c"), settle("c", Expired)).start(t).facts
	if len(f.open)+len(f.byTask)+len(f.parked)+len(f.anchors) != 0 {
		t.Errorf("still held: %+v", f)
	}
}
