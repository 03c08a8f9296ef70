package integration

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"vendofs/control"
)

// serialFiles is some of the shared files, by workspace path. An empty value is a file that is absent.
type serialFiles map[control.Path]string

func (files serialFiles) with(changes serialFiles) serialFiles {
	after := maps.Clone(files)
	maps.Copy(after, changes)
	return after
}

// serialPaths spans three mounts, and grows with the sessions so that some of their commits land.
func serialPaths(sessions int) (paths []control.Path) {
	for i := range 8 + sessions {
		paths = append(paths, control.Path(fmt.Sprint([]string{"/user", "/orgs/acme", "/orgs/beta"}[i%3], "/f", i)))
	}
	return paths
}

// serialTransaction is what a session saw of one attempt to change several files together.
type serialTransaction struct {
	name        string
	refreshed   bool
	base        uint64
	read, wrote serialFiles
	result      control.CommitResult
	began, done time.Time
}

// Sessions only record what they read, wrote and were told. The verdict comes from doing their
// commits again, one at a time, in the order of the log.
func TestRacingTransactionsAreSerialisable(t *testing.T) {
	t.Parallel()
	attempts := serialAttempts
	if Race {
		attempts /= 4
	}
	w := New(t, Timeout(serialTimeout), Env("VENDOFS_KEEP_REVISIONS=unbounded"))
	paths := serialPaths(serialSessions)
	join := func(name string) *Session { return w.Mount(name, "--org", "acme", "--org", "beta") }
	sessions := make([]*Session, serialSessions)
	for i := range sessions {
		sessions[i] = join(fmt.Sprint("s", i))
	}

	histories := make([][]serialTransaction, len(sessions))
	group, ctx := errgroup.WithContext(w.Context())
	for i, s := range sessions {
		group.Go(func() error {
			random := rand.New(rand.NewPCG(uint64(i), 0))
			for n := range attempts {
				tx := serialTransaction{name: fmt.Sprint(s.Name, ".", n), refreshed: n == 0 || random.IntN(5) > 0}
				if err := tx.run(ctx, s, paths, random); err != nil {
					return fmt.Errorf("%s: %w", tx.name, err)
				}
				histories[i] = append(histories[i], tx)
			}
			return nil
		})
	}
	w.must(group.Wait())

	witness := join("witness")
	log, err := control.Log.Call(w.Context(), witness.Client(), control.LogRequest{})
	w.must(err)
	all := slices.Concat(histories...)
	replay, err := replaySerially(paths, log.Commits, all)
	w.must(err)
	for _, history := range histories {
		w.must(replay.explain(history))
	}
	w.must(replay.matches(w.Context(), witness, paths))

	conflicts := len(slices.DeleteFunc(all, func(tx serialTransaction) bool { return tx.result.Status != control.Conflict }))
	if t.Logf("%d commits and %d conflicts", len(replay.commits), conflicts); len(replay.commits) < attempts || conflicts == 0 {
		t.Fatal("the sessions did not race")
	}
}

func serialRead(s *Session, paths []control.Path) (serialFiles, error) {
	files := serialFiles{}
	for _, path := range paths {
		data, err := os.ReadFile(s.Dir + string(path))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		files[path] = string(data)
	}
	return files, nil
}

func (tx *serialTransaction) run(ctx context.Context, s *Session, paths []control.Path, random *rand.Rand) (err error) {
	client := s.Client()
	if tx.began = time.Now(); tx.refreshed {
		refreshed, err := control.Refresh.Call(ctx, client, control.None{})
		if err != nil {
			return err
		}
		tx.base = refreshed.Base
	}
	if tx.read, err = serialRead(s, paths); err != nil {
		return err
	}
	tx.wrote = serialFiles{}
	for n, i := range random.Perm(len(paths))[:2+random.IntN(3)] {
		file, value := s.Dir+string(paths[i]), tx.name
		switch how := random.IntN(6); {
		case how == 0 && n > 0 && tx.read[paths[i]] != "":
			value, err = "", os.Remove(file)
		case how < 3:
			err = errors.Join(os.WriteFile(file+".new", []byte(value), 0o644), os.Rename(file+".new", file))
		default:
			err = os.WriteFile(file, []byte(value), 0o644)
		}
		if tx.wrote[paths[i]] = value; err != nil {
			return err
		}
	}
	tx.result, err = control.Commit.Call(ctx, client, control.CommitRequest{Message: tx.name, Strict: true})
	if tx.done = time.Now(); err == nil && tx.result.Status == control.Conflict {
		_, err = control.Discard.Call(ctx, client, control.DiscardRequest{All: true})
	}
	return err
}

