package rowstore

import (
	"math"
	"reflect"
	"slices"
	"testing"

	"vendofs/content"
	"vendofs/internal/disk"
)

func sampleChanges() ChangeSet {
	file := Entry{Kind: File, Mode: 0o4755, Ino: math.MaxUint32, Mtime: math.MinInt64, Ctime: math.MaxInt64, Content: content.Ref{Hash: content.Hash{1}, Size: 9}}
	return ChangeSet{
		{Path: "/user/a", From: Revision{Rev: 2, Commit: 7, Entry: Entry{Kind: Dir, Mode: 0o700}}, To: file},
		{Path: "/user/b", From: Revision{Rev: 1, Commit: 3, Entry: file}},
		{Path: "/user/\xff", To: Entry{Kind: Symlink, Target: "a"}},
	}
}

func TestChangeSetSurvivesEncoding(t *testing.T) {
	var w disk.Encoder
	sampleChanges().Encode(&w)
	r := disk.Decode(w)
	if got := DecodeChangeSet(r); r.Err() != nil || !slices.Equal(got, sampleChanges()) {
		t.Fatalf("got %v, %v", got, r.Err())
	}
	for n := range w {
		r := disk.Decode(w[:n])
		if DecodeChangeSet(r); r.Err() == nil {
			t.Errorf("the first %d bytes passed for a whole change set", n)
		}
	}
}

func TestDigestCoversWhatWouldLand(t *testing.T) {
	for name, edit := range map[string]struct {
		apply  func(ChangeSet)
		counts bool
	}{
		"path":     {func(cs ChangeSet) { cs[0].Path += "x" }, true},
		"revision": {func(cs ChangeSet) { cs[0].From.Rev++ }, true},
		"mode":     {func(cs ChangeSet) { cs[0].To.Mode = 0o644 }, true},
		"bytes":    {func(cs ChangeSet) { cs[0].To.Content.Hash[9]++ }, true},
		"kind":     {func(cs ChangeSet) { cs[1].To.Kind = Dir }, true},
		"target":   {func(cs ChangeSet) { cs[2].To.Target = "b" }, true},
		"times":    {func(cs ChangeSet) { cs[0].To.Mtime, cs[0].To.Ctime, cs[0].To.Ino = 1, 2, 3 }, false},
		"deletion": {func(cs ChangeSet) { cs[2].From = Revision{Rev: 2, Commit: 2} }, false},
	} {
		edited := sampleChanges()
		if edit.apply(edited); (edited.Digest() != sampleChanges().Digest()) != edit.counts {
			t.Errorf("%s: counts should be %v", name, edit.counts)
		}
	}
}

func TestSnapshotBaseMovesOnlyOverOwnCommits(t *testing.T) {
	gapped := Snapshot{Base: 3}.With(4).With(7).With(6).With(0)
	closed := gapped.With(5)
	if want := (Snapshot{Base: 4, Own: []Number{6, 7}}); !reflect.DeepEqual(gapped, want) || gapped.Has(5) || !gapped.Has(6) {
		t.Errorf("got %v, want %v", gapped, want)
	}
	if !reflect.DeepEqual(closed, Snapshot{Base: 7}) {
		t.Errorf("got %v, want a base of 7", closed)
	}
}
