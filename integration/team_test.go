package integration

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"testing"

	"vendofs/control"
	"vendofs/fault"
)

// teamMember is a session of the org acme.
type teamMember struct {
	*Session
	org Place
}

func teamJoin(w *Workspace, user string, flags ...string) teamMember {
	w.t.Helper()
	s := w.Mount(user, append([]string{"--user", user, "--org", "acme"}, flags...)...)
	return teamMember{s, s.In("orgs", "acme")}
}

// teamOfTwo returns two members, who both see what the script committed.
func teamOfTwo(t *testing.T, script string, options ...Option) (w *Workspace, ana, ben teamMember) {
	t.Helper()
	t.Parallel()
	w = New(t, options...)
	ana = teamJoin(w, "ana")
	ana.land(script)
	return w, ana, teamJoin(w, "ben")
}

func (m teamMember) land(script string) {
	m.w.t.Helper()
	m.org.Sh(script)
	m.Commit()
}

// wantConflict checks that status foresees exactly these conflicts, and that a commit meets them and changes nothing.
func (m teamMember) wantConflict(paths ...string) {
	t := m.w.t
	t.Helper()
	before, head := m.Status(), m.Must("log", "--json").Stdout
	result := JSON[control.CommitResult](m.Run("commit", "--json").Want(3))
	if want := control.Paths(paths); !slices.Equal(result.Paths, want) || !slices.Equal(before.Conflicts, want) {
		t.Fatalf("status foresaw %q and the commit met %q, want %q", before.Conflicts, result.Paths, want)
	}
	if after := m.Status(); !slices.Equal(after.Changes, before.Changes) {
		t.Fatalf("the staged changes went from %v to %v", before.Changes, after.Changes)
	}
	if now := m.Must("log", "--json").Stdout; now != head {
		t.Fatalf("the log went from %s to %s", head, now)
	}
}

func (m teamMember) wantCommitted(path, want string) {
	m.w.t.Helper()
	if got := m.Must("show", path).Stdout; got != want {
		m.w.t.Fatalf("%s is committed as %q, want %q", path, got, want)
	}
}

func (m teamMember) wantNothingStaged() {
	m.w.t.Helper()
	if changes := m.Status().Changes; len(changes) > 0 {
		m.w.t.Fatalf("%v is staged, want nothing", changes)
	}
}

func TestTeamConflictOnOneFileLandsNoOther(t *testing.T) {
	_, ana, ben := teamOfTwo(t, `echo base | tee a m z`)
	ben.land(`echo ben > m`)
	ana.org.Sh(`echo ana | tee a m new ../../user/own; rm z`)

	ana.wantConflict("/orgs/acme/m")
	ana.wantCommitted("/orgs/acme/a", "base\n")
	ana.wantCommitted("/orgs/acme/m", "ben\n")
	ana.wantCommitted("/orgs/acme/z", "base\n")
	ana.Run("show", "/orgs/acme/new").Want(4)
	ana.Run("show", "/user/own").Want(4)
}

func TestTeamDeleteDoesNotRemoveANewerEdit(t *testing.T) {
	_, ana, ben := teamOfTwo(t, `mkdir d; echo base | tee f d/g`)
	ben.land(`echo ben | tee f d/g`)
	ana.org.Sh(`rm f`)
	ana.wantConflict("/orgs/acme/f")

	// Neither does a refresh make the deletion one of the newer revision.
	ana.org.Sh(`rm -r d`)
	ana.Must("refresh")
	ana.Run("commit", "/orgs/acme/f").Want(3)
	ana.Run("commit", "/orgs/acme/d").Want(3, "/orgs/acme/d/g")
	ana.wantCommitted("/orgs/acme/f", "ben\n")
	ana.wantCommitted("/orgs/acme/d/g", "ben\n")
}

func TestTeamMoveOutOfAnOrgKeepsItsSourceOnConflict(t *testing.T) {
	_, ana, ben := teamOfTwo(t, `echo base > f`)
	ana.Sh(`mv orgs/acme/f user/f`)
	ben.land(`echo ben > f`)

	ana.wantConflict("/orgs/acme/f")
	ana.wantCommitted("/orgs/acme/f", "ben\n")
	ana.Run("show", "/user/f").Want(4)
	ana.Must("resolve", "--theirs")
	ana.Commit()
	ana.wantCommitted("/orgs/acme/f", "ben\n")
	ana.wantCommitted("/user/f", "base\n")
}

