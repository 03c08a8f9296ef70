package rowstore

import (
	"context"
	"slices"
	"strings"

	"vendofs/fault"
	"vendofs/internal/disk"
	"vendofs/mounts"
)

// app is what the store keeps about an app besides its rows.
type app struct {
	born   Number // earlier commits under its path belong to a namesake that was removed
	grants []mounts.Grant
}

func (a *app) decode(r *disk.Decoder) {
	a.born = Number(r.Uint())
	for range r.Count() {
		a.grants = append(a.grants, mounts.Grant{Principal: mounts.Principal(r.Text()), Level: mounts.Level(r.Uint())})
	}
}

func (t *tx) app(path string) (a app, err error) {
	err = t.get(appTag+path, a.decode)
	return a, err
}

func (t *tx) putApp(path string, a app) {
	t.put(record(appTag+path, func(w *disk.Encoder) {
		w.Uint(uint64(a.born))
		w.Uint(uint64(len(a.grants)))
		for _, g := range a.grants {
			w.Text(string(g.Principal))
			w.Uint(uint64(g.Level))
		}
	}))
}

// sight is what a caller may see now. A nil sight is the operator's, and sees everything.
type sight struct {
	mounts.Rights
	born map[string]Number // of the apps that were read
}

// mapped reports whether a lies in one of the identity's mounts.
func mapped(id mounts.Identity, a address) bool {
	if user, ok := a.user(); ok {
		return user == id.User
	}
	return id.Member(mounts.Locate(string(a)).Org)
}

func canView(r mounts.Rights, a address) bool {
	_, personal := a.user()
	return mapped(r.Identity, a) && (personal || r.CanView(string(a)))
}

// sees reports whether the caller may know what commit n did in a scope. Only an admin sees the
// past of an app that was removed.
func (v *sight) sees(scope address, n Number) bool {
	return v == nil || canView(v.Rights, scope) &&
		(n >= v.born[string(scope)] || v.Administers(mounts.Locate(string(scope)).Org))
}

// accessKeys returns the records on which a caller's access to some apps depends.
func accessKeys(c Caller, apps []string) []string {
	keys := []string{stateTag}
	for _, org := range c.Orgs {
		keys = append(keys, expelledKey(org, c.User))
	}
	for _, path := range apps {
		keys = append(keys, appTag+path)
	}
	return keys
}

// appsOf returns the apps that sorted paths lie in.
func appsOf(paths ...string) []string {
	var apps []string
	for _, path := range paths {
		if len(apps) > 0 && mounts.Within(path, apps[len(apps)-1]) {
			continue
		}
		if app, ok := mounts.Locate(path).App(); ok {
			apps = append(apps, app)
		}
	}
	return sortedSet(apps)
}

// sightOf returns the caller's live rights, leaving out every app but those given.
func (t *tx) sightOf(c Caller, apps []string) (*sight, error) {
	if err := t.fetch(accessKeys(c, apps)...); err != nil {
		return nil, err
	}
	v := &sight{Rights: mounts.Rights{Identity: c.Identity, Apps: map[string]mounts.Level{}}, born: map[string]Number{}}
	for _, org := range c.Orgs {
		var expelled Epoch
		if err := t.get(expelledKey(org, c.User), func(r *disk.Decoder) { expelled = Epoch(r.Uint()) }); err != nil {
			return nil, err
		}
		if expelled > c.Asserted {
			v.Identity = v.Without(org)
		}
	}
	for _, path := range apps {
		org := mounts.Locate(path).Org
		if !v.Member(org) {
			continue
		}
		a, err := t.app(path)
		if err != nil {
			return nil, err
		}
		v.born[path] = a.born
		if level := v.Granted(org, a.grants); level > mounts.None {
			v.Apps[path] = level
		}
	}
	return v, nil
}

// sight returns all of the caller's live rights.
func (t *tx) sight(c *Caller) (*sight, error) {
	if c == nil {
		return nil, t.fetch(stateTag)
	}
	if err := t.fetch(accessKeys(*c, nil)...); err != nil {
		return nil, err
	}
	found, err := t.Scan(each(c.Orgs, func(org string) Range { return prefixed(appTag + mounts.OrgRoot(org) + "/") }), Order{})
	if err != nil {
		return nil, err
	}
	var apps []string
	for _, rec := range slices.Concat(found...) {
		t.fetched[rec.Key] = rec.Value
		apps = append(apps, rec.Key[len(appTag):])
	}
	return t.sightOf(*c, apps)
}

// Assert checks an identity and dates it. An expulsion made after this holds for the Caller, and
// an earlier one does not.
func (s *Store) Assert(ctx context.Context, id mounts.Identity) (Caller, error) {
	id, err := id.Normalize()
	if err != nil {
		return Caller{}, err
	}
	st, err := s.state(ctx)
	return Caller{Identity: id, Asserted: st.epoch}, err
}

