package integration

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"vendofs/audit"
	"vendofs/control"
)

func approvalLedgerPath(w *Workspace) string {
	return filepath.Join(w.Home, audit.DirName, audit.FileName)
}

// approvalLedger sums up the ledger on disk: each line's kind and outcome.
func approvalLedger(w *Workspace) string {
	var lines []string
	for line := range strings.Lines(w.Read(approvalLedgerPath(w))) {
		var r struct{ Kind, Outcome, OrphanState string }
		if json.Unmarshal([]byte(line), &r) != nil {
			r.Kind = "torn"
		}
		lines = append(lines, strings.TrimSpace(r.Kind+" "+r.Outcome+r.OrphanState))
	}
	return strings.Join(lines, ", ")
}

func approvalWantLedger(t *testing.T, w *Workspace, want string) {
	t.Helper()
	if got := approvalLedger(w); got != want {
		t.Errorf("the ledger holds %q, want %q", got, want)
	}
}

func approvalList(w *Workspace, flags ...string) control.ApprovalList {
	return JSON[control.ApprovalList](w.Must(append([]string{"approvals", "--json"}, flags...)...))
}

func approvalDaemon(w *Workspace) control.DaemonInfo {
	return JSON[control.DaemonInfo](w.Must("daemon", "status", "--json"))
}

// approvalWaiting starts a command, and returns once its question waits.
func approvalWaiting(t *testing.T, p Place, args ...string) (asker *Process, id string) {
	t.Helper()
	asker = p.Start("vendofs", args...)
	Eventually(t, "a question", func() bool {
		_, rest, _ := strings.Cut(asker.Stderr(), "vendofs review ")
		var whole bool
		id, _, whole = strings.Cut(rest, "\n")
		return whole
	})
	return asker, id
}

// approvalParked makes a commit that has to be stopped by the gate.
func approvalParked(p Place, args ...string) string {
	p.w.t.Helper()
	return JSON[control.CommitResult](p.Run(append([]string{"commit", "--no-wait", "--json"}, args...)...).Want(5)).ApprovalID
}

const approvalParking = "ask, settle expired, leg_closed"

func TestKillInsideTheWindowLandsNothing(t *testing.T) {
	t.Parallel()
	w := New(t)
	a := w.Mount("a", "--user", "ann", "--approve", "**")
	a.Write("user/f", "staged")
	asker, id := approvalWaiting(t, a.Place, "commit")
	w.KillDaemon()
	asker.Wait().Want(1)

	for range 2 {
		l := approvalList(w)
		if rows := l.CrashConverged; len(l.Pending) != 0 || len(rows) != 1 || rows[0].ApprovalID != id || !rows[0].ResumeSafe {
			t.Fatalf("listed: %+v", l)
		}
		w.Run("approve", id).Want(4)
		approvalWantLedger(t, w, "ask, crash_converged pending")
		w.KillDaemon()
	}
	if len(approvalList(w, "--owner", "ann").CrashConverged) != 1 || len(approvalList(w, "--owner", "bob").CrashConverged) != 0 {
		t.Error("a verdict is its owner's alone")
	}
	if head := approvalDaemon(w).Head; head != 0 || a.Read("user/f") != "staged" {
		t.Errorf("the store is at commit %d", head)
	}
	w.Must("audit", "verify")
}

func TestKillWhileAnAllowedCommitLandsIsDecided(t *testing.T) {
	t.Parallel()
	const files = 3000
	w := New(t)
	a := w.Mount("a", "--approve", "**")
	// The kill races with the landing, and tries again if it came too late.
	for round := range 20 {
		dir := fmt.Sprint("user/", round)
		a.Sh(`mkdir "$1"; cd "$1"; seq "$2" | xargs touch`, dir, fmt.Sprint(files))
		asker, id := approvalWaiting(t, a.Place, "commit")
		daemon, asked := w.lastDaemon(), int64(len(w.Read(approvalLedgerPath(w))))
		approver := w.Start("vendofs", "approve", id)
		for w.Context().Err() == nil {
			if info, err := os.Stat(approvalLedgerPath(w)); err != nil || info.Size() > asked {
				break
			}
		}
		w.must(daemon.Signal(syscall.SIGSTOP))
		w.KillDaemon()
		asker.Wait()
		approver.Wait()
		inTime := strings.HasSuffix(approvalLedger(w), "settle allowed")
		rows := approvalList(w).CrashConverged
		if !inTime {
			continue
		}

		if len(rows) != 1 || rows[0].ApprovalID != id || rows[0].OrphanState != "decided" || rows[0].ResumeSafe ||
			rows[0].OriginalDecision != "approve" || approvalDaemon(w).Ledger.Decided != 1 {
			t.Fatalf("verdicts: %+v", rows)
		}
		landed, _ := os.ReadDir(w.Mount("b").Path(dir))
		if staged := len(a.Status().Changes); (len(landed) != files || staged != 0) && (len(landed) != 0 || staged != files+1) {
			t.Errorf("%d files landed, and %d changes are staged", len(landed), staged)
		}
		return
	}
	t.Fatal("no kill fell inside a landing")
}

