package daemon

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"vendofs/fault"
)

// registry finds sessions by id, name and mount point. Its lock is taken last, and never held
// across I/O.
type registry struct {
	mu      sync.Mutex
	byID    map[string]*session
	byName  map[string]*session // the open ones
	byMount map[string]*session // from just before a mount until just after its end
	lastAt  map[string]visit
}

// visit is the latest mount at a directory.
type visit struct {
	session *session
	when    time.Time
}

func newRegistry() *registry {
	return &registry{
		byID: map[string]*session{}, byName: map[string]*session{},
		byMount: map[string]*session{}, lastAt: map[string]visit{},
	}
}

// find returns the session with that id, or the open one with that name, or nil.
func (r *registry) find(ref string) *session {
	r.mu.Lock()
	defer r.mu.Unlock()
	return cmp.Or(r.byID[ref], r.byName[ref])
}

// all returns the open and the closed sessions, oldest first.
func (r *registry) all() []*session {
	r.mu.Lock()
	list := slices.Collect(maps.Values(r.byID))
	r.mu.Unlock()
	slices.SortFunc(list, func(a, b *session) int { return strings.Compare(a.id, b.id) }) // ids grow with time
	return list
}

func (r *registry) count() (open, closed int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.byName), len(r.byID) - len(r.byName)
}

func (r *registry) add(s *session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.byID[s.id] = s
}

func (r *registry) remove(s *session) {
	rec := s.record()
	r.freeName(rec.Name, s)
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.byID, s.id)
	for _, p := range rec.Places {
		if r.lastAt[string(p.Dir)].session == s {
			delete(r.lastAt, string(p.Dir))
		}
	}
}

func (r *registry) claimName(name string, s *session) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byName[name] != nil {
		return fault.New(fault.Exists, "an open session is already named %q: choose another name, or close that one", name)
	}
	r.byName[name] = s
	return nil
}

func (r *registry) freeName(name string, s *session) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.byName[name] == s {
		delete(r.byName, name)
	}
}

func (r *registry) claimMount(dir string, s *session) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if other := r.byMount[dir]; other != nil {
		return errOccupied(dir, other)
	}
	r.byMount[dir] = s
	return nil
}

func errOccupied(dir string, by *session) error {
	return fault.At(fault.Busy, dir, "the session %q is mounted there: unmount it, or choose another directory", by.name())
}

func (r *registry) freeMount(dir string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.byMount, dir)
}

// mountedAt returns the session whose mount point is exactly dir, or nil.
func (r *registry) mountedAt(dir string) *session {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.byMount[dir]
}

// mountPoints returns every mount point with its session.
func (r *registry) mountPoints() map[string]*session {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.byMount)
}

// notePlaces remembers where a session has been mounted, unless another has been there since.
func (r *registry) notePlaces(s *session, places []place) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range places {
		if p.When.After(r.lastAt[string(p.Dir)].when) {
			r.lastAt[string(p.Dir)] = visit{s, p.When}
		}
	}
}

// lastMountedAt returns the session that was last mounted at dir, or nil.
func (r *registry) lastMountedAt(dir string) *session {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lastAt[dir].session
}
