package history

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"

	"vendofs/content"
	"vendofs/fault"
	"vendofs/internal/disk"
	"vendofs/internal/disk/disktest"
)

func (f *fixture) archive() []byte {
	f.t.Helper()
	var archive bytes.Buffer
	must(f.t, f.Export(&archive))
	return archive.Bytes()
}

func sampleHistory(t testing.TB) *fixture {
	f := newFixture(t, Options{Keep: 2})
	f.tree.set("/link", State{Kind: Symlink, Target: "a", Origin: "\x00\xff", Holds: f.file("held").Content}, false)
	f.steps("reaped", "z", "a")
	return f
}

// forged returns an archive with a true digest: the records, and then raw bytes.
func forged(rest []byte, records ...record) []byte {
	archive := bytes.NewBufferString(archiveMagic)
	w := bufio.NewWriter(archive)
	for _, r := range records {
		writeFrame(w, r.encode())
	}
	writeFrame(w, nil)
	_ = w.Flush() // into memory
	return withDigest(append(archive.Bytes(), rest...))
}

func withDigest(data []byte) []byte {
	digest := sha256.Sum256(data)
	return slices.Concat(data, digest[:])
}

func fileFrame(ref, base content.Ref, numbers ...uint64) []byte {
	var e disk.Encoder
	ref.Encode(&e)
	base.Encode(&e)
	for _, n := range numbers {
		e.Uint(n)
	}
	return append([]byte{byte(len(e)), 0, 0, 0}, e...)
}

func (f *fixture) expectRefusal(label string, archive []byte) {
	f.t.Helper()
	if err := f.Import(bytes.NewReader(archive)); !fault.Is(err, fault.Invalid) || !f.line.empty() || f.Size() != 0 {
		f.t.Fatalf("%s: got %v, with %v imported", label, err, f.ids())
	}
}

func TestMovedHistoryKeepsOrderContentAndReapedIDs(t *testing.T) {
	from := sampleHistory(t)
	adopted, imported := newFixture(t, from.opts), newFixture(t, Options{})
	size := from.opts.Content.Size()
	must(t, errors.Join(adopted.Adopt(from.Scope), imported.Import(bytes.NewReader(from.archive()))))
	if from.opts.Content.Size() != size {
		t.Fatal("adopting copied content")
	}
	want, _ := from.List()
	for _, f := range []*fixture{adopted, imported} {
		f.restart()
		if got, _ := f.List(); !slices.Equal(got, want) || len(f.Check()) > 0 {
			t.Fatalf("got %v, want %v; %v", got, want, f.Check())
		}
		expectKind(t, errOf(f.try("reaped")), fault.Gone)
		f.rewind("a") // the newest checkpoint, which this tree has never seen
		f.expectTree("/a=a /link=")
	}
	from.expectIDs("z", "a")
}

func TestArchiveHoldsEachChunkOfAFileOnceAndNoHoles(t *testing.T) {
	f := newFixture(t, Options{})
	b := f.opts.Content.Begin()
	defer b.Release()
	var ref content.Ref
	for i := range int64(3) {
		var err error
		ref, err = b.Patch(ref, ref.Size, content.MaxSize, []int64{i}, strings.NewReader(strings.Repeat(fmt.Sprint(i), 3*content.ChunkSize)))
		must(t, errors.Join(err, b.Sync()))
		f.tree.set("/disk", State{Kind: File, Content: ref}, false)
		f.mark("", Host)
	}
	archive, target := f.archive(), newFixture(t, Options{})
	must(t, errors.Join(target.Import(bytes.NewReader(archive)), errors.Join(target.Check()...)))
	if len(archive) > 3*content.ChunkSize+2000 {
		t.Fatalf("the archive has %d bytes", len(archive))
	}
}

func TestHistoryOfManyRecordsMoves(t *testing.T) {
	f, target := newFixture(t, Options{}), newFixture(t, Options{})
	var ids []string
	for i := range 5000 {
		f.tree.set(fmt.Sprintf("/%01000d", i), State{Kind: Dir}, false)
		ids = append(ids, fmt.Sprint(i))
	}
	must(t, f.write(idRecords(opSpend, reaped, ids)...))
	f.mark("all", Host)
	must(t, target.Import(bytes.NewReader(f.archive())))
	if target.restart(); len(target.line.chains) != len(ids) || len(target.line.spent) != len(ids) {
		t.Fatalf("%d paths and %d ids arrived", len(target.line.chains), len(target.line.spent))
	}
}

func TestArchiveCutOrFlippedAnywhereImportsNothing(t *testing.T) {
	archive, f := sampleHistory(t).archive(), newFixture(t, Options{})
	for at := range archive {
		f.expectRefusal(fmt.Sprint("cut at ", at), archive[:at])
		f.expectRefusal(fmt.Sprint("flip at ", at), flipped(archive, at))
	}
	f.expectRefusal("trailing bytes", append(bytes.Clone(archive), 0))
	must(t, f.Import(bytes.NewReader(archive)))
}

