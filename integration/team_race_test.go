package integration

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"vendofs/control"
)

func TestTeamRacingIncrementsLoseNone(t *testing.T) {
	const sessions = 16
	increments := 100
	if Race {
		increments = 10
	}
	w, ana, _ := teamOfTwo(t, `printf 0 > counter`, Timeout(10*time.Minute))
	var members []teamMember
	for i := range sessions {
		members = append(members, teamJoin(w, fmt.Sprint("user", i)))
	}
	group, ctx := errgroup.WithContext(w.Context())
	conflicts := make([]int, sessions)
	for i, m := range members {
		group.Go(func() error {
			pause := rand.New(rand.NewPCG(1, uint64(i)))
			// Backing off keeps a slow machine from spending all its time on attempts that lose.
			for n, losses := 0, 0; n < increments; {
				landed, err := m.increment(ctx)
				if err != nil {
					return fmt.Errorf("%s: %w", m.Name, err)
				} else if landed {
					n, losses = n+1, max(losses-1, 0)
				} else {
					conflicts[i]++
					losses = min(losses+1, 6)
					time.Sleep(time.Duration(pause.Int64N(int64(25*time.Millisecond) << losses)))
				}
			}
			return nil
		})
	}
	w.must(group.Wait())
	if t.Logf("conflicts of each session: %v", conflicts); slices.Max(conflicts) == 0 {
		t.Fatal("the sessions never raced")
	}
	if got, _, _ := strings.Cut(ana.Must("show", "/orgs/acme/counter").Stdout, " "); got != strconv.Itoa(sessions*increments) {
		t.Fatalf("the counter ends at %s, want %d", got, sessions*increments)
	}
}

// increment makes one attempt. The writer signs the number, because two commits of the same bytes
// do not conflict.
func (m teamMember) increment(ctx context.Context) (landed bool, err error) {
	client, path := m.Client(), m.org.Path("counter")
	if _, err := control.Refresh.Call(ctx, client, control.None{}); err != nil {
		return false, err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return false, err
	}
	number, _, _ := strings.Cut(string(data), " ")
	n, err := strconv.Atoi(number)
	if err != nil {
		return false, err
	}
	if err := os.WriteFile(path, fmt.Append(nil, n+1, " ", m.Name), 0o644); err != nil {
		return false, err
	}
	result, err := control.Commit.Call(ctx, client, control.CommitRequest{})
	if err != nil || result.Status == control.OK {
		return err == nil, err
	}
	_, err = control.Discard.Call(ctx, client, control.DiscardRequest{All: true})
	return false, err
}

// teamRound is what a shared file holds in a round: its length changes, and every line names the round.
func teamRound(round int) string {
	return strings.Repeat(fmt.Sprintf("%07d\n", round), 1+round*337%1500)
}

// teamReadRound reads a shared file, which has to be one round's bytes with that round's size.
func teamReadRound(path string) (round int, err error) {
	f, err := os.Open(path)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	data, err := io.ReadAll(f)
	if err != nil {
		return 0, err
	}
	info, err := f.Stat()
	if err != nil {
		return 0, err
	}
	round, _ = strconv.Atoi(string(data[:min(7, len(data))]))
	if string(data) != teamRound(round) || info.Size() != int64(len(data)) {
		return 0, fmt.Errorf("%s has size %d and gives %d bytes, which are not those of round %d", path, info.Size(), len(data), round)
	}
	return round, nil
}