func TestTeamSameBytesDoNotStayStaged(t *testing.T) {
	w, ana, ben := teamOfTwo(t, `echo base | tee looked unlooked ../../user/own`)
	ana.org.Sh(`echo other > looked`)
	ana.Status()
	ana.org.Sh(`echo base > looked`)
	ana.wantNothingStaged()
	ana.org.Sh(`echo base | tee unlooked ../../user/own`)

	ben.land(`echo ben | tee looked unlooked`)
	laptop := w.Mount("laptop", "--user", "ana")
	laptop.Write("user/own", "laptop\n")
	laptop.Commit()

	ana.org.Write("unrelated", "")
	if changed := ana.Commit().Changed; !slices.Equal(changed, []control.Path{"/orgs/acme/unrelated"}) {
		t.Fatalf("the commit changed %q", changed)
	}
	ana.Must("refresh")
	if got := ana.org.Sh(`cat looked unlooked ../../user/own`); got != "ben\nben\nlaptop\n" {
		t.Fatalf("after a refresh the files hold %q", got)
	}
}

func TestTeamSavingThroughATemporaryFileIsChecked(t *testing.T) {
	_, ana, ben := teamOfTwo(t, `echo base | tee backup recreated renamed scratched`)
	ben.land(`echo ben | tee backup recreated renamed scratched`)
	ana.org.Sh(`
		mv backup backup~; echo ana > backup; rm backup~
		rm recreated; vendofs status; echo ana > recreated
		echo ana > tmp; mv tmp renamed
		echo ana > scratch/tmp; mv scratch/tmp scratched`)
	ana.wantConflict("/orgs/acme/backup", "/orgs/acme/recreated", "/orgs/acme/renamed", "/orgs/acme/scratched")
}

func TestTeamBothEndsOfARenameAreChecked(t *testing.T) {
	_, ana, ben := teamOfTwo(t, `mkdir d; echo base | tee from other d/inner`)
	ben.land(`echo ben | tee from to d/inner`)
	ana.org.Sh(`mv from elsewhere; mv other to`)
	ana.wantConflict("/orgs/acme/from", "/orgs/acme/to")
	ana.Must("discard", "--all")
	ana.org.Sh(`mv d e`)
	ana.Run("commit").Want(3, "/orgs/acme/d/inner")
}

func TestTeamFileAndChildOfOneNameConflict(t *testing.T) {
	w, ana, ben := teamOfTwo(t, `true`)
	ben.land(`echo ben > a; mkdir b; echo ben > b/x`)
	ana.org.Sh(`mkdir a; echo ana > a/x; echo ana > b`)
	ana.Run("commit", "/orgs/acme/a/x").Want(3, "/orgs/acme/a")
	ana.Run("commit", "/orgs/acme/b").Want(3, "/orgs/acme/b")
	SameTree(t, ben.org.Dir, teamJoin(w, "cy").org.Dir)

	// Whichever side is chosen, the result is a tree.
	ana.Must("resolve", "--mine")
	ana.Commit()
	ben.Must("refresh")
	SameTree(t, ana.org.Dir, ben.org.Dir)
	ana.wantCommitted("/orgs/acme/a/x", "ana\n")
	ana.Run("show", "/orgs/acme/b/x").Want(4)
}

func TestTeamStatAndReadAgreeAfterARefresh(t *testing.T) {
	_, ana, ben := teamOfTwo(t, `echo short > grows; seq 10000 > shrinks; echo aaaa > same; echo x > goes`)
	ReadTree(t, ana.org.Dir) // fills the kernel's caches
	if _, err := os.Stat(ana.org.Path("comes")); !errors.Is(err, fs.ErrNotExist) {
		t.Fatal(err)
	}
	held, err := os.Open(ana.org.Path("grows"))
	if err != nil {
		t.Fatal(err)
	}
	defer held.Close()

	ben.land(`seq 10000 > grows; echo short > shrinks; echo bbbb > same; rm goes; echo x > comes`)
	ana.Must("refresh")
	SameTree(t, ben.org.Dir, ana.org.Dir) // also compares each size with the bytes read

	// A descriptor from before keeps the old size with the old bytes.
	info, statErr := held.Stat()
	data, readErr := io.ReadAll(held)
	if err := errors.Join(statErr, readErr); err != nil || string(data) != "short\n" || info.Size() != 6 {
		t.Fatalf("the open file has %v and holds %q: %v", info, data, err)
	}
}

