package rowstore

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/google/uuid"

	"vendofs/internal/disk"
)

// Change asks for a path to become To. From is the revision that the session started from, and
// may be zero for a path that it saw as absent.
type Change struct {
	Path string
	From Revision
	To   Entry
}

// ChangeSet is all that one commit asks for, sorted by path.
type ChangeSet []Change

// Paths returns the paths that the set changes.
func (cs ChangeSet) Paths() []string {
	paths := make([]string, len(cs))
	for i := range cs {
		paths[i] = cs[i].Path
	}
	return paths
}

// Digest identifies what the set would do: its paths, the revisions that they start from, and
// what they become. Times and inode numbers do not count.
func (cs ChangeSet) Digest() [32]byte {
	sum := sha256.New()
	var w disk.Encoder
	for _, c := range cs {
		w = w[:0]
		w.Text(c.Path)
		if c.From.Exists() {
			w.Uint(c.From.Rev)
		} else {
			w.Uint(0)
		}
		Entry{Kind: c.To.Kind, Mode: c.To.Mode, Content: c.To.Content, Target: c.To.Target}.Encode(&w)
		sum.Write(w)
	}
	return [32]byte(sum.Sum(nil))
}

// Encode appends the set to a record.
func (cs ChangeSet) Encode(w *disk.Encoder) {
	w.Uint(uint64(len(cs)))
	for _, c := range cs {
		w.Text(c.Path)
		c.From.Encode(w)
		c.To.Encode(w)
	}
}

// DecodeChangeSet reads what Encode wrote.
func DecodeChangeSet(r *disk.Decoder) ChangeSet {
	var cs ChangeSet
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		cs = append(cs, Change{Path: r.Text(), From: DecodeRevision(r), To: DecodeEntry(r)})
	}
	return cs
}

// Request is one attempt to commit.
type Request struct {
	ID               uuid.UUID // by which Find learns whether it landed
	Caller           Caller
	Session, Message string
	Changes          ChangeSet

	Strict   bool     // compare-and-swap under /user too
	Gate     []string // the session's globs of paths that need approval
	GateAll  bool     // every path needs approval
	Approved bool     // a person approved exactly this; implies Strict
	Approver string
}

// Result is what a commit did. Its lists are sorted by path.
type Result struct {
	Commit    Number   // 0 if nothing had to be written
	Changed   []string // with the ancestors brought back and the descendants removed under /user
	Overwrote []string // where another's newer revision lost
	Now       []Row    // the store's revision, after the commit, of every path asked for or changed
}

// ConflictError lists the paths where another commit came first. It is returned inside an error
// of kind fault.Conflict.
type ConflictError struct{ Paths []string }

func (e *ConflictError) Error() string {
	return "conflict with a newer commit: " + somePaths(e.Paths)
}

// GateError lists the paths that need a person's approval. It is returned only if nothing else
// stops the commit.
type GateError struct{ Paths []string }

func (e *GateError) Error() string { return "approval is needed for " + somePaths(e.Paths) }

// somePaths keeps a message short however many paths there are.
func somePaths(paths []string) string {
	const most = 5
	if len(paths) <= most {
		return strings.Join(paths, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(paths[:most], ", "), len(paths)-most)
}
