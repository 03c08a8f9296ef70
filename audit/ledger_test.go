package audit

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/iotest"
	"time"

	"vendofs/fault"
)

const now = 9000

// tape is a ledger's file in memory, on which one write or sync can fail.
type tape struct {
	data   []byte
	synced int
	calls  int
	failAt int             // counted from 1
	keep   func(n int) int // how much of a failing write gets through
	stride int             // the most that one write takes, if not zero
}

func (t *tape) Write(p []byte) (int, error) {
	if t.calls++; t.calls == t.failAt {
		n := t.keep(len(p))
		t.data = append(t.data, p[:n]...)
		return n, syscall.ENOSPC
	}
	if t.stride > 0 {
		p = p[:min(len(p), t.stride)]
	}
	t.data = append(t.data, p...)
	return len(p), nil
}

func (t *tape) Sync() error {
	if t.calls++; t.calls == t.failAt {
		return syscall.EIO
	}
	t.synced = len(t.data)
	return nil
}

func (*tape) Close() error { return nil }

func tapeOf(lines ...string) *tape {
	t := &tape{}
	for _, line := range lines {
		t.data = append(append(t.data, line...), '\n')
	}
	return t
}

func (t *tape) start(tb testing.TB) *Ledger {
	tb.Helper()
	l, err := New(bytes.NewReader(t.data), t, Options{Now: func() time.Time { return time.UnixMilli(now) }})
	must(tb, err)
	return l
}

// since returns the lines after an offset, without their hashes.
func (t *tape) since(offset int) (lines []string) {
	for line := range strings.Lines(string(t.data[offset:])) {
		line, _, _ = strings.Cut(line, `,"prev":`)
		lines = append(lines, line+"}")
	}
	return lines
}

