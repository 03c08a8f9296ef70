package integration

import (
	"flag"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"vendofs/control"
)

// A fixture is an archive of a data directory, data/, beside plain copies of what it has to show,
// trees/. Those of earlier formats are never made again, so what is asked of them may not grow.

var writeFixture = flag.Bool("write-fixture", false, "make the fixture of the present storage format anew")

const formatRecipe = `
	mkdir -p trees plain
	keep() { mkdir "$home/trees/$1"; cp -a user orgs "$home/trees/$1"; }
	home=$PWD
	vendofs mount work -s work --user ada --admin acme --approve '/user/gated/**'
	cd work

	mkdir -p user/dir/empty orgs/acme/apps/web
	echo first > user/note; echo doomed > user/doomed; echo shared > orgs/acme/apps/web/file
	printf 'any bytes\n' > $'user/dir/\xff name'; ln -s ../note user/dir/link
	echo '#!/bin/sh' > user/tool; chmod 755 user/tool
	printf '%1500000s' chunks > user/large; truncate -s 4M user/large; echo 'past a hole' >> user/large
	echo '{"requireApproval": ["prod/**"]}' > orgs/acme/policy.json
	vendofs commit -m 'The first'; keep first
	vendofs access grant /orgs/acme/apps/web user:bob editor

	echo second > user/note; rm user/doomed
	vendofs commit -m 'The second'; keep second

	vendofs checkpoint reaped; vendofs history reap --all
	echo checkpointed >> user/note; mv user/dir user/moved
	vendofs checkpoint kept -m 'A checkpoint'; keep checkpoint
	vendofs fork twin

	mkdir user/gated; echo reviewed > user/gated/file
	vendofs commit -m 'The parked' --no-wait || test $? = 5; keep reviewed

	echo journalled > user/gated/file; echo private > user/scratch/file
	printf X | dd of=user/large bs=1 seek=9 conv=notrunc status=none
	mv user/tool user/renamed; chmod 700 user/renamed; ln user/note user/hard; ln -s note user/soft
	mkdir user/new; rm user/moved/link; truncate -s 3 orgs/acme/apps/web/file
	keep staged; cd ..

	echo before > plain/file
	vendofs history track --scope plain --root plain file; vendofs checkpoint before --scope plain --root plain
	vendofs daemon stop
	grep -q journalled data/sessions/*/staging/journal.*
	test -f data/sessions/*/history/inherited-*
	rm data/*.log
`

func TestFormatFixturesOpen(t *testing.T) {
	t.Parallel()
	w := New(t, HomeAt("data"))
	w.Write("data/settings", "VENDOFS_KEEP_DELETED=36500d\n") // so that a fixture does not age
	w.StartDaemon()
	present := Repo("integration", "testdata", "format", strings.TrimSpace(w.Read("data/format"))+".tar.gz")
	if *writeFixture {
		w.Sh(formatRecipe+`mkdir -p "${1%/*}"; tar -czf "$1" --sparse --sort=name --owner=0 --group=0 --numeric-owner data trees`, present)
	}
	fixtures, err := filepath.Glob(filepath.Join(filepath.Dir(present), "*.tar.gz"))
	if w.must(err); !slices.Contains(fixtures, present) {
		t.Errorf("there is no %s: `make fixture` writes it", present)
	}
	for _, fixture := range fixtures {
		t.Run(filepath.Base(fixture), func(t *testing.T) { formatOpen(t, fixture) })
	}
}

func formatOpen(t *testing.T, fixture string) {
	w := New(t, HomeAt("data"))
	w.Sh(`tar -xpzf "$1" --no-same-owner`, fixture)
	shows := func(s *Session, tree string) {
		t.Helper()
		for _, dir := range []string{"user", "orgs/acme"} {
			SameTree(t, w.Path("trees", tree, dir), s.Path(dir))
		}
	}
	ada := []string{"--user", "ada", "--admin", "acme"}
	w.Must("check")
	w.Must("gc")
	w.Must("audit", "verify").Want(0, "3 lines")

	shows(w.Mount("first", append(ada, "--at", "1")...), "first")
	head := w.Mount("head", ada...)
	shows(head, "second")
	head.Must("log", "user/doomed").Want(0, "The first", "The second")
	head.Must("access", "list", "/orgs/acme/apps/web").Want(0, "user:bob", "editor")
	head.Sh(`mkdir orgs/acme/prod; touch orgs/acme/prod/file`)

	work := w.Mount("work")
	shows(work, "staged")
	work.Sh(`test user/note -ef user/hard; grep -q private user/scratch/file`)

	parked := JSON[control.ApprovalList](w.Must("approvals", "--json")).Pending
	if len(parked) != 1 {
		t.Fatalf("the questions are %+v", parked)
	}
	w.Must("approve", parked[0].ApprovalID)
	shows(w.Mount("landed", ada...), "reviewed")
	head.Run("commit", "--no-wait").Want(5) // the org's policy
	work.Run("commit", "--no-wait").Want(5) // the session's globs

	work.Run("rewind", "reaped").Want(4, "reaped")
	work.Must("rewind", "kept")
	shows(work, "checkpoint")
	twin := w.Mount("twin")
	twin.Sh(`rm user/note; vendofs rewind kept`)
	shows(twin, "checkpoint")

	w.Write("plain/file", "after\n")
	w.Must("rewind", "before", "--scope", "plain", "--root", "plain")
	if got := w.Read("plain/file"); got != "before\n" {
		t.Errorf("the plain directory has %q", got)
	}
	w.Must("audit", "verify")
}
