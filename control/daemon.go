package control

import "time"

// Looking after the daemon and its store. Go's profiler is served too, under /debug/pprof/.
var (
	// DaemonStatus describes the daemon.
	DaemonStatus = Call[None, DaemonInfo]{Method: get, Route: "/v1/daemon", AnyVersion: true}
	// Stop unmounts every session, keeps all staged work, and returns once the data directory is
	// free. If a mount is busy it fails, and the daemon goes on.
	Stop = Call[StopRequest, StopResult]{Method: post, Route: "/v1/daemon/stop", AnyVersion: true}
	// Metrics streams counters in Prometheus's text format.
	Metrics = Download[None]{Method: get, Route: "/metrics", MediaType: "text/plain; version=0.0.4"}
	// Check verifies rows, trees, content, history and journals. Damage is a result, not an error.
	Check = Call[None, CheckResult]{Method: post, Route: "/v1/check"}
	// GC applies retention, and deletes the content that nothing needs.
	GC = Call[None, GCResult]{Method: post, Route: "/v1/gc"}
	// Backup writes a consistent data directory, which mounts nothing by itself.
	Backup = Call[BackupRequest, BackupResult]{Method: post, Route: "/v1/backup"}
	// Daemons lists the daemons that share the store.
	Daemons = Call[None, PeerList]{Method: get, Route: "/v1/store/daemons"}
	// Forget lets retention remove what a daemon that has gone for good still holds.
	Forget = Call[ForgetRequest, PeerList]{Method: post, Route: "/v1/store/forget"}
	// CopyStore copies the embedded store, with its history, into an empty Postgres database.
	CopyStore = Call[CopyStoreRequest, CopyStoreResult]{Method: post, Route: "/v1/store/copy"}
)

// DaemonInfo describes a running daemon.
type DaemonInfo struct {
	PID       int           `json:"pid"`
	Version   string        `json:"version"`
	Home      Path          `json:"home"`
	Log       Path          `json:"log"`
	Started   time.Time     `json:"started"`
	Store     string        `json:"store"`        // embedded or postgres
	Head      uint64        `json:"head"`         // the newest commit
	Content   int64         `json:"contentBytes"` // on this disk
	Free      int64         `json:"freeBytes"`    // left on this disk
	Sessions  int           `json:"sessions"`     // open
	Closed    int           `json:"closedSessions"`
	Mounts    List[Mounted] `json:"mounts"`
	Questions int           `json:"questions"` // waiting or parked
	Ledger    LedgerInfo    `json:"ledger"`
	LastGC    time.Time     `json:"lastGc,omitzero"`
	Settings  List[Setting] `json:"settings"`
	Problems  List[string]  `json:"problems"` // whatever needs a person's attention
}

// Mounted is one mount.
type Mounted struct {
	Dir     Path   `json:"dir"`
	Session string `json:"session"`
}

// LedgerInfo counts what the start found in the audit ledger, and the appends that failed since.
type LedgerInfo struct {
	Pending        int `json:"pending"`
	Decided        int `json:"decided"`
	Inconsistent   int `json:"inconsistent"`
	CorruptLines   int `json:"corruptLines"`
	AppendFailures int `json:"appendFailures"`
}

// Setting is one setting in force. A store's URL is never shown.
type Setting struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// StopRequest says how to stop.
type StopRequest struct {
	Force bool `json:"force,omitempty"` // detach busy mounts too
}

// StopResult names the daemon that stopped.
type StopResult struct {
	PID int `json:"pid"`
}

// CheckResult lists the damage.
type CheckResult struct {
	OK       bool          `json:"ok"`
	Problems List[Problem] `json:"problems"`
}

// Problem is one damaged thing.
type Problem struct {
	Where   string `json:"where"` // "store", "session NAME", "scope NAME" or "approvals"
	Path    Path   `json:"path"`
	Message string `json:"message"`
}

// GCResult counts what was removed.
type GCResult struct {
	Sessions  int   `json:"sessions"` // closed more than seven days ago
	Revisions int   `json:"revisions"`
	Pieces    int   `json:"pieces"` // of content
	Bytes     int64 `json:"bytes"`
}

// BackupRequest names a directory that is empty or does not exist.
type BackupRequest struct {
	Dir Path `json:"dir"`
}

// BackupResult describes a backup.
type BackupResult struct {
	Dir      Path   `json:"dir"`
	Sessions int    `json:"sessions"`
	Note     string `json:"note,omitempty"` // what it does not hold
}

// PeerList holds the daemons that share a store.
type PeerList struct {
	Daemons List[Peer] `json:"daemons"`
}

// Peer is a daemon that has recorded what its sessions need.
type Peer struct {
	ID    string    `json:"id"`
	Name  string    `json:"name"` // its machine and data directory
	Seen  time.Time `json:"seen"`
	Floor uint64    `json:"floor"` // the oldest commit that it holds
	Self  bool      `json:"self"`
}

// ForgetRequest names a daemon.
type ForgetRequest struct {
	ID string `json:"id"`
}

// CopyStoreRequest names an empty database.
type CopyStoreRequest struct {
	URL string `json:"url"`
}

// CopyStoreResult says how far the copy goes.
type CopyStoreResult struct {
	Head uint64 `json:"head"`
}
