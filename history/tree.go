package history

import (
	"iter"

	"vendofs/content"
)

// Kind says what is at a path.
type Kind uint8

// The kinds.
const (
	Absent Kind = iota
	File
	Dir
	Symlink
	// Unread stands, in the checkpoint that undoes a rewind, for a path that could not be read.
	Unread
)

// State is one version of a path.
type State struct {
	Kind    Kind
	Mode    uint16
	Content content.Ref
	Target  string
	Origin  string      // the tree's own note, given back to Restore
	Holds   content.Ref // more content that lives as long as this version
}

// Same reports whether two states look alike, whatever their Origin and Holds.
func (s State) Same(o State) bool {
	return s.Kind == o.Kind && s.Mode == o.Mode && s.Content == o.Content && s.Target == o.Target
}

func (s State) refs(keep func(content.Ref)) {
	for _, ref := range [...]content.Ref{s.Content, s.Holds} {
		if !ref.Hash.IsZero() {
			keep(ref)
		}
	}
}

// Observation is what a tree knows of one path.
type Observation struct {
	Path    string
	Before  State // becomes the pristine version if the path is not tracked yet
	Now     State
	Foreign bool  // not the tree's own write: ignored unless the path is tracked
	Err     error // why the path cannot be read
}

// Tracked tells a tree which paths a scope has.
type Tracked struct {
	Paths iter.Seq[string] // valid during Capture
	// Unsure is set after an adopt, an import or damage, when the newest versions need not be the
	// tree's. Even a tree that notices its own changes has to report all of Paths then.
	Unsure bool
}

// Tree is what a scope records and rewinds: a session, or a Directory.
type Tree interface {
	// Capture reports, once each, at least the paths that have changed since Captured. Their
	// content is durable, and safe from sweeps for as long as the scope's method runs.
	Capture(Tracked) ([]Observation, error)
	// Captured says that the last Capture is durable in the scope.
	Captured() error
	// Restore gives paths the wanted states, or with dryRun only says what that would do.
	Restore(want map[string]State, dryRun bool) (Restored, error)
}

// Access calls use with a tree that holds still meanwhile, and returns use's error.
type Access func(use func(Tree) error) error

// Held is the Access to a tree that the caller has in hand.
func Held(t Tree) Access { return func(use func(Tree) error) error { return use(t) } }

// Difference is a path with two states.
type Difference struct {
	Path     string
	From, To State
}

// Restored is what a Restore did, each list sorted by path.
type Restored struct {
	Changed   []Difference // deleted if To is Absent, and otherwise restored
	Contested []string     // someone else's revision came in since the checkpoint
	Skipped   []string     // left alone: in the way of untracked files, or not read at the checkpoint
	Failed    []error      // each names its path
}

// Complete reports whether every path is as it was wanted.
func (r Restored) Complete() bool { return len(r.Skipped)+len(r.Failed) == 0 }
