package control

import "time"

// The history of the caller's session or, if the request names a scope, of a plain directory.
var (
	// Checkpoint records the present state of every tracked path.
	Checkpoint = Call[CheckpointRequest, CheckpointInfo]{Method: post, Route: "/v1/checkpoint", Sandbox: true}
	// Checkpoints lists the checkpoints, oldest first.
	Checkpoints = Call[Scope, CheckpointList]{Method: get, Route: "/v1/checkpoints", Sandbox: true}
	// Restorable says whether a rewind to a checkpoint could succeed.
	Restorable = Call[RestorableRequest, RestorableResult]{Method: get, Route: "/v1/checkpoints/restorable", Sandbox: true}
	// Rewind puts tracked paths back as they were at a checkpoint.
	Rewind = Call[RewindRequest, RewindResult]{Method: post, Route: "/v1/rewind", Sandbox: true}
	// Track records files of a plain directory as they are before an edit.
	Track = Call[TrackRequest, TrackResult]{Method: post, Route: "/v1/history/track"}
	// Annul withdraws tracks whose edits never happened.
	Annul = Call[TrackRequest, TrackResult]{Method: post, Route: "/v1/history/annul"}
	// Reap removes every checkpoint but those given.
	Reap = Call[ReapRequest, ReapResult]{Method: post, Route: "/v1/history/reap"}
	// Adopt copies another history into an empty one.
	Adopt = Call[AdoptRequest, CheckpointList]{Method: post, Route: "/v1/history/adopt"}
	// Export streams a history with its content as one archive.
	Export = Download[Scope]{Method: get, Route: "/v1/history/archive"}
	// Import fills an empty history from an archive.
	Import = Upload[Scope, CheckpointList]{Method: put, Route: "/v1/history/archive"}
)

// Scope names the history of a plain directory. Empty, it stands for the caller's session.
type Scope struct {
	Name string `json:"scope,omitempty"`
	Root Path   `json:"root,omitempty"` // where the directory is now; needed by calls that read or restore files
}

// CheckpointRequest describes a checkpoint to make.
type CheckpointRequest struct {
	Scope
	ID        string `json:"id,omitempty"` // default: a new UUID
	Message   string `json:"message,omitempty"`
	Automatic bool   `json:"automatic,omitempty"` // made by a tool, so that it cannot push out a person's
}

// CheckpointInfo describes a checkpoint.
type CheckpointInfo struct {
	ID      string    `json:"id"`
	Time    time.Time `json:"time"`
	Message string    `json:"message"`
	Class   string    `json:"class"`             // host, automatic or sandbox: each is retained apart
	Changed int       `json:"changed"`           // paths that differ from the checkpoint before
	Existed bool      `json:"existed,omitempty"` // the id was there already, and the call changed nothing
	Warning string    `json:"warning,omitempty"` // why older checkpoints were not trimmed
}

// CheckpointList is a history.
type CheckpointList struct {
	Checkpoints List[CheckpointInfo] `json:"checkpoints"`
	Damage      List[string]         `json:"damage"` // records that cannot be read
}

// RestorableRequest names a checkpoint.
type RestorableRequest struct {
	Scope
	ID string `json:"id"`
}

// RestorableResult is a yes, or a no with its reason.
type RestorableResult struct {
	Restorable bool   `json:"restorable"`
	Why        *Error `json:"why,omitempty"`
}

// RewindRequest says where to go back to.
type RewindRequest struct {
	Scope
	ID     string `json:"id"`
	Paths  []Path `json:"paths,omitempty"` // default: all
	DryRun bool   `json:"dryRun,omitempty"`
}

// RewindResult says what a rewind did, or would do.
type RewindResult struct {
	Changed   List[Path]   `json:"changed"`   // restored or deleted
	Contested List[Path]   `json:"contested"` // someone else's revision came in since the checkpoint
	Undo      string       `json:"undo"`      // the checkpoint that undoes it; empty for a dry run
	Restored  List[Path]   `json:"restored"`
	Deleted   List[Path]   `json:"deleted"`
	Skipped   List[Path]   `json:"skipped"`
	Failed    List[*Error] `json:"failed"`
	Complete  bool         `json:"complete"`          // nothing failed or was skipped
	Stat      *DiffSummary `json:"stat,omitempty"`    // of a dry run
	Warning   string       `json:"warning,omitempty"` // why older checkpoints were not trimmed
}

// TrackRequest names files of a plain directory. A relative path starts at the working directory
// if that is inside the root, and otherwise at the root.
type TrackRequest struct {
	Scope
	Paths []Path `json:"paths"`
}

// TrackResult names the files as the history does.
type TrackResult struct {
	Paths List[Path] `json:"paths"`
}

// ReapRequest lists the checkpoints to keep.
type ReapRequest struct {
	Scope
	Keep []string `json:"keep,omitempty"`
}

// ReapResult counts the checkpoints that were removed.
type ReapResult struct {
	Removed int `json:"removed"`
}

// AdoptRequest names the history to copy: a scope's or a session's.
type AdoptRequest struct {
	Scope
	FromScope   string `json:"fromScope,omitempty"`
	FromSession string `json:"fromSession,omitempty"`
}
