package conformance

import (
	"errors"
	"strings"

	"vendofs/fault"
	"vendofs/mounts"
	"vendofs/rowstore"
)

const policy = "/orgs/o/policy.json"

func gateTests() []test {
	return []test{
		{"PolicyIsCheckedAtItsCommit", policyIsCheckedAtItsCommit},
		{"PolicyGatesLive", policyGatesLive},
		{"GatingPolicyGatesItself", gatingPolicyGatesItself},
		{"AncestorsAreGated", ancestorsAreGated},
		{"SessionGlobsGate", sessionGlobsGate},
		{"GateComesLast", gateComesLast},
	}
}

func (w *World) gated(err error, paths ...string) {
	w.Helper()
	gate, _ := errors.AsType[*rowstore.GateError](err)
	w.Equal(gate, &rowstore.GateError{Paths: paths})
}

func (s *Session) approved(edits Tree) {
	s.w.Helper()
	req := s.Request(edits)
	req.Approved, req.Approver = true, "boss"
	s.w.Must(second(s.Send(req)))
}

func policyIsCheckedAtItsCommit(w *World) {
	w.Fails(w.Member("ann").try(Tree{policy: "{"}), fault.Forbidden)
	boss := w.admin()
	w.Fails(boss.try(Tree{policy: "{\r\n\"requireAproval\": []}"}), fault.Invalid, policy, "line 2", "requireAproval")
	w.Fails(boss.try(Tree{policy: "-> elsewhere"}), fault.Invalid, "regular file")
	w.Fails(boss.try(Tree{policy: Dir}), fault.Invalid, "regular file")
	w.Fails(boss.try(Tree{policy: "{}" + strings.Repeat(" ", rowstore.MaxPolicy)}), fault.TooLarge)
	boss.Commit(Tree{"/user/policy.json": "{", "/orgs/o/d": Dir, "/orgs/o/d/policy.json": "{"})
}

func policyGatesLive(w *World) {
	ann := w.As(mounts.Identity{User: "ann", Orgs: []string{"o", "other"}})
	ann.Commit(Tree{"/orgs/o/prod": Dir, "/orgs/o/prod/old": "1"})
	w.admin().Commit(Tree{policy: "\uFEFF{\r\n\"requireApproval\": [\"prod/**\"]\r\n}\r\n"})
	edits := Tree{"/orgs/o/free": "1", "/orgs/o/prod/.env": "1", "/orgs/o/prod/old": Gone}
	w.gated(ann.try(edits), "/orgs/o/prod/.env", "/orgs/o/prod/old")
	ann.Commit(Tree{"/orgs/o/prod/old": "1", "/orgs/o/production": "1", "/orgs/other/prod": "1", "/user/prod": "1"})
	ann.approved(edits)
	log, err := w.Store.Log(w.Context(), ann.Caller, "", 1)
	w.Must(err)
	w.Equal(log[0].Approver, "boss")
}

func gatingPolicyGatesItself(w *World) {
	boss := w.admin()
	boss.Commit(Tree{policy: `{"requireApproval": []}`})
	boss.Commit(Tree{policy: `{"requireApproval": ["a"]}`})
	w.gated(boss.try(Tree{policy: "{}"}), policy)
	w.gated(boss.try(Tree{"/orgs/o/a": "1", policy: Gone}), "/orgs/o/a", policy)
	boss.approved(Tree{policy: Gone})
	boss.Commit(Tree{"/orgs/o/a": "1"})
}

func ancestorsAreGated(w *World) {
	boss := w.admin()
	boss.Commit(Tree{"/orgs/o/env": Dir, "/orgs/o/junk": Dir, policy: `{"requireApproval": ["env/*/key", "{x,ci/jobs}/run"]}`})
	w.gated(boss.try(Tree{"/orgs/o/env": "-> junk"}), "/orgs/o/env")
	w.gated(boss.try(Tree{"/orgs/o/env": "file"}), "/orgs/o/env")
	w.gated(boss.try(Tree{"/orgs/o/env": Gone}), "/orgs/o/env")
	w.gated(boss.try(Tree{"/orgs/o/env/live": "-> ../junk"}), "/orgs/o/env/live")
	w.gated(boss.try(Tree{"/orgs/o/ci": "-> junk"}), "/orgs/o/ci")
	boss.Commit(Tree{"/orgs/o/env/notes": "1", "/orgs/o/env/live": Dir, "/orgs/o/junk": "-> env"})
}

func sessionGlobsGate(w *World) {
	stale := w.Member("ann")
	w.Member("ann").Commit(Tree{"/user/d": Dir, "/user/d/a.key": "1", "/user/empty": Dir})
	with := func(s *Session, edits Tree, globs ...string) rowstore.Request {
		req := s.Request(edits)
		req.Gate = globs
		return req
	}
	ann := w.Member("ann")
	edits := Tree{"/orgs/o/b.key": "1", "/user/b.key": "1", "/user/b.txt": "1", "/user/empty": Gone}
	w.gated(ann.refused(with(ann, edits, "/user/**/*.key")), "/user/b.key")
	w.gated(ann.refused(with(ann, edits, "*.key")), "/orgs/o/b.key", "/user/b.key")
	w.Fails(ann.refused(with(ann, edits, "[a")), fault.Invalid)
	// What a commit removes without having seen it counts too.
	w.gated(stale.refused(with(stale, Tree{"/user/d": "file"}, "**/*.key")), "/user/d/a.key")

	req := ann.Request(Tree{"/user/d/a.key": "1", "/user/new": "1"})
	req.GateAll = true
	w.gated(ann.refused(req), "/user/new")
}

func gateComesLast(w *World) {
	ann := w.Member("ann")
	w.Member("bob").Commit(Tree{"/orgs/o/a": "bob"})
	req := ann.Request(Tree{"/orgs/o/a": "ann"})
	req.GateAll = true
	w.conflicts(ann.refused(req), "/orgs/o/a")
	req = ann.Request(Tree{"/orgs/o/b": "ann"})
	req.Approved = true
	w.Must(w.Store.Expel(w.Context(), "o", "ann"))
	w.Fails(ann.refused(req), fault.NotFound)
}
