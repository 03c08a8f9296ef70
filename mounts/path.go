// Package mounts says what a workspace path means: whose it is, how it commits, whether it is
// scratch or read-only, and who may see or change it. It is pure functions and does no I/O.
//
// A workspace path is absolute and clean, such as /user/a.txt or /orgs/acme/apps/web.
package mounts

import (
	"path"
	"strings"

	"vendofs/fault"
)

// Limits on names and paths, in bytes.
const (
	MaxName = 255
	MaxPath = 4096
)

// The fixed points of the namespace.
const (
	UserRoot = "/user"
	OrgsRoot = "/orgs"
	HostRoot = "/host"

	ScratchName = "scratch"
	AppsName    = "apps"
	PolicyName  = "policy.json"
)

// Zone is a part of the namespace with its own rules.
type Zone uint8

// The zones.
const (
	Frame Zone = iota // the root, /orgs, and any name in the root that is not a mount
	User              // /user and below: last write wins
	Org               // /orgs/<id> and below: compare-and-swap
	Host              // /host and below: read-only, never rows
)

// Place is a workspace path taken apart.
type Place struct {
	Zone Zone
	Org  string // the owner, in the Org zone
	Rel  string // the path below the mount; empty for the mount itself
}

// Locate takes a workspace path apart.
func Locate(p string) Place {
	top, rest, _ := strings.Cut(strings.TrimPrefix(p, "/"), "/")
	switch {
	case top == UserRoot[1:]:
		return Place{Zone: User, Rel: rest}
	case top == HostRoot[1:]:
		return Place{Zone: Host, Rel: rest}
	case top == OrgsRoot[1:] && rest != "":
		org, rel, _ := strings.Cut(rest, "/")
		return Place{Zone: Org, Org: org, Rel: rel}
	}
	return Place{Zone: Frame}
}

// OrgRoot returns the path of an org's mount.
func OrgRoot(org string) string { return OrgsRoot + "/" + org }

// Writable reports whether the place is in a mount that takes writes.
func (p Place) Writable() bool { return p.Zone == User || p.Zone == Org }

// Scratch reports whether the place is a mount's scratch directory or lies inside it.
func (p Place) Scratch() bool { return p.Writable() && Within(p.Rel, ScratchName) }

// Fixed reports whether the place is part of the frame, a mount or a mount's scratch directory.
// Nobody creates, removes or renames those.
func (p Place) Fixed() bool {
	return p.Rel == "" || p.Writable() && p.Rel == ScratchName
}

// Stored reports whether the place can become a row.
func (p Place) Stored() bool { return p.Writable() && p.Rel != "" && !p.Scratch() }

// Policy reports whether the place is an org's policy file, or lies under that name.
func (p Place) Policy() bool { return p.Zone == Org && Within(p.Rel, PolicyName) }

// App returns the path of the app that the place is, or lies inside.
func (p Place) App() (string, bool) {
	rest, ok := strings.CutPrefix(p.Rel, AppsName+"/")
	if p.Zone != Org || !ok {
		return "", false
	}
	id, _, _ := strings.Cut(rest, "/")
	return OrgRoot(p.Org) + "/" + AppsName + "/" + id, true
}

// Within reports whether p is dir or lies below it.
func Within(p, dir string) bool {
	rest, ok := strings.CutPrefix(p, dir)
	return ok && (rest == "" || rest[0] == '/' || dir == "/")
}

// WithinAny reports whether p is one of dirs or lies below one.
func WithinAny(p string, dirs []string) bool {
	for _, dir := range dirs {
		if Within(p, dir) {
			return true
		}
	}
	return false
}

// Split returns the parent and the name of a workspace path other than the root.
func Split(p string) (dir, name string) {
	i := strings.LastIndexByte(p, '/')
	return p[:max(i, 1)], p[i+1:]
}

// Parent returns the directory that holds a workspace path. The root is its own parent.
func Parent(p string) string {
	dir, _ := Split(p)
	return dir
}

// Join returns the path of name in dir.
func Join(dir, name string) string {
	if dir == "/" {
		return dir + name
	}
	return dir + "/" + name
}

// Clean checks a path from outside and resolves ".", ".." and repeated slashes.
func Clean(p string) (string, error) {
	p, err := cleanNames(p)
	if len(p) > MaxPath {
		return "", fault.At(fault.TooLarge, p, "a path of %d bytes is over the limit of %d", len(p), MaxPath)
	}
	return p, err
}

// IsClean reports whether a session could hold p. That may be over MaxPath, since renaming a
// directory does not look below it.
func IsClean(p string) bool {
	clean, err := cleanNames(p)
	return err == nil && clean == p
}

func cleanNames(p string) (string, error) {
	if !strings.HasPrefix(p, "/") {
		return "", fault.New(fault.Invalid, "%q is not a workspace path: it must start with /user, /orgs or /host", p)
	}
	if strings.IndexByte(p, 0) >= 0 {
		return "", fault.New(fault.Invalid, "%q holds a NUL byte, which no path can", p)
	}
	p = path.Clean(p)
	for name := range strings.SplitSeq(p, "/") {
		if len(name) > MaxName {
			return "", fault.At(fault.TooLarge, p, "a name of %d bytes is over the limit of %d", len(name), MaxName)
		}
	}
	return p, nil
}
