package daemon

import (
	"context"
	"errors"
	"path"

	"vendofs/control"
	"vendofs/mounts"
)

// appPath resolves the PATH of an access call, which needs no session.
func (d *Daemon) appPath(arg control.Path, cwd string) (string, error) {
	whole, err := absolute(string(arg), cwd)
	if err != nil {
		return "", err
	}
	if at, err := d.hostPath(whole, ""); err == nil && at.session != nil {
		whole = at.inside
	}
	return mounts.Clean(path.Clean(whole))
}

func (d *Daemon) appAndPrincipal(arg control.Path, cwd, principal string) (string, mounts.Principal, error) {
	app, err := d.appPath(arg, cwd)
	if err != nil {
		return "", "", err
	}
	who, err := mounts.ParsePrincipal(mounts.Locate(app).Org, principal)
	return app, who, err
}

func grantList(app string, grants []mounts.Grant) control.GrantList {
	list := control.GrantList{Path: control.Path(app)}
	for _, g := range grants {
		list.Grants = append(list.Grants, control.GrantInfo{Principal: string(g.Principal), Level: g.Level.String()})
	}
	return list
}

func (d *Daemon) grant(ctx context.Context, c control.Caller, r control.GrantRequest) (control.GrantList, error) {
	app, who, err := d.appAndPrincipal(r.Path, c.Cwd, r.Principal)
	if err != nil {
		return control.GrantList{}, err
	}
	level, err := mounts.ParseLevel(r.Level)
	if err != nil {
		return control.GrantList{}, err
	}
	grants, err := d.stores.Rows.Grant(ctx, loginName(), app, mounts.Grant{Principal: who, Level: level})
	if err == nil {
		d.log.Info("granted", "app", app, "principal", who, "level", level)
	}
	return grantList(app, grants), err
}

func (d *Daemon) revoke(ctx context.Context, c control.Caller, r control.RevokeRequest) (control.GrantList, error) {
	app, who, err := d.appAndPrincipal(r.Path, c.Cwd, r.Principal)
	if err != nil {
		return control.GrantList{}, err
	}
	grants, err := d.stores.Rows.Revoke(ctx, app, who)
	if err == nil {
		d.log.Info("revoked", "app", app, "principal", who)
	}
	return grantList(app, grants), err
}

func (d *Daemon) grants(ctx context.Context, c control.Caller, r control.PathRequest) (control.GrantList, error) {
	app, err := d.appPath(r.Path, c.Cwd)
	if err != nil {
		return control.GrantList{}, err
	}
	grants, err := d.stores.Rows.Grants(ctx, app)
	return grantList(app, grants), err
}

// expel is in force for every session, closed ones too, once the store has it. The rest makes
// the open sessions say so.
func (d *Daemon) expel(ctx context.Context, _ control.Caller, r control.ExpelRequest) (result control.ExpelResult, err error) {
	if err := errors.Join(mounts.CheckID("org", r.Org), mounts.CheckID("user", r.User)); err != nil {
		return result, err
	}
	if err := d.stores.Rows.Expel(ctx, r.Org, r.User); err != nil {
		return result, err
	}
	d.log.Info("expelled", "org", r.Org, "user", r.User)
	for _, s := range d.sessions.all() {
		if rec := s.record(); rec.closed() || rec.Identity.User != r.User || !rec.Identity.Member(r.Org) {
			continue
		}
		result.Sessions = append(result.Sessions, s.name())
		s.warn("cannot note an expulsion", s.inspect(ctx, func() error {
			err := s.work.Expel(ctx, r.Org)
			s.mu.Lock()
			defer s.mu.Unlock()
			s.note(func(rec *record) { rec.Identity = s.work.Caller().Identity })
			return err
		}))
	}
	return result, nil
}
