package integration

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"vendofs/control"
)

// model runs two sessions, each beside a plain directory. Each area is changed by one session at
// a time, so that no commit conflicts and copies of the plain directories foretell every result.
type model struct {
	*Workspace
	random   *rand.Rand
	twins    [2]*modelTwin
	owner    map[string]*modelTwin
	store    modelCopy      // what is committed
	versions map[string]int // commits to each area

	forks     int
	doing     string
	succeeded map[string]int
	steps     []string
}

// modelTwin is a session and the plain directory that it has to match.
type modelTwin struct {
	*model
	session     *Session
	plain       string
	files       []*modelFile
	base        modelCopy      // what the session has from the store
	seen        map[string]int // the versions of that
	checkpoints []modelCheckpoint
}

type modelCheckpoint struct {
	id    string
	copy  modelCopy
	areas []string // where the other session has had no say since
}

const (
	modelKeep         = 6  // checkpoints
	modelCommandEvery = 50 // file operations
)

var modelCommands = []modelOperation{
	{"status", 5, (*modelTwin).status},
	{"commit", 20, (*modelTwin).commitSome},
	{"refresh", 14, (*modelTwin).refresh},
	{"hand over", 6, (*modelTwin).handOver},
	{"checkpoint", 14, (*modelTwin).checkpoint},
	{"rewind", 18, (*modelTwin).rewind},
	{"discard", 4, (*modelTwin).discard},
	{"gc", 8, func(t *modelTwin) { modelCall(t, control.GC, control.None{}) }},
	{"fork", 3, (*modelTwin).fork},
	{"new session", 3, (*modelTwin).readStore},
	{"restart", 3, (*modelTwin).restart},
	{"kill", 3, (*modelTwin).kill},
}

func TestRandomOperationsMatchAPlainDirectory(t *testing.T) {
	t.Parallel()
	for seed := range uint64(modelSeeds) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			m := newModel(t, seed)
			defer func() {
				if t.Failed() {
					t.Logf("the last steps:\n%s", strings.Join(m.steps[max(len(m.steps)-150, 0):], "\n"))
				}
				m.closeAllFiles()
			}()
			for range modelOperations {
				twin := m.owner[modelPick(m.random, modelAreas...)]
				if twin.step(modelFileOperations); m.random.IntN(modelCommandEvery) == 0 {
					modelPick(m.random, m.twins[:]...).step(modelCommands)
				}
			}
			for _, twin := range m.twins {
				twin.restart()
				twin.commit(twin.own(), nil)
				twin.readStore()
			}
			for _, op := range slices.Concat(modelFileOperations, modelCommands) {
				if m.succeeded[op.name] == 0 {
					t.Errorf("%s was never done", op.name)
				}
			}
		})
	}
}

func newModel(t *testing.T, seed uint64) *model {
	// Little is retained, so that gc has much to delete.
	w := New(t, Timeout(modelTimeout), Env(fmt.Sprint("VENDOFS_KEEP_CHECKPOINTS=", modelKeep),
		"VENDOFS_KEEP_REVISIONS=1", "VENDOFS_KEEP_DELETED=5s", "VENDOFS_KEEP_CLOSED=5s"))
	m := &model{
		Workspace: w, random: rand.New(rand.NewPCG(seed, 0)), owner: map[string]*modelTwin{},
		store: modelCopy{}, versions: map[string]int{}, succeeded: map[string]int{},
	}
	for i, name := range []string{"one", "two"} {
		m.twins[i] = &modelTwin{model: m, session: m.join(name), plain: w.Path("plain-" + name), base: modelCopy{}, seen: map[string]int{}}
		for _, area := range modelAreas {
			scratch := m.twins[i].at(modelPlain, area+"/scratch")
			w.must(os.MkdirAll(scratch, 0o755))
			w.must(os.Chmod(scratch, 0o755))
		}
	}
	for i, area := range modelAreas {
		m.owner[area] = m.twins[i%2]
	}
	return m
}

func (m *model) join(name string) *Session { return m.Mount(name, "--org", "acme", "--org", "beta") }

func (m *model) closeAllFiles() {
	for _, t := range m.twins {
		t.closeAll()
	}
}

func (t *modelTwin) note(format string, args ...any) {
	if t.steps = append(t.steps, t.session.Name+": "+fmt.Sprintf(format, args...)); len(t.steps) > 2000 {
		t.steps = slices.Clone(t.steps[1000:])
	}
}

func (t *modelTwin) step(operations []modelOperation) {
	total := 0
	for _, op := range operations {
		total += op.weight
	}
	n := t.random.IntN(total)
	for _, op := range operations {
		if n -= op.weight; n < 0 {
			t.doing = op.name
			op.do(t)
			return
		}
	}
}

// own lists the areas that the session may change.
func (t *modelTwin) own() []string {
	return slices.DeleteFunc(slices.Clone(modelAreas), func(area string) bool { return t.owner[area] != t })
}

