package daemon

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"vendofs/fault"
	"vendofs/internal/disk"
	"vendofs/staging"
)

// unloadAfter is how long a session that nothing uses keeps its memory and its files open.
const unloadAfter = 5 * time.Minute

// session is one session, open or closed. It is loaded on first use, and unloaded when idle.
type session struct {
	d       *Daemon
	id, dir string
	history *scope

	rec      atomic.Pointer[record] // replaced, never changed, under mu
	damage   atomic.Pointer[string] // why it could not be loaded, the last time that was tried
	stranded atomic.Pointer[string] // why this daemon could not mount it again, until it is mounted or closed

	// mu is held while the session is made, loaded, mounted, closed or removed. It is taken after
	// Daemon.copying and before the session's turn.
	mu        sync.Mutex
	work      *staging.Session // nil unless loaded; a user may read the field without mu
	users     int              // calls under way, sandboxes, and the mount
	sandboxes []*sandbox
	mount     *mount
	saved     []byte   // the record as it is on disk; nil until the session has been made
	badRecord error    // why the record cannot be read
	summary   *summary // of a session that is not loaded, if known
	lastUsed  time.Time
	timer     *time.Timer
	removed   bool
}

func (d *Daemon) newSession(id string, rec record) *session {
	s := &session{d: d, id: id, dir: d.home.path(sessionsDir, id), lastUsed: time.Now()}
	s.history = &scope{d: d, dir: s.path(historyDir), accept: acceptWorkspacePath}
	s.rec.Store(&rec)
	return s
}

func (s *session) path(name string) string { return filepath.Join(s.dir, name) }
func (s *session) record() record          { return *s.rec.Load() }
func (s *session) name() string            { return s.rec.Load().Name }

// findSessions reads every session's record. A damaged one is listed under its id.
func (d *Daemon) findSessions() error {
	entries, err := os.ReadDir(d.home.path(sessionsDir))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		id := entry.Name()
		dir := d.home.path(sessionsDir, id)
		if uuid.Validate(id) != nil {
			continue
		}
		rec, used, err := readRecord(dir)
		if err != nil && unfinished(dir) {
			d.warn("cannot remove a session that was never finished", d.home.discard(dir))
			continue
		}
		s := d.newSession(id, rec)
		s.saved = rec.encode()
		if err != nil {
			// Its approve globs are lost, so everything waits for approval until they are given anew.
			s.rec.Store(&record{Name: id, Approve: []string{"/**"}})
			s.badRecord = fault.New(fault.Corrupt, "its record cannot be read: %w", err)
			d.log.Error("a session is damaged", "session", id, "error", s.failed(s.badRecord))
		} else {
			s.lastUsed = used
		}
		d.sessions.add(s)
		d.sessions.notePlaces(s, rec.Places)
		if rec.closed() {
			s.summary = &rec.Summary
		} else if d.sessions.claimName(s.name(), s) != nil {
			s.change(func(r *record) { r.Name = id }) // a backup can catch a name passing between two sessions
			d.warn("cannot name a session", d.sessions.claimName(id, s))
		}
	}
	return nil
}

// change edits the record in memory.
func (s *session) change(edit func(*record)) {
	rec := s.record()
	edit(&rec)
	s.rec.Store(&rec)
}

// save makes the record durable, if it has changed.
func (s *session) save() error {
	rec := s.record()
	data := rec.encode()
	if bytes.Equal(data, s.saved) {
		return nil
	}
	if err := rec.write(s.dir); err != nil {
		return err
	}
	if s.saved == nil {
		if err := disk.SyncDir(filepath.Dir(s.dir)); err != nil {
			return err
		}
	}
	s.saved, s.badRecord = data, nil
	return nil
}

// update edits the record durably, or not at all.
func (s *session) update(edit func(*record)) error {
	before := s.rec.Load()
	s.change(edit)
	err := s.save()
	if err != nil {
		s.rec.Store(before)
	}
	return err
}

// note edits the record with what is too slight to fail a call for: on a full disk, people
// must still be able to mount a session and delete from it.
func (s *session) note(edit func(*record)) {
	s.change(edit)
	if s.saved != nil && s.badRecord == nil {
		s.warn("cannot save a session's record", s.save())
	}
}

func (s *session) warn(what string, err error) {
	if err != nil {
		s.d.log.Warn(what, "session", s.name(), "error", err)
	}
}

// failed notes why the session cannot be used, and says what to do about it.
func (s *session) failed(err error) error {
	if fault.Is(err, fault.Corrupt) {
		err = fmt.Errorf("the session %q is damaged: %w; `vendofs open --salvage` on it keeps what precedes the damage", s.name(), err)
	}
	s.damage.Store(new(err.Error()))
	return err
}

// trouble returns what keeps the session from being loaded or mounted, or "".
func (s *session) trouble() string {
	return *cmp.Or(s.damage.Load(), s.stranded.Load(), new(""))
}

func errNoSession(ref string) error {
	return fault.New(fault.NotFound, "there is no open session %q: `vendofs sessions` lists them", ref)
}

// usable fails for a session that is closed.
func (s *session) usable() error {
	if rec := s.record(); rec.closed() {
		return fault.New(fault.NotFound, "the session %q is closed: `vendofs reopen %s` brings it back", rec.Name, s.id)
	}
	return nil
}

// load opens the session's work. The caller holds mu, and lets go of it with unlock.
func (s *session) load(ctx context.Context) error {
	switch {
	case s.removed:
		return errNoSession(s.name())
	case s.work != nil:
		return nil
	case s.badRecord != nil:
		return s.failed(s.badRecord)
	}
	work, err := staging.Open(context.WithoutCancel(ctx), s.path(stagingDir), s.d.stores)
	if err != nil {
		return s.failed(err)
	}
	s.work = work
	s.damage.Store(nil)
	s.rereadHost()
	return nil
}

