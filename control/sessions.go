package control

import "time"

// Sessions and their mounts. These calls name their session in the request, not in the client.
var (
	// Open opens a session, or resumes the open one of that name. It needs no mount.
	Open = Call[OpenRequest, Session]{Method: post, Route: "/v1/sessions/open"}
	// Sessions lists the open sessions, or the closed ones.
	Sessions = Call[SessionsRequest, SessionList]{Method: get, Route: "/v1/sessions"}
	// Close unmounts a session and frees its name. It can be reopened for seven days.
	Close = Call[CloseRequest, Session]{Method: post, Route: "/v1/sessions/close"}
	// Reopen brings a closed session back, without its ttl.
	Reopen = Call[ReopenRequest, Session]{Method: post, Route: "/v1/sessions/reopen"}
	// Mount opens or resumes a session, and returns once it is usable at a directory.
	Mount = Call[MountRequest, Session]{Method: post, Route: "/v1/mount"}
	// Unmount takes a session off its directory. Staged work stays.
	Unmount = Call[UnmountRequest, Session]{Method: post, Route: "/v1/unmount"}
	// Fork makes an independent copy of the caller's session.
	Fork = Call[ForkRequest, Session]{Method: post, Route: "/v1/fork"}
	// OpenSandbox opens or resumes a session, and gives it a socket that serves that session alone.
	// The feed has one event. The socket, and a mount made for it, last as long as the feed is open.
	OpenSandbox = Feed[SandboxRequest, Sandbox]{Method: post, Route: "/v1/sandboxes/open"}
	// CloseSandbox does what leaving the feed does, and waits until it is done.
	CloseSandbox = Call[CloseSandboxRequest, Session]{Method: post, Route: "/v1/sandboxes/close"}
)

// Identity is what the host asserts about a session. A new session's user defaults to the login
// name. A resumed session keeps its identity, unless user, orgs, teams or admin is given: then
// those and host are replaced, and only the user may not differ. It keeps its approve globs
// unless that list is given.
type Identity struct {
	User    string       `json:"user,omitempty"`
	Orgs    List[string] `json:"orgs,omitzero"`
	Teams   List[string] `json:"teams,omitzero"`   // each is ORG/ID, and implies the org
	Admin   List[string] `json:"admin,omitzero"`   // orgs that the user administers; implies them
	Host    Path         `json:"host,omitempty"`   // a directory of the host, shown read-only at /host
	Approve List[string] `json:"approve,omitzero"` // globs of workspace paths whose commit needs approval
}

// Session describes a session.
type Session struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	Identity
	Mount    Path      `json:"mount"` // empty unless it is mounted
	Base     uint64    `json:"base"`
	ReadOnly bool      `json:"readOnly"` // it shows an old commit, and ends with its mount
	Staged   int       `json:"staged"`   // paths with staged changes
	Bytes    int64     `json:"bytes"`    // held by those changes and by scratch
	Created  time.Time `json:"created"`
	Idle     Duration  `json:"idle"`
	TTL      Duration  `json:"ttl,omitempty"`
	Closed   time.Time `json:"closed,omitzero"`
	Resumed  bool      `json:"resumed,omitempty"`  // the call found the session and did not make it
	Damage   string    `json:"damage,omitempty"`   // why it cannot be loaded or mounted
	Salvaged []Path    `json:"salvaged,omitempty"` // copies that the call kept of damaged files
}

// OpenRequest names a session and says who it acts as.
type OpenRequest struct {
	Name string `json:"name,omitempty"` // a name, or the id of an open session; if empty, one is made up
	Identity
	TTL     Duration `json:"ttl,omitempty"`     // close it after this long unmounted and idle
	Salvage bool     `json:"salvage,omitempty"` // open a damaged session with what precedes the damage
}

// SessionsRequest chooses which sessions to list.
type SessionsRequest struct {
	Closed bool `json:"closed,omitempty"`
}

// SessionList holds sessions, oldest first.
type SessionList struct {
	Sessions List[Session] `json:"sessions"`
}

// CloseRequest names the session to close.
type CloseRequest struct {
	Name    string `json:"name"`              // a name or id
	Discard bool   `json:"discard,omitempty"` // close it although work is staged, and withdraw its questions
}

// ReopenRequest names a closed session.
type ReopenRequest struct {
	ID   string `json:"id"`
	Name string `json:"name,omitempty"` // a new name, for when the old one has been taken
}

// MountRequest asks for a mount. With no name, it resumes the session last mounted there.
type MountRequest struct {
	Dir Path `json:"dir"` // created if need be
	OpenRequest
	At *uint64 `json:"at,omitempty"` // show this commit, read-only, in a session of its own
}

// UnmountRequest names a mount point.
type UnmountRequest struct {
	Dir   Path `json:"dir"`
	Force bool `json:"force,omitempty"` // detach it even if programs are using it
}

// ForkRequest describes the copy.
type ForkRequest struct {
	Name  string `json:"name"`
	From  string `json:"from,omitempty"` // rewind the copy to this checkpoint
	Mount Path   `json:"mount,omitempty"`
}

// SandboxRequest asks for a session to run a command in. If it has no name, the session is
// closed at the end unless work is left staged.
type SandboxRequest struct {
	OpenRequest
	AllowCommit bool `json:"allowCommit,omitempty"` // commits need approval only where globs or policy say so
	NoMount     bool `json:"noMount,omitempty"`     // only the socket is wanted
}

// Sandbox is what a confined command needs.
type Sandbox struct {
	ID         string     `json:"id"`
	Session    Session    `json:"session"`
	Socket     Path       `json:"socket"`
	Checkpoint string     `json:"checkpoint"` // made just now, before anything has run
	Hide       List[Path] `json:"hide"`       // the data directory and every mount point
}

// CloseSandboxRequest names a sandbox.
type CloseSandboxRequest struct {
	ID string `json:"id"`
}