// Expel takes an org away from every Caller that has been asserted for user so far.
func (s *Store) Expel(ctx context.Context, org, user string) error {
	if _, err := (mounts.Identity{User: user, Orgs: []string{org}}).Normalize(); err != nil {
		return err
	}
	return s.update(ctx, func(t *tx) error {
		st, err := t.state()
		st.epoch++
		t.putState(st)
		t.put(numberRecord(expelledKey(org, user), uint64(st.epoch)))
		return err
	})
}

// Can returns nil if the live grants let the caller take path from one shape to another.
func (s *Store) Can(ctx context.Context, c Caller, path string, was, now mounts.Shape) error {
	return s.view(ctx, func(t *tx) error {
		v, err := t.sightOf(c, appsOf(path))
		if err != nil {
			return err
		}
		return v.CanChange(path, was, now)
	})
}

// checkApp returns the org of the app at path.
func checkApp(path string) (string, error) {
	place := mounts.Locate(path)
	if app, ok := place.App(); !ok || app != path || checkPath(path) != nil {
		return "", fault.At(fault.Invalid, path, "grants are on apps, whose paths are /orgs/ORG/apps/ID")
	}
	return place.Org, mounts.CheckID("org", place.Org)
}

// Grants returns the grants on the app at path, sorted by principal.
func (s *Store) Grants(ctx context.Context, path string) (grants []mounts.Grant, err error) {
	if _, err := checkApp(path); err != nil {
		return nil, err
	}
	err = s.view(ctx, func(t *tx) error {
		a, err := t.existingApp(path)
		grants = a.grants
		return err
	})
	return grants, err
}

func (t *tx) existingApp(path string) (app, error) {
	live, err := t.live([]address{address(path)})
	if err != nil {
		return app{}, err
	}
	if !live[0].Exists() {
		return app{}, mounts.Missing(path)
	}
	return t.app(path)
}

func findGrant(grants []mounts.Grant, who mounts.Principal) (int, bool) {
	return slices.BinarySearchFunc(grants, who, func(g mounts.Grant, who mounts.Principal) int {
		return strings.Compare(string(g.Principal), string(who))
	})
}

// Grant sets a principal's level on the app at path, and returns all of the app's grants. An app
// that does not exist is created, by a commit in the name of author.
func (s *Store) Grant(ctx context.Context, author, path string, g mounts.Grant) (grants []mounts.Grant, err error) {
	org, err := checkApp(path)
	if err != nil {
		return nil, err
	}
	if _, err := mounts.ParsePrincipal(org, string(g.Principal)); err != nil {
		return nil, err
	}
	if _, err := mounts.ParseLevel(g.Level.String()); err != nil {
		return nil, err
	}
	defer s.announce()
	err = s.update(ctx, func(t *tx) error {
		a, err := t.existingApp(path)
		if fault.Is(err, fault.NotFound) {
			a.born, err = s.createApp(t, author, path)
		}
		if err != nil {
			return err
		}
		if i, found := findGrant(a.grants, g.Principal); found {
			a.grants[i] = g
		} else {
			a.grants = slices.Insert(a.grants, i, g)
		}
		t.putApp(path, a)
		grants = a.grants
		return nil
	})
	return grants, err
}

func (s *Store) createApp(t *tx, author, path string) (Number, error) {
	now := s.now()
	dir := Entry{Kind: Dir, Mode: newDirMode, Mtime: now.UnixNano(), Ctime: now.UnixNano()}
	p, err := t.plan("", ChangeSet{{Path: mounts.Parent(path), To: dir}, {Path: path, To: dir}}, true)
	if err != nil {
		return 0, err
	}
	_, name := mounts.Split(path)
	return p.write(&Commit{Author: author, Time: now, Message: "Create the app " + name})
}

// Revoke takes a principal's grant on the app at path away, and returns the grants that are left.
func (s *Store) Revoke(ctx context.Context, path string, who mounts.Principal) (grants []mounts.Grant, err error) {
	org, err := checkApp(path)
	if err != nil {
		return nil, err
	}
	if _, err := mounts.ParsePrincipal(org, string(who)); err != nil {
		return nil, err
	}
	err = s.update(ctx, func(t *tx) error {
		a, err := t.existingApp(path)
		if err != nil {
			return err
		}
		i, found := findGrant(a.grants, who)
		if !found {
			return fault.At(fault.NotFound, path, "%s has no grant on this app", who)
		}
		a.grants = slices.Delete(a.grants, i, i+1)
		t.putApp(path, a)
		grants = a.grants
		return nil
	})
	return grants, err
}
