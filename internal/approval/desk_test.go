package approval

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/uuid"

	"vendofs/audit"
	"vendofs/content"
	"vendofs/fault"
	"vendofs/rowstore"
)

const window = 2 * time.Minute

// office is a desk with a real ledger and a store that only lists its commits.
type office struct {
	*Desk
	t   *testing.T
	dir string

	mu      sync.Mutex
	commits []Landing
	// Hooks around a landing. An error from either is the landing's.
	before, after func() error
	offline       bool
}

// inOffice runs a test on a clock that moves only while everything waits.
func inOffice(t *testing.T, test func(*testing.T, *office)) {
	synctest.Test(t, func(t *testing.T) { test(t, (&office{t: t, dir: t.TempDir()}).open()) })
}

func (o *office) open() *office {
	ledger, err := audit.Open(filepath.Join(o.dir, audit.DirName), audit.Options{})
	must(o.t, err)
	o.t.Cleanup(func() { ledger.Close() })
	o.Desk, err = Open(o.t.Context(), Config{Dir: filepath.Join(o.dir, "approvals"), Ledger: ledger, Window: window, Land: o.land, Find: o.find})
	must(o.t, err)
	return o
}

// crash returns what a start would find if the process were killed now.
func (o *office) crash() *office {
	after := &office{t: o.t, dir: o.t.TempDir(), commits: slices.Clone(o.commits), offline: o.offline}
	must(o.t, os.CopyFS(after.dir, os.DirFS(o.dir)))
	return after.open()
}