// some returns one of the areas with its path, or all of them with no path.
func (t *modelTwin) some(areas []string) ([]string, []control.Path) {
	if len(areas) == 0 || t.random.IntN(4) > 0 {
		return areas, nil
	}
	areas = []string{modelPick(t.random, areas...)}
	return areas, modelPaths(areas)
}

func modelPaths(names []string) (paths []control.Path) {
	for _, name := range names {
		paths = append(paths, control.Path("/"+name))
	}
	return paths
}

func modelCall[Request, Result any](t *modelTwin, e control.Call[Request, Result], request Request) Result {
	t.t.Helper()
	t.note("%s %+v", e.Route, request)
	result, err := e.Call(t.Context(), t.session.Client(), request)
	t.must(err)
	t.succeeded[t.doing]++
	return result
}

func (t *modelTwin) wantPaths(what string, got []control.Path, want []string) {
	t.t.Helper()
	if !slices.Equal(slices.Sorted(slices.Values(got)), modelPaths(want)) {
		t.t.Fatalf("%s: %s lists %q, want %q", t.session.Name, what, got, want)
	}
}

func modelChanged(changes []control.Change) (paths []control.Path) {
	for _, change := range changes {
		paths = append(paths, change.Path)
	}
	return paths
}

func (t *modelTwin) copy() modelCopy {
	c, err := readModelCopy(t.plain)
	t.must(err)
	return c
}

func (m *model) wantTree(root string, want modelCopy) {
	m.t.Helper()
	got, err := readModelCopy(root)
	m.must(err)
	for _, path := range want.differing(got) {
		m.t.Errorf("%q in %s is %v, want %v", path, root, got[path], want[path])
	}
	if m.t.Failed() {
		m.t.FailNow()
	}
}

// compare holds the mount and its open files against the plain directory, of which want is a copy.
// That leaves the kernel with every listing, attribute, byte and missing name in its caches.
func (t *modelTwin) compare(want modelCopy) {
	t.t.Helper()
	dirs := slices.Clone(modelAreas)
	for path, e := range want {
		if e.kind() == unix.S_IFDIR {
			dirs = append(dirs, path)
		}
	}
	for _, dir := range dirs { // before the listings, which would refresh what they name
		for _, name := range modelNames {
			t.stat(dir + "/" + name)
		}
	}
	for _, f := range t.files {
		t.pread(f)
	}
	t.wantTree(t.session.Dir, want)
}

// rewrite runs a command that has to give some areas the content of a copy, and to say where that
// changed something. It returns a copy from before.
func (t *modelTwin) rewrite(from modelCopy, areas []string, command func() []control.Path) modelCopy {
	t.t.Helper()
	was := t.copy()
	want := was.with(from, areas)
	changed := was.differing(want)
	t.compare(was)
	t.wantPaths(t.doing, command(), changed)

	// Nothing is promised of a file whose mode alone goes back: it may be replaced, or stay.
	either := map[uint64]bool{}
	for _, path := range changed {
		var st unix.Stat_t
		if want[path].kind() == unix.S_IFREG && was[path].data == want[path].data && unix.Lstat(t.at(modelPlain, path), &st) == nil {
			either[st.Ino] = true
		}
	}
	t.closeFiles(func(f *modelFile) bool { return either[t.fstat(f).Ino] })
	named := slices.DeleteFunc(slices.Clone(t.files), func(f *modelFile) bool { return t.fstat(f).Nlink == 0 })
	t.must(was.become(want, t.plain))
	for _, f := range named {
		f.replaced = t.fstat(f).Nlink == 0
	}
	t.closeFiles(func(f *modelFile) bool { return f.replaced && f.mapping[modelMount] == nil })
	t.compare(want)
	return was
}

func (t *modelTwin) status() {
	status := modelCall(t, control.Status, control.None{})
	t.wantPaths("status", modelChanged(status.Changes), t.base.differing(t.base.with(t.copy(), modelAreas)))
	t.wantPaths("the conflicts of status", status.Conflicts, nil)
}

func (t *modelTwin) commitSome() { t.commit(t.some(t.own())) }

func (t *modelTwin) commit(areas []string, paths []control.Path) {
	now := t.copy()
	landed := t.store.with(now, areas)
	changed := t.store.differing(landed)
	result := modelCall(t, control.Commit, control.CommitRequest{Paths: paths})
	t.wantPaths("the conflicts of a commit", slices.Concat(result.Paths, result.Overwrote), nil)
	t.wantPaths("a commit", result.Changed, changed)
	t.store, t.base = landed, t.base.with(now, areas)
	for _, area := range areas {
		if slices.ContainsFunc(changed, func(path string) bool { return modelWithin(path, area) }) {
			t.versions[area]++
			t.seen[area]++
		}
	}
	t.compare(now)
}

