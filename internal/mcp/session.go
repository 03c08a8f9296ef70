package mcp

import (
	"cmp"
	"context"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"vendofs/control"
	"vendofs/fault"
)

type pathArgs struct {
	Path control.Path `json:"path" jsonschema:"a workspace path, such as /user/notes.txt"`
}

func (a pathArgs) request() control.PathRequest { return control.PathRequest{Path: a.Path} }

type diffArgs struct {
	Paths  []control.Path `json:"paths,omitempty" jsonschema:"only these files or directories"`
	From   string         `json:"from,omitempty" jsonschema:"a checkpoint id or commit number; default: the session's base"`
	To     string         `json:"to,omitempty" jsonschema:"a checkpoint id or commit number; default: the present"`
	Stat   bool           `json:"stat,omitempty" jsonschema:"count the changed lines of each file instead"`
	Offset uint32         `json:"offset,omitempty" jsonschema:"the byte of a long patch to go on from"`
}

type commitArgs struct {
	Message string         `json:"message,omitempty" jsonschema:"what the change does, and why"`
	Paths   []control.Path `json:"paths,omitempty" jsonschema:"only these files or directories; default: everything"`
	Merge   bool           `json:"merge,omitempty" jsonschema:"merge conflicts first, and land only if every merge is clean"`
	Strict  bool           `json:"strict,omitempty" jsonschema:"treat a race under /user as a conflict too"`
	Wait    bool           `json:"wait,omitempty" jsonschema:"if approval is needed, wait some minutes for it before parking"`
}

type discardArgs struct {
	Paths []control.Path `json:"paths,omitempty" jsonschema:"the files or directories whose changes to drop"`
	All   bool           `json:"all,omitempty" jsonschema:"drop every staged change"`
}

type resolveArgs struct {
	How    control.Resolution `json:"how" jsonschema:"mine, theirs or merge"`
	Paths  []control.Path     `json:"paths,omitempty" jsonschema:"default: every conflict"`
	Strict bool               `json:"strict,omitempty" jsonschema:"settle races under /user too"`
}

type logArgs struct {
	Path  control.Path `json:"path,omitempty" jsonschema:"a file or directory; default: everything"`
	Limit uint16       `json:"limit,omitempty" jsonschema:"how many of the newest to list; default: 20"`
}

type showArgs struct {
	pathArgs
	Rev    uint64 `json:"rev,omitempty" jsonschema:"a revision number from log; default: the newest"`
	Offset int64  `json:"offset,omitempty" jsonschema:"the byte of a long file to go on from"`
}

type checkpointArgs struct {
	ID      string `json:"id,omitempty" jsonschema:"letters, digits, dots, dashes and underscores; default: a new UUID"`
	Message string `json:"message,omitempty" jsonschema:"what this state is"`
}

type rewindArgs struct {
	ID     string         `json:"id" jsonschema:"the checkpoint to go back to"`
	Paths  []control.Path `json:"paths,omitempty" jsonschema:"only these files or directories; default: everything"`
	DryRun bool           `json:"dryRun,omitempty" jsonschema:"report what would change, and change nothing"`
}

type askArgs struct {
	Tool   string `json:"tool" jsonschema:"a short name for what is about to be done"`
	Detail string `json:"detail,omitempty" jsonschema:"what the person needs in order to decide"`
}

func same[T any](v T) T { return v }

func (s server) addSessionTools() {
	addCall(s, "status", reads,
		"List what a commit would land, the paths that would conflict, how many commits the session is behind, and its commits that wait for approval.",
		control.Status, same)
	addTool(s, "diff", reads,
		"Show the staged changes as a git patch, or what lies between two checkpoints or commits.", diff)
	// Clients give up on a call sooner than the approval window ends, so waiting is not the default.
	addCall(s, "commit", changes,
		"Land staged changes, all or none. The status is ok, conflict (nothing landed: use resolve), or parked (it lands when a person approves it; do not retry).",
		control.Commit, func(a commitArgs) control.CommitRequest {
			return control.CommitRequest{Message: a.Message, Paths: a.Paths, Merge: a.Merge, Strict: a.Strict, NoWait: !a.Wait}
		})
	addCall(s, "discard", changes,
		"Drop staged changes: give either paths or all. Rewinding to the returned undo id brings them back.",
		control.Discard, func(a discardArgs) control.DiscardRequest { return control.DiscardRequest(a) })
	addCall(s, "refresh", adds,
		"Bring in what others have committed, and list it. Staged changes are kept.",
		control.Refresh, same)
	addCall(s, "resolve", changes,
		"Settle conflicts. A merge that overlaps leaves conflict markers and is listed as unsettled: edit the file, then resolve it with mine.",
		control.Resolve, func(a resolveArgs) control.ResolveRequest { return control.ResolveRequest(a) })
	addCall(s, "log", reads,
		"List commits, newest first, and with a path also its revisions.",
		control.Log, func(a logArgs) control.LogRequest {
			return control.LogRequest{Path: a.Path, Limit: cmp.Or(int(a.Limit), 20)}
		})
	addTool(s, "show", reads,
		"Read the committed bytes of a file, whatever is staged.", show)
	addCall(s, "can", reads,
		"Check whether the session has the access to commit a path. It fails as the commit would if not.",
		control.Can, pathArgs.request)
	addCall(s, "checkpoint", adds,
		"Record the present state of the files, to rewind to later.",
		control.Checkpoint, func(a checkpointArgs) control.CheckpointRequest {
			return control.CheckpointRequest{ID: a.ID, Message: a.Message}
		})
	addCall(s, "checkpoints", reads,
		"List the checkpoints, oldest first.",
		control.Checkpoints, func(control.None) control.Scope { return control.Scope{} })
	addCall(s, "rewind", changes,
		"Put files back as they were at a checkpoint. Commits stay. Rewinding to the returned undo id undoes it.",
		control.Rewind, func(a rewindArgs) control.RewindRequest {
			return control.RewindRequest{ID: a.ID, Paths: a.Paths, DryRun: a.DryRun}
		})
	addCall(s, "ask", adds,
		"Ask a person for permission, and wait. Go ahead only if the status is allowed: parked means that nobody answered.",
		control.Ask, func(a askArgs) control.AskRequest { return control.AskRequest{Tool: a.Tool, Detail: a.Detail} })
}

func diff(ctx context.Context, c *control.Client, a diffArgs) (*sdk.CallToolResult, error) {
	request := control.DiffRequest{Paths: a.Paths, From: a.From, To: a.To}
	if a.Stat {
		return object(control.DiffStat.Call(ctx, c, request))
	}
	p, err := readPage(ctx, c, control.Diff, request, int64(a.Offset), int64(a.Offset))
	// A patch is there to be read, so one line in another encoding must not turn it into base64.
	return p.with(cmp.Or(strings.ToValidUTF8(string(p.data), "\ufffd"), "No changes.")), err
}

func show(ctx context.Context, c *control.Client, a showArgs) (*sdk.CallToolResult, error) {
	if a.Offset < 0 {
		return nil, negativeOffset()
	}
	p, err := readPage(ctx, c, control.Show, control.ShowRequest{Path: a.Path, Rev: a.Rev}, a.Offset, a.Offset)
	return p.content(), err
}

func negativeOffset() error { return fault.New(fault.Invalid, "offset cannot be negative") }
