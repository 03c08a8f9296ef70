package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"vendofs/integration/faultdisk"
)

// drill is steps to be taken on a disk that fails. The set-up comes before, on a sound one.
type drill struct {
	name         string
	setUp, steps []drillStep
}

func drills() []drill {
	var do drillSteps
	const chunk = 1 << 20
	put := func(name string, size int) []drillStep {
		return []drillStep{do.create(name), do.write(name, 0, drillBytes(name, size))}
	}
	edit := func(seed string) drillStep { return do.write("edited", 0, drillBytes(seed, 9000)) }
	steps := func(steps ...drillStep) []drillStep { return steps }
	base := slices.Concat(steps(do.mount()), put("kept", 700), put("doomed", 30), put("edited", 9000), steps(do.commit()))
	garbage := slices.Concat(base, steps(edit("old"), do.commit(), edit("older"), do.checkpoint("gone"), edit("new")))
	archived := drillFiles{"far": drillBytes("far", 9000)}
	return []drill{
		{"first start", nil, steps(do.mount(), do.create("new"), do.fsync())},
		{"seal", base, steps(
			edit("1"), do.rename("doomed", "moved"), do.fsync(), do.write("kept", chunk, "past a hole"), do.seal(),
			edit("2"), do.fsync(),
		)},
		{"commit", base, steps(edit("1"), do.remove("doomed"), do.commit(), do.write("kept", chunk, "past a hole"), do.commit())},
		{"checkpoint", base, steps(edit("1"), do.checkpoint("one"), do.remove("doomed"), edit("2"), do.checkpoint("two"))},
		{"rewind and discard", slices.Concat(base, steps(edit("1"), do.checkpoint("one"))), steps(
			edit("2"), do.rewind("one"), do.remove("kept"), do.discard(),
		)},
		{"fork", slices.Concat(base, steps(do.checkpoint("one"))), steps(edit("1"), do.fork("twin"))},
		{"import", slices.Concat(steps(do.mount()), put("far", 9000), steps(
			do.checkpoint("one"), do.export(), do.remove("far"), do.reapAll(), do.checkpoint("two"), do.reapAll(), do.gc(), do.open("heir"),
		)), steps(do.importInto("heir", map[string]drillFiles{"one": archived}))},
		{"gc", garbage, steps(do.commit(), edit("newer"), do.seal(), edit("newest"), do.seal(), do.reapAll(), do.gc())},
		{"compact", slices.Concat(garbage, steps(do.commit(), do.reapAll(), do.gc())), steps(do.compact())},
		{"ledger", steps(do.mount()), steps(do.record("first"), do.record("second"), do.record("third"), do.record("fourth"))},
		{"approval", base, steps(edit("1"), do.park(), do.approve())},
	}
}

// drillRig runs a drill again and again, each time from what its set-up left.
type drillRig struct {
	drillSession
	drill
	t      *testing.T
	start  faultdisk.Image
	begun  drillState
	disk   *faultdisk.Disk
	spare  string // where what a power cut left is unpacked
	judged int

	mu     sync.Mutex // the disk's hook reads the oracle and adds cuts
	oracle drillOracle
	cuts   []drillCut
	seen   map[string]bool
}

// drillCut is what a power cut left, with what had been promised by then.
type drillCut struct {
	what   string
	image  faultdisk.Image
	oracle drillOracle
}

func eachDrill(t *testing.T, run func(*drillRig), except ...string) {
	for _, d := range drills() {
		if slices.Contains(except, d.name) {
			continue
		}
		t.Run(d.name, func(t *testing.T) {
			t.Parallel()
			w := New(t, Env("VENDOFS_KEEP_REVISIONS=1"), Timeout(drillTimeout))
			w.NoCheck() // each state is checked as it is judged
			r := &drillRig{drillSession: drillSession{w: w, name: "a"}, drill: d, t: t, begun: newDrillState(), seen: map[string]bool{}}
			r.spare = w.Tmpfs("spare", 64<<20)
			w.must(os.Mkdir(w.Path("disk"), 0o700))
			if r.powerOn(); d.setUp != nil {
				r.take(d.setUp)
				w.must(drillSteps{}.fsync().do(&r.drillSession))
				w.StopDaemon()
			}
			r.start, r.begun = r.disk.Cut(faultdisk.Everything()), r.oracle.acknowledged
			r.powerOff()
			run(r)
		})
	}
}

