package staging

import (
	"context"
	"slices"

	"vendofs/content"
	"vendofs/fault"
)

// A directory is fetched in blocks of this many names, whatever the order in which it is read.
const neighbourhood = 512

// fetchAround brings a file that is not on this disk from the server, together with the small files
// beside it, so that reading a tree takes a round trip for each directory and not for each file.
func (s *Session) fetchAround(n *node, base content.Ref) error {
	if !s.Content.Prefetches(base) {
		return nil
	}
	s.mu.Lock()
	refs := n.neighbours()
	s.mu.Unlock()
	// The store bounds the wait, and a kernel request is never abandoned.
	_, err := s.Content.PrefetchSome(context.Background(), append([]content.Ref{base}, refs...))
	if fault.Is(err, fault.Unavailable) {
		return err
	}
	return nil // damage is left to the read of the file that has it
}

// neighbours returns the content of the files in a node's block, with those that follow it first.
func (n *node) neighbours() []content.Ref {
	if n.names == nil {
		return nil
	}
	own := n.names.offset
	start := own - own%neighbourhood
	var before, after []content.Ref
	for l := range n.names.parent.dir.after(max(start, 1) - 1) {
		switch b := &l.node.body; {
		case l.offset >= start+neighbourhood:
			return slices.Concat(after, before)
		case b.keep > 0 && l.offset < own:
			before = append(before, b.base)
		case b.keep > 0 && l.offset > own:
			after = append(after, b.base)
		}
	}
	return slices.Concat(after, before)
}

// fetchBases brings from the server the small files that a seal has to patch.
func (t *Turn) fetchBases(files []*cutFile) {
	var refs []content.Ref
	for _, f := range files {
		if b := f.body; t.s.Remote && b.keep > 0 {
			refs = append(refs, b.base)
		}
	}
	_ = t.s.Content.Prefetch(t.ctx, refs) // a file that does need its base asks again
}

// fetchRules brings a directory's ignore file from the server along with its listing, so that what is
// written there can be sealed while the server is away.
func (s *Session) fetchRules(dir *node) {
	if l := dir.dir.names[ignoreName]; s.Remote && l != nil {
		_ = s.Content.Prefetch(context.Background(), []content.Ref{l.node.body.base}) // the seal asks again
	}
}
