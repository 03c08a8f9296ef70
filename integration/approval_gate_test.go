package integration

import (
	"strings"
	"testing"

	"vendofs/control"
)

// approvalGated returns a workspace whose org acme gates site/prod, and an admin's session in it.
// Commit 1 made the files, commit 2 edited the gated one, and commit 3 set the policy.
func approvalGated(t *testing.T) (*Workspace, *Session) {
	w := New(t)
	a := w.Mount("a", "--admin", "acme")
	a.Sh(`cd orgs/acme; mkdir -p site/prod; seq 9 > site/prod/conf; echo free > free; vendofs commit
		echo 10 >> site/prod/conf; vendofs commit
		printf '\xef\xbb\xbf{\r\n"requireApproval": ["site/prod/**"]\r\n}\r\n' > policy.json; vendofs commit`)
	return w, a
}

func TestNoRoutePassesTheGate(t *testing.T) {
	t.Parallel()
	w, _ := approvalGated(t)
	// Each script runs in the org's directory of a new session, and ends in a commit that has to park.
	for name, script := range map[string]string{
		"commit":          `echo x > site/prod/conf; vendofs commit --no-wait`,
		"among-others":    `echo x | tee free site/prod/conf ../../user/f; vendofs commit --no-wait`,
		"subset":          `echo x | tee free site/prod/conf; vendofs commit --no-wait site/prod/conf`,
		"dot-file":        `echo x > site/prod/.env; vendofs commit --no-wait`,
		"mode":            `chmod +x site/prod/conf; vendofs commit --no-wait`,
		"delete":          `rm site/prod/conf; vendofs commit --no-wait`,
		"move-in":         `echo x > scratch/f; mv scratch/f site/prod/conf; vendofs commit --no-wait`,
		"move-to-scratch": `mv site/prod/conf scratch/; vendofs commit --no-wait`,
		"revert":          `vendofs revert 2; vendofs commit --no-wait`,
		"rewind":          `echo x > site/prod/conf; vendofs checkpoint c; vendofs discard --all; vendofs rewind c; vendofs commit --no-wait`,
		"fork":            `echo x > site/prod/conf; vendofs fork copy; vendofs commit -s copy --no-wait`,
		"rename-parent":   `mv site old; vendofs commit --no-wait`,
		"parent-symlink":  `mv site old; ln -s old site; vendofs commit --no-wait site`,
		"parent-file":     `rm -r site; echo x > site; vendofs commit --no-wait`,
		"policy-emptied":  `echo '{}' > policy.json; vendofs commit --no-wait`,
		"policy-removed":  `rm policy.json; vendofs commit --no-wait`,
		"policy-renamed":  `mv policy.json old.json; vendofs commit --no-wait`,
		"policy-reverted": `vendofs revert 3; vendofs commit --no-wait`,
		"policy-staged":   `echo '{}' > policy.json; echo x > site/prod/conf; vendofs commit --no-wait site`,
		"policy-ignored":  `echo '*' > .vendofsignore; echo x > site/prod/conf; vendofs commit --no-wait`,
		"allow-commit":    `echo x > site/prod/conf; vendofs run -s allow-commit --allow-commit -- vendofs commit --no-wait`,
	} {
		s := w.Mount(name, "--admin", "acme")
		s.In("orgs/acme").TrySh(script).Want(5)
		if head := approvalDaemon(w).Head; head != 3 {
			t.Fatalf("%s: the store is at commit %d", name, head)
		}
		s.Unmount()
	}
}

func TestFileCallsDoNotPassTheGate(t *testing.T) {
	t.Parallel()
	w, _ := approvalGated(t)
	const conf = "/orgs/acme/site/prod/conf"
	w.Must("open", "api", "--org", "acme")
	ctx, c := w.Context(), w.Client().In("api", "")
	second := func(_ any, err error) error { return err }
	for name, change := range map[string]func() error{
		"write": func() error {
			return second(control.WriteFile.Send(ctx, c, control.WriteRequest{Path: "/user/../orgs//acme/site/./prod/conf"}, strings.NewReader("x")))
		},
		"copy": func() error {
			return second(control.Copy.Call(ctx, c, control.TransferRequest{From: "/orgs/acme/free", To: conf + "2"}))
		},
		"move": func() error {
			return second(control.Move.Call(ctx, c, control.TransferRequest{From: conf, To: "/user/conf"}))
		},
		"mkdir": func() error { return second(control.Mkdir.Call(ctx, c, control.PathRequest{Path: conf + ".d"})) },
		"remove": func() error {
			return second(control.Remove.Call(ctx, c, control.RemoveRequest{Path: "/orgs/acme/site", Recursive: true}))
		},
	} {
		w.must(change())
		result, err := control.Commit.Call(ctx, c, control.CommitRequest{NoWait: true})
		if err != nil || result.Status != control.Parked || approvalDaemon(w).Head != 3 {
			t.Fatalf("%s: %+v, %v", name, result, err)
		}
		w.Must("discard", "--all", "-s", "api")
		w.Run("approve", result.ApprovalID).Want(4)
	}
}

