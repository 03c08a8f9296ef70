package mounts

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"vendofs/fault"
)

// Identity is who a session acts as. The host asserts it; nothing here authenticates.
type Identity struct {
	User  string   `json:"user"`
	Orgs  []string `json:"orgs,omitempty"`
	Teams []string `json:"teams,omitempty"` // each is ORG/ID
	Admin []string `json:"admin,omitempty"` // orgs that the user administers
}

// CheckID refuses an id of a user, org, team or session that could not stand as a file name or
// be printed safely. what names the kind of id in the error.
func CheckID(what, id string) error {
	var why string
	switch {
	case id == "":
		why = "it is empty"
	case id == "." || id == "..":
		why = "it is a name that paths reserve"
	case len(id) > MaxName:
		return fault.New(fault.Invalid, "bad %s id: it is longer than %d bytes", what, MaxName)
	case strings.Contains(id, "/"):
		why = "it holds a slash"
	case !utf8.ValidString(id) || strings.ContainsFunc(id, unicode.IsControl):
		why = "it holds a control character or is not UTF-8"
	default:
		return nil
	}
	return fault.New(fault.Invalid, "bad %s id %q: %s", what, id, why)
}

// Normalize checks every id, adds the orgs that teams and admin rights imply, and sorts the lists.
func (id Identity) Normalize() (Identity, error) {
	if err := CheckID("user", id.User); err != nil {
		return Identity{}, err
	}
	orgs := slices.Concat(id.Orgs, id.Admin)
	for _, team := range id.Teams {
		org, name, ok := strings.Cut(team, "/")
		if !ok {
			return Identity{}, fault.New(fault.Invalid, "bad team %q: write it as ORG/ID", team)
		}
		if err := CheckID("team", name); err != nil {
			return Identity{}, err
		}
		orgs = append(orgs, org)
	}
	for _, org := range orgs {
		if err := CheckID("org", org); err != nil {
			return Identity{}, err
		}
	}
	return Identity{User: id.User, Orgs: sortedSet(orgs), Teams: sortedSet(id.Teams), Admin: sortedSet(id.Admin)}, nil
}

func sortedSet(list []string) []string { return slices.Compact(slices.Sorted(slices.Values(list))) }

// Member reports whether org is asserted.
func (id Identity) Member(org string) bool { return slices.Contains(id.Orgs, org) }

// Administers reports whether the user is an admin of org.
func (id Identity) Administers(org string) bool { return slices.Contains(id.Admin, org) }

// Without returns the identity with org, its teams and its admin right taken away.
func (id Identity) Without(org string) Identity {
	drop := func(list []string) []string {
		return slices.DeleteFunc(slices.Clone(list), func(s string) bool { return Within(s, org) })
	}
	return Identity{User: id.User, Orgs: drop(id.Orgs), Teams: drop(id.Teams), Admin: drop(id.Admin)}
}
