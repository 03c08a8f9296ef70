package integration

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"vendofs/content"
	"vendofs/control"
)

// reuseCollector runs gc without a pause.
type reuseCollector struct{ passes, pieces atomic.Int64 }

func (c *reuseCollector) run(ctx context.Context, client *control.Client, stop *atomic.Bool) error {
	for !stop.Load() {
		result, err := control.GC.Call(ctx, client, control.None{})
		if err != nil {
			return err
		}
		c.pieces.Add(int64(result.Pieces))
		c.passes.Add(1)
	}
	return nil
}

// await returns once the pass that is under way has ended.
func (c *reuseCollector) await(ctx context.Context) {
	for now := c.passes.Load(); c.passes.Load() == now && ctx.Err() == nil; {
		time.Sleep(time.Millisecond)
	}
}

// reuseWriter makes garbage of a file, and at once stores the same bytes again. A sweep that has
// listed them as dead by then is about to delete the copy on which the seal relies.
type reuseWriter struct {
	*Session
	ctx    context.Context
	random *rand.Rand
	path   control.Path
	data   string
}

func TestCollectionRacingSealsOfTheSameBytes(t *testing.T) {
	t.Parallel()
	rounds := reuseRounds
	if Race {
		rounds /= 4
	}
	w := New(t, Timeout(serialTimeout), Env("VENDOFS_KEEP_REVISIONS=1", "VENDOFS_KEEP_CHECKPOINTS=1"))
	var collector reuseCollector
	var done atomic.Bool
	all, ctx := errgroup.WithContext(w.Context())
	writers, writing := errgroup.WithContext(ctx)
	ways := []func(reuseWriter, *reuseCollector) error{reuseWriter.checkpoint, reuseWriter.commit}
	var team []reuseWriter
	for i, size := range []int{5000, 5000, 100_000, content.ChunkSize + 5000} {
		// A user each, or the snapshots of the others would keep the revisions alive.
		name := fmt.Sprint("writer", i)
		team = append(team, reuseWriter{
			Session: w.Mount(name, "--user", name), ctx: writing, random: rand.New(rand.NewPCG(uint64(i), 0)),
			path: "/user/file", data: strings.Repeat(name+"\n", size/8),
		})
	}
	for i, writer := range team {
		writers.Go(func() error {
			for round := range rounds {
				if err := ways[i%2](writer, &collector); err != nil {
					return fmt.Errorf("%s, round %d: %w", writer.Name, round, err)
				}
			}
			return nil
		})
	}
	all.Go(func() error { return collector.run(ctx, w.Client(), &done) })
	all.Go(func() error { defer done.Store(true); return writers.Wait() })
	w.must(all.Wait())
	if t.Logf("%d passes deleted %d pieces", collector.passes.Load(), collector.pieces.Load()); collector.pieces.Load() == 0 {
		t.Fatal("the bytes never were garbage")
	}
}

func (r reuseWriter) write(data string) error {
	return os.WriteFile(r.Dir+string(r.path), []byte(data), 0o644)
}

// pause lets the next seal meet the sweep at another point.
func (r reuseWriter) pause() {
	time.Sleep(time.Duration(r.random.Int64N(int64(10 * time.Millisecond))))
}

// verify reads through the daemon, since the kernel has the bytes in its cache.
func reuseVerify[Request any](r reuseWriter, download control.Download[Request], request Request) error {
	var got strings.Builder
	if err := download.Copy(r.ctx, r.Client(), request, &got); err != nil {
		return err
	}
	if got.String() != r.data {
		return fmt.Errorf("%s has %s, want %s", r.path, modelDigest([]byte(got.String())), modelDigest([]byte(r.data)))
	}
	return nil
}

func (r reuseWriter) checkpoint(collector *reuseCollector) error {
	save := func(data string) error {
		if err := r.write(data); err != nil {
			return err
		}
		_, err := control.Checkpoint.Call(r.ctx, r.Client(), control.CheckpointRequest{})
		return err
	}
	if err := save(""); err != nil {
		return err
	}
	r.pause()
	if err := save(r.data); err != nil {
		return err
	}
	collector.await(r.ctx)
	return reuseVerify(r, control.ReadFile, control.ReadRequest{Path: r.path})
}

func (r reuseWriter) commit(collector *reuseCollector) error {
	save := func(data string) error {
		err := r.write(data)
		_, committed := control.Commit.Call(r.ctx, r.Client(), control.CommitRequest{})
		_, refreshed := control.Refresh.Call(r.ctx, r.Client(), control.None{})
		return errors.Join(err, committed, refreshed)
	}
	if err := save(""); err != nil {
		return err
	}
	r.pause()
	if err := save(r.data); err != nil {
		return err
	}
	collector.await(r.ctx)
	return reuseVerify(r, control.Show, control.ShowRequest{Path: r.path})
}
