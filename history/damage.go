package history

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/uuid"

	"vendofs/content"
	"vendofs/fault"
	"vendofs/internal/disk"
)

const asidePrefix = "damaged-"

func asideName() string { return asidePrefix + uuid.NewString() }

func asideAmong(dir string, files []os.DirEntry) (paths []string) {
	for _, file := range files {
		if strings.HasPrefix(file.Name(), asidePrefix) {
			paths = append(paths, filepath.Join(dir, file.Name()))
		}
	}
	return paths
}

// salvage returns what stays true when the records after t's are lost. Its checkpoints do not:
// a rewind to one would miss the paths that were first changed later.
func (t *timeline) salvage() *timeline {
	rest := newTimeline()
	rest.unsure = true
	maps.Copy(rest.spent, t.spent)
	for id := range t.byID {
		rest.spent[id] = lost
	}
	for path, c := range t.chains {
		rest.chains[path] = &chain{path: path, tracked: rest.now, versions: c.versions[:1:1]}
	}
	return rest
}

// Doubt durably notes that the tree is about to lose changes without reporting them, so that the
// next capture reads every tracked path.
func (s *Scope) Doubt() error {
	s.using.Lock()
	defer s.using.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.line.chains) == 0 {
		return nil
	}
	return s.write(record{op: opUnsure})
}

// setAside gives a damaged log a second name before it is replaced.
func (s *Scope) setAside() error {
	if s.unsound == nil {
		return nil
	}
	path := filepath.Join(s.dir, asideName())
	if err := os.Link(s.path(), path); errors.Is(err, os.ErrNotExist) {
		return nil // its owner has given it up
	} else if err != nil {
		return err
	}
	s.aside, s.unsound = append(s.aside, path), nil
	return disk.SyncDir(s.dir)
}

// Damage lists, as corrupt errors, the records that cannot be read. While there are any, the
// checkpoints from before the damage are out of reach, nothing is trimmed or swept, and new
// checkpoints take only generated ids. Each error names the file whose removal ends that.
func (s *Scope) Damage() []error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.damage()
}

// Damage is Scope.Damage for a scope that is not open.
func Damage(dir string) []error {
	s, err := peek(dir)
	if err != nil {
		return []error{err}
	}
	return s.damage()
}

func (s *Scope) damage() (damage []error) {
	gone := func(path string) bool {
		_, err := os.Lstat(path)
		return errors.Is(err, os.ErrNotExist)
	}
	const remedy = "remove that file to give up its checkpoints"
	if s.unsound != nil && !gone(s.path()) {
		damage = append(damage, fault.New(fault.Corrupt, "the history is damaged: %w; %s", s.unsound, remedy))
	}
	s.aside = slices.DeleteFunc(s.aside, gone)
	for _, path := range s.aside {
		damage = append(damage, fault.New(fault.Corrupt, "the history is damaged: %s cannot be read; %s", path, remedy))
	}
	return damage
}

// sound returns the first damage, if any, as the reason why something cannot be done.
func (s *Scope) sound(refusal string) error {
	if damage := s.damage(); len(damage) > 0 {
		return fmt.Errorf("%s: %w", refusal, damage[0])
	}
	return nil
}

// Check reads the scope's log from the disk and verifies all of its content. If only the log is
// damaged, and the scope still has its records in memory, it reports that and writes them anew.
func (s *Scope) Check() []error {
	pins := s.opts.Content.Begin()
	defer pins.Release()
	s.mu.Lock()
	stored, err := peek(s.dir)
	if err == nil && (s.log != nil || s.inherited != 0 && s.unsound == nil) {
		if stored.unsound == nil && stored.line.empty() && !s.line.empty() {
			err = fault.New(fault.Corrupt, "the history is damaged: %s is missing", s.path())
		}
		if stored.unsound != nil {
			err = fault.New(fault.Corrupt, "the history is damaged: %w", stored.unsound)
		}
		if err != nil {
			if s.dropLog(); s.rewrite(s.line) == nil { // or else the next write does
				err = fmt.Errorf("%w; it has been written anew from memory, and nothing is lost", err)
			}
		}
	}
	stored.line.refs(pins.Pin)
	s.mu.Unlock()
	if err != nil {
		return []error{err}
	}
	return stored.check(s.opts.Content)
}

// Check is Scope.Check for a scope that is not open.
func Check(dir string, store *content.Store) []error {
	s, err := peek(dir)
	if err != nil {
		return []error{err}
	}
	return s.check(store)
}

func (s *Scope) check(store *content.Store) []error {
	problems := s.damage()
	verified := verifier{store: store}
	for _, c := range s.line.sortedChains() {
		for _, v := range c.versions {
			if err := verified.state(c.path, v.State); err != nil {
				problems = append(problems, err)
				break
			}
		}
	}
	return problems
}

// verifier reads each file's content at most once.
type verifier struct {
	store *content.Store
	seen  map[content.Ref]error
}

func (v *verifier) state(path string, s State) (err error) {
	if v.seen == nil {
		v.seen = map[content.Ref]error{}
	}
	s.refs(func(ref content.Ref) {
		if _, seen := v.seen[ref]; !seen {
			v.seen[ref] = v.store.Verify(ref)
		}
		if err == nil {
			err = v.seen[ref]
		}
	})
	return fault.WithPath(path, err)
}
