package staging

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"

	"vendofs/content"
	"vendofs/fault"
	"vendofs/internal/disk"
	"vendofs/rowstore"
)

// Needs gives keep all the content that the session uses beyond the rows of the snapshot that it
// returns, that of unlinked files which may still be open included.
func (s *Session) Needs(ctx context.Context, keep func(content.Ref)) (rowstore.Snapshot, error) {
	t, err := s.beginTurn(ctx)
	if err != nil {
		return rowstore.Snapshot{}, err
	}
	defer s.endTurn()
	// A power cut must not bring back an older state, whose content is about to go.
	if err := errors.Join(t.settle(), s.syncState()); err != nil {
		return rowstore.Snapshot{}, err
	}
	s.mu.Lock()
	for n := range s.orphans {
		keep(n.body.base)
	}
	s.mu.Unlock()
	return s.sealed.needs(keep), nil
}

// ReadNeeds is Needs for a session that is not open.
func ReadNeeds(ctx context.Context, dir string, st Stores, keep func(content.Ref)) (rowstore.Snapshot, error) {
	tree, err := readState(dir)
	if err != nil {
		return rowstore.Snapshot{}, err
	}
	snapshot := tree.needs(keep)
	if tree.intent == nil {
		return snapshot, nil
	}
	// When it is opened, the session reads what a commit whose outcome it missed has landed.
	landed, err := st.Rows.Find(ctx, tree.intent.id)
	return snapshot.With(landed), err
}

func (t *sealedTree) needs(keep func(content.Ref)) rowstore.Snapshot {
	for _, st := range t.overlaid() {
		keep(st.now.Content)
		keep(st.from.Content)
	}
	for _, touch := range t.touched {
		if touch.before != nil {
			keep(touch.before.Entry.Content)
			keep(touch.before.Holds)
		}
	}
	return t.basis().view.Snapshot
}

// Check verifies the session's files and the content that it has staged.
func (s *Session) Check(ctx context.Context) []error {
	if _, err := s.beginTurn(ctx); err != nil {
		return []error{err}
	}
	defer s.endTurn()
	// Synced, or damage to recent writes would pass for a torn tail.
	_ = s.sync()
	if err := s.syncState(); err != nil { // after this, no segment is removed during the turn
		return []error{err}
	}
	return Check(ctx, s.dir, s.Stores)
}

// Check is Session.Check for a session that is not open.
func Check(ctx context.Context, dir string, st Stores) (problems []error) {
	tree, err := readState(dir)
	if err != nil {
		return []error{err}
	}
	numbers, err := segmentNumbers(dir)
	problems = append(problems, err)
	for _, number := range numbers {
		if number >= tree.covered {
			problems = append(problems, verifyLog(segmentPath(dir, number)))
		}
	}
	verified := map[content.Ref]error{}
	for path, state := range tree.overlaid() {
		ref := state.now.Content
		if ctx.Err() != nil {
			return []error{context.Cause(ctx)}
		}
		if ref == state.from.Content {
			continue // the store's check covers it
		}
		if _, ok := verified[ref]; !ok {
			verified[ref] = st.Content.Verify(ref)
		}
		problems = append(problems, fault.WithPath(path, verified[ref]))
	}
	return slices.DeleteFunc(problems, func(err error) bool { return err == nil })
}

func verifyLog(path string) error {
	_, err := disk.ReadLog(path, func([]byte, int64) error { return nil })
	return err
}

// Salvage lets a damaged session that is not open be opened with all that precedes the damage. It
// returns the files that it set aside, whole, in the session's directory.
func Salvage(dir string) (kept []string, err error) {
	numbers, err := segmentNumbers(dir)
	if err != nil {
		return nil, err
	}
	logs := []string{filepath.Join(dir, stateName)}
	for _, number := range numbers {
		logs = append(logs, segmentPath(dir, number))
	}
	first := slices.IndexFunc(logs, func(path string) bool { return fault.Is(verifyLog(path), fault.Corrupt) })
	if first < 0 {
		return nil, nil
	}
	aside, err := os.MkdirTemp(dir, "damaged.")
	if err != nil {
		return nil, err
	}
	for _, path := range logs[first:] {
		kept = append(kept, filepath.Join(aside, filepath.Base(path)))
		if err := os.Link(path, kept[len(kept)-1]); err != nil {
			return nil, err
		}
	}
	if err := disk.SyncDir(aside); err != nil {
		return nil, err
	}
	// What follows the damage was written over states that are lost.
	for _, path := range logs[first+1:] {
		if err := os.Remove(path); err != nil {
			return kept, err
		}
	}
	log, err := disk.ReplaceLog(logs[first], func(log *disk.Log) error {
		var failed error
		_, _ = disk.ReadLog(kept[0], func(record []byte, _ int64) error {
			_, failed = log.Append(record, nil)
			return failed
		})
		return failed
	})
	if log != nil {
		err = errors.Join(err, log.Close())
	}
	return kept, err
}
