package integration

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"vendofs/control"
)

// crashActor works until the daemon dies, and afterwards checks what the next one shows.
type crashActor interface {
	loops() []func() error // each is called again and again, in a goroutine of its own
	recovered() error
}

func TestKillAtRandomMoments(t *testing.T) {
	t.Parallel()
	const perStore = 25 // so that checking a store stays quick
	for seed := range uint64(drillKills / perStore) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			w := New(t, Env("VENDOFS_KEEP_REVISIONS=2", "VENDOFS_KEEP_CHECKPOINTS=3"), Timeout(drillTimeout))
			session := func(name string) *drillSession {
				s := &drillSession{w: w, name: name}
				w.must(drillSteps{}.mount().do(s))
				return s
			}
			walker := func(name string, stream uint64) *crashWalker {
				return &crashWalker{session(name), rand.New(rand.NewPCG(seed, stream)), drillOracle{acknowledged: newDrillState()}}
			}
			actors := []crashActor{walker("a", 1), walker("b", 2), &crashStream{drillSession: session("c")}, crashCollector{session("d")}}
			random := rand.New(rand.NewPCG(seed, 0))
			for kill := range perStore {
				crashAfter(w, actors, func() { time.Sleep(time.Duration(random.Int64N(int64(100 * time.Millisecond)))) })
				if random.IntN(4) == 0 { // again, while it recovers
					daemon := w.Start("vendofs", "daemon", "run")
					time.Sleep(time.Duration(random.Int64N(int64(30 * time.Millisecond))))
					daemon.Kill()
				}
				w.Must("check") // the next command, whichever it is, mounts them all again
				for _, actor := range actors {
					if err := actor.recovered(); err != nil {
						t.Fatalf("after kill %d: %v", kill, err)
					}
				}
			}
		})
	}
}

// crashAfter sets the actors to work, and kills the daemon under them once meanwhile has returned.
func crashAfter(w *Workspace, actors []crashActor, meanwhile func()) {
	var begun, ended sync.WaitGroup
	var killed atomic.Bool
	for _, actor := range actors {
		for _, loop := range actor.loops() {
			begun.Add(1)
			ended.Go(func() {
				err := loop()
				for begun.Done(); err == nil; {
					err = loop()
				}
				if !killed.Load() {
					w.t.Errorf("before the kill: %v", err)
				}
			})
		}
	}
	defer func() {
		killed.Store(true)
		w.KillDaemon()
		if ended.Wait(); w.t.Failed() {
			w.t.FailNow()
		}
	}()
	begun.Wait() // so that a slow machine gets work done too
	meanwhile()
}

// crashWalker takes random steps, one at a time.
type crashWalker struct {
	*drillSession
	random *rand.Rand
	oracle drillOracle
}

func (c *crashWalker) loops() []func() error {
	return []func() error{func() error {
		step := c.pick()
		c.oracle.underWay = &step
		if err := step.do(c.drillSession); err != nil {
			return fmt.Errorf("%s: %w", step.name, err)
		}
		c.oracle.acknowledge()
		c.oracle.unsynced = nil // a kill loses no write that returned
		return nil
	}}
}

func (c *crashWalker) pick() drillStep {
	var do drillSteps
	state, anyName := c.oracle.acknowledged, func() string { return fmt.Sprint("f", c.random.IntN(5)) }
	name, checkpoints := anyName(), slices.Sorted(maps.Keys(state.checkpoints))
	if _, exists := state.files[name]; !exists {
		return do.create(name)
	}
	switch n := c.random.IntN(24); {
	case n < 3:
		return do.commit()
	case n < 6 && len(checkpoints) < 3:
		return do.checkpoint(fmt.Sprint(c.random.Uint64()))
	case n == 3:
		return do.reapAll()
	case n == 6 && len(checkpoints) > 0:
		return do.rewind(checkpoints[c.random.IntN(len(checkpoints))])
	case n == 7:
		return []drillStep{do.discard(), do.seal(), do.fsync()}[c.random.IntN(3)]
	case n == 8:
		return do.remove(name)
	case n == 9:
		return do.rename(name, "r"+anyName()[1:2])
	case n == 10 && name == "f0":
		return do.write(name, 1<<20, "past a hole")
	}
	// From few seeds, so that sessions store again the very bytes that a collection is deleting.
	return do.write(name, 4096*c.random.IntN(2), drillBytes(fmt.Sprint(c.random.IntN(6)), 20000))
}

