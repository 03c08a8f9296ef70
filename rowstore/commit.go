package rowstore

import (
	"context"
	"slices"

	"github.com/dustin/go-humanize"
	"github.com/google/uuid"

	"vendofs/fault"
	"vendofs/internal/disk"
	"vendofs/mounts"
)

// attempt is a request, with all that could be worked out before its transaction.
type attempt struct {
	Request
	apps     []string
	policies map[string][]string // the globs of each org whose policy it changes
	refusal  error               // about its files, and told only to a caller who has access
}

func checkPath(path string) error {
	clean, err := mounts.Clean(path)
	if err == nil && clean != path {
		return fault.At(fault.Invalid, path, "the path is not clean")
	}
	return err
}

func (cs ChangeSet) check() error {
	for i, c := range cs {
		if err := checkPath(c.Path); err != nil {
			return err
		}
		switch {
		case i > 0 && cs[i-1].Path >= c.Path:
			return fault.At(fault.Invalid, c.Path, "the change set is not sorted, or has this path twice")
		case c.To.Kind > Symlink:
			return fault.At(fault.Invalid, c.Path, "only files, directories and symlinks can be committed")
		case mounts.Locate(c.Path).Scratch():
			return fault.At(fault.Invalid, c.Path, "scratch is never committed")
		}
	}
	return nil
}

func (s *Store) prepare(req Request) (*attempt, error) {
	if err := req.Changes.check(); err != nil {
		return nil, err
	}
	for _, glob := range req.Gate {
		if err := CheckGlob(glob); err != nil {
			return nil, err
		}
	}
	if req.ID == uuid.Nil {
		req.ID = uuid.Must(uuid.NewV7())
	}
	a := &attempt{Request: req, apps: appsOf(req.Changes.Paths()...), policies: map[string][]string{}}
	for _, c := range req.Changes {
		if size := c.To.Content.Size; size > s.maxFileSize {
			a.refusal = fault.At(fault.TooLarge, c.Path, "a file of %s bytes is over the limit of %s (VENDOFS_MAX_FILE_SIZE)",
				humanize.Comma(size), humanize.IBytes(uint64(s.maxFileSize)))
		} else if place := mounts.Locate(c.Path); place.Policy() && place.Rel == mounts.PolicyName {
			globs, err := s.readPolicy(c.To)
			a.policies[place.Org], a.refusal = globs, fault.WithPath(c.Path, err)
		}
		if a.refusal != nil {
			break
		}
	}
	return a, nil
}

// judge makes every check of a commit. Access comes first, so that no other answer reveals anything.
func (a *attempt) judge(t *tx) (*plan, error) {
	keys := append(accessKeys(a.Caller, a.apps), idKey(a.ID))
	for _, org := range a.Caller.Orgs {
		keys = append(keys, policyTag+org)
	}
	if err := t.fetch(keys...); err != nil {
		return nil, err
	}
	if t.fetched[idKey(a.ID)] != nil {
		return nil, fault.New(fault.Exists, "the outcome of commit attempt %s is already settled", a.ID)
	}
	v, err := t.sightOf(a.Caller, a.apps)
	if err != nil {
		return nil, err
	}
	for _, c := range a.Changes {
		if err := c.permitted(v.Rights); err != nil {
			return nil, err
		}
	}
	if a.refusal != nil {
		return nil, a.refusal
	}
	p, err := t.plan(a.Caller.User, a.Changes, a.Strict || a.Approved)
	if err != nil {
		return nil, err
	}
	if paths := p.conflicts(); len(paths) > 0 {
		return nil, errConflict(paths)
	}
	if a.Approved {
		return p, nil
	}
	return p, p.checkGate(a.Request)
}

func (a *attempt) check(t *tx) error {
	_, err := a.judge(t)
	return err
}

// permitted goes by the shape that the session saw. If the store holds another, the change either
// conflicts or writes nothing.
func (c Change) permitted(r mounts.Rights) error {
	return r.CanChange(c.Path, c.From.Kind.Shape(), c.To.Kind.Shape())
}

func errConflict(paths []string) error {
	return &fault.Error{Kind: fault.Conflict, Err: &ConflictError{Paths: paths}}
}

// Precheck makes all of Commit's checks, and lands nothing.
func (s *Store) Precheck(ctx context.Context, req Request) error {
	a, err := s.prepare(req)
	if err != nil {
		return err
	}
	return s.view(ctx, a.check)
}