func (t *modelTwin) refresh() {
	behind := slices.DeleteFunc(slices.Clone(modelAreas), func(area string) bool { return t.seen[area] == t.versions[area] })
	t.rewrite(t.store, behind, func() []control.Path {
		return modelChanged(modelCall(t, control.Refresh, control.None{}).Changes)
	})
	t.base, t.seen = t.store, maps.Clone(t.versions)
	t.stopRewinding(behind...)
}

// stopRewinding keeps rewinds to the present checkpoints out of areas where they would be contested.
func (t *modelTwin) stopRewinding(areas ...string) {
	for i, c := range t.checkpoints {
		t.checkpoints[i].areas = slices.DeleteFunc(slices.Clone(c.areas), func(area string) bool { return slices.Contains(areas, area) })
	}
}

// handOver gives an area to the other session, having cut every way to change it from this one.
func (t *modelTwin) handOver() {
	own := t.own()
	if len(own) == 0 {
		return
	}
	area := modelPick(t.random, own...)
	for _, f := range t.files {
		f.writable = false
	}
	inside, outside := map[string]uint64{}, map[uint64]bool{}
	for path := range t.copy() {
		var st unix.Stat_t
		if t.must(unix.Lstat(t.at(modelPlain, path), &st)); modelStored(path, []string{area}) {
			inside[path] = st.Ino
		} else {
			outside[st.Ino] = true
		}
	}
	for _, path := range slices.Sorted(maps.Keys(inside)) {
		if outside[inside[path]] {
			t.change(fmt.Sprintf("unlink %q", path), func(side modelSide) error { return unix.Unlink(t.at(side, path)) })
		}
	}
	t.commit(own, nil)
	t.stopRewinding(area)
	other := t.twins[1-slices.Index(t.twins[:], t)]
	other.refresh()
	t.owner[area] = other
}

func (t *modelTwin) checkpoint() {
	t.remember(modelCall(t, control.Checkpoint, control.CheckpointRequest{}).ID, t.copy())
}

func (t *modelTwin) remember(id string, c modelCopy) {
	t.note("that is checkpoint %s", id)
	t.checkpoints = append(t.checkpoints[max(len(t.checkpoints)+1-modelKeep, 0):], modelCheckpoint{id, c, modelAreas})
}

func (t *modelTwin) rewind() {
	if len(t.checkpoints) == 0 {
		return
	}
	to := modelPick(t.random, t.checkpoints...)
	areas, paths := t.some(to.areas)
	if len(areas) == 0 {
		return
	} else if len(areas) < len(modelAreas) {
		paths = modelPaths(areas)
	}
	var result control.RewindResult
	was := t.rewrite(to.copy, areas, func() []control.Path {
		result = modelCall(t, control.Rewind, control.RewindRequest{ID: to.id, Paths: paths})
		return result.Changed
	})
	t.wantPaths("what a rewind contests", result.Contested, nil)
	t.remember(result.Undo, was)
}

func (t *modelTwin) discard() {
	areas, paths := t.some(modelAreas)
	var result control.DiscardResult
	was := t.rewrite(t.base, areas, func() []control.Path {
		result = modelCall(t, control.Discard, control.DiscardRequest{Paths: paths, All: paths == nil})
		return result.Changed
	})
	if result.Undo != "" {
		t.remember(result.Undo, was)
	}
}

// fork goes on in a copy of the session, which must not notice that the original is emptied and closed.
func (t *modelTwin) fork() {
	t.closeAll()
	t.forks++
	old, name := t.session, fmt.Sprint("fork", t.forks)
	modelCall(t, control.Fork, control.ForkRequest{Name: name, Mount: control.Path(t.Path(name))})
	for _, area := range modelAreas {
		for _, name := range modelNames {
			t.must(os.RemoveAll(filepath.Join(old.Dir, area, name)))
		}
	}
	modelCall(t, control.Close, control.CloseRequest{Name: old.Name, Discard: true})
	t.session = &Session{Place: t.In(name), Name: name}
	t.compare(t.copy())
}

// readStore compares what is committed, through a session with nothing cached.
func (t *modelTwin) readStore() {
	reader := t.join("reader")
	t.wantTree(reader.Dir, emptyModelCopy().with(t.store, modelAreas))
	modelCall(t, control.Close, control.CloseRequest{Name: reader.Name})
}

func (t *modelTwin) restart() {
	t.note("restart")
	t.closeAllFiles()
	t.RestartDaemon()
	for _, twin := range t.twins {
		t.Mount(twin.session.Name)
		twin.compare(twin.copy())
	}
}

func (t *modelTwin) kill() {
	t.note("kill -9")
	t.closeAllFiles()
	t.KillDaemon()
	t.StartDaemon()
	for _, twin := range t.twins {
		twin.compare(twin.copy())
	}
}
