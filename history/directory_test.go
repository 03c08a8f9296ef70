package history

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"vendofs/content"
	"vendofs/fault"
)

// plain is a scope on a real directory.
type plain struct {
	*fixture
	root  string
	allow func(string) error
}

func realTempDir(t testing.TB) string {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	return dir
}

func newPlain(t testing.TB, opts Options) *plain {
	return &plain{fixture: newFixture(t, opts), root: realTempDir(t)}
}

func (p *plain) directory() *Directory {
	p.t.Helper()
	d, err := OpenDirectory(p.root, p.opts.Content, p.allow)
	must(p.t, err)
	p.t.Cleanup(func() { must(p.t, d.Close()) })
	return d
}

func (p *plain) abs(name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(p.root, name)
}

func (p *plain) put(name, text string) {
	p.t.Helper()
	must(p.t, errors.Join(os.MkdirAll(filepath.Dir(p.abs(name)), 0o755), os.WriteFile(p.abs(name), []byte(text), 0o644)))
}

func (p *plain) track(paths ...string) []string {
	p.t.Helper()
	names, err := p.Track(p.directory(), paths)
	must(p.t, err)
	return names
}

func (p *plain) save(id string) {
	p.t.Helper()
	must(p.t, errOf(p.Checkpoint(Request{ID: id}, Held(p.directory()))))
}

func (p *plain) back(id string) Rewound {
	p.t.Helper()
	result, err := p.Rewind(p.directory(), RewindRequest{ID: id})
	must(p.t, err)
	return result
}

func (p *plain) expectText(name, want string) {
	p.t.Helper()
	if got := string(readFile(p.t, p.abs(name))); got != want {
		p.t.Fatalf("%s holds %q, want %q", name, got, want)
	}
}

// listing describes all that is in the root.
func (p *plain) listing() map[string]string {
	all := map[string]string{}
	must(p.t, filepath.Walk(p.root, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		text, _ := os.Readlink(path)
		if info.Mode().IsRegular() {
			text = string(readFile(p.t, path))
		}
		all[strings.TrimPrefix(path, p.root)] = fmt.Sprint(info.Mode(), " ", text)
		return nil
	}))
	return all
}

func summary(r Rewound) string {
	var changed, failed []string
	for _, d := range r.Changed {
		changed = append(changed, d.Path)
	}
	for _, err := range r.Failed {
		failed = append(failed, fault.PathOf(err)+":"+string(fault.KindOf(err)))
	}
	return fmt.Sprint("changed ", changed, " skipped ", r.Skipped, " failed ", failed, " complete ", r.Complete())
}

func expectResult(t *testing.T, r Rewound, want string) {
	t.Helper()
	if got := summary(r); got != want {
		t.Fatalf("got  %s\nwant %s\n%v", got, want, r.Failed)
	}
}

func TestPlainRewindJudgesByContentAndTouchesNothingElse(t *testing.T) {
	p, then := newPlain(t, Options{}), time.Unix(1e9, 0)
	for _, name := range []string{"same", "sly", "untracked"} {
		p.put(name, "old")
		must(t, os.Chtimes(p.abs(name), then, then))
	}
	p.save("start")
	p.track("same", "./sly", p.abs("new"))
	p.put("sly", "new")
	must(t, os.Chtimes(p.abs("sly"), then, then))
	p.put("new", "new")
	p.put("untracked", "new")
	p.track("sly")
	reader, err := os.Open(p.abs("sly"))
	must(t, err)
	defer reader.Close()

	must(t, os.Rename(p.root, p.root+"-moved"))
	p.root += "-moved"
	result := p.back("start")
	expectResult(t, result, "changed [new sly] skipped [] failed [] complete true")
	p.expectText("sly", "old")
	p.expectText("untracked", "new")
	same, _ := os.Stat(p.abs("same"))
	sly, _ := os.Stat(p.abs("sly"))
	if held, _ := io.ReadAll(reader); string(held) != "new" || !same.ModTime().Equal(then) || sly.ModTime().Equal(then) || len(p.listing()) != 4 {
		t.Fatalf("an open file reads %q, the times are %v and %v, and the root has %v", held, same.ModTime(), sly.ModTime(), p.listing())
	}
	p.back(result.Undo)
	p.expectText("new", "new")
}

