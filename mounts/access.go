package mounts

import (
	"errors"
	"slices"
	"strings"

	"vendofs/fault"
)

// Level is how much a grant allows on an app. A higher level includes the lower ones.
type Level uint8

// The levels.
const (
	None Level = iota
	Viewer
	Editor
	Owner
)

var levelNames = [...]string{None: "none", Viewer: "viewer", Editor: "editor", Owner: "owner"}

func (l Level) String() string { return levelNames[min(l, Owner)] }

// ParseLevel reads the name of a level that can be granted.
func ParseLevel(s string) (Level, error) {
	if i := slices.Index(levelNames[:], s); i > int(None) {
		return Level(i), nil
	}
	return None, fault.New(fault.Invalid, "bad level %q: use viewer, editor or owner", s)
}

// Principal is who a grant is for: user:ID, team:ID or org:ID. A team is one of the app's org.
type Principal string

// UserPrincipal returns the principal that stands for one user.
func UserPrincipal(user string) Principal { return Principal("user:" + user) }

// ParsePrincipal reads a principal for a grant on an app of org.
func ParsePrincipal(org, s string) (Principal, error) {
	kind, id, _ := strings.Cut(s, ":")
	if kind != "user" && kind != "team" && kind != "org" {
		return "", fault.New(fault.Invalid, "bad principal %q: write user:ID, team:ID or org:ID", s)
	}
	if err := CheckID(kind, id); err != nil {
		return "", err
	}
	if kind == "org" && id != org {
		return "", fault.New(fault.Invalid, "bad principal %q: an app of %s can be granted only to org:%s", s, org, org)
	}
	return Principal(s), nil
}

// Grant gives a principal a level on one app.
type Grant struct {
	Principal Principal
	Level     Level
}

// Granted returns the highest level that the grants of an app of org give to the identity.
func (id Identity) Granted(org string, grants []Grant) Level {
	best := None
	for _, g := range grants {
		kind, who, _ := strings.Cut(string(g.Principal), ":")
		if kind == "user" && who == id.User || kind == "org" && who == org ||
			kind == "team" && slices.Contains(id.Teams, org+"/"+who) {
			best = max(best, g.Level)
		}
	}
	return best
}

// Rights is an identity with the levels that grants gave it at one moment.
type Rights struct {
	Identity
	Apps map[string]Level // by the app's path; admins need no entry
}

// On returns the level held on the app at the given path.
func (r Rights) On(app string) Level {
	switch org := Locate(app).Org; {
	case !r.Member(org):
		return None
	case r.Administers(org):
		return Owner
	}
	return r.Apps[app]
}

// CanView reports whether path may be known to exist.
func (r Rights) CanView(path string) bool {
	place := Locate(path)
	if app, ok := place.App(); ok {
		return r.On(app) >= Viewer
	}
	return r.Mounts(path)
}

// Mounts reports whether path lies outside the orgs that are not asserted.
func (id Identity) Mounts(path string) bool {
	place := Locate(path)
	return place.Zone != Org || id.Member(place.Org)
}

// Shape is as much of an entry's kind as access depends on.
type Shape uint8

// The shapes.
const (
	Nothing Shape = iota
	Directory
	Leaf
)

var errMissing = errors.New("no such file or directory")

// Missing is the one answer for a path that does not exist and for one that is hidden.
func Missing(path string) error {
	return &fault.Error{Kind: fault.NotFound, Path: path, Err: errMissing}
}

// CanChange returns nil if path may go from one shape to another. Otherwise it returns a
// forbidden error to a caller who may view the path, and Missing to anyone else.
func (r Rights) CanChange(path string, was, now Shape) error {
	place := Locate(path)
	app, inApp := place.App()
	var why string
	switch {
	case !r.CanView(path):
		return Missing(path)
	case place.Zone == Host:
		why = "/host is read-only"
	case place.Fixed():
		why = "only paths inside /user and /orgs/<id> can be changed"
	case place.Zone == User:
	case place.Policy() && !r.Administers(place.Org):
		why = "only an admin of the org changes its policy"
	case place.Rel == AppsName && now != Directory:
		why = "the apps directory cannot be removed, renamed or replaced"
	case place.Rel == AppsName && was != Nothing && !r.Administers(place.Org):
		why = "only an admin of the org changes the apps directory"
	case inApp && r.On(app) < Editor:
		why = "changing this app takes the editor level"
	case path == app && was != Nothing && was != now && r.On(app) < Owner:
		why = "removing an app takes the owner level"
	}
	if why != "" {
		return fault.At(fault.Forbidden, path, "%s", why)
	}
	return nil
}
