package daemon

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"vendofs/control"
	"vendofs/fault"
	"vendofs/history"
	"vendofs/mounts"
	"vendofs/rowstore"
	"vendofs/staging"
)

// opening is a request for a session, new or resumed.
type opening struct {
	control.OpenRequest
	cwd  string
	stem string           // of the name that is made up if none is given
	at   *rowstore.Number // for a read-only session
	// then runs with the session loaded and locked, and returns how to undo what it did. It may be nil.
	then func(*session) (undo func(), err error)
}

func (d *Daemon) openSession(ctx context.Context, c control.Caller, r control.OpenRequest) (control.Session, error) {
	return d.open(ctx, opening{OpenRequest: r, cwd: c.Cwd, stem: "session"})
}

// open resumes the session that o names, or makes it.
func (d *Daemon) open(ctx context.Context, o opening) (control.Session, error) {
	if err := d.checkOpening(&o); err != nil {
		return control.Session{}, err
	}
	for {
		if s := d.sessions.find(o.Name); s != nil {
			if info, err := s.resume(ctx, o); !errors.Is(err, errLostRace) {
				return info, err
			}
			continue
		}
		if uuid.Validate(o.Name) == nil {
			return control.Session{}, errNoSession(o.Name)
		}
		if info, err := d.createAsserted(ctx, o); !errors.Is(err, errLostRace) {
			return info, err
		}
	}
}

// errLostRace says that a name was taken or freed between looking it up and using it.
var errLostRace = errors.New("lost a race for the name")

func (d *Daemon) checkOpening(o *opening) (err error) {
	if o.Name != "" {
		if err := mounts.CheckID("session", o.Name); err != nil {
			return err
		}
	}
	if o.TTL < 0 {
		return fault.New(fault.Invalid, "the ttl %s is below zero", o.TTL)
	}
	for _, glob := range o.Approve {
		if err := rowstore.CheckGlob(glob); err != nil {
			return err
		}
	}
	if o.Host != "" {
		host, err := d.hostDir(string(o.Host), o.cwd)
		o.Host = control.Path(host)
		return err
	}
	return nil
}

// identity returns who the request asserts, with user standing in if it names none.
func (o opening) identity(user string) (mounts.Identity, error) {
	return mounts.Identity{User: cmp.Or(o.User, user), Orgs: o.Orgs, Teams: o.Teams, Admin: o.Admin}.Normalize()
}

func (o opening) asserts() bool {
	return o.User != "" || o.Orgs != nil || o.Teams != nil || o.Admin != nil
}

func loginName() string {
	if u, err := user.Current(); err == nil && u.Username != "" {
		return u.Username
	}
	return strconv.Itoa(os.Getuid()) // a container may run under a uid that has no name
}

func (d *Daemon) createAsserted(ctx context.Context, o opening) (control.Session, error) {
	id, err := o.identity(loginName())
	if err != nil {
		return control.Session{}, err
	}
	rec := record{Name: o.Name, Identity: id, ReadOnly: o.at != nil, Host: o.Host, Approve: o.Approve, TTL: o.TTL}
	if rec.Name == "" {
		rec.Name = o.stem + "-" + strings.ToLower(rand.Text()[:4])
	}
	s, err := d.reserve(rec)
	if err != nil {
		return control.Session{}, errLostRace
	}
	return s.create(func() (err error) {
		if s.work, err = staging.Create(ctx, s.path(stagingDir), d.stores, id, o.at); err != nil {
			return err
		}
		return s.showHost(string(o.Host))
	}, o.then)
}

// reserve takes a name for a new session, which it returns locked, for create.
func (d *Daemon) reserve(rec record) (*session, error) {
	rec.Created = time.Now()
	s := d.newSession(uuid.Must(uuid.NewV7()).String(), rec) // crypto/rand does not fail
	s.mu.Lock()
	if err := d.sessions.claimName(rec.Name, s); err != nil {
		return nil, err
	}
	d.sessions.add(s)
	return s, nil
}

// create makes a reserved session, whole or not at all, and unlocks it. fill loads its work.
func (s *session) create(fill func() error, then func(*session) (func(), error)) (control.Session, error) {
	defer s.unlock()
	undo := func() {}
	err := s.d.discardUnmade()
	if err == nil {
		err = beginSessionDir(s.dir)
	}
	if err == nil {
		err = fill()
	}
	if err == nil && then != nil {
		undo, err = then(s)
	}
	if err == nil {
		if err = s.save(); err != nil {
			undo()
		}
	}
	if err != nil {
		s.warn("cannot remove a session that was never finished", s.remove())
		return control.Session{}, err
	}
	s.d.log.Info("session opened", "session", s.name(), "id", s.id, "user", s.record().Identity.User)
	return s.describe(), nil
}

