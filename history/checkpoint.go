package history

import (
	"maps"
	"slices"
	"time"

	"github.com/google/uuid"

	"vendofs/fault"
)

// Class says who made a checkpoint. Each class is retained apart, so that none pushes out another.
type Class uint8

// The classes.
const (
	Host Class = iota
	Automatic
	Sandbox
)

func (c Class) String() string { return [...]string{"host", "automatic", "sandbox"}[c] }

// Checkpoint describes a checkpoint.
type Checkpoint struct {
	ID      string
	Time    time.Time
	Message string
	Class   Class
	Changed int // paths that differed from the checkpoint before
}

func (c Checkpoint) check() error {
	if len(c.Message) > MaxMessage {
		return fault.New(fault.TooLarge, "a message of %d bytes is over the limit of 64 KiB", len(c.Message))
	}
	if c.Class > Sandbox {
		return fault.New(fault.Invalid, "there is no class %d of checkpoints", c.Class)
	}
	return CheckID(c.ID)
}

// Request describes a checkpoint to make.
type Request struct {
	ID      string // default: a new UUID
	Message string
	Class   Class
}

// describe fills in what is known of a checkpoint before its capture.
func (r Request) describe() (Checkpoint, error) {
	c := Checkpoint{ID: r.ID, Message: r.Message, Class: r.Class}
	if c.ID == "" {
		id, err := uuid.NewV7()
		if err != nil {
			return c, err
		}
		c.ID = id.String()
	}
	return c, c.check()
}

// Made is the result of asking for a checkpoint.
type Made struct {
	Checkpoint
	Existed   bool  // the id was there already, and nothing was read or changed
	Untrimmed error // why older checkpoints were not trimmed: damage, or a failed write
}

// Checkpoint records the state of every tracked path, and then trims. The id is judged before
// the tree is accessed, and is spent whatever happens after that.
func (s *Scope) Checkpoint(req Request, access Access) (made Made, err error) {
	c, err := req.describe()
	if err != nil {
		return Made{}, err
	}
	if req.ID != "" {
		if made, err = s.claim(req.ID); err != nil || made.Existed {
			return made, err
		}
	}
	err = access(func(tree Tree) error {
		s.using.Lock()
		defer s.using.Unlock()
		seen, err := s.capture(tree)
		if err == nil {
			err = seen.firstUnread()
		}
		if err == nil {
			made, err = s.record(c, tree, seen, nil)
		}
		return err
	})
	return made, err
}

// claim spends an id ahead of its capture, so that a retry cannot put later bytes under it.
func (s *Scope) claim(id string) (Made, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if m := s.line.byID[id]; m != nil {
		return Made{Checkpoint: m.Checkpoint, Existed: true}, nil
	}
	switch s.line.spent[id] {
	case reaped, lost:
		return Made{}, fault.New(fault.Gone, "checkpoint %s was removed, and an id is used only once: choose another", id)
	case claimed:
		return Made{}, fault.New(fault.Conflict, "the capture of checkpoint %s failed or is under way: choose another id", id)
	}
	if err := s.sound("cannot tell whether the id " + id + " was used, so only a generated one will do"); err != nil {
		return Made{}, err
	}
	// Not synced: it outlives a kill, and the checkpoint's own sync takes it along.
	r := record{op: opSpend, fate: claimed, ids: []string{id}}
	err := s.append([]record{r})
	if s.line.spent[id] = claimed; err != nil {
		s.dropLog() // so that the next write records the claim
	}
	return Made{}, err
}

// present is how a tree differs from the newest versions.
type present struct {
	tracks, versions []entry
	changed          int
	unread           map[string]error
}

func (p present) firstUnread() error {
	if len(p.unread) == 0 {
		return nil
	}
	return p.unread[slices.Min(slices.Collect(maps.Keys(p.unread)))]
}

// capture is called with using.
func (s *Scope) capture(tree Tree) (p present, err error) {
	observations, err := tree.Capture(Tracked{Paths: maps.Keys(s.line.chains), Unsure: s.line.unsure})
	if err != nil {
		return p, err
	}
	p.unread = map[string]error{}
	for _, o := range observations {
		if o.Err != nil {
			o.Now, p.unread[o.Path] = State{Kind: Unread}, fault.WithPath(o.Path, o.Err)
		}
		was := o.Before
		if c := s.line.chains[o.Path]; c != nil {
			was = c.newest().State
		} else if o.Foreign || o.Now == was {
			continue
		} else {
			p.tracks = append(p.tracks, entry{o.Path, was})
		}
		if o.Now != was {
			p.versions = append(p.versions, entry{o.Path, o.Now})
		}
		if !o.Now.Same(was) {
			p.changed++
		}
	}
	return p, nil
}

// record makes a capture a checkpoint, and trims all but spare in the same sync. It is called with using.
func (s *Scope) record(c Checkpoint, tree Tree, seen present, spare *mark) (Made, error) {
	// A sweep that has listed this scope already may list the tree only once it has moved on.
	pins := s.opts.Content.Begin()
	defer pins.Release()
	for _, e := range slices.Concat(seen.tracks, seen.versions) {
		e.refs(pins.Pin)
	}
	c.Time, c.Changed = time.Now().UTC(), seen.changed
	untrimmed, err := s.writeTrimming(slices.Concat(
		entryRecords(opTrack, seen.tracks),
		entryRecords(opVersions, seen.versions),
		[]record{{op: opCheckpoint, checkpoint: c}},
	), c.Class, spare)
	if err != nil {
		return Made{}, err
	}
	if untrimmed != nil {
		s.opts.Log.Warn("a history was not trimmed", "error", untrimmed)
	}
	if err := tree.Captured(); err != nil { // the same observations come again, and do no harm
		s.opts.Log.Warn("cannot note a checkpoint in its tree", "error", err)
	}
	return Made{Checkpoint: c, Untrimmed: untrimmed}, nil
}

func (s *Scope) writeTrimming(records []record, class Class, spare *mark) (untrimmed, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.append(records); err != nil {
		return nil, err
	}
	if untrimmed = s.sound("nothing was trimmed"); untrimmed == nil {
		for _, r := range idRecords(opDrop, reaped, s.surplus(class, spare)) {
			if _, untrimmed = s.log.Append(r.encode(), nil); untrimmed != nil {
				break
			}
			records = append(records, r)
		}
	}
	return untrimmed, s.publish(records)
}

// List returns the checkpoints, oldest first, and the Damage.
func (s *Scope) List() ([]Checkpoint, []error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	list := make([]Checkpoint, len(s.line.marks))
	for i, m := range s.line.marks {
		list[i] = m.Checkpoint
	}
	return list, s.damage()
}

// Find describes one checkpoint. It fails as gone for one that was reaped, as corrupt if damage
// may hide it, and otherwise as not found.
func (s *Scope) Find(id string) (Checkpoint, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	m, err := s.find(id)
	if err != nil {
		return Checkpoint{}, err
	}
	return m.Checkpoint, nil
}

func (s *Scope) find(id string) (*mark, error) {
	if err := CheckID(id); err != nil {
		return nil, err
	}
	if m := s.line.byID[id]; m != nil {
		return m, nil
	}
	if s.line.spent[id] == reaped {
		return nil, fault.New(fault.Gone, "checkpoint %s was reaped", id)
	}
	if err := s.sound("cannot read checkpoint " + id); err != nil {
		return nil, err
	}
	if s.line.spent[id] == lost {
		return nil, fault.New(fault.Gone, "checkpoint %s was lost with a damaged history", id)
	}
	return nil, fault.New(fault.NotFound, "there is no checkpoint %s", id)
}
