package rowstore

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"vendofs/content"
	"vendofs/fault"
)

// Check verifies every record, the shape of the tree, the order of commits and the content of
// every revision. It returns an error for each problem, with the path where one is to blame.
func (s *Store) Check(ctx context.Context) []error {
	s.upkeep.Lock()
	defer s.upkeep.Unlock()
	c := checker{files: map[content.Ref][]version{}}
	damage := s.backend.Damage()
	// A tag at a time, so that a page that cannot be read hides no more than its own kind.
	for tag := range rune(tags) {
		for _, r := range prefixed(string(firstTag + tag)).around(damage.Lost) {
			err := s.pages(ctx, r, c.page)
			if c.note(err); err != nil && !fault.Is(err, fault.Corrupt) {
				return c.problems
			}
		}
	}
	c.note(damage.Err)
	for _, r := range damage.Lost {
		c.note(fault.New(fault.Corrupt, "the records between %s and %s are lost", describe(r.From), describe(r.To)))
	}
	c.note(s.view(ctx, func(t *tx) error { return t.checkCommits() }))
	c.note(s.checkContent(ctx, &c))
	slices.SortFunc(c.problems, func(a, b error) int {
		return cmp.Or(strings.Compare(fault.PathOf(a), fault.PathOf(b)), strings.Compare(a.Error(), b.Error()))
	})
	return slices.CompactFunc(c.problems, func(a, b error) bool { return a.Error() == b.Error() })
}

// around returns the parts of r that lie in none of the holes, which are in order.
func (r Range) around(holes []Range) (parts []Range) {
	for _, hole := range holes {
		parts = append(parts, Range{r.From, min(hole.From, r.To)})
		r.From = max(r.From, hole.To)
	}
	return slices.DeleteFunc(append(parts, r), func(part Range) bool { return part.From >= part.To })
}

// describe says what a key is about, for a person.
func describe(key string) string {
	switch tag := key[:min(len(key), 1)]; tag {
	case liveTag:
		return addressIn(key).path() + addressIn(key).whose()
	case pastTag:
		return "the past of " + addressIn(key).path() + addressIn(key).whose()
	case commitTag, pathsTag:
		return fmt.Sprint("commit ", numberIn(key))
	}
	return "the store's own"
}

func (s *Store) checkContent(ctx context.Context, c *checker) (err error) {
	verify := s.content.Verify
	if s.shared != nil {
		if verify, err = s.verifyShared(ctx, maps.Keys(c.files)); err != nil {
			return err
		}
	}
	for ref, versions := range c.files {
		damage := verify(ref)
		if err := ctx.Err(); err != nil || fault.Is(damage, fault.Unavailable) {
			return cmp.Or(err, damage)
		}
		if damage == nil {
			continue
		}
		// Another daemon may have removed a revision, and its content, since it was read.
		err := s.view(ctx, func(t *tx) error {
			kept, err := t.Get(each(versions, version.key))
			for i, value := range kept {
				if v := versions[i]; value != nil {
					c.note(fault.WithPath(v.at.path(), fmt.Errorf("revision %d%s: %w", v.Rev, v.at.whose(), damage)))
				}
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// whose tells one user's /user from another's in a message.
func (a address) whose() string {
	if user, ok := a.user(); ok {
		return " of user " + user
	}
	return ""
}

type checker struct {
	files    map[content.Ref][]version
	problems []error
}

func (c *checker) note(err error) {
	if err != nil {
		c.problems = append(c.problems, err)
	}
}

func (c *checker) page(t *tx, page []Record) error {
	var rows []version
	for _, rec := range page {
		if !rec.intact() {
			c.note(rec.damaged())
		} else if rec.isRow() {
			v, err := rec.version()
			if c.note(err); err == nil {
				rows = append(rows, v)
			}
		}
	}
	var keys []string
	for _, v := range rows {
		keys = append(keys, v.dependsOn()...)
		if v.Kind == File {
			c.files[v.Content] = append(c.files[v.Content], v)
		}
	}
	if err := t.fetch(sortedSet(keys)...); fault.Is(err, fault.Corrupt) {
		c.note(err)
		return nil
	} else if err != nil {
		return err
	}
	for _, v := range rows {
		if why := t.flaw(v); why != "" {
			c.note(fault.At(fault.Corrupt, v.at.path(), "revision %d%s: %s", v.Rev, v.at.whose(), why))
		}
	}
	return nil
}

// dependsOn returns the keys that must exist along with a row.
func (v version) dependsOn() []string {
	keys := []string{commitTag + v.Commit.key()}
	switch {
	case v.until != 0:
		return append(keys, endedKey(v.at, v.until))
	case v.Exists() && !v.at.parent().isMount():
		return append(keys, liveKey(v.at.parent()))
	}
	return keys
}

func (t *tx) flaw(v version) string {
	for _, key := range v.dependsOn() {
		rec := Record{Key: key, Value: t.fetched[key]}
		switch tag := key[:1]; {
		case tag == liveTag:
			// A damaged directory is reported by itself.
			if dir, err := rec.version(); err == nil && dir.Kind != Dir {
				return "it lies in no directory"
			}
		case rec.Value != nil:
		case tag == commitTag:
			return fmt.Sprintf("its commit, %d, is missing", v.Commit)
		default:
			return "it is missing from the index of its directory"
		}
	}
	return ""
}

// checkCommits verifies that every commit up to the head is there, and no other.
func (t *tx) checkCommits() error {
	st, err := t.state()
	if err != nil {
		return err
	}
	for after := Number(0); after < st.head; after += pageSize {
		commits, err := t.commits(after, min(after+pageSize, st.head))
		if err != nil {
			return err
		}
		if _, err := t.withPaths(commits, func(address, Number) bool { return true }); err != nil {
			return err
		}
	}
	beyond, err := t.scan(Range{commitTag + (st.head + 1).key(), prefixed(commitTag).To}, Order{Limit: 1})
	if len(beyond) > 0 {
		return fault.New(fault.Corrupt, "the store has commit %d, but counts only %d", numberIn(beyond[0].Key), st.head)
	}
	return err
}