// serialReplay is the commits in their order. The files after commit n are states[n].
type serialReplay struct {
	commits []serialTransaction
	states  []serialFiles
}

// replaySerially fails if the log is not the acknowledged commits, or if one of those changed a
// file that it had not read as it then was.
func replaySerially(paths []control.Path, log []control.CommitInfo, all []serialTransaction) (*serialReplay, error) {
	r := &serialReplay{states: []serialFiles{{}}}
	for _, path := range paths {
		r.states[0][path] = ""
	}
	r.commits = slices.DeleteFunc(slices.Clone(all), func(tx serialTransaction) bool { return tx.result.Status != control.OK })
	slices.SortFunc(r.commits, func(a, b serialTransaction) int { return cmp.Compare(a.result.Commit, b.result.Commit) })
	if len(log) != len(r.commits) {
		return nil, fmt.Errorf("%d commits were acknowledged, and the log has %d", len(r.commits), len(log))
	}
	for n, tx := range r.commits {
		logged, before := log[len(log)-1-n], r.states[n]
		if tx.result.Commit != uint64(n+1) || logged.Commit != tx.result.Commit || logged.Message != tx.name {
			return nil, fmt.Errorf("%s was told that it is commit %d, and number %d in the log is %+v", tx.name, tx.result.Commit, n+1, logged)
		}
		var changed []control.Path
		for _, path := range slices.Sorted(maps.Keys(tx.wrote)) {
			if before[path] == tx.wrote[path] { // two deletions do not conflict
				continue
			}
			if changed = append(changed, path); before[path] != tx.read[path] {
				return nil, fmt.Errorf("%s lost the update %q of %s, which it had read as %q", tx.name, before[path], path, tx.read[path])
			}
		}
		if !slices.Equal(changed, tx.result.Changed) || !slices.Equal(changed, slices.Sorted(slices.Values(logged.Paths))) {
			return nil, fmt.Errorf("%s changed %q; it was told %q, and the log has %q", tx.name, changed, tx.result.Changed, logged.Paths)
		}
		r.states = append(r.states, before.with(tx.wrote))
	}
	return r, nil
}

// explain checks that a session read one recent snapshot with its own commits, and met no conflict
// without a cause.
func (r *serialReplay) explain(history []serialTransaction) error {
	var view serialFiles
	known := map[control.Path]uint64{} // the commit as of which the session has each path
	for _, tx := range history {
		if tx.refreshed {
			for _, later := range r.commits[tx.base:] {
				if later.done.Before(tx.began) {
					return fmt.Errorf("%s refreshed to commit %d after commit %d was acknowledged", tx.name, tx.base, later.result.Commit)
				}
			}
			view = r.states[tx.base]
			for path := range view {
				known[path] = tx.base
			}
		}
		if !maps.Equal(tx.read, view) {
			return fmt.Errorf("%s read %q, and its snapshot is %q", tx.name, tx.read, view)
		}
		if tx.result.Status == control.OK {
			view = view.with(tx.wrote)
			for _, path := range tx.result.Changed {
				known[path] = tx.result.Commit
			}
			continue
		}
		for _, path := range tx.result.Paths {
			cause := func(other serialTransaction) bool {
				return other.began.Before(tx.done) && slices.Contains(other.result.Changed, path)
			}
			if _, wrote := tx.wrote[path]; !wrote || !slices.ContainsFunc(r.commits[known[path]:], cause) {
				return fmt.Errorf("%s met a conflict on %s, for which it raced nobody", tx.name, path)
			}
		}
	}
	return nil
}

// matches holds the replay against the files of a new session, and against every revision.
func (r *serialReplay) matches(ctx context.Context, s *Session, paths []control.Path) error {
	want := r.states[len(r.commits)]
	if got, err := serialRead(s, paths); err != nil || !maps.Equal(got, want) {
		return errors.Join(err, fmt.Errorf("the store ends as %q, and the replay as %q", got, want))
	}
	revisions := map[control.Path]uint64{}
	for _, tx := range r.commits {
		for _, path := range tx.result.Changed {
			if revisions[path]++; tx.wrote[path] == "" {
				continue
			}
			var got strings.Builder
			if err := control.Show.Copy(ctx, s.Client(), control.ShowRequest{Path: path, Rev: revisions[path]}, &got); err != nil || got.String() != tx.name {
				return errors.Join(err, fmt.Errorf("revision %d of %s is %q, want %q", revisions[path], path, &got, tx.name))
			}
		}
	}
	return nil
}
