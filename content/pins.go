package content

import (
	"slices"
	"sync"
)

// pins is what the open batches need. A single piece is pinned as a file of one chunk.
type pins struct {
	mu       sync.Mutex
	held     map[*Batch]map[Ref]struct{}
	watching bool
	unseen   []Ref // held at some time since the sweep began, and not yet taken by it
}

// PinnedDuring runs list, and returns all that was pinned at any time meanwhile. Sweeps wait.
func (s *Store) PinnedDuring(list func()) []Ref {
	s.sweeping.Lock()
	defer s.sweeping.Unlock()
	s.pins.watch(true)
	defer s.pins.watch(false)
	list()
	return s.pins.take()
}

func (p *pins) add(b *Batch, ref Ref) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.held == nil {
		p.held = map[*Batch]map[Ref]struct{}{}
	}
	if p.held[b] == nil {
		p.held[b] = map[Ref]struct{}{}
	}
	p.held[b][ref] = struct{}{}
	if p.watching {
		p.unseen = append(p.unseen, ref)
	}
}

func (p *pins) release(b *Batch) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.held, b)
}

// watch starts or stops collecting pins for a sweep.
func (p *pins) watch(on bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.watching, p.unseen = on, nil; !on {
		return
	}
	for _, refs := range p.held {
		for ref := range refs {
			p.unseen = append(p.unseen, ref)
		}
	}
}

func (p *pins) take() []Ref {
	p.mu.Lock()
	defer p.mu.Unlock()
	refs := p.unseen
	p.unseen = nil
	return refs
}

// unless runs fn, with no pin added meanwhile, unless a pin that was not taken yet objects.
func (p *pins) unless(objects func(Ref) bool, fn func()) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if slices.ContainsFunc(p.unseen, objects) {
		return false
	}
	fn()
	return true
}