func TestParkedCommitLandsWhatWasReviewedAfterRestarts(t *testing.T) {
	t.Parallel()
	w := New(t, Env("VENDOFS_APPROVAL_WINDOW=100ms"))
	a := w.Mount("a", "--approve", "/user/**")
	a.Sh(`cd user; echo reviewed > f; seq 400000 > big; ln -s f link; mkdir empty; cp -a . "$1"`, w.Path("reviewed"))
	id := JSON[control.CommitResult](a.Run("commit", "--json", "-m", "why").Want(5)).ApprovalID
	review := w.Must("review", id).Want(0, "+reviewed").Stdout

	for _, restart := range []func(){w.KillDaemon, w.KillDaemon, w.RestartDaemon} {
		a.Sh(`cd user; echo later >> f; rm -f big; echo new > g`)
		w.Must("gc")
		restart()
		w.Mount("a")
	}
	if again := w.Must("review", id).Stdout; again != review {
		t.Errorf("the review has changed to:\n%.500s", again)
	}
	w.Must("approve", id, "--as", "bob")
	w.Run("approve", id).Want(4)
	SameTree(t, w.Path("reviewed"), w.Mount("b").Path("user"))
	if got := fmt.Sprint(a.Status().Changes); got != "[{/user/big deleted file} {/user/f modified file} {/user/g added file}]" {
		t.Errorf("still staged: %s", got)
	}
	w.KillDaemon()
	w.Must("audit", "log").Want(0, `"approver":"bob"`)
	approvalWantLedger(t, w, approvalParking+", late_settle allowed")
}

func TestQuestionOutlivesItsCallerTheDaemonAndItsSession(t *testing.T) {
	t.Parallel()
	w := New(t)
	ids := map[string]string{}
	for name, leave := range map[string]func(*Process){
		"killed":  func(asker *Process) { asker.Kill() },
		"stopped": func(asker *Process) { w.StopDaemon(); asker.Wait().Want(5) },
	} {
		w.Mount(name, "--approve", "**").Write("user/"+name, name)
		asker, id := approvalWaiting(t, w.Place, "commit", "-s", name)
		leave(asker)
		ids[name] = id
		Eventually(t, "the question to be parked", func() bool { return strings.HasSuffix(approvalLedger(w), approvalParking) })
		w.Must("close", name)
	}
	w.Must("gc")
	w.KillDaemon()
	for name, id := range ids {
		w.Must("approve", id)
		if got := w.Mount("after-" + name).Read("user/" + name); got != name {
			t.Errorf("%s landed as %q", name, got)
		}
	}
}

func TestApprovalsWorkWithTheLedgersDiskFull(t *testing.T) {
	t.Parallel()
	w := New(t, HomeAt("data"))
	w.StartDaemon()
	w.StopDaemon()
	disk := w.Tmpfs(filepath.Join("data", audit.DirName), 8192)
	a := w.Mount("a", "--approve", "**")
	w.TrySh(`printf '%4000s\n' '' >> "$1"/ledger.jsonl; cat /dev/zero > "$1"/filler`, disk).Want(1, "No space")

	a.Write("user/now", "")
	asker, id := approvalWaiting(t, a.Place, "commit")
	w.Must("approve", id)
	asker.Wait().Want(0)
	a.Write("user/late", "")
	id = approvalParked(a.Place)
	if info := approvalDaemon(w); info.Ledger.AppendFailures != 6 || !strings.Contains(w.DaemonLog(), "no space") {
		t.Errorf("status: %+v", info.Ledger)
	}
	w.Must("daemon", "status").Want(0, "ledger", "6 ")
	w.KillDaemon()
	w.Must("approve", id)
	w.Mount("b").Sh(`test -e user/now -a -e user/late`)

	w.must(os.Remove(disk + "/filler"))
	w.Run("ask", "--tool", "deploy", "--no-wait").Want(5)
	w.Must("audit", "verify").Want(0, "3 lines", "torn")
}

func TestUnreadableLedgerStopsTheStart(t *testing.T) {
	t.Parallel()
	w := New(t, OrdinaryUser())
	w.Run("ask", "--tool", "deploy", "--no-wait").Want(5)
	w.StopDaemon()
	w.must(os.Chmod(approvalLedgerPath(w), 0))
	w.Run("sessions").Want(1, "ledger.jsonl", "permission denied")
	if w.DaemonPID() != 0 {
		t.Error("a daemon runs")
	}
	w.must(os.Chmod(approvalLedgerPath(w), 0o600))
	if l := approvalList(w); len(l.Pending) != 1 {
		t.Errorf("once it can be read: %+v", l)
	}
}

func TestHostRecordsItsOwnApprovals(t *testing.T) {
	t.Parallel()
	w := New(t)
	written := func(r control.Recorded, err error) {
		t.Helper()
		if err != nil || !r.Written {
			t.Fatalf("%+v, %v", r, err)
		}
	}
	ctx, c := w.Context(), w.Client()
	for _, s := range []control.SettleRecord{{ApprovalID: "ran", Outcome: "allowed"}, {ApprovalID: "parked", Outcome: "expired", ParkRouted: true}} {
		written(control.RecordAsk.Call(ctx, c, control.AskRecord{ApprovalID: s.ApprovalID, TaskID: s.ApprovalID, SessionID: "s", ToolName: "sh", LegTracked: true}))
		written(control.RecordSettle.Call(ctx, c, s))
	}
	written(control.RecordLegClosed.Call(ctx, c, control.LegRecord{TaskID: "parked"}))
	w.KillDaemon()
	written(control.RecordLateSettle.Call(ctx, c, control.LateSettleRecord{SessionID: "s", Outcome: "denied", DecidedBy: "sla_timeout"}))
	approvalWantLedger(t, w, "ask, settle allowed, "+approvalParking+", crash_converged decided, late_settle denied")

	w.StopDaemon()
	w.Sh(`sed -i 2s/allowed/denied/ "$1"`, approvalLedgerPath(w))
	w.Run("audit", "verify").Want(1, "line 2")
}