// Conflicts returns the paths that Commit would call conflicts, leaving out those that the caller
// may not change.
func (s *Store) Conflicts(ctx context.Context, c Caller, changes ChangeSet, strict bool) (paths []string, err error) {
	if err := changes.check(); err != nil {
		return nil, err
	}
	changes = slices.DeleteFunc(slices.Clone(changes), func(c Change) bool {
		return !strict && mounts.Locate(c.Path).Zone == mounts.User
	})
	if len(changes) == 0 {
		return nil, nil
	}
	err = s.view(ctx, func(t *tx) error {
		paths, err = t.conflicts(c, changes)
		return err
	})
	return paths, err
}

func (t *tx) conflicts(c Caller, changes ChangeSet) ([]string, error) {
	v, err := t.sightOf(c, appsOf(changes.Paths()...))
	if err != nil {
		return nil, err
	}
	changes = slices.DeleteFunc(slices.Clone(changes), func(c Change) bool { return c.permitted(v.Rights) != nil })
	p, err := t.plan(c.User, changes, true)
	if err != nil {
		return nil, err
	}
	return p.conflicts(), nil
}

// Commit lands all of a request or none of it. The content of its files must be synced in the
// content store.
//
// After a GateError, or an error of kind Conflict, Forbidden, NotFound, TooLarge or Invalid,
// nothing has landed. After any other, Find tells.
func (s *Store) Commit(ctx context.Context, req Request) (Result, error) {
	a, err := s.prepare(req)
	if err != nil || len(req.Changes) == 0 {
		return Result{}, err
	}
	var result Result
	defer s.announce()
	land := deciding(func(t *tx) (err error) {
		result, err = s.land(t, a)
		return err
	})
	if s.shared != nil {
		err = s.upload(ctx, a, land)
	} else {
		err = s.backend.Update(ctx, land)
	}
	if err != nil {
		return Result{}, err
	}
	return result, nil
}

func (s *Store) land(t *tx, a *attempt) (result Result, err error) {
	p, err := a.judge(t)
	if err != nil {
		return Result{}, err
	}
	result.Changed = p.paths((*step).writes)
	result.Overwrote = p.paths(func(st *step) bool { return st.raced })
	if err := p.writeRules(a.policies); err != nil {
		return Result{}, err
	}
	result.Commit, err = p.write(&Commit{
		Author: a.Caller.User, Time: s.now(), Message: a.Message, Session: a.Session, Approver: a.Approver,
	})
	if result.Commit != 0 {
		t.put(numberRecord(idKey(a.ID), uint64(result.Commit)))
	}
	result.Now = each(p.steps, func(st *step) Row { return Row{Path: st.path, Revision: st.live} })
	return result, err
}

// writeRules brings policies and apps in line with the rows that the plan writes.
func (p *plan) writeRules(policies map[string][]string) error {
	state, err := p.state()
	if err != nil {
		return err
	}
	for _, st := range p.steps {
		place := mounts.Locate(st.path)
		switch {
		case place.Zone != mounts.Org || !st.writes():
		case place.Rel == mounts.PolicyName:
			p.put(record(policyTag+place.Org, func(w *disk.Encoder) { encodeTexts(w, policies[place.Org]) }))
		case !st.at.isApp() || st.live.Kind.Shape() == st.to.Kind.Shape():
		case !st.to.Exists():
			p.delete(appTag + st.path)
		case st.live.Exists():
			// This commit names what the old app held, so the new one's history starts after it.
			p.putApp(st.path, app{born: state.head + 2})
		default:
			p.putApp(st.path, app{born: state.head + 1})
		}
	}
	return nil
}

// Find returns the commit that the request with the given ID made. If there is none it returns 0,
// and that request can no longer land.
func (s *Store) Find(ctx context.Context, id uuid.UUID) (Number, error) {
	var n uint64
	var absent bool
	err := s.update(ctx, func(t *tx) error {
		err := t.get(idKey(id), func(r *disk.Decoder) { n = r.Uint() })
		absent = err == nil && n == 0
		// Written even if it is there, since the commit that wrote it may have failed to sync.
		t.put(numberRecord(idKey(id), n))
		return err
	})
	if absent && s.shared == nil && (fault.Is(err, fault.NoSpace) || fault.Is(err, fault.Corrupt)) {
		// No request is still on its way to a local store. So a commit that a full or damaged disk
		// stopped need not hold up its session.
		return 0, nil
	}
	if err != nil {
		return 0, err
	}
	return Number(n), nil
}
