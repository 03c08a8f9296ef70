package rowstore

import (
	"bytes"
	"context"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/google/uuid"

	"vendofs/content"
	"vendofs/fault"
	"vendofs/internal/disk"
)

// needs is what sessions can read.
type needs struct {
	snapshots []Snapshot
	horizon   Number // any state from this commit on, since a session may have moved there meanwhile
}

func (s *Store) gather(ctx context.Context, sessions func() ([]Snapshot, error)) (n needs, err error) {
	s.mu.Lock()
	clear(s.opened)
	s.mu.Unlock()
	if n.horizon, err = s.Newest(ctx); err != nil {
		return needs{}, err
	}
	n.snapshots, err = sessions()
	return n, err
}

// withOpened adds the commits that At has given out since n was gathered.
func (s *Store) withOpened(n needs) needs {
	s.mu.Lock()
	defer s.mu.Unlock()
	n.snapshots = slices.Clone(n.snapshots)
	for base := range s.opened {
		n.snapshots = append(n.snapshots, Snapshot{Base: base})
	}
	return n
}

// spare keeps a commit from any Trim that has not heard of its session yet.
func (s *Store) spare(t *tx, n Number) error {
	s.mu.Lock()
	s.opened[n] = true
	s.mu.Unlock()
	if s.shared == nil {
		return nil
	}
	p := peer{Daemon: s.self, seen: s.now()}
	if err := t.get(peerKey(s.self.ID), p.decode); err != nil {
		return err
	}
	if !slices.ContainsFunc(p.snapshots, func(snap Snapshot) bool { return snap.Base == n }) {
		p.snapshots = append(p.snapshots, Snapshot{Base: n})
		t.put(p.record())
	}
	return nil
}

// allNeeds adds to this daemon's needs those that any daemon has published.
func (s *Store) allNeeds(t *tx, own needs) (needs, error) {
	all := s.withOpened(own)
	peers, err := t.peers()
	for _, p := range peers {
		all.snapshots, all.horizon = append(all.snapshots, p.snapshots...), min(all.horizon, p.horizon)
	}
	return all, err
}

// Daemon is one of those that share a store.
type Daemon struct {
	ID   uuid.UUID
	Name string // for people
}

// peer is what a daemon has published.
type peer struct {
	Daemon
	seen time.Time
	needs
}

func peerKey(id uuid.UUID) string { return peerTag + id.String() }

func (p peer) record() Record {
	return record(peerKey(p.ID), func(w *disk.Encoder) {
		w.Raw(p.ID[:])
		w.Text(p.Name)
		w.Int(p.seen.UnixNano())
		w.Uint(uint64(p.horizon))
		w.Uint(uint64(len(p.snapshots)))
		for _, snap := range p.snapshots {
			w.Uint(uint64(snap.Base))
			w.Uint(uint64(len(snap.Own)))
			for _, n := range snap.Own {
				w.Uint(uint64(n))
			}
		}
	})
}

func (p *peer) decode(r *disk.Decoder) {
	copy(p.ID[:], r.Raw(len(p.ID)))
	p.Name, p.seen, p.horizon = r.Text(), time.Unix(0, r.Int()), Number(r.Uint())
	for range r.Count() {
		snap := Snapshot{Base: Number(r.Uint())}
		for range r.Count() {
			snap.Own = append(snap.Own, Number(r.Uint()))
		}
		p.snapshots = append(p.snapshots, snap)
	}
}

func (t *tx) peers() ([]peer, error) {
	records, err := t.scan(prefixed(peerTag), Order{})
	peers := make([]peer, len(records))
	for i, rec := range records {
		if err := rec.read(peers[i].decode); err != nil {
			return nil, err
		}
	}
	return peers, err
}

// ListNeeds returns the snapshots of a daemon's sessions, and gives keep the content that the
// daemon needs besides.
type ListNeeds func(keep func(content.Ref)) ([]Snapshot, error)

// atRest is the horizon of a daemon that has stopped, and whose sessions therefore stay where they are.
const atRest = Number(math.MaxInt64)

// Join makes a shared store keep, until the next Publish, what this daemon last needed and all that
// is committed from now on. For a daemon that it does not know, it keeps everything. A daemon joins
// before it opens a session. With a store of its own, Join, Publish and Leave do nothing.
func (s *Store) Join(ctx context.Context) error {
	if s.shared == nil {
		return nil
	}
	return s.update(ctx, func(t *tx) error {
		var p peer
		if err := t.get(peerKey(s.self.ID), p.decode); err != nil {
			return err
		}
		st, err := t.state()
		p.Daemon, p.seen, p.horizon = s.self, s.now(), min(p.horizon, st.head)
		t.put(p.record())
		return err
	})
}