func (s *session) resume(ctx context.Context, o opening) (control.Session, error) {
	s.mu.Lock()
	defer s.unlock()
	if s.d.sessions.find(o.Name) != s {
		return control.Session{}, errLostRace
	}
	if err := s.usable(); err != nil {
		return control.Session{}, err
	}
	if o.at != nil {
		return control.Session{}, fault.New(fault.Exists, "the session %q exists, and an old commit is shown in a session of its own: choose another name", s.name())
	}
	var salvaged []string
	err := s.load(ctx)
	if o.Salvage && fault.Is(err, fault.Corrupt) {
		salvaged, err = s.salvage(ctx)
	}
	if err == nil {
		err = s.assert(ctx, o)
	}
	if err == nil && o.then != nil {
		_, err = o.then(s)
	}
	if err != nil {
		return control.Session{}, err
	}
	s.touch()
	info := s.describe()
	info.Resumed, info.Salvaged = true, control.Paths(salvaged)
	return info, nil
}

// salvage loads a damaged session with what precedes the damage, and returns the copies that it kept.
func (s *session) salvage(ctx context.Context) ([]string, error) {
	if err := s.history.use((*history.Scope).Doubt); err != nil {
		return nil, err
	}
	kept, err := staging.Salvage(s.path(stagingDir))
	if err != nil {
		return nil, err
	}
	if err := s.save(); err != nil {
		return nil, err
	}
	s.d.log.Warn("session salvaged", "session", s.name(), "kept", kept)
	if err := s.load(ctx); err != nil {
		return nil, err
	}
	s.note(func(r *record) { r.Identity = s.work.Caller().Identity })
	return kept, nil
}

// assert applies what a request says about a resumed session.
func (s *session) assert(ctx context.Context, o opening) error {
	was := s.work.Caller().Identity
	id, err := o.identity(was.User)
	if err != nil {
		return err
	}
	if id.User != was.User {
		return fault.New(fault.Forbidden, "the session %q belongs to the user %q, not to %q: choose another session", s.name(), was.User, id.User)
	}
	// The globs go first: new rights must never be in force without the gate that came with them.
	hadHost := s.record().Host
	err = s.update(func(r *record) {
		if o.Approve != nil {
			r.Approve = slices.Clone(o.Approve)
		}
		if o.asserts() || o.Host != "" {
			r.Host = o.Host
		}
		r.TTL = cmp.Or(o.TTL, r.TTL)
	})
	if err != nil {
		return err
	}
	if o.asserts() {
		if err := s.work.Assert(ctx, id); err != nil {
			return err
		}
		s.note(func(r *record) { r.Identity = id })
	}
	if host := s.record().Host; host != hadHost || o.Host != "" {
		return s.showHost(string(host))
	}
	return nil
}

// describe needs mu.
func (s *session) describe() control.Session {
	rec, used, sum := s.record(), s.lastUsed, summary{}
	if s.work != nil {
		rec.Identity, sum = s.work.Caller().Identity, s.summarise()
	} else if s.summary != nil {
		sum = *s.summary
	}
	id := rec.Identity
	info := control.Session{
		ID: s.id, Name: rec.Name, ReadOnly: rec.ReadOnly, Created: rec.Created, Closed: rec.Closed, TTL: rec.TTL,
		Identity: control.Identity{User: id.User, Orgs: id.Orgs, Teams: id.Teams, Admin: id.Admin, Host: rec.Host, Approve: rec.Approve},
		Base:     sum.Base, Staged: sum.Staged, Bytes: sum.Bytes,
	}
	if s.mount != nil {
		info.Mount = control.Path(s.mount.dir)
		if written := s.work.Usage().LastUsed; written.After(used) {
			used = written
		}
	}
	info.Idle = control.Duration(max(0, time.Since(used).Truncate(time.Second)))
	info.Damage = s.trouble()
	return info
}

func (d *Daemon) listSessions(ctx context.Context, _ control.Caller, r control.SessionsRequest) (control.SessionList, error) {
	var list control.SessionList
	for _, s := range d.sessions.all() {
		if s.record().closed() != r.Closed {
			continue
		}
		s.mu.Lock()
		known := s.work == nil && s.summary != nil
		s.mu.Unlock()
		if !known {
			// A session that cannot be loaded or sealed is listed all the same.
			_ = s.inspect(ctx, func() error { return s.seal(ctx) })
		}
		s.mu.Lock()
		if !s.removed {
			list.Sessions = append(list.Sessions, s.describe())
		}
		s.mu.Unlock()
	}
	return list, ctx.Err()
}
