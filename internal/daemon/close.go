package daemon

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/google/uuid"

	"vendofs/control"
	"vendofs/fault"
	"vendofs/mounts"
	"vendofs/rowstore"
	"vendofs/staging"
)

func (d *Daemon) closeSession(ctx context.Context, _ control.Caller, r control.CloseRequest) (control.Session, error) {
	s := d.sessions.find(r.Name)
	if s == nil {
		return control.Session{}, errNoSession(r.Name)
	}
	s.mu.Lock()
	defer s.unlock()
	if s.removed {
		return control.Session{}, errNoSession(r.Name)
	}
	if err := s.close(ctx, r.Discard); err != nil {
		return control.Session{}, err
	}
	return s.describe(), nil
}

// close needs mu. The work stays on disk either way, for reopen.
func (s *session) close(ctx context.Context, discard bool) error {
	if len(s.sandboxes) > 0 {
		return fault.New(fault.Busy, "a command is running in the session %q: end it first", s.name())
	}
	keep := func() error {
		if discard {
			if s.load(ctx) == nil { // only to count what is dropped; a damaged session closes too
				s.warn("cannot seal a session", s.seal(ctx))
			}
			return nil
		}
		return s.refuseStaged(ctx)
	}
	if !s.record().closed() {
		if err := keep(); err != nil {
			return err
		}
	}
	if s.mount != nil {
		if err := s.unmount(false); err != nil {
			return err
		}
		s.change(func(r *record) { r.Mount = "" })
		if err := keep(); err != nil { // programs could write until the unmount
			s.note(func(*record) {})
			return err
		}
	}
	if discard {
		if err := s.d.desk.WithdrawSession(s.id); err != nil {
			return err
		}
	}
	return s.markClosed()
}

// refuseStaged fails if closing would drop work. Changes that wait for approval can still land.
func (s *session) refuseStaged(ctx context.Context) error {
	if err := s.load(ctx); err != nil {
		return fmt.Errorf("%w; --discard closes it as it is", err)
	}
	return s.work.Do(ctx, nil, func(t *staging.Turn) error {
		changes, err := t.Changes(nil)
		if err != nil || len(changes) == 0 {
			return err
		}
		asked := map[string]rowstore.Entry{}
		for _, q := range s.questions() {
			for _, ch := range q.Changes {
				asked[ch.Path] = ch.To
			}
		}
		for _, ch := range changes {
			if to, ok := asked[ch.Path]; !ok || !to.Same(ch.To) {
				return fault.At(fault.Busy, ch.Path, "the session %q has staged work (paths changed: %d): commit it, or close with --discard", s.name(), len(changes))
			}
		}
		return nil
	})
}

func (s *session) markClosed() error {
	if s.record().closed() {
		return nil
	}
	err := s.update(func(r *record) {
		r.Closed, r.Mount = time.Now(), ""
		if s.work != nil {
			r.Identity, r.Summary = s.work.Caller().Identity, s.summarise()
		}
	})
	if err != nil {
		return err
	}
	s.d.sessions.freeName(s.name(), s)
	s.stranded.Store(nil)
	for _, p := range s.record().Places {
		if dir := string(p.Dir); s.d.sessions.lastMountedAt(dir) == s {
			s.d.giveBack(dir)
		}
	}
	s.d.log.Info("session closed", "session", s.name(), "id", s.id)
	return nil
}

func (d *Daemon) reopenSession(ctx context.Context, _ control.Caller, r control.ReopenRequest) (control.Session, error) {
	missing := fault.New(fault.NotFound, "no closed session has the id %q: `vendofs sessions --closed` lists those that are kept", r.ID)
	s := d.sessions.find(r.ID)
	if s == nil || s.id != r.ID {
		return control.Session{}, missing
	}
	s.mu.Lock()
	defer s.unlock()
	if s.removed {
		return control.Session{}, missing
	}
	if s.record().closed() {
		if err := s.reopen(cmp.Or(r.Name, s.name())); err != nil {
			return control.Session{}, err
		}
	}
	s.touch()
	s.warn("cannot load a session", s.load(ctx)) // it is open again all the same, to be salvaged
	return s.describe(), nil
}

func (s *session) reopen(name string) error {
	if name != s.id {
		if err := checkNewName(name); err != nil {
			return err
		}
	}
	if err := s.d.sessions.claimName(name, s); err != nil {
		return err
	}
	// The ttl goes: whoever asks for a session back does not want it to close again unasked.
	err := s.update(func(r *record) { r.Name, r.Closed, r.TTL, r.Summary = name, time.Time{}, 0, summary{} })
	if err != nil {
		s.d.sessions.freeName(name, s)
	}
	return err
}

func checkNewName(name string) error {
	if uuid.Validate(name) == nil {
		return fault.New(fault.Invalid, "bad session name %q: it could be taken for a session's id", name)
	}
	return mounts.CheckID("session", name)
}

// collectClosed removes the sessions that have been closed for long enough, and counts them.
func (d *Daemon) collectClosed() (removed int) {
	due := func(s *session) bool {
		rec := s.record()
		return rec.closed() && time.Since(rec.Closed) > d.settings.keepClosed
	}
	for _, s := range d.sessions.all() {
		if !due(s) {
			continue
		}
		s.mu.Lock()
		if due(s) && s.users == 0 && !s.removed && !d.desk.Holds(s.id) {
			if s.warn("cannot remove a closed session", s.remove()); s.removed {
				removed++
			}
		}
		s.mu.Unlock()
	}
	return removed
}