// rereadHost never fails: work must stay within reach when the directory behind /host has gone.
func (s *session) rereadHost() {
	if host := s.record().Host; host != "" {
		s.warn("cannot show /host", s.showHost(string(host)))
	}
}

// showHost shows dir as /host, as it is now.
func (s *session) showHost(dir string) error {
	if dir != "" {
		var err error
		if dir, err = s.d.hostDir(dir, ""); err != nil {
			return err
		}
	}
	return s.work.SetHost(staging.Host{Dir: dir, Hide: []string{s.d.home.dir}})
}

func (s *session) unload() error {
	err := s.history.close()
	if s.work == nil {
		return err
	}
	if s.summary = nil; !s.work.Usage().Unsealed || s.record().closed() {
		s.summary = new(s.summarise())
	}
	if s.record().closed() {
		s.note(func(r *record) { r.Summary = *s.summary })
	}
	err = errors.Join(err, s.work.Close())
	s.work = nil
	return err
}

func (s *session) summarise() summary {
	usage := s.work.Usage()
	return summary{Base: uint64(s.work.View().Base), Staged: usage.Staged, Bytes: usage.Bytes}
}

// acquire keeps the session loaded until release.
func (s *session) acquire(ctx context.Context) error {
	s.mu.Lock()
	defer s.unlock()
	if err := s.load(ctx); err != nil {
		return err
	}
	s.users++
	return nil
}

// release ends a use that acquire began, and restarts the session's idle time.
func (s *session) release() {
	s.mu.Lock()
	defer s.unlock()
	s.users--
	s.touch()
}

func (s *session) touch() {
	s.lastUsed = time.Now()
	_ = os.Chtimes(s.path(recordFile), time.Time{}, s.lastUsed) // at worst it looks idle for longer after a restart
}

// inspect runs fn on the loaded session without counting that as a use: a session that was not
// loaded is unloaded again, and its idle time runs on.
func (s *session) inspect(ctx context.Context, fn func() error) error {
	s.mu.Lock()
	wasLoaded, used := s.work != nil, s.lastUsed
	if err := s.load(ctx); err != nil {
		s.mu.Unlock()
		return err
	}
	s.users++
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.unlock()
		if s.users--; s.users == 0 && !wasLoaded && s.lastUsed.Equal(used) {
			s.warn("cannot unload a session", s.unload())
		}
	}()
	return fn()
}

// examine runs fn on the session as it is: with its work if that is loaded, and otherwise with nil
// while nothing can load it. It does nothing for a session that has been removed.
func (s *session) examine(fn func(*staging.Session)) {
	s.mu.Lock()
	if s.work == nil {
		defer s.mu.Unlock()
		if !s.removed {
			fn(nil)
		}
		return
	}
	s.users++
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.unlock()
		s.users--
	}()
	fn(s.work)
}

// unlock lets go of mu, having first seen to a session that nothing uses any more.
func (s *session) unlock() {
	defer s.mu.Unlock()
	if s.timer != nil {
		s.timer.Stop()
	}
	if s.users > 0 || s.removed {
		return
	}
	rec := s.record()
	switch {
	case rec.ReadOnly && rec.Mount == "":
		s.warn("cannot remove a read-only session", s.remove())
	case rec.closed():
		s.warn("cannot unload a session", s.unload())
	case s.work != nil && (rec.TTL == 0 || time.Duration(rec.TTL) > unloadAfter):
		s.wakeAfter(unloadAfter)
	case rec.TTL != 0:
		s.wakeAfter(time.Duration(rec.TTL))
	}
}

func (s *session) wakeAfter(idle time.Duration) {
	s.timer = time.AfterFunc(idle-time.Since(s.lastUsed), func() { s.d.inBackground(s.expire) })
}

// expire closes a session whose ttl has run out, and unloads one that has been idle.
func (s *session) expire() {
	s.mu.Lock()
	defer s.unlock()
	if s.users > 0 || s.removed {
		return
	}
	rec, idle := s.record(), time.Since(s.lastUsed)
	if rec.TTL != 0 && idle >= time.Duration(rec.TTL) && !rec.closed() {
		if s.load(s.d.ctx) == nil {
			s.warn("cannot seal a session", s.seal(s.d.ctx))
		}
		if err := s.markClosed(); err != nil {
			s.warn("cannot close a session whose ttl has run out", err)
			s.lastUsed = time.Now() // tried again after another ttl
		}
	} else if idle >= unloadAfter {
		s.warn("cannot unload a session", s.unload())
	}
}

// seal makes the session's usage exact.
func (s *session) seal(ctx context.Context) error {
	if !s.work.Usage().Unsealed {
		return nil
	}
	return s.work.Do(ctx, nil, func(*staging.Turn) error { return nil })
}

// remove deletes a session that nothing uses.
func (s *session) remove() error {
	s.warn("cannot unload a session", s.unload())
	err := s.d.home.discard(s.dir)
	if err != nil && s.saved != nil {
		return err
	} else if err != nil {
		s.d.unmade.Store(s.dir, nil)
	}
	s.removed = true
	s.d.sessions.remove(s)
	return err
}

// discardUnmade removes what a failing disk has left of sessions that could not be made. The next
// start might take one for whole, so its name is not used again and nothing is swept until then.
func (d *Daemon) discardUnmade() error {
	for dir := range d.unmade.Range {
		if err := d.home.discard(dir.(string)); err != nil {
			return err
		}
		d.unmade.Delete(dir)
	}
	return nil
}
