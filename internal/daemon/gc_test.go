package daemon

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"vendofs/control"
)

// busily runs step over and over until the returned function is called.
func busily(t *testing.T, step func() error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			if err := step(); err != nil {
				t.Error(err)
				return
			}
		}
	})
	stop = func() { cancel(); running.Wait() }
	t.Cleanup(stop)
	return stop
}

func TestCollectionRacingForksTakesNothingLive(t *testing.T) {
	t.Parallel()
	f := start(t, "keep-checkpoints", "1", "keep-revisions", "1")
	a := f.alice("a")
	stop := busily(t, func() error {
		_, err := f.collect(context.Background())
		return err
	})
	const rounds = 20
	for i := range rounds {
		a.write("/user/committed", fmt.Sprint("committed ", i))
		a.land()
		a.write("/user/scratch/own", fmt.Sprint("scratch ", i))
		get(control.Fork.Call(f.ctx, a.Client, control.ForkRequest{Name: fmt.Sprint("fork", i)}))(t)
	}
	stop()
	f.restart()
	f.collected()
	for i := range rounds {
		fork := f.session(fmt.Sprint("fork", i), control.Identity{})
		fork.want("/user/committed", fmt.Sprint("committed ", i))
		fork.want("/user/scratch/own", fmt.Sprint("scratch ", i))
	}
	f.wantSound()
}

func TestBackupRacingCommitsIsSound(t *testing.T) {
	t.Parallel()
	f := start(t, "keep-revisions", "1")
	a, asking := f.alice("a"), f.alice("asking")
	asking.write("/user/asked", "reviewed")
	parked := asking.commit(control.CommitRequest{RequireApproval: true, NoWait: true}, control.Parked)
	count := 0
	stop := busily(t, func() error {
		count++
		ctx := context.Background()
		_, err := control.WriteFile.Send(ctx, a.Client, control.WriteRequest{Path: "/user/count"}, strings.NewReader(fmt.Sprint(count)))
		if err == nil {
			_, err = control.Commit.Call(ctx, a.Client, control.CommitRequest{})
		}
		return err
	})
	var homes []string
	for range 4 {
		homes = append(homes, filepath.Join(t.TempDir(), "backup"))
		get(control.Backup.Call(f.ctx, f.host, control.BackupRequest{Dir: control.Path(homes[len(homes)-1])}))(t)
		f.collected()
	}
	stop()
	for _, home := range homes {
		restored := startAt(t, home)
		restored.wantSound()
		restored.session("a", control.Identity{}).land()
		get(control.Approve.Call(f.ctx, restored.host, control.AnswerRequest{ID: parked.ApprovalID}))(t)
		restored.alice("reader").want("/user/asked", "reviewed")
	}
}