func TestPlainAgainstListings(t *testing.T) {
	p, r := newPlain(t, Options{}), rand.New(rand.NewPCG(1, 1))
	names := []string{"a", "a/a", "a/b", "a/a/a", "a-b", "b", "b/a"}
	p.track(names...)
	listings := map[string]map[string]string{}
	for step := range 400 {
		path := p.abs(names[r.IntN(len(names))])
		if parent, _ := filepath.EvalSymlinks(filepath.Dir(path)); parent != filepath.Dir(path) {
			continue
		}
		switch n := r.IntN(12); { // a change that does not fit the tree just fails
		case n < 2:
			_ = os.RemoveAll(path)
			_ = os.WriteFile(path, fmt.Append(nil, step%3), 0o640)
		case n < 6:
			_ = os.Remove(path)
			_ = os.Mkdir(path, 0o750)
		case n == 6:
			_ = os.RemoveAll(path)
			_ = os.Symlink([]string{"a", "b", "nowhere"}[r.IntN(3)], path)
		case n == 7:
			_ = os.RemoveAll(path)
		case n == 8:
			_ = os.Chmod(path, 0o700|fs.FileMode(r.IntN(0o100))|fs.ModeSticky)
		case n == 9 || len(listings) == 0:
			p.save(fmt.Sprint(step))
			listings[fmt.Sprint(step)] = p.listing()
		default:
			id := p.ids()[r.IntN(len(p.ids()))]
			before := p.listing()
			dry, err := p.Rewind(p.directory(), RewindRequest{ID: id, DryRun: true})
			result := p.back(id)
			if listings[result.Undo] = before; err != nil || !result.Complete() || summary(dry) != summary(result) || !maps.Equal(p.listing(), listings[id]) {
				t.Fatalf("step %d: %v, %s, %s, %v\nfrom %v\ngot  %v\nwant %v", step, err, summary(dry), summary(result), result.Failed, before, p.listing(), listings[id])
			}
		}
	}
}

func TestTrackingADirectoryTracksWhatIsInIt(t *testing.T) {
	p := newPlain(t, Options{})
	p.put("src/deep/a", "a")
	want := p.listing()
	must(t, syscall.Mkfifo(p.abs("src/fifo"), 0o600))
	expectKind(t, errOf(p.Track(p.directory(), []string{"src/deep/a", "src/fifo"})), fault.Invalid)
	if !p.line.empty() {
		t.Fatal("a refused track left a part behind")
	}
	if names := p.track("."); !slices.Equal(names, []string{"src", "src/deep", "src/deep/a"}) {
		t.Fatalf("tracked %v", names)
	}
	p.save("one")
	must(t, os.RemoveAll(p.abs("src")))
	if p.back("one"); !maps.Equal(p.listing(), want) {
		t.Fatalf("got %v, want %v", p.listing(), want)
	}
}

func TestAnnul(t *testing.T) {
	p := newPlain(t, Options{})
	annul := func(paths ...string) error { return errOf(p.Annul(p.directory(), paths)) }
	p.track("recorded")
	p.save("one")
	p.put("dir/idle", "idle")
	p.track("dir", "edited")
	p.put("edited", "new")
	p.moveOn(0)
	expectKind(t, annul("dir", "edited"), fault.Conflict)
	expectKind(t, annul("recorded"), fault.Conflict)
	expectKind(t, annul("never"), fault.NotFound)
	must(t, annul("dir"))
	p.restart()
	p.put("dir/idle", "edited untracked")
	expectResult(t, p.back("one"), "changed [edited] skipped [] failed [] complete true")
}

func TestNothingLeadsOutOfTheRoot(t *testing.T) {
	p, outside := newPlain(t, Options{}), realTempDir(t)
	p.put(outside+"/f", "theirs")
	p.put("d/f", "old")
	p.put("g", "old")
	p.track("d/f", "g")
	p.save("one")
	p.put("g", "new")
	must(t, errors.Join(os.RemoveAll(p.abs("d")), os.Symlink(outside, p.abs("d"))))
	for path, want := range map[string]fault.Kind{
		"../f": fault.Invalid, "x/../g": fault.Invalid, "": fault.Invalid, p.root + "/../f": fault.Invalid,
		"d/other": fault.Forbidden, p.abs("d/other"): fault.Forbidden, strings.Repeat("x/", 2100): fault.TooLarge,
	} {
		expectKind(t, errOf(p.Track(p.directory(), []string{path})), want)
	}
	expectKind(t, errOf(p.Checkpoint(Request{}, Held(p.directory()))), fault.Forbidden)
	result := p.back("one")
	expectResult(t, result, "changed [g] skipped [] failed [d/f:forbidden] complete false")
	p.expectText(outside+"/f", "theirs")

	must(t, os.Remove(p.abs("d")))
	expectKind(t, p.Restorable(result.Undo), fault.NotFound)
	expectResult(t, p.back(result.Undo), "changed [g] skipped [d/f] failed [] complete false")
	expectResult(t, p.back("one"), "changed [d/f g] skipped [] failed [] complete true")
}

func TestFileOutsideTheRootNeedsItsOwnParent(t *testing.T) {
	p, parent := newPlain(t, Options{}), realTempDir(t)+"/parent"
	file := parent + "/f"
	p.put(file, "old")
	if names := p.track(file); names[0] != file {
		t.Fatalf("tracked as %v", names)
	}
	p.save("one")
	p.put(file, "new")
	p.back("one")
	p.expectText(file, "old")

	refused := "changed [] skipped [] failed [" + file + ":forbidden] complete false"
	must(t, os.Rename(parent, parent+"-moved"))
	expectResult(t, p.back("one"), refused)
	p.put(file, "a stranger's")
	expectResult(t, p.back("one"), refused)
	p.expectText(file, "a stranger's")
	must(t, errors.Join(os.RemoveAll(parent), os.Symlink(parent+"-moved", parent)))
	p.put(file, "through a link")
	expectResult(t, p.back("one"), refused)
	p.expectText(file, "through a link")
}

