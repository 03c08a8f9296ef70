package integration

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"vendofs/control"
	"vendofs/fault"
)

// teamPlay has two sessions change a handful of paths at random, so that they collide in every way.
type teamPlay struct {
	*Workspace
	random  *rand.Rand
	witness teamMember // changes nothing, and so shows what is committed
	root    string     // the mount that they play in
	head    uint64
	steps   []string
}

func TestTeamRandomConflictsAreForeseenAndSettled(t *testing.T) {
	t.Parallel()
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			w := New(t)
			root := []string{"/orgs/acme", "/user"}[seed%2]
			join := func(name string) teamMember {
				s := w.Mount(name, "--user", "ana", "--org", "acme")
				return teamMember{s, s.In(root[1:])}
			}
			p := &teamPlay{Workspace: w, random: rand.New(rand.NewPCG(seed, 0)), witness: join("witness"), root: root}
			members := []teamMember{join("one"), join("two")}
			defer func() {
				if t.Failed() {
					t.Logf("the last steps:\n%s", strings.Join(p.steps[max(len(p.steps)-40, 0):], "\n"))
				}
			}()
			for range 400 {
				if m := members[p.random.IntN(len(members))]; p.random.IntN(5) < 3 {
					p.edit(m)
				} else {
					p.command(m)
				}
			}
		})
	}
}

func (p *teamPlay) note(m teamMember, what ...any) {
	p.steps = append(p.steps, m.Name+" "+strings.TrimSpace(fmt.Sprintln(what...)))
}

func (p *teamPlay) name(path control.Path) string {
	return strings.TrimPrefix(string(path), p.root+"/")
}

func (p *teamPlay) path() string {
	paths := []string{"a", "b", "a/x", "a/y", "b/x", "a/x/z"}
	return paths[p.random.IntN(len(paths))]
}

func (p *teamPlay) edit(m teamMember) {
	name, other := p.path(), p.path()
	path := m.org.Path(name)
	var what string
	var err error // most pairs of an edit and a path make no sense, and fail
	switch p.random.IntN(7) {
	case 0, 1:
		lines := strings.Split("1,2,3,4,5", ",")
		lines[2*p.random.IntN(3)] = m.Name
		what, err = fmt.Sprint("write ", lines), os.WriteFile(path, []byte(strings.Join(lines, "\n")), 0o644)
	case 2, 3:
		what, err = "mkdir", os.MkdirAll(path, 0o755)
	case 4:
		what, err = "remove", os.RemoveAll(path)
	case 5:
		what, err = "rename to "+other, os.Rename(path, m.org.Path(other))
	default:
		mode := []os.FileMode{0o700, 0o755}[p.random.IntN(2)]
		what, err = fmt.Sprint("chmod ", mode), os.Chmod(path, mode)
	}
	if err == nil {
		p.note(m, name, what)
	}
}

func teamCall[Request, Result any](m teamMember, e control.Call[Request, Result], request Request) Result {
	m.w.t.Helper()
	result, err := e.Call(m.w.Context(), m.Client(), request)
	m.w.must(err)
	return result
}

func (p *teamPlay) command(m teamMember) {
	status := teamCall(m, control.Status, control.None{})
	var some []control.Path
	if len(status.Changes) > 0 {
		some = append(some, status.Changes[p.random.IntN(len(status.Changes))].Path)
	}
	before := ReadTree(p.t, m.org.Dir)
	keptStaged := func() {
		after := ReadTree(p.t, m.org.Dir)
		for _, change := range status.Changes {
			if name := p.name(change.Path); change.Kind == control.KindFile && change.Change != control.Deleted && before[name] != after[name] {
				p.t.Fatalf("the staged file %s went from %v to %v", name, before[name], after[name])
			}
		}
	}
	switch n := p.random.IntN(10); n {
	case 0:
		defer keptStaged()
		p.note(m, "refresh")
		teamCall(m, control.Refresh, control.None{})
		if len(status.Changes) == 0 {
			SameTree(p.t, p.witness.org.Dir, m.org.Dir)
		}
	case 1:
		p.note(m, "discard", some)
		teamCall(m, control.Discard, control.DiscardRequest{Paths: some, All: some == nil})
	case 2:
		defer keptStaged()
		p.commit(m, control.CommitRequest{Paths: some})
	case 3:
		p.commit(m, control.CommitRequest{Merge: true})
	case 4:
		defer keptStaged()
		p.note(m, "revert", p.head)
		if _, err := control.Revert.Call(p.Context(), m.Client(), control.RevertRequest{Commit: p.head}); p.head > 0 && !fault.Is(err, fault.Conflict) {
			p.must(err)
		}
	case 5:
		p.note(m, "resolve merge, and undo")
		undo := teamCall(m, control.Resolve, control.ResolveRequest{How: control.Merge}).Undo
		teamCall(m, control.Rewind, control.RewindRequest{ID: undo})
		after := teamCall(m, control.Status, control.None{})
		if diff := before.Diff(ReadTree(p.t, m.org.Dir)); diff != "" || !slices.Equal(after.Conflicts, status.Conflicts) {
			p.t.Fatalf("the conflicts went from %q to %q, and the tree: %s", status.Conflicts, after.Conflicts, diff)
		}
	case 6, 7:
		how := []control.Resolution{control.Mine, control.Theirs}[n-6]
		p.note(m, "resolve", how, status.Conflicts)
		teamCall(m, control.Resolve, control.ResolveRequest{How: how})
		if result := p.commit(m, control.CommitRequest{}); result.Status != control.OK {
			p.t.Fatalf("%q are still in conflict", result.Paths)
		}
		teamCall(m, control.Refresh, control.None{})
		SameTree(p.t, p.witness.org.Dir, m.org.Dir)
	default:
		if result := p.commit(m, control.CommitRequest{}); !slices.Equal(result.Paths, status.Conflicts) {
			p.t.Fatalf("status foresaw %q, and the commit met %q", status.Conflicts, result.Paths)
		}
	}
}

// commit checks that the paths it names become what the member has, and that no others change.
func (p *teamPlay) commit(m teamMember, request control.CommitRequest) control.CommitResult {
	p.note(m, "commit", request.Paths, "merge:", request.Merge)
	want := ReadTree(p.t, p.witness.org.Dir)
	result := teamCall(m, control.Commit, request)
	p.note(m, " gave", result.Status, result.Commit, result.Changed, result.Paths)
	p.head = max(p.head, result.Commit)
	own := ReadTree(p.t, m.org.Dir)
	for _, path := range result.Changed {
		name := p.name(path)
		if node, exists := own[name]; exists {
			want[name] = node
		} else {
			delete(want, name)
		}
	}
	teamCall(p.witness, control.Refresh, control.None{})
	if diff := want.Diff(ReadTree(p.t, p.witness.org.Dir)); diff != "" {
		p.t.Fatalf("the commit gave %+v, and the store is not as it says:\n%s", result, diff)
	}
	return result
}
