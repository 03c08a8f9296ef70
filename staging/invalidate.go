package staging

import "slices"

// Invalidator drops what the kernel has cached. Its calls wait for requests that are under way,
// so they are never made from a request, or under a lock that a request takes.
type Invalidator interface {
	// DropName forgets what a name in a directory refers to, or that it refers to nothing.
	DropName(parent NodeID, name string)
	// DropNode forgets a node's attributes, and its bytes or listing.
	DropNode(id NodeID)
}

// invalidation collects what the kernel must forget after the daemon has changed the tree. A nil
// one collects nothing.
type invalidation struct {
	names          []staleName
	nodes, parents []NodeID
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
	slices.Sort(inv.parents)
	for _, id := range slices.Concat(inv.nodes, slices.Compact(inv.parents)) {
		kernel.DropNode(id)
	}
}