func (t *tape) verify(tb testing.TB, head string) Report {
	tb.Helper()
	report, err := verify(io.NewSectionReader(bytes.NewReader(t.data), 0, int64(len(t.data))), head)
	must(tb, err)
	return report
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Lines as another program might write them. Of two fields with one name the last counts, so more overrides.
func lineOf(fields string, more []string) string {
	return "{" + strings.Join(append([]string{fields}, more...), ",") + "}"
}

func ask(id string, more ...string) string {
	return lineOf(`"kind":"ask","approvalId":"`+id+`","taskId":"t-`+id+
		`","sessionId":"s","owner":"ann","toolName":"sh","legTracked":true,"mintedAtMs":1,"expiresAtMs":2`, more)
}

func settle(id string, outcome Outcome, more ...string) string {
	return lineOf(`"kind":"settle","approvalId":"`+id+`","outcome":"`+string(outcome)+`","settledAtMs":3`, more)
}

func park(id string) string   { return settle(id, Expired, `"parkRouted":true`) }
func closed(id string) string { return `{"kind":"leg_closed","taskId":"t-` + id + `"}` }

func converged(id string, state OrphanState) string {
	return fmt.Sprintf(`{"kind":"crash_converged","approvalId":%q,"orphanState":%q,"convergedAtMs":%d}`, id, state, now)
}

func late(more ...string) string {
	return lineOf(`"kind":"late_settle","approvalId":"a","taskId":"t-a","sessionId":"s","outcome":"allowed",`+
		`"decidedBy":"person","lateAfterExpiry":true,"settledAtMs":4`, more)
}

func askFor(id string) Ask {
	return Ask{ApprovalID: id, TaskID: "t-" + id, SessionID: "s", ToolCallID: id, ToolName: "shé", LegTracked: true, ExpiresAtMs: 2}
}

func answerTo(id string) LateAnswer {
	return LateAnswer{SessionID: "s", ToolCallID: id, Outcome: Allowed, DecidedBy: Person}
}

// work writes every kind of line that a caller can, and leaves "open" pending and "running" decided.
// After each step it reports whether that was recorded.
func work(tb testing.TB, l *Ledger, after func(step string, recorded bool)) {
	for _, id := range []string{"done", "parked", "running", "open"} {
		recorded, err := l.Ask(askFor(id))
		must(tb, err)
		if after("ask "+id, recorded); id == "open" {
			break
		}
		s := Settle{ApprovalID: id, Outcome: Allowed}
		if id == "parked" {
			s.Outcome, s.ParkRouted = Expired, true
		}
		recorded, err = l.Settle(s)
		must(tb, err)
		if after("settle "+id, recorded); id != "running" {
			after("close "+id, l.CloseLeg("t-"+id))
		}
	}
	match, err := l.LateSettle(answerTo("parked"))
	must(tb, err)
	after("late", match.Recorded)
}

func workedTape(tb testing.TB) *tape {
	t := &tape{}
	work(tb, t.start(tb), func(string, bool) {})
	return t
}

func TestLinesHaveTheDocumentedFields(t *testing.T) {
	file := &tape{stride: 7} // short writes are completed
	l := file.start(t)
	_, err := l.Ask(Ask{ApprovalID: "a", TaskID: "t", SessionID: "s", ToolName: "x\ny", LegTracked: true, ExpiresAtMs: 2})
	must(t, err)
	_, err = l.Settle(Settle{ApprovalID: "a", Outcome: Expired, ParkRouted: true})
	must(t, err)
	l.CloseLeg("t")
	_, err = l.LateSettle(LateAnswer{SessionID: "s", ResumeToken: "abc", Outcome: Denied, DecidedBy: SLATimeout})
	must(t, err)
	want := []string{
		`{"kind":"ask","approvalId":"a","taskId":"t","sessionId":"s","owner":null,"toolName":"x\ny","legTracked":true,"mintedAtMs":9000,"expiresAtMs":2}`,
		`{"kind":"settle","approvalId":"a","outcome":"expired","parkRouted":true,"settledAtMs":9000}`,
		`{"kind":"leg_closed","taskId":"t","closedAtMs":9000}`,
		`{"kind":"late_settle","approvalId":"a","taskId":"t","sessionId":"s","checkpointTokenHash":"ba7816bf8f01cfea",` +
			`"outcome":"denied","decidedBy":"sla_timeout","lateAfterExpiry":true,"settledAtMs":9000}`,
	}
	if got := file.since(0); !slices.Equal(got, want) || file.synced != len(file.data) {
		t.Errorf("got %s, with %d bytes synced", strings.Join(got, "\n"), file.synced)
	}
}

func TestLegClosesOnceAndOnlyAfterATrackedAskOfThisRun(t *testing.T) {
	l := tapeOf(ask("old")).start(t)
	untracked := askFor("untracked")
	untracked.LegTracked = false
	for _, a := range []Ask{untracked, askFor("new")} {
		_, err := l.Ask(a)
		must(t, err)
	}
	got := []bool{l.CloseLeg("t-old"), l.CloseLeg("t-untracked"), l.CloseLeg("t-never"), l.CloseLeg("t-new"), l.CloseLeg("t-new")}
	if !slices.Equal(got, []bool{false, false, false, true, false}) {
		t.Errorf("recorded: %v", got)
	}
}

func TestMalformedRecordsAreRefusedAndLeaveNoLine(t *testing.T) {
	file := tapeOf(ask("a"), park("a"))
	l, before := file.start(t), len(file.data)
	huge := askFor("b")
	huge.ToolName = strings.Repeat("x", MaxLine)
	second := func(_ any, err error) error { return err }
	for i, c := range []struct {
		err  error
		want fault.Kind
	}{
		{second(l.Ask(Ask{ApprovalID: "b"})), fault.Invalid},
		{second(l.Ask(askFor("a"))), fault.Exists},
		{second(l.Ask(huge)), fault.TooLarge},
		{second(l.Settle(Settle{ApprovalID: "a", Outcome: "maybe"})), fault.Invalid},
		{second(l.LateSettle(LateAnswer{SessionID: "s", Outcome: Expired, DecidedBy: Person})), fault.Invalid},
		{second(l.LateSettle(LateAnswer{SessionID: "unknown", Outcome: Allowed})), fault.Invalid},
	} {
		if !fault.Is(c.err, c.want) {
			t.Errorf("case %d: %v, want %s", i, c.err, c.want)
		}
	}
	if len(file.data) != before || l.CloseLeg("t-b") {
		t.Errorf("wrote %q", file.since(before))
	}
}

func TestCorruptLinesAreCountedAndSkipped(t *testing.T) {
	ambiguous := `"unresolved":"ambiguous_anchor"`
	for _, line := range []string{
		"x", "null", "[]", "{}", `{"kind":"asked"}`, `{"Kind":"leg_closed","taskId":"t"}`, `{"kind":"leg_closed"}`, ask("a") + ask("b"),
		ask(""), ask("a", `"taskId":1`), ask("a", `"owner":{}`), ask("a", `"legTracked":"true"`), ask("a", `"legTracked":null`),
		ask("a", `"mintedAtMs":"1"`), ask("a", `"expiresAtMs":1e300`), settle("a", "Allowed"), settle("a", Expired, `"parkRouted":1`),
		converged("a", "lost"), late(`"outcome":"expired"`), late(`"decidedBy":"robot"`), late(`"lateAfterExpiry":false`),
		late(`"approvalId":null`), late(ambiguous, `"taskId":null`), late(ambiguous, `"approvalId":null`),
		late(`"unresolved":"other"`, `"approvalId":null`, `"taskId":null`),
	} {
		if got := tapeOf(line, ask("z")).start(t).Stats(); got != (Stats{Pending: 1, CorruptLines: 1}) {
			t.Errorf("%s: %+v", line, got)
		}
	}
	for _, line := range []string{
		"", " \r", closed("a") + "\r", late(), late(ambiguous, `"approvalId":null`, `"taskId":null`),
		settle("a", Denied, `"x":{"outcome":"}\"","kind":[{},","]}`, `"Outcome":0`, `"":[]`), `{ "\u006bind" : "leg_closed" , "taskId" : "t" }`,
	} {
		if got := tapeOf(line, ask("z")).start(t).Stats(); got != (Stats{Pending: 1}) {
			t.Errorf("%s: %+v", line, got)
		}
	}
}

func TestLedgerCutAtEveryOffsetStartsConvergesAndGoesOn(t *testing.T) {
	whole := workedTape(t).data
	// What a start must find after each number of whole records of work.
	verdicts := []Stats{{}, {Pending: 1}, {Decided: 1}, {}, {Pending: 1}, {}, {}, {Pending: 1}, {Decided: 1}, {Pending: 1, Decided: 1}, {Pending: 1, Decided: 1}}
	for cut := range len(whole) + 1 {
		file := &tape{data: slices.Clone(whole[:cut])}
		want := verdicts[bytes.Count(whole[:min(cut+1, len(whole))], []byte{'\n'})]
		if cut > 0 && whole[cut-1] != '\n' && whole[cut] != '\n' {
			want.CorruptLines = 1
		}
		l := file.start(t)
		if got := l.Stats(); got != want {
			t.Fatalf("cut at %d: %+v, want %+v", cut, got, want)
		}
		if recorded, err := l.Ask(askFor("next")); !recorded {
			t.Fatalf("cut at %d: not recorded: %v", cut, err)
		}
		l = file.start(t)
		if got, rows := l.Stats(), l.CrashConverged(); got != (Stats{Pending: 1, CorruptLines: want.CorruptLines}) ||
			len(rows) != want.Pending+want.Decided+1 || rows[0].ApprovalID != "next" {
			t.Fatalf("cut at %d, second start: %+v, %+v", cut, got, rows)
		}
		if r := file.verify(t, ""); r.Problem != nil || len(r.Torn) != want.CorruptLines || !bytes.HasPrefix(file.data, whole[:cut]) {
			t.Fatalf("cut at %d: %+v, %+v", cut, r, r.Problem)
		}
	}
}

func TestAnyWriteOrSyncMayFail(t *testing.T) {
	for name, keep := range map[string]func(int) int{
		"nothing": func(int) int { return 0 }, "half": func(n int) int { return n / 2 }, "all but the newline": func(n int) int { return n - 1 },
	} {
		for n := 1; ; n++ {
			// The start has a torn line to end and a verdict to write.
			file := &tape{failAt: n, keep: keep, data: workedTape(t).data[:300]}
			file.data = bytes.ReplaceAll(file.data, []byte("done"), []byte("past"))
			l := file.start(t)
			recorded, before := map[string]bool{}, len(file.data)
			work(t, l, func(step string, ok bool) {
				last := file.data[bytes.LastIndexByte(file.data[:len(file.data)-1], '\n')+1:]
				if _, err := new(object).parse(last); ok && (err != nil || len(file.data) == before || file.synced != len(file.data)) {
					t.Fatalf("%s, call %d: %s is not a synced line of its own: %q", name, n, step, last)
				}
				recorded[step], before = ok, len(file.data)
			})
			if file.calls < n {
				break
			}
			if s := l.Stats(); s.AppendFailures != 1 || s.LastFailure == "" || len(l.CrashConverged()) != 1 || !recorded["ask open"] && !recorded["late"] {
				t.Fatalf("%s, call %d: %+v, %v", name, n, s, recorded)
			}
			if recorded["late"] && (!recorded["ask parked"] || !recorded["settle parked"]) {
				t.Fatalf("%s, call %d: a late answer rests on a line that failed", name, n)
			}
			rows := file.start(t).CrashConverged()
			if !slices.ContainsFunc(rows, func(r Row) bool { return r.ApprovalID == "past" }) {
				t.Fatalf("%s, call %d: the verdict was lost: %+v", name, n, rows)
			}
			if r := file.verify(t, ""); r.Problem != nil {
				t.Fatalf("%s, call %d: %+v", name, n, r.Problem)
			}
		}
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestLongLineCostsBoundedMemory(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	l, err := New(io.MultiReader(io.LimitReader(endless{}, 256<<20), strings.NewReader("\n"+ask("a"))), &tape{}, Options{})
	must(t, err)
	runtime.ReadMemStats(&after)
	if used := after.TotalAlloc - before.TotalAlloc; used > 16<<20 || l.Stats() != (Stats{Pending: 1, CorruptLines: 1}) {
		t.Errorf("%d bytes allocated, %+v", used, l.Stats())
	}
	fits := ask("a") + strings.Repeat(" ", MaxLine-len(ask("a")))
	if got := tapeOf(fits, fits+" ").start(t).Stats(); got != (Stats{Pending: 1, CorruptLines: 1}) {
		t.Errorf("at the limit: %+v", got)
	}
}

func TestUnreadableLedgerDoesNotOpen(t *testing.T) {
	if _, err := New(iotest.ErrReader(syscall.EIO), &tape{}, Options{}); !errors.Is(err, syscall.EIO) {
		t.Errorf("got %v", err)
	}
	dir := t.TempDir()
	must(t, os.Symlink(os.DevNull, filepath.Join(dir, FileName)))
	if _, err := Open(dir, Options{}); err == nil || !strings.Contains(err.Error(), FileName) {
		t.Errorf("got %v", err)
	}
}

func TestFileIsPrivateAndTakesRacingWriters(t *testing.T) {
	dir, backup := filepath.Join(t.TempDir(), DirName), filepath.Join(t.TempDir(), DirName)
	l, err := Open(dir, Options{})
	must(t, err)
	defer l.Close()
	var writers sync.WaitGroup
	for i := range 20 {
		writers.Go(func() { _, _ = l.Ask(askFor(fmt.Sprint(i))) })
	}
	writers.Wait()
	for path, want := range map[string]os.FileMode{dir: 0o700, filepath.Join(dir, FileName): 0o600} {
		if info, err := os.Stat(path); err != nil || info.Mode().Perm() != want {
			t.Errorf("%s: %v, %v", path, info, err)
		}
	}
	must(t, Backup(dir, backup))
	if r, err := Verify(backup, ""); err != nil || r.Lines != 20 || r.Problem != nil {
		t.Errorf("%+v, %v", r, err)
	}
	must(t, os.Rename(filepath.Join(backup, FileName), filepath.Join(dir, FileName)))
	if recorded, _ := l.Ask(askFor("unseen")); recorded {
		t.Error("a line in a file that has lost its name counts as recorded")
	}
}

func BenchmarkStart(b *testing.B) {
	for _, asks := range []int{10_000, 100_000} {
		file := &tape{}
		l := file.start(b)
		for i := range asks {
			a := askFor(fmt.Sprintf("%036d", i))
			_, _ = l.Ask(a)
			_, _ = l.Settle(Settle{ApprovalID: a.ApprovalID, Outcome: Allowed})
			l.CloseLeg(a.TaskID)
		}
		b.Run(fmt.Sprint(asks, " asks"), func(b *testing.B) {
			b.SetBytes(int64(len(file.data)))
			for b.Loop() {
				file.start(b)
			}
		})
	}
}
