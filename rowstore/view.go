package rowstore

import (
	"slices"

	"vendofs/mounts"
)

// Epoch orders assertions of identity against expulsions.
type Epoch uint64

// Caller is an identity with the moment at which the host asserted it.
type Caller struct {
	mounts.Identity
	Asserted Epoch
}

// Snapshot is one state of the store: every commit up to Base, and a session's own later ones. A
// path's row in it is its newest revision from one of those commits.
type Snapshot struct {
	Base Number
	Own  []Number // sorted, and all above Base
}

// With returns the snapshot with one more own commit. Base moves up as far as no other's commit
// lies in the way.
func (s Snapshot) With(n Number) Snapshot {
	if s.Has(n) {
		return s
	}
	i, _ := slices.BinarySearch(s.Own, n)
	next := Snapshot{Base: s.Base, Own: slices.Concat(s.Own[:i], []Number{n}, s.Own[i:])}
	for len(next.Own) > 0 && next.Own[0] == next.Base+1 {
		next.Base, next.Own = next.Own[0], next.Own[1:]
	}
	if len(next.Own) == 0 {
		next.Own = nil
	}
	return next
}

// Has reports whether commit n is part of the snapshot.
func (s Snapshot) Has(n Number) bool {
	if n <= s.Base {
		return true
	}
	_, own := slices.BinarySearch(s.Own, n)
	return own
}

// Newest returns the last commit that is part of the snapshot.
func (s Snapshot) Newest() Number {
	if len(s.Own) > 0 {
		return s.Own[len(s.Own)-1]
	}
	return s.Base
}

// View is a snapshot with the rights that were fixed with it. Reads through a View are filtered
// by those rights, and not checked again.
type View struct {
	Snapshot
	Rights mounts.Rights
}
