package control

import "time"

// The files of the caller's session, for hosts with no FUSE. Symlinks are not followed. A
// mounted session shows the effect of a call when the call returns.
var (
	// Stat describes a path.
	Stat = Call[PathRequest, FileInfo]{Method: get, Route: "/v1/files/stat", Sandbox: true}
	// ReadDir lists a directory, sorted by name.
	ReadDir = Call[PathRequest, Listing]{Method: get, Route: "/v1/files/list", Sandbox: true}
	// ReadFile streams a file's bytes.
	ReadFile = Download[ReadRequest]{Method: get, Route: "/v1/files/content", Sandbox: true}
	// WriteFile replaces a file or appends to it, all or nothing, and makes its parents.
	WriteFile = Upload[WriteRequest, FileInfo]{Method: put, Route: "/v1/files/content", Sandbox: true}
	// Mkdir makes a directory and its parents.
	Mkdir = Call[PathRequest, None]{Method: post, Route: "/v1/files/mkdir", Sandbox: true}
	// Remove removes a path.
	Remove = Call[RemoveRequest, None]{Method: post, Route: "/v1/files/remove", Sandbox: true}
	// Copy copies a file or a tree.
	Copy = Call[TransferRequest, None]{Method: post, Route: "/v1/files/copy", Sandbox: true}
	// Move renames a file or a tree.
	Move = Call[TransferRequest, None]{Method: post, Route: "/v1/files/move", Sandbox: true}
)

// FileInfo describes a path.
type FileInfo struct {
	Name   Path      `json:"name"`
	Kind   Kind      `json:"kind"`
	Mode   uint16    `json:"mode"` // permission bits
	Size   int64     `json:"size"`
	Mtime  time.Time `json:"mtime"`
	Target Path      `json:"target,omitempty"` // of a symlink
}

// Listing is what a directory holds.
type Listing struct {
	Entries List[FileInfo] `json:"entries"`
}

// ReadRequest names a file, or a part of it.
type ReadRequest struct {
	Path   Path  `json:"path"`
	Offset int64 `json:"offset,omitempty"`
	Length int64 `json:"length,omitempty"` // default: to the end
}

// WriteRequest says where the body goes.
type WriteRequest struct {
	Path   Path   `json:"path"`
	Append bool   `json:"append,omitempty"`
	Mode   uint16 `json:"mode,omitempty"` // permission bits, in decimal; default: as they are, or 420 (0644)
}

// RemoveRequest names what to remove.
type RemoveRequest struct {
	Path      Path `json:"path"`
	Recursive bool `json:"recursive,omitempty"`
}

// TransferRequest names both ends of a copy or a move.
type TransferRequest struct {
	From Path `json:"from"`
	To   Path `json:"to"`
}