func TestArchiveWithATrueDigestIsStillChecked(t *testing.T) {
	f := newFixture(t, Options{Accept: func(path string) error {
		if path == "/unwelcome" {
			return fault.New(fault.Invalid, "not here")
		}
		return nil
	}})
	secret, none := f.file("secret"), content.Ref{}
	track := func(path string, s State) record { return record{op: opTrack, entries: []entry{{path, s}}} }
	mark := func(id string) record { return record{op: opCheckpoint, checkpoint: Checkpoint{ID: id}} }
	spend := record{op: opSpend, fate: reaped, ids: []string{"x"}}
	for label, archive := range map[string][]byte{
		"dot dot":            forged(nil, track("../a", State{})),
		"inner dot dot":      forged(nil, track("/a/../b", State{})),
		"root":               forged(nil, track(".", State{})),
		"empty path":         forged(nil, track("", State{})),
		"NUL":                forged(nil, track("a\x00", State{})),
		"not accepted":       forged(nil, track("/unwelcome", State{})),
		"tracked twice":      forged(nil, track("a", State{}), track("a", State{})),
		"no pristine":        forged(nil, record{op: opVersions, entries: []entry{{path: "a"}}}),
		"link to nowhere":    forged(nil, track("a", State{Kind: Symlink})),
		"unknown kind":       forged(nil, track("a", State{Kind: 9})),
		"bad id":             forged(nil, mark("../x")),
		"id twice":           forged(nil, mark("x"), mark("x")),
		"reaped id":          forged(nil, spend, mark("x")),
		"id reaped later":    forged(nil, mark("x"), spend),
		"bad class":          forged(nil, record{op: opCheckpoint, checkpoint: Checkpoint{ID: "x", Class: 3}}),
		"content left out":   forged(nil, track("a", secret)),
		"content by hash":    forged(fileFrame(secret.Content, none, 0, 0), track("a", secret)),
		"base by hash":       forged(fileFrame(secret.Content, secret.Content, 0, 0), track("a", secret)),
		"wrong bytes":        forged(append(fileFrame(secret.Content, none, 0, 1, 0), "SECRET"...), track("a", secret)),
		"chunk past the end": forged(append(fileFrame(secret.Content, none, 0, 2, 0, 1), "secret"...), track("a", secret)),
		"huge frame":         []byte(archiveMagic + "\xff\xff\xff\xff"),
	} {
		f.expectRefusal(label, archive)
	}
	must(t, f.Import(bytes.NewReader(forged(append(fileFrame(secret.Content, none, 0, 1, 0), "secret"...), track("a", secret), mark("x")))))
}

// endless repeats its bytes for ever.
type endless struct {
	data []byte
	at   int
}

func (e *endless) Read(p []byte) (int, error) {
	n := copy(p, e.data[e.at:])
	e.at = (e.at + n) % len(e.data)
	return n, nil
}

func TestEndlessArchiveIsRefused(t *testing.T) {
	one := forged(nil, record{op: opSpend, fate: reaped, ids: slices.Repeat([]string{"x"}, recordIDs)})
	frame := one[len(archiveMagic) : len(one)-4-sha256.Size]
	expectKind(t, newFixture(t, Options{}).Import(io.MultiReader(strings.NewReader(archiveMagic), &endless{data: frame})), fault.TooLarge)
}

func TestFaultsAreToldFromConflicts(t *testing.T) {
	if !disktest.OwnProcess(t) {
		return
	}
	from := sampleHistory(t)
	archive, f := from.archive(), newFixture(t, from.opts)
	expectKind(t, from.Adopt(from.Scope), fault.Conflict)
	expectKind(t, from.Import(bytes.NewReader(archive)), fault.Conflict)
	expectKind(t, f.Import(io.MultiReader(bytes.NewReader(archive[:50]), iotest.ErrReader(io.ErrUnexpectedEOF))), fault.ImportFailed)
	disktest.WithFileLimit(t, 40, func() {
		expectKind(t, f.Adopt(from.Scope), fault.AdoptFailed)
		expectKind(t, f.Import(bytes.NewReader(archive)), fault.ImportFailed)
	})
	f.restart()
	must(t, f.Adopt(from.Scope))
}

func TestOfRacingAdoptsAndImportsOneWins(t *testing.T) {
	from := sampleHistory(t)
	archive, f := from.archive(), newFixture(t, from.opts)
	results := make([]fault.Kind, 6)
	var racers sync.WaitGroup
	for i := range 3 {
		racers.Go(func() { results[i] = fault.KindOf(f.Adopt(from.Scope)) })
		racers.Go(func() { results[3+i] = fault.KindOf(f.Import(bytes.NewReader(archive))) })
	}
	racers.Wait()
	if slices.Sort(results); !slices.Equal(results, append([]fault.Kind{""}, slices.Repeat([]fault.Kind{fault.Conflict}, 5)...)) {
		t.Fatalf("got %q", results)
	}
	f.expectIDs("z", "a")
}

// FuzzImport adds the digest itself, so that the fuzzer gets past it.
func FuzzImport(f *testing.F) {
	archive, opts := sampleHistory(f).archive(), Options{Content: newStore(f)}
	f.Add(archive[:len(archive)-sha256.Size])
	f.Add([]byte(archiveMagic + "\x00\x00\x00\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		first := newFixture(t, opts)
		if err := first.Import(bytes.NewReader(withDigest(data))); err != nil {
			expectKind(t, err, fault.Invalid)
			return
		}
		first.restart()
		second := newFixture(t, opts)
		must(t, errors.Join(errors.Join(first.Check()...), second.Import(bytes.NewReader(first.archive()))))
		if !bytes.Equal(first.archive(), second.archive()) {
			t.Fatal("the history changed on its way")
		}
		must(t, errOf(first.Reap(nil)))
	})
}

func FuzzDecodeRecord(f *testing.F) {
	for _, r := range append(sampleHistory(f).line.snapshot(), record{op: opFormat}, record{op: opUnsure}) {
		f.Add(r.encode())
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		r, err := decodeRecord(body)
		if err != nil {
			return
		}
		if again, err := decodeRecord(r.encode()); err != nil || !reflect.DeepEqual(again, r) {
			t.Fatalf("%+v came back as %+v, %v", r, again, err)
		}
	})
}
