package audit

import (
	"slices"
	"testing"
)

func TestLateAnswerFindsItsAsk(t *testing.T) {
	type lines = []string
	const call, source, none, one, several = `"toolCallId":"c"`, `"sourceTaskId":"src"`, "", `"approvalId":"a","taskId":"t-a"`,
		`"approvalId":null,"unresolved":"ambiguous_anchor"`
	for name, c := range map[string]struct {
		ledger            lines
		session, toolCall string
		want              string
	}{
		"by session":                  {lines{ask("a", source), park("a")}, "s", "", one},
		"by source task":              {lines{ask("a", source), park("a")}, "src", "", one},
		"by source task alone":        {lines{ask("a", source, `"sessionId":null`), park("a")}, "src", "", one},
		"both names the same":         {lines{ask("a", `"sourceTaskId":"s"`), park("a")}, "s", "", one},
		"not by task":                 {lines{ask("a"), park("a")}, "t-a", "", none},
		"by tool call":                {lines{ask("a", call), park("a"), ask("b"), park("b")}, "s", "c", one},
		"without a tool call":         {lines{ask("a"), park("a"), ask("b", call), park("b")}, "s", "", one},
		"another tool call":           {lines{ask("a", call), park("a")}, "s", "d", none},
		"only the answer has a call":  {lines{ask("a"), park("a")}, "s", "c", none},
		"only the ask has a call":     {lines{ask("a", call), park("a")}, "s", "", none},
		"no ask":                      {lines{park("a")}, "s", "", none},
		"crashed in its window":       {lines{ask("a")}, "s", "", none},
		"expired and not parked":      {lines{ask("a"), settle("a", Expired)}, "s", "", none},
		"routed but not expired":      {lines{ask("a"), settle("a", Denied, `"parkRouted":true`)}, "s", "", none},
		"parked by a second settle":   {lines{ask("a"), settle("a", Allowed), park("a")}, "s", "", none},
		"denied by a second settle":   {lines{ask("a"), park("a"), settle("a", Denied)}, "s", "", one},
		"its leg closed":              {lines{ask("a"), park("a"), closed("a")}, "s", "", one},
		"answered before":             {lines{ask("a"), park("a"), late()}, "s", "", one},
		"one of two matches parked":   {lines{ask("b"), settle("b", Denied), ask("a"), park("a")}, "s", "", one},
		"several":                     {lines{ask("a"), park("a"), ask("b"), park("b")}, "s", "", several},
		"three":                       {lines{ask("a"), park("a"), ask("b"), park("b"), ask("c"), park("c")}, "s", "", several},
		"several under the two names": {lines{ask("a", source), park("a"), ask("b", `"sessionId":"src"`), park("b")}, "src", "", several},
	} {
		t.Run(name, func(t *testing.T) {
			file := tapeOf(c.ledger...)
			l := file.start(t)
			before := len(file.data)
			match, err := l.LateSettle(LateAnswer{SessionID: c.session, ToolCallID: c.toolCall, Outcome: Allowed, DecidedBy: Person, Approver: "bob"})
			must(t, err)
			var want lines
			if c.want != none {
				line := `{"kind":"late_settle",` + c.want + `,"sessionId":"` + c.session + `",`
				if c.toolCall != "" {
					line += call + ","
				}
				want = lines{line + `"outcome":"allowed","decidedBy":"person","approver":"bob","lateAfterExpiry":true,"settledAtMs":9000}`}
			}
			if got := file.since(before); !slices.Equal(got, want) {
				t.Errorf("wrote %q, want %q", got, want)
			}
			if match.Recorded != (c.want != none) || match.Ambiguous != (c.want == several) || (match.ApprovalID == "a") != (c.want == one) {
				t.Errorf("match: %+v", match)
			}
		})
	}
}