func (o *office) land(_ context.Context, l Landing) (rowstore.Result, error) {
	if o.before != nil {
		if err := o.before(); err != nil {
			return rowstore.Result{}, err
		}
	}
	if err := l.Withdrawn(); err != nil {
		return rowstore.Result{}, err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.commits = append(o.commits, l); o.after != nil {
		if err := o.after(); err != nil {
			return rowstore.Result{}, err
		}
	}
	return rowstore.Result{Commit: rowstore.Number(len(o.commits))}, nil
}

func (o *office) find(_ context.Context, id uuid.UUID) (rowstore.Number, error) {
	if o.offline {
		return 0, fault.New(fault.Unavailable, "offline")
	}
	return rowstore.Number(slices.IndexFunc(o.commits, func(l Landing) bool { return l.Commit == id }) + 1), nil
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantKind(t *testing.T, err error, kind fault.Kind) {
	t.Helper()
	if !fault.Is(err, kind) {
		t.Errorf("got %v, want %s", err, kind)
	}
}

func change(paths ...string) Question {
	q := Question{Session: "s", SessionName: "work", User: "ann", Message: "why"}
	for _, p := range paths {
		q.Changes = append(q.Changes, rowstore.Change{Path: p, To: rowstore.Entry{Kind: rowstore.Symlink, Mode: 0o777, Target: "\xff"}})
	}
	return q
}

func (o *office) ask(q Question) *Ticket {
	o.t.Helper()
	ticket, err := o.Ask(q)
	must(o.t, err)
	return ticket
}

func (o *office) parked(q Question) string {
	o.t.Helper()
	outcome, err := o.ask(q).Wait(o.t.Context(), true)
	if err != nil || outcome.State != Parked {
		o.t.Fatalf("%+v, %v", outcome, err)
	}
	return outcome.ID
}

func (o *office) approve(id string) error {
	_, err := o.Answer(o.t.Context(), id, Answer{Allow: true, By: "bob"})
	return err
}

func (o *office) deny(id string) error {
	_, err := o.Answer(o.t.Context(), id, Answer{By: "bob", Reason: "not today"})
	return err
}

// want checks the number of commits and open questions, and the ledger, a line at a time.
func (o *office) want(commits, open int, ledger ...string) {
	o.t.Helper()
	data, err := os.ReadFile(filepath.Join(o.dir, audit.DirName, audit.FileName))
	must(o.t, err)
	var got []string
	for line := range strings.Lines(string(data)) {
		var r struct{ Kind, Outcome, SettledBy, Approver, OrphanState string }
		must(o.t, json.Unmarshal([]byte(line), &r))
		got = append(got, strings.TrimSpace(r.Kind+" "+r.Outcome+r.OrphanState+" "+r.SettledBy+r.Approver))
	}
	if len(o.commits) != commits || len(o.List()) != open || strings.Join(got, ", ") != strings.Join(ledger, ", ") {
		o.t.Errorf("%d commits, %d open, ledger %q; want %d, %d, %q", len(o.commits), len(o.List()), got, commits, open, ledger)
	}
	if files, _ := os.ReadDir(o.Dir); open == 0 && len(files) > 0 {
		o.t.Errorf("left on disk: %v", files)
	}
}

const parking, allowedLate = "ask, settle expired, leg_closed", "late_settle allowed bob"

func TestAllowedInTheWindowLandsBeforeTheLegCloses(t *testing.T) {
	inOffice(t, func(t *testing.T, o *office) {
		ticket := o.ask(change("/user/a"))
		o.crash().want(0, 0, "ask, crash_converged pending")
		wantKind(t, o.crash().approve(ticket.ID), fault.NotFound)
		o.after = func() error {
			o.crash().want(1, 0, "ask, settle allowed bob, crash_converged decided")
			return nil
		}
		time.AfterFunc(window-time.Second, func() { _ = o.approve(ticket.ID) })
		if outcome, err := ticket.Wait(t.Context(), false); err != nil || outcome.State != Allowed || outcome.Result.Commit != 1 {
			t.Errorf("%+v, %v", outcome, err)
		}
		o.want(1, 0, "ask, settle allowed bob, leg_closed")
	})
}

func TestLandingMayOutlastTheWindow(t *testing.T) {
	inOffice(t, func(t *testing.T, o *office) {
		ticket := o.ask(change("/user/a"))
		o.before = func() error { time.Sleep(2 * window); return nil }
		go func() { _ = o.approve(ticket.ID) }()
		if outcome, err := ticket.Wait(t.Context(), false); err != nil || outcome.State != Allowed {
			t.Errorf("%+v, %v", outcome, err)
		}
		o.want(1, 0, "ask, settle allowed bob, leg_closed")
	})
}

func TestDenialCarriesItsReason(t *testing.T) {
	inOffice(t, func(t *testing.T, o *office) {
		ticket := o.ask(change("/user/a"))
		must(t, o.deny(ticket.ID))
		if _, err := ticket.Wait(t.Context(), false); !fault.Is(err, fault.Denied) || err.Error() != "denied by bob: not today" {
			t.Errorf("got %v", err)
		}
		must(t, o.deny(o.parked(change("/user/a"))))
		o.crash().want(0, 0, "ask, settle denied bob, leg_closed", parking, "late_settle denied bob")
	})
}

func TestEveryEndOfTheWaitParks(t *testing.T) {
	for name, end := range map[string]func(*office, context.CancelFunc){
		"window over": func(*office, context.CancelFunc) {},
		"caller gone": func(_ *office, leave context.CancelFunc) { leave() },
		"stopping":    func(o *office, _ context.CancelFunc) { o.Close() },
	} {
		inOffice(t, func(t *testing.T, o *office) {
			ctx, leave := context.WithCancel(t.Context())
			defer leave()
			q, start := change("/user/a", "/user/b"), time.Now()
			ticket := o.ask(q)
			go func(o *office) { time.Sleep(time.Second); end(o, leave) }(o)
			outcome, err := ticket.Wait(ctx, false)
			if err != nil || outcome.State != Parked || (time.Since(start) == window) != (name == "window over") {
				t.Fatalf("%s: %+v, %v after %v", name, outcome, err, time.Since(start))
			}
			o = o.crash().crash()
			must(t, o.approve(ticket.ID))
			wantKind(t, o.approve(ticket.ID), fault.NotFound)
			o.want(1, 0, parking, allowedLate)
			if l := o.commits[0]; !reflect.DeepEqual(l.Changes, q.Changes) || l.Message != "why" || l.Approver != "bob" || l.Session != "s" {
				t.Errorf("landed %+v", l)
			}
		})
	}
}

func TestSameChangeSetJoinsAndAnotherWithdraws(t *testing.T) {
	inOffice(t, func(t *testing.T, o *office) {
		first, second := o.ask(change("/user/d/a")), o.ask(change("/user/d/a"))
		gone, leave := context.WithCancel(t.Context())
		leave()
		if _, err := first.Wait(gone, false); first.ID != second.ID || err == nil || o.List()[0].Parked {
			t.Errorf("one of two askers left: %v, %+v", err, o.List())
		}
		elsewhere := change("/user/d/a")
		elsewhere.Session = "other"
		o.parked(elsewhere)
		must(t, o.Withdraw("s", []string{"/user/d/ab", "/user/e"}))
		o.want(0, 2, "ask", parking)

		o.parked(change("/user/d/a", "/user/d/b"))
		_, err := second.Wait(t.Context(), false)
		wantKind(t, err, fault.Denied)
		must(t, o.Withdraw("s", []string{"/user/d"}))
		o.crash().want(0, 1, "ask", parking, "settle denied withdrawn, leg_closed", parking)
		if must(t, o.WithdrawSession("other")); o.Holds("other") {
			t.Error("the session still has a question")
		}
	})
}

func TestWithdrawalThatGetsTheTurnFirstStopsTheLanding(t *testing.T) {
	inOffice(t, func(t *testing.T, o *office) {
		o.before = func() error { return o.Withdraw("s", []string{"/user/a"}) }
		wantKind(t, o.approve(o.parked(change("/user/a"))), fault.Denied)
		wantKind(t, o.approve(o.ask(change("/user/a")).ID), fault.Denied)
		o.want(0, 0, parking, "ask, settle allowed bob, leg_closed")
	})
}

func TestOfRacingAnswersOneCounts(t *testing.T) {
	inOffice(t, func(t *testing.T, o *office) {
		for _, id := range []string{o.ask(change("/user/a")).ID, o.parked(change("/user/b"))} {
			results, before := make([]error, 16), len(o.commits)
			var answers sync.WaitGroup
			for i := range results {
				answers.Go(func() { results[i] = []func(string) error{o.deny, o.approve}[i%2](id) })
			}
			answers.Wait()
			winner := slices.Index(results, nil)
			if winner < 0 || slices.Contains(results[winner+1:], nil) || len(o.commits)-before != winner%2 {
				t.Errorf("%v, and %d commits", results, len(o.commits)-before)
			}
		}
	})
}

func TestLateLandingHappensOnceAcrossACrash(t *testing.T) {
	inOffice(t, func(t *testing.T, o *office) {
		id := o.parked(change("/user/a"))
		var early, late, blind *office
		o.before = func() error { early = o.crash(); return nil }
		o.after = func() error {
			late = o.crash()
			o.offline = true
			blind = o.crash()
			return nil
		}
		must(t, o.approve(id))

		early.want(0, 1, parking)
		must(t, early.approve(id))
		early.want(1, 0, parking, allowedLate)
		late.crash().want(1, 0, parking, allowedLate)
		wantKind(t, blind.approve(id), fault.Unavailable)
		blind.offline = false
		wantKind(t, blind.deny(id), fault.NotFound)
		blind.want(1, 0, parking, allowedLate)
	})
}

func TestFailedLateLanding(t *testing.T) {
	inOffice(t, func(t *testing.T, o *office) {
		id := o.parked(change("/user/a"))
		o.before = func() error { return syscall.ENOSPC }
		wantKind(t, o.approve(id), fault.NoSpace)
		o.want(0, 1, parking)
		o.before, o.after = nil, func() error { return fault.New(fault.Unavailable, "the answer was lost") }
		wantKind(t, o.approve(id), fault.Unavailable)
		must(t, o.approve(id))
		o.want(1, 0, parking, allowedLate)

		o.before = func() error { return fault.New(fault.Conflict, "changed meanwhile") }
		wantKind(t, o.approve(o.parked(change("/user/b"))), fault.Conflict)
		o.want(1, 0, parking, allowedLate, parking, allowedLate)
	})
}

func TestCrashWhileParkingIsDecidedByTheLedger(t *testing.T) {
	inOffice(t, func(t *testing.T, o *office) {
		id := o.ask(change("/user/a")).ID
		must(t, writeQuestion(o.path(id, parkingSuffix), &o.List()[0]))
		o.crash().want(0, 0, "ask, crash_converged pending")
		_, err := o.Ledger.Settle(audit.Settle{ApprovalID: id, Outcome: audit.Expired, ParkRouted: true})
		must(t, errors.Join(err, o.crash().approve(id)))
	})
}

func TestQuestionThatCannotBeParkedSaysSo(t *testing.T) {
	inOffice(t, func(t *testing.T, o *office) {
		must(t, os.Remove(o.Dir))
		if outcome, err := o.ask(change("/user/a")).Wait(t.Context(), true); err == nil || outcome.State != Expired {
			t.Errorf("%+v, %v", outcome, err)
		} else if parked, _ := o.Ledger.Parked(outcome.ID); parked {
			t.Error("the ledger calls it parked")
		}
		o.want(0, 0, parking)
	})
}

func TestApprovalsGoOnWithoutTheLedger(t *testing.T) {
	inOffice(t, func(t *testing.T, o *office) {
		must(t, o.Ledger.Close())
		must(t, o.approve(o.ask(change("/user/a")).ID))
		id := o.parked(change("/user/b"))
		if failures := o.Ledger.Stats().AppendFailures; failures != 6 {
			t.Errorf("%d failures", failures)
		}
		o = o.crash()
		must(t, o.approve(id))
		o.want(2, 0)
	})
}

func TestDamagedQuestionIsNamedAndNeverLands(t *testing.T) {
	inOffice(t, func(t *testing.T, o *office) {
		bad, good := o.parked(change("/user/a")), o.parked(change("/user/b"))
		must(t, os.Truncate(o.path(bad, parkedSuffix), 50))
		for _, o := range []*office{o, o.crash()} {
			if problems := o.Check(func(content.Ref) error { return nil }); len(problems) != 1 || !strings.Contains(problems[0].Error(), bad) {
				t.Errorf("problems: %v", problems)
			}
		}
		o = o.crash()
		wantKind(t, o.approve(bad), fault.Corrupt)
		wantKind(t, o.LiveContent(func(content.Ref) {}), fault.Corrupt)
		must(t, errors.Join(o.deny(bad), o.approve(good), o.LiveContent(func(content.Ref) {})))
		o.want(1, 0, parking, parking, allowedLate)
	})
}

func TestOpenQuestionsKeepTheirContentAndAreBackedUp(t *testing.T) {
	inOffice(t, func(t *testing.T, o *office) {
		q := change("/user/a")
		q.Changes[0].From.Entry = rowstore.Entry{Kind: rowstore.File, Content: content.Ref{Size: 1}}
		q.Changes[0].To = rowstore.Entry{Kind: rowstore.File, Content: content.Ref{Size: 2}}
		id := o.parked(q)
		o.ask(change("/user/waiting"))
		backup := &office{t: t, dir: t.TempDir()}
		must(t, o.Backup(filepath.Join(backup.dir, "approvals")))
		var sizes []int64
		must(t, backup.open().LiveContent(func(r content.Ref) { sizes = append(sizes, r.Size) }))
		if !slices.Equal(sizes, []int64{1, 2}) || backup.approve(id) != nil {
			t.Errorf("kept %v", sizes)
		}
	})
}

func TestLimits(t *testing.T) {
	inOffice(t, func(t *testing.T, o *office) {
		must(t, o.Ledger.Close()) // spares a sync for each question
		q := Question{Session: "s", Tool: "deploy", Detail: strings.Repeat("x", MaxText+1)}
		_, err := o.Ask(q)
		wantKind(t, err, fault.TooLarge)
		_, err = o.Ask(Question{Session: "s"})
		wantKind(t, err, fault.Invalid)
		q.Detail = q.Detail[1:]
		for range MaxPerSession {
			o.ask(q)
		}
		_, err = o.Ask(q)
		wantKind(t, err, fault.TooLarge)
		_, err = o.Answer(t.Context(), o.List()[0].ID, Answer{Allow: true, By: "a\nb"})
		wantKind(t, err, fault.Invalid)
	})
}

func TestWatchMissesNothing(t *testing.T) {
	inOffice(t, func(t *testing.T, o *office) {
		id := o.parked(Question{Session: "s", Tool: "deploy"})
		open, events, stop := o.Watch()
		defer stop()
		must(t, errors.Join(o.approve(id), o.deny(o.parked(change("/user/a")))))
		o.Close()
		var states []State
		for event := range events {
			states = append(states, event.Outcome.State)
		}
		if len(open) != 1 || !slices.Equal(states, []State{Allowed, Asked, Parked, Denied}) || len(o.commits) != 0 {
			t.Errorf("%d open, then %v", len(open), states)
		}
		_, err := o.Ask(change("/user/a"))
		wantKind(t, err, fault.Unavailable)
	})
}
