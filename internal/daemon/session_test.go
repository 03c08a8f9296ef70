package daemon

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"

	"vendofs/control"
	"vendofs/fault"
)

func TestResumedSessionKeepsItsIdentityUntilItIsAssertedAnew(t *testing.T) {
	t.Parallel()
	f := start(t)
	first := f.session("a", control.Identity{User: "alice", Admin: []string{"acme"}, Approve: []string{"prod/**"}})
	f.restart()
	if again := f.session("a", control.Identity{}); again.ID != first.ID || !again.Resumed || again.User != "alice" || len(again.Admin) != 1 {
		t.Errorf("resumed as %+v", again.Session)
	}
	anew := f.session("a", control.Identity{Orgs: []string{"other"}})
	if anew.User != "alice" || !slices.Equal(anew.Orgs, []string{"other"}) || len(anew.Admin) != 0 || len(anew.Approve) != 1 {
		t.Errorf("asserted anew as %+v", anew.Session)
	}
	refused(control.Stat.Call(f.ctx, anew.Client, control.PathRequest{Path: "/orgs/acme"}))(t, fault.NotFound, "/orgs/acme")
	refused(control.Open.Call(f.ctx, f.host, control.OpenRequest{Name: "a", Identity: control.Identity{User: "bob"}}))(t, fault.Forbidden, `"alice"`)
}

func TestBadOpeningLeavesNothing(t *testing.T) {
	t.Parallel()
	f := start(t)
	for says, r := range map[string]control.OpenRequest{
		"slash":          {Name: "a/b"},
		"reserve":        {Name: "a", Identity: control.Identity{User: ".."}},
		"ORG/ID":         {Name: "a", Identity: control.Identity{Teams: []string{"web"}}},
		"[":              {Name: "a", Identity: control.Identity{Approve: []string{"["}}},
		"no such file":   {Name: "a", Identity: control.Identity{Host: control.Path(filepath.Join(t.TempDir(), "none"))}},
		"data directory": {Name: "a", Identity: control.Identity{Host: control.Path(f.cfg.Home)}},
		"below zero":     {Name: "a", TTL: -1},
	} {
		refused(control.Open.Call(f.ctx, f.host, r))(t, fault.Invalid, says)
	}
	refused(control.Open.Call(f.ctx, f.host, control.OpenRequest{Name: uuid.NewString()}))(t, fault.NotFound, "no open session")
	if left := get(os.ReadDir(f.home.path(sessionsDir)))(t); len(left) > 0 || len(f.listed(false)) > 0 {
		t.Errorf("%v is left", left)
	}
}

func TestRacingOpensGetOneSession(t *testing.T) {
	t.Parallel()
	f := start(t)
	var racers sync.WaitGroup
	for range 16 {
		racers.Go(func() {
			if _, err := control.Open.Call(f.ctx, f.host, control.OpenRequest{Name: "a"}); err != nil {
				t.Error(err)
			}
		})
	}
	racers.Wait()
	if list := f.listed(false); len(list) != 1 {
		t.Errorf("got %+v", list)
	}
}

func TestClosedSessionFreesItsNameAndComesBackWhole(t *testing.T) {
	t.Parallel()
	f := start(t)
	a := f.alice("a")
	a.write("/user/work", "staged")
	a.write("/user/scratch/tmp", "scratch")
	a.checkpoint("c")
	refused(control.Close.Call(f.ctx, f.host, control.CloseRequest{Name: "a"}))(t, fault.Busy, "--discard")
	get(control.Close.Call(f.ctx, f.host, control.CloseRequest{Name: "a", Discard: true}))(t)
	refused(control.Status.Call(f.ctx, a.Client, control.None{}))(t, fault.NotFound, "vendofs reopen "+a.ID)
	if other := f.alice("a"); other.ID == a.ID {
		t.Error("the name still leads to the closed session")
	}

	f.restart()
	f.collected()
	if closed := f.listed(true); len(closed) != 1 || closed[0].Staged != 1 || closed[0].User != "alice" || closed[0].Bytes == 0 {
		t.Errorf("the closed sessions are %+v", closed)
	}
	refused(control.Reopen.Call(f.ctx, f.host, control.ReopenRequest{ID: a.ID}))(t, fault.Exists, `"a"`)
	get(control.Reopen.Call(f.ctx, f.host, control.ReopenRequest{ID: a.ID, Name: "b"}))(t)
	a.want("/user/work", "staged")
	a.want("/user/scratch/tmp", "scratch")
	if result := get(control.Restorable.Call(f.ctx, a.Client, control.RestorableRequest{ID: "c"}))(t); !result.Restorable {
		t.Errorf("the checkpoint: %v", result.Why)
	}
	f.wantSound()
}