// powerOn mounts the disk as the set-up left it, with the session.
func (r *drillRig) powerOn() {
	var err error
	r.disk, err = faultdisk.Mount(r.w.Path("disk"), r.start)
	r.w.must(err)
	r.w.Home, r.oracle = r.w.Path("disk", "data"), drillOracle{acknowledged: r.begun}
	if r.start.Sum() != (faultdisk.Image{}).Sum() {
		r.w.must(drillSteps{}.mount().do(&r.drillSession))
	}
}

func (r *drillRig) powerOff() {
	r.stop()
	Eventually(r.t, "the disk to be free", func() bool { return r.disk.Unmount() == nil })
}

func (r *drillRig) stop() {
	if r.w.DaemonPID() != 0 {
		r.w.KillDaemon()
	}
	detachMount(r.w.Path(r.drillSession.name))
	if r.w.reportCrashes(); r.t.Failed() {
		r.t.FailNow()
	}
}

func (r *drillRig) locked(fn func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	fn()
}

func (r *drillRig) try(step drillStep) error {
	r.locked(func() { r.oracle.underWay = &step })
	err := step.do(&r.drillSession)
	if err == nil {
		r.locked(r.oracle.acknowledge)
	}
	return err
}

func (r *drillRig) take(steps []drillStep) {
	for _, step := range steps {
		if err := r.try(step); err != nil {
			r.t.Fatalf("%s: %v", step.name, err)
		}
	}
}

// drillIgnores picks the files that nothing depends on.
func drillIgnores(path string) bool {
	return filepath.Ext(path) == ".log" || filepath.Base(path) == "collected"
}

// cut keeps what a power cut would leave now, unless the same has been kept with the same promises.
func (r *drillRig) cut(when string, cut func(faultdisk.Survival) faultdisk.Image, survivals ...faultdisk.Survival) {
	for _, survival := range survivals {
		image := cut(survival).Without(drillIgnores)
		r.locked(func() {
			o := r.oracle
			oldest := append(slices.Clip(o.unsynced), o.acknowledged.files)[0]
			if key := fmt.Sprint(image.Sum(), o.acknowledged.promised(), oldest); !r.seen[key] {
				r.seen[key] = true
				r.cuts = append(r.cuts, drillCut{fmt.Sprintf("a power cut %s that kept %s", when, survival.Name), image, o})
			}
		})
	}
}

// judgeCuts starts a daemon on what each power cut left.
func (r *drillRig) judgeCuts() {
	for _, c := range r.cuts {
		r.w.Home = filepath.Join(r.spare, "data")
		r.w.must(os.RemoveAll(r.w.Home))
		r.w.must(c.image.Unpack(r.spare))
		r.judge("after "+c.what, c.oracle)
		r.stop()
	}
	r.judged, r.cuts = r.judged+len(r.cuts), nil
}

// judge holds the state against the oracle, and then sees that work goes on.
func (r *drillRig) judge(when string, oracle drillOracle) {
	var do drillSteps
	s := &r.drillSession
	var got drillState
	for _, part := range []func() error{
		func() error { return do.mount().do(s) },
		s.check,
		func() (err error) { got, err = s.observe(); return err },
		func() error { return oracle.judge(got) },
		func() error { return os.WriteFile(s.path("later"), []byte("later"), 0o644) },
		func() error { return do.commit().do(s) },
		func() error { return do.gc().do(s) },
		s.check,
	} {
		if err := part(); err != nil {
			r.t.Fatalf("%s: %v", when, err)
		}
	}
}

func drillSurvivals(n int) []faultdisk.Survival {
	all := []faultdisk.Survival{faultdisk.Nothing(), faultdisk.Names()}
	for i := range drillRandomCuts {
		all = append(all, faultdisk.Some(uint64(n*drillRandomCuts+i)))
	}
	return append(all, faultdisk.Everything())
}

func TestPowerCutBeforeEveryDiskOperation(t *testing.T) {
	t.Parallel()
	eachDrill(t, func(r *drillRig) {
		r.powerOn()
		n := 0
		r.disk.SetHook(func(op faultdisk.Op, cut func(faultdisk.Survival) faultdisk.Image) faultdisk.Verdict {
			if !drillIgnores(op.Path) {
				n++
				r.cut(fmt.Sprintf("before operation %d (%v)", n, op), cut, drillSurvivals(n)...)
			}
			return faultdisk.Verdict{}
		})
		for i, step := range r.steps {
			r.take(r.steps[i : i+1])
			r.cut("after "+step.name, r.disk.Cut, faultdisk.Nothing(), faultdisk.Names(), faultdisk.Everything())
		}
		r.disk.SetHook(nil)
		r.powerOff()
		r.judgeCuts()
		r.t.Logf("%d operations, %d different power cuts", n, r.judged)
	})
}

