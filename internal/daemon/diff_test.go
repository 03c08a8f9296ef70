package daemon

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"vendofs/control"
	"vendofs/fault"
)

func summed(summary control.DiffSummary) string {
	var files []string
	for _, f := range summary.Files {
		files = append(files, fmt.Sprintf("%s %d>%d", f.Path, f.OldSize, f.NewSize))
	}
	return strings.Join(files, ", ")
}

func TestDiffComparesAnyTwoMoments(t *testing.T) {
	t.Parallel()
	f := start(t)
	a := f.alice("a")
	a.write("/user/a", "1")
	a.land()
	a.write("/user/a", "22")
	a.checkpoint("two")
	a.write("/user/a", "333")
	a.write("/user/d/b", "1")
	a.land()
	a.write("/user/a", "4444")
	a.checkpoint("2") // a checkpoint wins over the commit with that number
	a.write("/user/d/b", "55555")
	for _, c := range []struct {
		control.DiffRequest
		want string
	}{
		{control.DiffRequest{}, "/user/a 3>4, /user/d/b 1>5"},
		{control.DiffRequest{Paths: []control.Path{"../a"}}, "/user/a 3>4"},
		{control.DiffRequest{Relative: true}, "b 1>5"},
		{control.DiffRequest{From: "1"}, "/user/a 1>4, /user/d 0>0, /user/d/b 0>5"},
		{control.DiffRequest{From: "2"}, "/user/d/b 1>5"},
		{control.DiffRequest{From: "commit:2", To: "1"}, "/user/a 3>1, /user/d 0>0, /user/d/b 1>0"},
		{control.DiffRequest{From: "1", To: "two"}, "/user/a 1>2"},
		{control.DiffRequest{From: "2", To: "commit:2"}, "/user/a 4>3"},
		{control.DiffRequest{From: "two", To: "2"}, "/user/a 2>4, /user/d 0>0, /user/d/b 0>1"},
		{control.DiffRequest{To: "2"}, "/user/a 3>4"},
	} {
		if got := summed(get(control.DiffStat.Call(f.ctx, a.In("a", "/user/d"), c.DiffRequest))(t)); got != c.want {
			t.Errorf("%+v: got %s, want %s", c.DiffRequest, got, c.want)
		}
	}
	refused(control.DiffStat.Call(f.ctx, a.Client, control.DiffRequest{From: "nope"}))(t, fault.NotFound, "checkpoint nope")
	refused(control.DiffStat.Call(f.ctx, a.Client, control.DiffRequest{From: "9"}))(t, fault.NotFound, "9")
}

func TestPlainDirectoryPathsStartAtTheWorkingDirectory(t *testing.T) {
	t.Parallel()
	f, root := start(t), t.TempDir()
	file := filepath.Join(root, "d", "a")
	must(t, os.Mkdir(filepath.Dir(file), 0o755))
	must(t, os.WriteFile(file, []byte("1"), 0o644))
	in, scope := f.host.In("", filepath.Dir(file)), control.Scope{Name: "s", Root: ".."}
	if result := get(control.Track.Call(f.ctx, in, control.TrackRequest{Scope: scope, Paths: []control.Path{"a"}}))(t); result.Paths[0] != "d/a" {
		t.Errorf("tracked %v", result.Paths)
	}
	get(control.Checkpoint.Call(f.ctx, in, control.CheckpointRequest{Scope: scope, ID: "c"}))(t)
	must(t, os.WriteFile(file, []byte("22"), 0o644))
	f.restart()
	f.collected()
	if got := summed(get(control.DiffStat.Call(f.ctx, in, control.DiffRequest{Scope: scope, From: "c", Relative: true}))(t)); got != "a 1>2" {
		t.Errorf("the diff is %s", got)
	}
	get(control.Rewind.Call(f.ctx, in, control.RewindRequest{Scope: scope, ID: "c", Paths: []control.Path{"a"}}))(t)
	if got := get(os.ReadFile(file))(t); string(got) != "1" {
		t.Errorf("rewound to %q", got)
	}
	own := []control.Path{control.Path(f.home.path(formatFile))}
	refused(control.Track.Call(f.ctx, in, control.TrackRequest{Scope: scope, Paths: own}))(t, fault.Invalid, "data directory")
	refused(control.Adopt.Call(f.ctx, f.alice("a").Client, control.AdoptRequest{FromScope: "s"}))(t, fault.Invalid, "a session cannot hold")
}