func TestMergedCommitWaitsAndIsReviewedAsMerged(t *testing.T) {
	t.Parallel()
	w, a := approvalGated(t)
	b := w.Mount("b", "--org", "acme")
	a.Sh(`sed -i 1s/.*/first/ orgs/acme/site/prod/conf`)
	b.Sh(`sed -i '$s/.*/last/' orgs/acme/site/prod/conf`)
	first, stale := approvalParked(a.Place), approvalParked(b.Place)
	w.Must("approve", first)
	w.Run("approve", stale).Want(3)

	merged := approvalParked(b.Place, "--merge")
	if review := w.Must("review", merged).Want(0, "+last").Stdout; strings.Contains(review, "first") || approvalDaemon(w).Head != 4 {
		t.Fatalf("review:\n%s", review)
	}
	w.Must("approve", merged)
	b.Must("show", "/orgs/acme/site/prod/conf").Want(0, "first", "last")
}

func TestGateHoldsForForksOldBasesAndResumedSessions(t *testing.T) {
	t.Parallel()
	w := New(t)
	old, admin := w.Mount("old", "--org", "acme", "--approve", "/user/keys/**"), w.Mount("admin", "--admin", "acme")
	admin.Write("orgs/acme/policy.json", "{\n\"requireApproval\": [],\n\"requireAproval\": [\"prod/**\"]}")
	admin.Run("commit").Want(2, "policy.json", "line 3", "requireAproval")
	admin.Write("orgs/acme/policy.json", `{"requireApproval": ["prod/**"]}`)
	admin.Commit()

	old.Sh(`mkdir -p user/keys orgs/acme/prod; touch user/keys/k user/free orgs/acme/prod/f`)
	old.Commit("/user/free")
	approvalParked(old.Place, "/orgs/acme")
	old.Must("fork", "copy")
	approvalParked(w.Place, "-s", "copy", "/user")
	w.RestartDaemon()
	approvalParked(w.Mount("old", "--org", "acme").Place, "/user")
}

func TestApprovalChecksAccessAndRevisionsAgain(t *testing.T) {
	t.Parallel()
	w := New(t)
	a, b := w.Mount("a", "--user", "ann", "--org", "acme", "--approve", "**"), w.Mount("b", "--user", "ann", "--admin", "acme")
	a.Sh(`echo mine | tee user/f orgs/acme/f`)
	own, shared := approvalParked(a.Place, "/user"), approvalParked(a.Place, "/orgs")
	b.Write("user/f", "newer")
	b.Commit()
	w.Run("approve", own).Want(3, "/user/f")
	b.Must("access", "expel", "acme", "ann")
	w.Run("approve", shared).Want(4)
	if head := approvalDaemon(w).Head; head != 1 || a.Read("user/f") != "mine\n" {
		t.Errorf("the store is at commit %d", head)
	}
}

func TestQuestionsAreJoinedDeniedAndWithdrawn(t *testing.T) {
	t.Parallel()
	w := New(t)
	a := w.Mount("a", "--approve", "**")
	a.Must("checkpoint", "empty")
	a.Write("user/f\x1b[2K", "\x1b[1Ahidden\r\n")
	first, id := approvalWaiting(t, a.Place, "commit", "-m", "\x1b[8m")
	second, same := approvalWaiting(t, a.Place, "commit")
	if shown := w.Must("review", id).Stdout + w.Must("approvals").Stdout; same != id || strings.ContainsAny(shown, "\x1b\r") {
		t.Errorf("asked %s and %s, and showed %q", id, same, shown)
	}
	w.Must("deny", id, "--reason", "not today")
	first.Wait().Want(4, "not today")
	second.Wait().Want(4, "not today")

	for _, script := range []string{`vendofs discard --all`, `vendofs rewind empty`, `echo more >> user/f; vendofs commit --no-wait || true`} {
		a.Write("user/f", script)
		asker, id := approvalWaiting(t, a.Place, "commit")
		a.Sh(script)
		asker.Wait().Want(4, "withdrawn")
		w.Run("approve", id).Want(4)
	}
	if n := strings.Count(w.Read(approvalLedgerPath(w)), `"outcome":"denied","settledBy":"withdrawn"`); n != 3 || approvalDaemon(w).Head != 0 {
		t.Errorf("%d withdrawals in %s", n, approvalLedger(w))
	}
}