func TestTeamRenamingOntoItselfKeepsTheFile(t *testing.T) {
	w, ana, _ := teamOfTwo(t, `mkdir d; echo base | tee f d/g`)
	ana.org.Sh(`perl -e 'rename "f", "f" and rename "d", "./d" and rename "d/g", "d/../d/g" or die $!'; mv f away; mv away f`)
	for from, to := range map[control.Path]control.Path{"/orgs/acme/f": "/orgs//acme/d/../f", "/orgs/acme/d": "/orgs/acme/d/."} {
		_, err := control.Move.Call(w.Context(), ana.Client(), control.TransferRequest{From: from, To: to})
		if err != nil && !fault.Is(err, fault.Invalid) {
			t.Fatal(err)
		}
	}
	if got := ana.org.Sh(`cat f d/g`); got != "base\nbase\n" {
		t.Fatalf("the files hold %q", got)
	}
	ana.wantNothingStaged()
}

func TestTeamExpelledMemberCannotCommit(t *testing.T) {
	w, ana, ben := teamOfTwo(t, `echo base > f`)
	ben.org.Sh(`echo ben > f; echo own > ../../user/own`)
	ben.Must("fork", "copy")
	w.Must("open", "closed", "--user", "ben", "--org", "acme")
	w.must(teamWrite(w, "closed", "/orgs/acme/g", "ben\n"))
	closed := JSON[control.Session](w.Must("close", "closed", "--discard", "--json"))
	gated := w.Mount("gated", "--user", "ben", "--org", "acme", "--approve", "/orgs/**")
	gated.Write("orgs/acme/h", "ben\n")
	parked := JSON[control.CommitResult](gated.Run("commit", "--no-wait", "--json").Want(5))

	w.Must("access", "expel", "acme", "ben")
	ana.land(`echo secret > later`)
	w.Run("approve", parked.ApprovalID).Want(4)
	w.Must("reopen", closed.ID)
	ben.Must("fork", "after")
	w.RestartDaemon()
	for _, session := range []string{"ben", "copy", "closed", "after"} {
		w.Run("commit", "-s", session).Want(4)
		w.Run("commit", "-s", session, "--merge").Want(4)
		w.Run("can", "-s", session, "/orgs/acme/f").Want(4)
		w.Run("show", "-s", session, "/orgs/acme/later").Want(4)
	}

	// Resuming asserts nothing. The work stays listed, and the user's own can still land.
	w.Mount("ben")
	ben.Run("commit").Want(4)
	ben.Must("refresh")
	ben.TrySh(`cat orgs/acme/later`).Want(1, "No such file")
	ben.Must("status").Want(0, "/orgs/acme/f")
	ben.Must("discard", "/orgs/acme")
	ben.Commit()
	w.Mount("ana")
	ana.wantCommitted("/orgs/acme/f", "base\n")

	// The host lets a member back in by asserting the org again.
	w.Must("open", "copy", "--user", "ben", "--org", "acme")
	w.Must("commit", "-s", "copy")
	ana.wantCommitted("/orgs/acme/f", "ben\n")
}

func teamWrite(w *Workspace, session string, path control.Path, text string) error {
	_, err := control.WriteFile.Send(w.Context(), w.Client().In(session, ""), control.WriteRequest{Path: path}, strings.NewReader(text))
	return err
}