func TestClosedSessionIsCollectedUnlessAQuestionHoldsIt(t *testing.T) {
	t.Parallel()
	f := start(t, "keep-closed", "1ms")
	plain, asking := f.alice("plain"), f.alice("asking")
	asking.write("/user/a", "reviewed")
	parked := asking.commit(control.CommitRequest{RequireApproval: true, NoWait: true}, control.Parked)
	for _, name := range []string{"plain", "asking"} {
		get(control.Close.Call(f.ctx, f.host, control.CloseRequest{Name: name}))(t)
	}
	eventually(t, "the daemon collects by itself", func() bool { return len(f.listed(true)) == 1 })
	refused(control.Reopen.Call(f.ctx, f.host, control.ReopenRequest{ID: plain.ID}))(t, fault.NotFound, plain.ID)

	f.restart()
	f.collected()
	get(control.Approve.Call(f.ctx, f.host, control.AnswerRequest{ID: parked.ApprovalID}))(t)
	f.alice("reader").want("/user/a", "reviewed")
	if f.collected(); len(f.listed(true)) != 0 {
		t.Error("the session outlived its question")
	}
}

func TestTTLClosesAnIdleSessionThoughItIsListed(t *testing.T) {
	t.Parallel()
	f := start(t)
	a := f.alice("a")
	a.write("/user/a", "kept")
	get(control.Open.Call(f.ctx, f.host, control.OpenRequest{Name: "a", TTL: control.Duration(200 * time.Millisecond)}))(t)
	f.restart()
	eventually(t, "the session closes", func() bool { return len(f.listed(false)) == 0 })
	if closed := f.listed(true); len(closed) != 1 || closed[0].Staged != 1 {
		t.Errorf("the closed sessions are %+v", closed)
	}
}

func TestDamagedSessionStopsNoOtherAndNothingIsCollected(t *testing.T) {
	t.Parallel()
	for _, file := range []string{recordFile, "staging/state"} {
		f := start(t)
		bad, good := f.alice("bad"), f.alice("good")
		bad.write("/user/first", "precious")
		bad.checkpoint("")
		bad.write("/user/second", "later")
		bad.checkpoint("")
		f.down()
		f.flipByte(3, sessionsDir, bad.ID, file)
		f.up()

		good.write("/user/b", "fine")
		good.land()
		refused(control.Status.Call(f.ctx, bad.Client, control.None{}))(t, fault.Corrupt, "--salvage")
		if list := f.listed(false); len(list) != 2 || list[0].Damage == "" || list[1].Damage != "" {
			t.Errorf("%s: the sessions are %+v", file, list)
		}
		if info := get(control.DaemonStatus.Call(f.ctx, f.host, control.None{}))(t); len(info.Problems) == 0 {
			t.Errorf("%s: the status shows no problem", file)
		}
		if result := get(control.Check.Call(f.ctx, f.host, control.None{}))(t); result.OK {
			t.Errorf("%s: the check found nothing", file)
		}
		if file != recordFile {
			refused(control.GC.Call(f.ctx, f.host, control.None{}))(t, fault.Corrupt, `"bad"`)
		}
		if result := get(control.Backup.Call(f.ctx, f.host, control.BackupRequest{Dir: control.Path(t.TempDir())}))(t); !strings.Contains(result.Note, "damaged") {
			t.Errorf("%s: the backup says %+v", file, result)
		}

		get(control.Open.Call(f.ctx, f.host, control.OpenRequest{Name: bad.ID, Salvage: true}))(t)
		f.collected()
		bad.want("/user/first", "precious")
		f.wantSound()
		if file == recordFile { // its approve globs were lost, and might have covered anything
			bad.commit(control.CommitRequest{NoWait: true}, control.Parked)
		}
	}
}

func TestOnlyAnUnfinishedSessionIsClearedAtStart(t *testing.T) {
	t.Parallel()
	f := start(t)
	lost := f.alice("lost")
	f.down()
	half := f.home.path(sessionsDir, uuid.NewString())
	must(t, beginSessionDir(half))
	must(t, os.Mkdir(filepath.Join(half, stagingDir), 0o700))
	must(t, os.Remove(f.home.path(sessionsDir, lost.ID, recordFile)))
	f.up()
	if list := f.listed(false); len(list) != 1 || list[0].ID != lost.ID || list[0].Damage == "" {
		t.Errorf("the sessions are %+v", list)
	}
	if _, err := os.Stat(half); err == nil {
		t.Error("the unfinished session is still there")
	}
}

func TestExpulsionHoldsForASessionThatWasClosed(t *testing.T) {
	t.Parallel()
	f := start(t)
	open, closed := f.alice("open"), f.alice("closed")
	for _, a := range []actor{open, closed} {
		a.write("/orgs/acme/a", a.Name)
	}
	get(control.Close.Call(f.ctx, f.host, control.CloseRequest{Name: "closed", Discard: true}))(t)
	if result := get(control.Expel.Call(f.ctx, f.host, control.ExpelRequest{Org: "acme", User: "alice"}))(t); !slices.Equal(result.Sessions, []string{"open"}) {
		t.Errorf("got %+v", result)
	}
	f.restart()
	get(control.Reopen.Call(f.ctx, f.host, control.ReopenRequest{ID: closed.ID}))(t)
	for _, a := range []actor{open, closed} {
		refused(control.Commit.Call(f.ctx, a.Client, control.CommitRequest{}))(t, fault.NotFound, "/orgs/acme")
	}
}
