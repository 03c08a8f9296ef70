package rowstore

import (
	"slices"
	"time"

	"vendofs/fault"
	"vendofs/internal/disk"
)

// Commit describes a commit.
type Commit struct {
	Number   Number
	Author   string
	Time     time.Time
	Message  string
	Session  string
	Approver string   // if a person approved it
	Paths    []string // sorted: those that the caller may view

	scopes []address // with these, few readers need the paths
}

// filter says whether what a commit did in a scope is wanted.
type filter func(scope address, n Number) bool

func (c Commit) touches(wanted filter) bool {
	return slices.ContainsFunc(c.scopes, func(scope address) bool { return wanted(scope, c.Number) })
}

// partSize bounds a record of paths: bbolt rewrites a large value whenever a neighbour changes.
const partSize = 1024

// putCommit records a commit that changed the given addresses.
func (t *tx) putCommit(c *Commit, changed []address) {
	c.scopes = sortedSet(slices.Compact(each(changed, address.scope)))
	t.put(record(commitTag+c.Number.key(), func(w *disk.Encoder) {
		encodeTexts(w, c.scopes)
		w.Text(c.Author)
		w.Int(c.Time.UnixNano())
		w.Text(c.Message)
		w.Text(c.Session)
		w.Text(c.Approver)
	}))
	for part := Number(0); len(changed) > 0; part++ {
		t.put(record(pathsTag+c.Number.key()+part.key(), func(w *disk.Encoder) {
			// Each address is written as what it shares with the one before, and the rest.
			for last := address(""); len(changed) > 0 && len(*w) < partSize; last, changed = changed[0], changed[1:] {
				shared := 0
				for shared < min(len(last), len(changed[0])) && last[shared] == changed[0][shared] {
					shared++
				}
				w.Uint(uint64(shared))
				w.Text(string(changed[0][shared:]))
			}
		}))
	}
}

func (c *Commit) decode(r *disk.Decoder) {
	c.scopes = decodeTexts[address](r)
	c.Author, c.Time, c.Message, c.Session, c.Approver = r.Text(), time.Unix(0, r.Int()), r.Text(), r.Text(), r.Text()
}

func (rec Record) addresses(visit func(address)) error {
	return rec.read(func(r *disk.Decoder) {
		for a := address(""); r.Left() > 0; {
			shared := r.Uint()
			if shared > uint64(len(a)) {
				r.Fail()
				return
			}
			a = a[:shared] + address(r.Text())
			visit(a)
		}
	})
}

// commits returns the commits above after and up to last, without their paths.
func (t *tx) commits(after, last Number) ([]Commit, error) {
	records, err := t.scan(Range{commitTag + (after + 1).key(), commitTag + (last + 1).key()}, Order{})
	if err != nil {
		return nil, err
	}
	if len(records) != int(last-after) {
		return nil, fault.New(fault.Corrupt, "the store lacks some of the commits from %d to %d", after+1, last)
	}
	commits := make([]Commit, len(records))
	for i, rec := range records {
		commits[i].Number = numberIn(rec.Key)
		if err := rec.read(commits[i].decode); err != nil {
			return nil, err
		}
	}
	return commits, nil
}

// withPaths gives commits their wanted paths, and drops those that have none.
func (t *tx) withPaths(commits []Commit, wanted filter) ([]Commit, error) {
	commits = slices.DeleteFunc(commits, func(c Commit) bool { return !c.touches(wanted) })
	found, err := t.Scan(each(commits, func(c Commit) Range {
		return Range{pathsTag + c.Number.key(), pathsTag + (c.Number + 1).key()}
	}), Order{})
	if err != nil {
		return nil, err
	}
	for i, parts := range found {
		c := &commits[i]
		for _, part := range parts {
			err := part.addresses(func(a address) {
				if len(c.scopes) == 1 || wanted(a.scope(), c.Number) {
					c.Paths = append(c.Paths, a.path())
				}
			})
			if err != nil {
				return nil, err
			}
		}
		if len(c.Paths) == 0 {
			return nil, Record{Key: pathsTag + c.Number.key()}.damaged()
		}
	}
	return commits, nil
}
