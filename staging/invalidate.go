package staging

import "slices"

// Invalidator drops what the kernel has cached. Its calls wait for requests that are under way,
// so they are never made from a request, or under a lock that a request takes.
type Invalidator interface {
	// DropName forgets what a name in a directory refers to, or that it refers to nothing.
	DropName(parent NodeID, name string)
	// DropNode forgets a node's attributes, and its bytes or listing.
	DropNode(id NodeID)
	// DropAttr forgets only a node's attributes.
	DropAttr(id NodeID)
}

// invalidation collects what the kernel must forget after the daemon has changed the tree. A nil
// one collects nothing.
type invalidation struct {
	names          []staleName
	nodes, parents []NodeID
	holders        []NodeID // the directories that have a name for one of nodes
}

type staleName struct {
	parent NodeID
	name   string
}

func (inv *invalidation) name(parent *node, name string) {
	if inv != nil && parent.lookups > 0 {
		inv.names = append(inv.names, staleName{parent.id, name})
		inv.parents = append(inv.parents, parent.id)
	}
}

func (inv *invalidation) node(n *node) {
	if inv != nil && n.lookups > 0 {
		inv.nodes = append(inv.nodes, n.id)
		for l := n.names; l != nil; l = l.next {
			inv.holders = append(inv.holders, l.parent.id)
		}
	}
}

// invalidate tells the kernel, if there is one. Names go first: dropping one waits for any lookup
// or listing in its directory, so that nothing read before the change is cached after it.
func (s *Session) invalidate(inv *invalidation) {
	s.mu.Lock()
	kernel := s.kernel
	s.mu.Unlock()
	if kernel == nil {
		return
	}
	for _, n := range inv.names {
		kernel.DropName(n.parent, n.name)
	}
	// A node that keeps its name needs that wait too: the kernel ignores word of a node whose
	// lookup is still under way. It never caches the name ".", so dropping that only waits.
	slices.Sort(inv.holders)
	for _, id := range slices.Compact(inv.holders) {
		kernel.DropName(id, ".")
	}
	// A file's bytes stay: new ones come with a new node. Dropping them would wait for reads, and
	// a daemon that is killed in that wait never ends.
	for _, id := range inv.nodes {
		kernel.DropAttr(id)
	}
	slices.Sort(inv.parents)
	for _, id := range slices.Compact(inv.parents) {
		kernel.DropNode(id)
	}
}