func (c *crashWalker) recovered() error {
	got, err := c.observe()
	if err == nil {
		err = c.oracle.judge(got)
	}
	if err != nil {
		return fmt.Errorf("session %s, killed during %q: %w", c.name, c.oracle.underWay.name, err)
	}
	c.oracle = drillOracle{acknowledged: got}
	return nil
}

// crashStream appends to one file while it commits and checkpoints that, all at once.
type crashStream struct {
	*drillSession
	written                 atomic.Int64 // records whose write returned
	committed, checkpointed int64        // records that were written before the last one acknowledged began
}

const (
	crashRecord  = 64 // divides a page, so that a write is never split
	crashLogName = "stream"
)

func crashRecords(from, to int64) string {
	var text strings.Builder
	for i := from; i < to; i++ {
		fmt.Fprintf(&text, "%*d\n", crashRecord-1, i)
	}
	return text.String()
}

func (c *crashStream) loops() []func() error {
	var do drillSteps
	covering := func(step drillStep, covered *int64) func() error {
		return func() error {
			before := c.written.Load()
			err := step.do(c.drillSession)
			if err == nil {
				*covered = before
			}
			return err
		}
	}
	write := func() error {
		time.Sleep(200 * time.Microsecond)
		return c.withFile(crashLogName, os.O_WRONLY|os.O_CREATE|os.O_APPEND, func(f *os.File) error {
			n := c.written.Load()
			_, err := f.WriteString(crashRecords(n, n+1))
			if err == nil {
				c.written.Add(1)
			}
			return err
		})
	}
	return []func() error{write, covering(do.commit(), &c.committed), covering(do.checkpoint("newest"), &c.checkpointed)}
}

func (c *crashStream) recovered() error {
	got, err := c.observe()
	if err != nil {
		return err
	}
	written := c.written.Load()
	holds := func(where string, files drillFiles, least int64) error {
		n := int64(len(files[crashLogName]) / crashRecord)
		if n < least || n > written+1 || files[crashLogName] != crashRecords(0, n) {
			return fmt.Errorf("%s has %v: want %d to %d whole records", where, files, least, written+1)
		}
		return nil
	}
	c.written.Store(int64(len(got.files[crashLogName]) / crashRecord))
	return errors.Join(
		holds("the session", got.files, written),
		holds("the store", got.committed, c.committed),
		holds("the newest checkpoint", got.checkpoints["newest"], c.checkpointed),
	)
}

func TestBackupUnderWritersCommitsAndGCIsWhole(t *testing.T) {
	t.Parallel()
	w := New(t, Env("VENDOFS_KEEP_REVISIONS=1", "VENDOFS_KEEP_CHECKPOINTS=2"))
	stream := &crashStream{drillSession: &drillSession{w: w, name: "a"}}
	w.must(drillSteps{}.mount().do(stream.drillSession))
	var written []int64 // before each backup began
	crashAfter(w, []crashActor{stream, crashCollector{stream.drillSession}}, func() {
		for i := range 5 {
			written = append(written, stream.written.Load())
			w.Must("backup", fmt.Sprint("backup", i))
		}
	})
	for i, least := range written {
		restored := New(t, HomeAt(w.Path(fmt.Sprint("backup", i))))
		restored.Must("check")
		got := restored.Mount("a").Read("user/" + crashLogName)
		if n := int64(len(got) / crashRecord); n < least || got != crashRecords(0, n) {
			t.Errorf("backup %d has %d bytes: want at least %d whole records", i, len(got), least)
		}
	}
}

type crashCollector struct{ *drillSession }

func (c crashCollector) loops() []func() error {
	return []func() error{func() error { return drillDo(control.GC, control.None{})(c.drillSession) }}
}

func (crashCollector) recovered() error { return nil }
