package control

// The staged changes of the caller's session. A path in a request is a workspace path, or an
// ordinary path into the mount. Paths in results are workspace paths.
var (
	// Status says what a commit would land, and what stands in its way.
	Status = Call[None, StatusResult]{Method: get, Route: "/v1/status", Sandbox: true}
	// Diff streams a patch in git's format.
	Diff = Download[DiffRequest]{Method: get, Route: "/v1/diff", Sandbox: true}
	// DiffStat sums up, file by file, what Diff would stream.
	DiffStat = Call[DiffRequest, DiffSummary]{Method: get, Route: "/v1/diff/stat", Sandbox: true}
	// Commit lands staged changes, all or none. A conflict and a parked question are results;
	// a denial is an error. It sends notices of progress and of waiting for approval.
	Commit = Call[CommitRequest, CommitResult]{Method: post, Route: "/v1/commit", Sandbox: true}
	// Discard drops staged changes.
	Discard = Call[DiscardRequest, DiscardResult]{Method: post, Route: "/v1/discard", Sandbox: true}
	// Refresh brings in what others have committed.
	Refresh = Call[None, RefreshResult]{Method: post, Route: "/v1/refresh", Sandbox: true}
	// Resolve settles conflicts.
	Resolve = Call[ResolveRequest, ResolveResult]{Method: post, Route: "/v1/resolve", Sandbox: true}
	// Revert stages the inverse of a commit.
	Revert = Call[RevertRequest, RevertResult]{Method: post, Route: "/v1/revert"}
	// Can succeeds if the session could commit a path now, and fails as the commit would if not.
	Can = Call[PathRequest, CanResult]{Method: get, Route: "/v1/can", Sandbox: true}
)

// Kind is what sort of thing a path is.
type Kind string

// The kinds. The last two exist only within a session.
const (
	KindFile    Kind = "file"
	KindDir     Kind = "dir"
	KindSymlink Kind = "symlink"
	KindFIFO    Kind = "fifo"
	KindSocket  Kind = "socket"
)

// Verb is what happens to a path.
type Verb string

// The verbs.
const (
	Added    Verb = "added"
	Modified Verb = "modified"
	Deleted  Verb = "deleted"
)

// Change is one changed path.
type Change struct {
	Path   Path `json:"path"`
	Change Verb `json:"change"`
	Kind   Kind `json:"kind"` // what it becomes, or what it was if it is deleted
}

// PathRequest names one path.
type PathRequest struct {
	Path Path `json:"path"`
}

// StatusResult is the state of a session.
type StatusResult struct {
	Session   string       `json:"session"` // its name
	SessionID string       `json:"sessionId"`
	Base      uint64       `json:"base"`
	Changes   List[Change] `json:"changes"`
	Conflicts List[Path]   `json:"conflicts"`
	Behind    int          `json:"behind"`            // commits that a refresh would bring in
	Ignored   List[Path]   `json:"ignored"`           // will not land: matched by a .vendofsignore
	Special   List[Path]   `json:"special"`           // will not land: FIFOs and sockets
	Waiting   List[string] `json:"waiting"`           // ids of its commits that wait for approval
	Offline   bool         `json:"offline,omitempty"` // the store is unreachable: behind and conflicts are unknown
}

// DiffRequest chooses two states to compare. Each is a checkpoint's id or, failing that, a
// commit's number; "commit:N" is always a commit. With neither, it is what a commit would land.
type DiffRequest struct {
	Scope
	Paths    []Path `json:"path,omitempty"`
	From     string `json:"from,omitempty"`     // default: what the session has from the store
	To       string `json:"to,omitempty"`       // default: the present
	Relative bool   `json:"relative,omitempty"` // only what is under the working directory, named from there
}

// DiffSummary counts what a patch holds.
type DiffSummary struct {
	Files   List[FileDiff] `json:"files"`
	Added   int            `json:"added"`   // lines
	Removed int            `json:"removed"` // lines
}

// FileDiff counts what a patch holds for one path.
type FileDiff struct {
	Change
	Added   int   `json:"added"`
	Removed int   `json:"removed"`
	Binary  bool  `json:"binary"` // or text too large to compare, so that no lines are counted
	OldSize int64 `json:"oldSize"`
	NewSize int64 `json:"newSize"`
}

// CommitRequest says what to land and how.
type CommitRequest struct {
	Paths           []Path `json:"paths,omitempty"` // default: everything
	Message         string `json:"message,omitempty"`
	Merge           bool   `json:"merge,omitempty"`           // first merge conflicts, if every merge is clean
	Strict          bool   `json:"strict,omitempty"`          // compare-and-swap under /user too
	NoWait          bool   `json:"noWait,omitempty"`          // if approval is needed, park at once
	RequireApproval bool   `json:"requireApproval,omitempty"` // whatever the paths are
}

// Outcome is how a commit or a question ended.
type Outcome string

// The outcomes.
const (
	OK        Outcome = "ok"
	Conflict  Outcome = "conflict"
	Parked    Outcome = "parked"
	Allowed   Outcome = "allowed"
	Denied    Outcome = "denied"
	Withdrawn Outcome = "withdrawn"
)

// CommitResult is the outcome of a commit.
type CommitResult struct {
	Status     Outcome    `json:"status"` // ok, conflict or parked
	Commit     uint64     `json:"commit"` // 0 if nothing landed
	Changed    List[Path] `json:"changed"`
	Overwrote  List[Path] `json:"overwrote"`        // where another session's newer revision lost
	Merged     List[Path] `json:"merged,omitempty"` // conflicts that were merged first
	Paths      List[Path] `json:"paths,omitempty"`  // in conflict, or waiting for approval
	ApprovalID string     `json:"approvalId,omitempty"`
}

// DiscardRequest takes paths or all.
type DiscardRequest struct {
	Paths []Path `json:"paths,omitempty"`
	All   bool   `json:"all,omitempty"`
}

// DiscardResult lists what was dropped.
type DiscardResult struct {
	Changed List[Path] `json:"changed"`
	Undo    string     `json:"undo"` // the checkpoint that brings it back
}

// RefreshResult lists what came in.
type RefreshResult struct {
	Base    uint64       `json:"base"`
	Changes List[Change] `json:"changes"`
}

// Resolution is a way to settle a conflict.
type Resolution string

// The resolutions.
const (
	Mine   Resolution = "mine"
	Theirs Resolution = "theirs"
	Merge  Resolution = "merge"
)

// ResolveRequest says which conflicts to settle, and how.
type ResolveRequest struct {
	How    Resolution `json:"how"`
	Paths  []Path     `json:"paths,omitempty"`  // default: all
	Strict bool       `json:"strict,omitempty"` // count races under /user as conflicts too
}

// ResolveResult says which conflicts remain.
type ResolveResult struct {
	Settled   List[Path] `json:"settled"`
	Unsettled List[Path] `json:"unsettled"` // holding conflict markers, or not mergeable
	Undo      string     `json:"undo"`      // the checkpoint that brings the conflicts back
}

// RevertRequest names a commit.
type RevertRequest struct {
	Commit uint64 `json:"commit"`
}

// RevertResult lists what was staged.
type RevertResult struct {
	Changed List[Path] `json:"changed"`
}

// CanResult names the path that could be committed.
type CanResult struct {
	Path    Path `json:"path"`
	Allowed bool `json:"allowed"`
}