func TestTeamHiddenAppAnswersAsAMissingOne(t *testing.T) {
	t.Parallel()
	w := New(t)
	admin := teamJoin(w, "ada", "--admin", "acme")
	admin.land(`mkdir -p apps/hidden; echo secret > apps/hidden/f; echo open > readme`)
	ben := teamJoin(w, "ben")
	admin.org.Sh(`echo secret2 > apps/hidden/f`)
	admin.Commit("-m", "secret plans")

	for _, script := range []string{
		`stat $1`, `cat $1/f`, `mkdir $1`, `mkdir -p $1/d`, `echo x > $1`, `echo x > $1/f`, `rmdir $1`, `ln -s x $1`,
		`mkdir -p scratch/d; mv -T scratch/d $1`, `mv $1 taken`,
		`vendofs can $1`, `vendofs can $1/f`, `vendofs log $1`, `vendofs log $1/f --json`, `vendofs show $1`,
		`vendofs show $1/f --rev 1 --json`, `vendofs show $1/f --rev 9`, `vendofs diff --from 0 --to 2 $1`,
		`vendofs commit $1`, `vendofs discard $1/f`, `vendofs resolve --theirs $1/f`,
	} {
		hidden, absent := ben.org.TrySh(script, "apps/hidden"), ben.org.TrySh(script, "apps/absent")
		if hidden.Code != absent.Code || strings.ReplaceAll(hidden.Stdout+hidden.Stderr, "hidden", "absent") != absent.Stdout+absent.Stderr {
			t.Errorf("the answers differ:\n%s\n%s", hidden, absent)
		}
	}

	ctx, client := w.Context(), ben.Client()
	answers := func(app control.Path) string {
		_, stat := control.Stat.Call(ctx, client, control.PathRequest{Path: app})
		_, list := control.ReadDir.Call(ctx, client, control.PathRequest{Path: app})
		_, mkdir := control.Mkdir.Call(ctx, client, control.PathRequest{Path: app})
		_, remove := control.Remove.Call(ctx, client, control.RemoveRequest{Path: app, Recursive: true})
		_, copied := control.Copy.Call(ctx, client, control.TransferRequest{From: app, To: "/user/copy"})
		read := control.ReadFile.Copy(ctx, client, control.ReadRequest{Path: app + "/f"}, io.Discard)
		errs := []error{stat, list, mkdir, remove, copied, read, teamWrite(w, "ben", app+"/f", "x")}
		if slices.Contains(errs, nil) {
			t.Fatalf("a call on %s succeeded: %v", app, errs)
		}
		return errors.Join(errs...).Error()
	}
	if hidden, absent := answers("/orgs/acme/apps/hidden"), answers("/orgs/acme/apps/absent"); strings.ReplaceAll(hidden, "hidden", "absent") != absent {
		t.Errorf("the socket's answers differ:\n%s\n--\n%s", hidden, absent)
	}

	if behind := ben.Status().Behind; behind != 0 {
		t.Errorf("a commit to the hidden app puts the session %d behind", behind)
	}
	watch := ben.Start("vendofs", "watch", "--json", "--since", "0")
	admin.land(`echo last > readme; echo secret3 > apps/hidden/f`)
	Eventually(t, "the last commit", func() bool { return strings.Contains(watch.Stdout(), `"commit":3`) })
	shown := watch.Kill().Stdout + ben.Sh(`
		vendofs refresh; find .; stat -c %h orgs/acme/apps; vendofs log; vendofs log orgs/acme/apps --json
		vendofs diff --from 0 --to 3; vendofs revert 2 2>&1 || true; vendofs revert 3 2>&1 || true; vendofs diff`)
	if strings.Contains(shown, "hidden") || strings.Contains(shown, "secret") || !strings.Contains(shown, "readme") {
		t.Errorf("the session was shown:\n%s", shown)
	}
}

func TestTeamAccessIsJudgedBeforeConflicts(t *testing.T) {
	t.Parallel()
	w := New(t)
	w.Must("access", "grant", "/orgs/acme/apps/web", "user:ben", "editor")
	admin := teamJoin(w, "ada", "--admin", "acme")
	admin.land(`echo base > apps/web/f`)
	ben := teamJoin(w, "ben")
	ben.org.Write("apps/web/f", "ben\n")
	w.Must("access", "revoke", "/orgs/acme/apps/web", "user:ben")
	before := ben.Run("commit", "--json").Want(4, `"not-found"`).Stdout

	admin.land(`echo secret > apps/web/f`)
	if after := ben.Run("commit", "--merge", "--json").Want(4).Stdout; after != before {
		t.Errorf("another's commit changed the refusal from %s to %s", before, after)
	}
	if conflicts := ben.Status().Conflicts; len(conflicts) > 0 {
		t.Errorf("status shows the conflicts %q", conflicts)
	}
	ben.Run("resolve", "--theirs", "/orgs/acme/apps/web/f")
	ben.Run("resolve", "--merge")
	if got := ben.org.Read("apps/web/f"); got != "ben\n" {
		t.Errorf("after resolve the file holds %q", got)
	}
}

func TestTeamRevertDropsNoStagedWork(t *testing.T) {
	_, ana, _ := teamOfTwo(t, `mkdir above; echo base | tee above/f below`)
	ana.land(`rm above/f`)
	ana.land(`rm below; mkdir below`)
	ana.org.Sh(`rmdir above; echo staged | tee above below/f`)

	ana.Run("revert", "2").Want(3, "/orgs/acme/above:", "not committed")
	ana.Run("revert", "3").Want(3, "/orgs/acme/below:", "not committed")
	if got := ana.org.Sh(`cat above below/f`); got != "staged\nstaged\n" {
		t.Fatalf("the staged files hold %q", got)
	}
}