func TestAllowIsAskedBeforeAnythingIsTouched(t *testing.T) {
	p := newPlain(t, Options{})
	p.put("mount/inner/f", "f")
	p.put("free/f", "f")
	must(t, os.Symlink("mount/inner", p.abs("link")))
	p.track("free/f", "mount/inner/f")
	p.save("one")
	p.allow = func(path string) error {
		if strings.HasPrefix(path, p.abs("mount/")+"/") {
			t.Errorf("went on to %s", path)
		}
		if path == p.abs("mount") {
			return fault.New(fault.Busy, "that is a mount")
		}
		return nil
	}
	for _, path := range []string{".", "mount", "mount/inner/f", "link/f"} {
		expectKind(t, errOf(p.Track(p.directory(), []string{path})), fault.Busy)
	}
	expectKind(t, errOf(OpenDirectory(p.abs("link"), p.opts.Content, p.allow)), fault.Busy)
	expectResult(t, p.back("one"), "changed [] skipped [] failed [mount/inner/f:busy] complete false")
	expectKind(t, errOf(OpenDirectory(p.abs("free/f"), p.opts.Content, nil)), fault.NotFound)
	expectKind(t, errOf(OpenDirectory("relative", p.opts.Content, nil)), fault.Invalid)
}

func TestPlainRewindGoesOnPastWhatItCannotDo(t *testing.T) {
	dir := t.TempDir()
	p := newPlain(t, Options{Content: storeIn(t, dir)})
	for _, name := range []string{"damaged", "fifo", "fine", "occupied", "was-dir/x"} {
		p.put(name, "text of "+name)
	}
	p.put("was-file", "text of damaged")
	p.track(".")
	p.save("one")
	must(t, errors.Join(os.Remove(p.abs("occupied")), os.Remove(p.abs("was-file")), os.Remove(p.abs("fifo")), syscall.Mkfifo(p.abs("fifo"), 0o600)))
	must(t, os.Mkdir(p.abs("was-file"), 0o755))
	for _, name := range []string{"damaged", "fine", "occupied/untracked"} {
		p.put(name, "new")
	}
	damageContent(t, dir, "text of damaged")
	expectResult(t, p.back("one"), "changed [fine] skipped [occupied] failed [damaged:corrupt fifo:invalid was-file:corrupt] complete false")
	p.expectText("damaged", "new")
	p.expectText("occupied/untracked", "new")
	if all := p.listing(); len(all) != 9 || all["/was-file"] == "" {
		t.Fatalf("the root has %v", all)
	}
}

func TestFileEditedDuringARewindIsLeft(t *testing.T) {
	p := newPlain(t, Options{})
	p.put("a", "captured")
	p.put("b", "captured")
	d := p.directory()
	must(t, errOf(d.Capture(Tracked{Paths: slices.Values([]string{"a", "b"})})))
	p.put("a", "just saved")
	p.put("b", "just saved")
	result, err := d.Restore(map[string]State{"a": p.file("old"), "b": {}}, false)
	must(t, err)
	expectResult(t, Rewound{Restored: result}, "changed [] skipped [] failed [a:conflict b:conflict] complete false")
	p.expectText("a", "just saved")
}

func TestRestoredFileKeepsItsHolesAndMode(t *testing.T) {
	p := newPlain(t, Options{})
	p.put("sparse", "head")
	must(t, errors.Join(os.Truncate(p.abs("sparse"), 20*content.ChunkSize), os.Chmod(p.abs("sparse"), fs.ModeSetuid|0o511)))
	p.track("sparse")
	p.save("one")
	must(t, os.Remove(p.abs("sparse")))
	p.back("one")
	var st syscall.Stat_t
	must(t, syscall.Stat(p.abs("sparse"), &st))
	if st.Size != 20*content.ChunkSize || st.Blocks*512 > 2*content.ChunkSize || st.Mode&0o7777 != 0o4511 {
		t.Fatalf("got %+v", st)
	}
}

func FuzzName(f *testing.F) {
	p := newPlain(f, Options{})
	must(f, errors.Join(os.Symlink("..", p.abs("up")), os.Symlink("loop", p.abs("loop")), os.Symlink(".", p.abs("here"))))
	d := p.directory()
	for _, seed := range []string{"a//b/", "up/a", "loop/a", "here/here/a", "./..", "up/" + filepath.Base(p.root)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, path string) {
		path = strings.TrimLeft(path, "/")
		if name, err := d.Name(path); err == nil && name != "." && (!filepath.IsLocal(name) || entry{path: name}.check() != nil) {
			t.Fatalf("%q is named %q", path, name)
		}
	})
}