// Publish records in a shared store what this daemon needs, so that no daemon's Trim or Sweep
// removes it. Until the next Publish, all that is committed from now on is kept as well.
func (s *Store) Publish(ctx context.Context, list ListNeeds) error {
	return s.publish(ctx, list, false)
}

// Leave is Publish for a daemon whose sessions will not move before it joins again, so that later
// commits are not kept for it. A daemon that needs nothing is forgotten.
func (s *Store) Leave(ctx context.Context, list ListNeeds) error { return s.publish(ctx, list, true) }

func (s *Store) publish(ctx context.Context, list ListNeeds, leaving bool) error {
	if s.shared == nil {
		return nil
	}
	s.upkeep.Lock()
	defer s.upkeep.Unlock()
	files := fileSet{}
	own, err := s.gather(ctx, func() ([]Snapshot, error) { return list(files.add) })
	if err != nil {
		return err
	}
	if leaving {
		own.horizon = atRest
	}
	held, err := s.piecesOf(files, true)
	if err != nil {
		return err
	}
	return s.update(ctx, func(t *tx) error {
		if leaving && len(own.snapshots) == 0 && len(held) == 0 {
			return t.deletePeer(s.self.ID)
		}
		t.put(peer{Daemon: s.self, seen: s.now(), needs: s.withOpened(own)}.record())
		return t.putHeld(s.self.ID, held)
	})
}

func (t *tx) deletePeer(id uuid.UUID) error {
	t.delete(peerKey(id))
	return t.putHeld(id, nil)
}

// putHeld replaces the pieces that a daemon holds. They are filed by their first byte, so that a
// small change rewrites little.
func (t *tx) putHeld(id uuid.UUID, pieces []content.Hash) error {
	prefix := heldTag + id.String()
	parts := map[string][]byte{}
	for _, h := range pieces {
		key := prefix + string(h[:1])
		parts[key] = append(parts[key], h[:]...)
	}
	records := map[string]Record{}
	for key, hashes := range parts {
		records[key] = record(key, func(w *disk.Encoder) { w.Raw(hashes) })
	}
	old, err := t.scan(prefixed(prefix), Order{})
	for _, rec := range old {
		if next, ok := records[rec.Key]; !ok {
			t.delete(rec.Key)
		} else if bytes.Equal(next.Value, rec.Value) {
			delete(records, rec.Key)
		}
	}
	for rec := range maps.Values(records) {
		t.put(rec)
	}
	return err
}

// held visits the pieces that any daemon holds.
func (t *tx) held(visit func(content.Hash)) error {
	records, err := t.scan(prefixed(heldTag), Order{})
	for _, rec := range records {
		err := rec.read(func(r *disk.Decoder) {
			for r.Left() > 0 {
				var h content.Hash
				copy(h[:], r.Raw(len(h)))
				visit(h)
			}
		})
		if err != nil {
			return err
		}
	}
	return err
}

// Peer describes a daemon that has published its needs.
type Peer struct {
	Daemon
	Seen  time.Time // when it last did
	Floor Number    // the oldest commit that it holds
	Self  bool
}

// Peers lists the daemons that share the store.
func (s *Store) Peers(ctx context.Context) (list []Peer, err error) {
	err = s.view(ctx, func(t *tx) error {
		st, err := t.state()
		if err != nil {
			return err
		}
		peers, err := t.peers()
		list = each(peers, func(p peer) Peer {
			floor := min(p.horizon, st.head)
			for _, snap := range p.snapshots {
				floor = min(floor, snap.Base)
			}
			return Peer{Daemon: p.Daemon, Seen: p.seen, Floor: floor, Self: p.ID == s.self.ID}
		})
		return err
	})
	return list, err
}

// Forget drops the needs of another daemon, which has gone for good.
func (s *Store) Forget(ctx context.Context, id uuid.UUID) error {
	if id == s.self.ID {
		return fault.New(fault.Busy, "daemon %s is this one: stop it, and forget it from another", id)
	}
	return s.update(ctx, func(t *tx) error {
		if err := t.fetch(peerKey(id)); err != nil {
			return err
		}
		if t.fetched[peerKey(id)] == nil {
			return fault.New(fault.NotFound, "no daemon %s shares this store", id)
		}
		return t.deletePeer(id)
	})
}