// drillFault is a way for a disk operation to go wrong.
type drillFault struct {
	name    string
	hits    func(faultdisk.Kind) bool
	lasting bool // all that follows fails too, until the step has returned
	kills   bool // the daemon is killed in place of the operation
}

func anyDiskOperation(faultdisk.Kind) bool { return true }
func onlySyncs(kind faultdisk.Kind) bool   { return kind == faultdisk.Sync }

func TestEveryDiskOperationFails(t *testing.T) {
	t.Parallel()
	eachDrill(t, func(r *drillRig) { r.failEach(drillFault{name: "failed", hits: anyDiskOperation}) }, drillsLeftToSoak()...)
}

// What a killed daemon had not synced is still in the kernel's cache, where the next one finds it.
func TestKillBeforeEverySyncAndThenAPowerCut(t *testing.T) {
	t.Parallel()
	eachDrill(t, func(r *drillRig) {
		r.failEach(drillFault{name: "was cut short by a kill", hits: onlySyncs, kills: true})
	})
}

func (r *drillRig) failEach(f drillFault) {
	n := 1
	for r.failNth(f, n) {
		n++
	}
	if r.t.Logf("%d faults, %d power cuts after them", n-1, r.judged); n == 1 {
		r.t.Error("the drill never reached the disk")
	}
}

// failNth takes the steps with the nth operation going wrong, and reports whether there was one.
func (r *drillRig) failNth(f drillFault, n int) bool {
	r.powerOn()
	var what string // guarded by r.mu, as are the next two
	count, over := 0, false
	cutsLeft := drillCutsAfterFaults
	r.disk.SetHook(func(op faultdisk.Op, cut func(faultdisk.Survival) faultdisk.Image) (v faultdisk.Verdict) {
		if drillIgnores(op.Path) {
			return v
		}
		var earlier string
		r.locked(func() {
			if earlier = what; f.hits(op.Kind) {
				count++
			}
			if count == n && what == "" {
				what = fmt.Sprintf("operation %d (%v) %s", n, op, f.name)
			} else if what == "" || over || !f.lasting {
				return
			}
			if v.Errno = syscall.ENOSPC; op.Kind != faultdisk.Write && op.Kind != faultdisk.Create {
				v = faultdisk.Verdict{Errno: syscall.EIO, Forget: !f.kills}
			}
		})
		if v.Errno != 0 && f.kills && op.PID > 0 { // 0 would name the tests' own process group
			_ = syscall.Kill(op.PID, syscall.SIGKILL) // it is waiting for this answer, so it is there
		}
		if earlier != "" && v.Errno == 0 && cutsLeft > 0 {
			cutsLeft--
			r.cut(fmt.Sprintf("before %v, after %s,", op, earlier), cut, faultdisk.Nothing(), faultdisk.Some(uint64(n)))
		}
		return v
	})
	for _, step := range r.steps {
		err := r.try(step)
		var fresh bool
		r.locked(func() { fresh, over = what != "" && !over, what != "" })
		if fresh && f.kills {
			r.restart(what)
		} else if err != nil && (!fresh || !drillExplains(err)) {
			r.t.Fatalf("%s, after %s: %v", step.name, what, err)
		}
		// An fsync goes on failing until the daemon has moved the bytes out of the journal.
		if err != nil && !pollFor(20*time.Second, func() bool { err = r.try(step); return err == nil }) {
			r.t.Fatalf("%s still fails after %s: %v", step.name, what, err)
		}
		if fresh {
			r.cut(fmt.Sprintf("once %s was done, after %s,", step.name, what), r.disk.Cut, faultdisk.Nothing())
		}
	}
	r.disk.SetHook(nil)
	if over {
		r.cut(fmt.Sprintf("at the end, after %s,", what), r.disk.Cut, faultdisk.Nothing())
		r.judge("after "+what, drillOracle{acknowledged: r.oracle.acknowledged})
	}
	r.powerOff()
	r.judgeCuts()
	return over
}

func (r *drillRig) restart(what string) {
	if err := (drillSteps{}).mount().do(&r.drillSession); err != nil {
		r.t.Fatalf("after %s: %v", what, err)
	}
}

// drillExplains reports whether an error names what the disk said.
func drillExplains(err error) bool {
	return slices.ContainsFunc([]error{syscall.ENOSPC, syscall.EIO, errDrillUnrecorded}, func(cause error) bool {
		return strings.Contains(err.Error(), cause.Error())
	})
}