func TestTeamRefreshRacingReadersAndWriters(t *testing.T) {
	const (
		shared = 8   // files that every round replaces
		steady = 300 // files that stay, which makes a listing take several requests
	)
	rounds := 60
	if Race {
		rounds = 20
	}
	w, ana, ben := teamOfTwo(t, fmt.Sprintf(`mkdir d; cd d; seq -f steady-%%g %d | xargs touch`, steady))
	dir := ben.org.In("d")
	publish := func(round int) {
		for i := range shared {
			ana.org.Write(fmt.Sprint("d/shared-", i), teamRound(round))
		}
		ana.org.Write(fmt.Sprint("d/round-", round), "")
		if round > 0 {
			w.must(os.Remove(ana.org.Path(fmt.Sprint("d/round-", round-1))))
		}
		_, err := control.Commit.Call(w.Context(), ana.Client(), control.CommitRequest{})
		w.must(err)
		_, err = control.Refresh.Call(w.Context(), ben.Client(), control.None{})
		w.must(err)
	}
	publish(0)

	ctx, stop := context.WithCancel(w.Context())
	group, ctx := errgroup.WithContext(ctx)
	defer func() { stop(); _ = group.Wait() }()
	repeat := func(step func(n int) error) {
		group.Go(func() error {
			for n := 0; ctx.Err() == nil; n++ {
				if err := step(n); err != nil {
					return err
				}
			}
			return nil
		})
	}
	var seen [shared]int
	repeat(func(n int) error {
		round, err := teamReadRound(dir.Path(fmt.Sprint("shared-", n%shared)))
		if err == nil && round < seen[n%shared] {
			err = fmt.Errorf("shared-%d went back from round %d to %d", n%shared, seen[n%shared], round)
		}
		seen[n%shared] = round
		return err
	})
	repeat(func(int) error { return teamListSteady(dir.Dir, steady) })
	repeat(func(n int) error { // keeps "no such file" cached for the names that are about to come
		if _, err := os.Stat(dir.Path(fmt.Sprint("round-", n%(rounds+1)))); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ESTALE) {
			return err
		}
		return nil
	})
	var written [20]string
	repeat(func(n int) error {
		written[n%len(written)] = strconv.Itoa(n)
		return errors.Join(
			os.WriteFile(dir.Path("saving"), []byte(strconv.Itoa(n)), 0o644),
			os.Rename(dir.Path("saving"), dir.Path(fmt.Sprint("own-", n%len(written)))))
	})
	shell := dir.Start("bash", "-c", `while [ ! -e ../scratch/stop ]; do ls -l; cat shared-*; pwd -P || exit; done >/dev/null`)

	for round := 1; round <= rounds && ctx.Err() == nil; round++ {
		publish(round)
		for i := range shared {
			if got, err := teamReadRound(dir.Path(fmt.Sprint("shared-", i))); err != nil || got != round {
				t.Fatalf("after the refresh of round %d, shared-%d is of round %d: %v", round, i, got, err)
			}
		}
		_, come := os.Stat(dir.Path(fmt.Sprint("round-", round)))
		_, gone := os.Stat(dir.Path(fmt.Sprint("round-", round-1)))
		if come != nil || !errors.Is(gone, fs.ErrNotExist) {
			t.Fatalf("after the refresh of round %d, its file gives %v, and the last round's %v", round, come, gone)
		}
		entries, err := os.ReadDir(dir.Dir)
		w.must(err)
		var listed []string
		for _, e := range entries {
			if strings.HasPrefix(e.Name(), "round-") {
				listed = append(listed, e.Name())
			}
		}
		if len(listed) != 1 || listed[0] != fmt.Sprint("round-", round) {
			t.Fatalf("after the refresh of round %d, the listing has %q", round, listed)
		}
	}
	stop()
	w.must(group.Wait())
	ben.org.Write("scratch/stop", "")
	shell.Wait().Want(0)

	ben.Commit()
	ana.Must("refresh")
	SameTree(t, ana.org.Dir, ben.org.Dir)
	for i, want := range written {
		if want != "" {
			ana.wantCommitted(fmt.Sprint("/orgs/acme/d/own-", i), want)
		}
	}
}

// teamListSteady checks that a listing has each of the files that never change exactly once.
func teamListSteady(dir string, want int) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	got, previous := 0, ""
	for _, e := range entries {
		if !strings.HasPrefix(e.Name(), "steady-") {
			continue
		}
		if e.Name() == previous {
			return fmt.Errorf("%s is listed twice", previous)
		}
		got, previous = got+1, e.Name()
	}
	if got != want {
		return fmt.Errorf("a listing has %d of the %d files that never change", got, want)
	}
	return nil
}
