package control

import "time"

// What has been committed, as far as the caller's session may see it, and who may see it. The
// access calls are the host's own, and need no session.
var (
	// Log lists commits, newest first, and with a path also that path's revisions.
	Log = Call[LogRequest, LogResult]{Method: get, Route: "/v1/log", Sandbox: true}
	// Show streams the committed bytes of a file, or the target of a symlink.
	Show = Download[ShowRequest]{Method: get, Route: "/v1/show", Sandbox: true}
	// Watch streams commits, questions and their outcomes. With no session, it streams everyone's.
	Watch = Feed[WatchRequest, Event]{Method: get, Route: "/v1/watch"}
	// Grant gives a principal a level on an app, and creates the app if need be.
	Grant = Call[GrantRequest, GrantList]{Method: post, Route: "/v1/access/grant"}
	// Revoke takes a principal's grant on an app away.
	Revoke = Call[RevokeRequest, GrantList]{Method: post, Route: "/v1/access/revoke"}
	// Grants lists the grants on an app.
	Grants = Call[PathRequest, GrantList]{Method: get, Route: "/v1/access"}
	// Expel takes an org away from every session that a user has now.
	Expel = Call[ExpelRequest, ExpelResult]{Method: post, Route: "/v1/access/expel"}
)

// LogRequest narrows a log.
type LogRequest struct {
	Path  Path `json:"path,omitempty"`  // a file, or a directory with all below it
	Limit int  `json:"limit,omitempty"` // default: no limit
}

// LogResult is a log.
type LogResult struct {
	Path      Path             `json:"path,omitempty"`
	Revisions List[Revision]   `json:"revisions"`
	Commits   List[CommitInfo] `json:"commits"`
}

// Revision is one revision of a path.
type Revision struct {
	Revision uint64    `json:"revision"`
	Commit   uint64    `json:"commit"`
	Author   string    `json:"author"`
	Time     time.Time `json:"time"`
	Message  string    `json:"message"`
	Deleted  bool      `json:"deleted"`
	Kind     Kind      `json:"kind,omitempty"`
	Size     int64     `json:"size"`
}

// CommitInfo describes a commit.
type CommitInfo struct {
	Commit  uint64     `json:"commit"`
	Author  string     `json:"author"`
	Time    time.Time  `json:"time"`
	Message string     `json:"message"`
	Paths   List[Path] `json:"paths"`
}

// ShowRequest names a revision.
type ShowRequest struct {
	Path Path   `json:"path"`
	Rev  uint64 `json:"rev,omitempty"` // default: the newest
}

// WatchRequest says where to start.
type WatchRequest struct {
	Since string `json:"since,omitempty"` // an event's cursor, or a commit's number; default: now
}

// EventType says what an event is about.
type EventType string

// The types of event.
const (
	EventCommit   EventType = "commit"
	EventQuestion EventType = "question"
	EventOutcome  EventType = "outcome"
)

// Event is one line of a watch. Resuming from its cursor misses no commit. Questions and
// outcomes are streamed as they happen, and are not replayed.
type Event struct {
	Type   EventType `json:"type"`
	Cursor string    `json:"cursor"`
	*CommitInfo
	Question *Question `json:"question,omitempty"`
	Outcome  Outcome   `json:"outcome,omitempty"` // allowed, denied, parked or withdrawn
	By       string    `json:"by,omitempty"`
	Reason   string    `json:"reason,omitempty"`
}

// GrantRequest is one grant on an app, /orgs/ORG/apps/ID.
type GrantRequest struct {
	Path      Path   `json:"path"`
	Principal string `json:"principal"` // user:ID, team:ID or org:ID
	Level     string `json:"level"`     // viewer, editor or owner
}

// RevokeRequest names a grant.
type RevokeRequest struct {
	Path      Path   `json:"path"`
	Principal string `json:"principal"`
}

// GrantList holds all the grants on an app.
type GrantList struct {
	Path   Path            `json:"path"`
	Grants List[GrantInfo] `json:"grants"`
}

// GrantInfo is one grant.
type GrantInfo struct {
	Principal string `json:"principal"`
	Level     string `json:"level"`
}

// ExpelRequest names a member.
type ExpelRequest struct {
	Org  string `json:"org"`
	User string `json:"user"`
}

// ExpelResult names this daemon's sessions that lost the org.
type ExpelResult struct {
	Sessions List[string] `json:"sessions"`
}
