package integration

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"vendofs/control"
)

// A drill is a list of steps, each of which happens wholly or not at all, beside a model of what
// they leave. The tests of kills, failing disks and power cuts all judge by that model.

// drillFiles is the files under /user, by their path from there.
type drillFiles map[string]string

func (files drillFiles) String() string {
	var all []string
	for _, name := range slices.Sorted(maps.Keys(files)) {
		all = append(all, fmt.Sprintf("%s:%d:%.3x", name, len(files[name]), sha256.Sum256([]byte(files[name]))))
	}
	return "{" + strings.Join(all, " ") + "}"
}

// drillState is what a session and the store hold.
type drillState struct {
	files       drillFiles // as the session shows them
	committed   drillFiles
	checkpoints map[string]drillFiles // by message
	copies      map[string]drillFiles // the files and checkpoints of other sessions
	asks        map[string]bool       // in the ledger
	parked      int
}

func newDrillState() drillState {
	return drillState{drillFiles{}, drillFiles{}, map[string]drillFiles{}, map[string]drillFiles{}, map[string]bool{}, 0}
}

// promised describes all that is durable as soon as it is acknowledged.
func (s drillState) promised() string {
	return fmt.Sprintf("committed %v, checkpoints %v, copies %v, asks %v, parked %d", s.committed, s.checkpoints, s.copies, s.asks, s.parked)
}

func (s drillState) after(step drillStep) drillState {
	s.files, s.checkpoints, s.copies, s.asks = maps.Clone(s.files), maps.Clone(s.checkpoints), maps.Clone(s.copies), maps.Clone(s.asks)
	if step.effect != nil {
		step.effect(&s)
	}
	return s
}

type drillStep struct {
	name   string
	do     func(*drillSession) error
	effect func(*drillState)
	syncs  bool // it makes the session's files durable
}

// drillOracle knows which states a crash may leave.
type drillOracle struct {
	acknowledged drillState
	unsynced     []drillFiles // earlier files, which a power cut may bring back
	underWay     *drillStep
}

func (o *drillOracle) acknowledge() {
	if o.unsynced = append(slices.Clip(o.unsynced), o.acknowledged.files); o.underWay.syncs {
		o.unsynced = nil
	}
	o.acknowledged, o.underWay = o.acknowledged.after(*o.underWay), nil
}

func (o drillOracle) judge(got drillState) error {
	states := []drillState{o.acknowledged}
	if o.underWay != nil {
		states = append(states, o.acknowledged.after(*o.underWay))
	}
	want := ""
	for _, s := range states {
		files := append([]drillFiles{s.files}, o.unsynced...)
		if s.promised() == got.promised() && slices.ContainsFunc(files, func(f drillFiles) bool { return maps.Equal(f, got.files) }) {
			return nil
		}
		want += fmt.Sprintf("\nwant %s, files among %v", s.promised(), files)
	}
	return fmt.Errorf("the state is not one of those allowed:\ngot  %s, files %v%s", got.promised(), got.files, want)
}

// drillSession acts as one user in one mounted session, both of the same name. Its calls never
// start a daemon.
type drillSession struct {
	w       *Workspace
	name    string
	archive []byte
}

func (s *drillSession) in(session string) *control.Client {
	return control.NewClient(control.SocketIn(s.w.Home), nil).In(session, "")
}

func (s *drillSession) path(name string) string { return s.w.Path(s.name, "user", name) }

func drillCall[Request, Result any](s *drillSession, call control.Call[Request, Result], request Request) (Result, error) {
	return call.Call(s.w.Context(), s.in(s.name), request)
}

// drillDo is the action of a step that is one call.
func drillDo[Request, Result any](call control.Call[Request, Result], request Request) func(*drillSession) error {
	return func(s *drillSession) error {
		_, err := drillCall(s, call, request)
		return err
	}
}

func (s *drillSession) open(name string) error {
	return drillDo(control.Open, control.OpenRequest{Name: name, Identity: control.Identity{User: s.name}})(s)
}

func (s *drillSession) withFile(name string, flags int, use func(*os.File) error) error {
	f, err := os.OpenFile(s.path(name), flags, 0o644)
	if err != nil {
		return err
	}
	return errors.Join(use(f), f.Close())
}

func (s *drillSession) checkpointID(message string) (string, error) {
	list, err := drillCall(s, control.Checkpoints, control.Scope{})
	for _, c := range list.Checkpoints {
		if c.Message == message {
			return c.ID, nil
		}
	}
	return "", errors.Join(err, fmt.Errorf("there is no checkpoint %q", message))
}

// drillBytes returns bytes that depend on the seed alone, and that neither repeat nor compress.
func drillBytes(seed string, size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8(sha256.Sum256([]byte(seed))).Read(data) // it cannot fail
	return string(data)
}

func (s *drillSession) mounted() (drillFiles, error) {
	files, root := drillFiles{}, s.path("")
	return files, filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		data, err := os.ReadFile(name)
		files[strings.TrimPrefix(name, root+"/")] = string(data)
		return err
	})
}

// drillRead reads the files at the top of /user through the socket.
func drillRead(ctx context.Context, c *control.Client) (drillFiles, error) {
	files := drillFiles{}
	list, err := control.ReadDir.Call(ctx, c, control.PathRequest{Path: "/user"})
	for _, e := range list.Entries {
		if e.Kind == control.KindFile {
			var data bytes.Buffer
			err = errors.Join(err, control.ReadFile.Copy(ctx, c, control.ReadRequest{Path: "/user/" + e.Name}, &data))
			files[string(e.Name)] = data.String()
		}
	}
	return files, err
}

// drillCheckpoints rewinds to each of a session's own checkpoints, and undoes that at once: a kill
// can leave one checkpoint more than is kept, and their undos would push out the first.
func drillCheckpoints(ctx context.Context, c *control.Client, present drillFiles) (map[string]drillFiles, error) {
	list, err := control.Checkpoints.Call(ctx, c, control.Scope{})
	if err != nil || len(list.Damage) > 0 {
		return nil, fmt.Errorf("the checkpoints: %v, damage: %v", err, list.Damage) //nolint:errorlint // it may be nil
	}
	rewind := func(id string) (files drillFiles, undo string, err error) {
		done, err := control.Rewind.Call(ctx, c, control.RewindRequest{ID: id})
		if err == nil {
			files, err = drillRead(ctx, c)
		}
		return files, done.Undo, err
	}
	found := map[string]drillFiles{}
	for _, checkpoint := range list.Checkpoints {
		if checkpoint.Class != "host" {
			continue
		}
		files, undo, err := rewind(checkpoint.ID)
		if err != nil {
			return nil, err
		}
		found[checkpoint.Message] = files
		if back, _, err := rewind(undo); err != nil || !maps.Equal(back, present) {
			return nil, errors.Join(err, fmt.Errorf("undoing a rewind gave %v, not %v", back, present))
		}
	}
	return found, nil
}

// observe reads the whole state, and fails unless the session agrees with the store.
func (s *drillSession) observe() (got drillState, err error) {
	got = newDrillState()
	if got.files, err = s.mounted(); err != nil {
		return got, err
	}
	for _, part := range []func(*drillState) error{s.observeStore, s.observeApprovals, s.observeCopies} {
		if err := part(&got); err != nil {
			return got, err
		}
	}
	got.checkpoints, err = drillCheckpoints(s.w.Context(), s.in(s.name), got.files)
	return got, err
}

func (s *drillSession) observeStore(got *drillState) (err error) {
	const reader = "reader"
	if err := s.open(reader); err != nil {
		return err
	}
	if got.committed, err = drillRead(s.w.Context(), s.in(reader)); err != nil {
		return err
	}
	if err := drillDo(control.Close, control.CloseRequest{Name: reader})(s); err != nil {
		return err
	}
	status, err := drillCall(s, control.Status, control.None{})
	if err != nil {
		return err
	}
	staged, differ := map[string]bool{}, map[string]bool{}
	for _, change := range status.Changes {
		staged[path.Base(string(change.Path))] = true
	}
	for _, side := range []drillFiles{got.files, got.committed} {
		for name := range side {
			mine, here := got.files[name]
			if theirs, there := got.committed[name]; here != there || mine != theirs {
				differ[name] = true
			}
		}
	}
	if !maps.Equal(staged, differ) || status.Behind != 0 || len(status.Conflicts) > 0 {
		return fmt.Errorf("the session has %v and the store %v, but the status is %+v", got.files, got.committed, status)
	}
	return nil
}

func (s *drillSession) observeApprovals(got *drillState) error {
	open, err := drillCall(s, control.Approvals, control.ApprovalsRequest{})
	if err != nil {
		return err
	}
	got.parked = len(open.Pending)
	var ledger strings.Builder
	if err := control.AuditLog.Copy(s.w.Context(), s.in(""), control.None{}, &ledger); err != nil {
		return err
	}
	for line := range strings.Lines(ledger.String()) {
		var ask control.AskRecord
		if json.Unmarshal([]byte(line), &ask) == nil && ask.ToolName == drillTool {
			got.asks[ask.ApprovalID] = true
		}
	}
	verdict, err := drillCall(s, control.AuditVerify, control.VerifyRequest{})
	if err == nil && !verdict.OK {
		err = fmt.Errorf("the ledger does not verify: %+v\n%q", verdict, ledger.String())
	}
	return err
}

func (s *drillSession) observeCopies(got *drillState) error {
	list, err := drillCall(s, control.Sessions, control.SessionsRequest{})
	for _, other := range list.Sessions {
		if other.Damage != "" {
			return errors.New(other.Damage)
		}
		if other.User != s.name || other.Name == s.name {
			continue
		}
		files, err := drillRead(s.w.Context(), s.in(other.Name))
		if err != nil {
			return err
		}
		checkpoints, err := drillCheckpoints(s.w.Context(), s.in(other.Name), files)
		if err != nil {
			return err
		}
		got.noteCopy(other.Name, files, checkpoints)
	}
	return err
}

func (s *drillState) noteCopy(session string, files drillFiles, checkpoints map[string]drillFiles) {
	s.copies[session] = files
	for message, files := range checkpoints {
		s.copies[session+"@"+message] = files
	}
}

func (s *drillSession) check() error {
	result, err := drillCall(s, control.Check, control.None{})
	if err == nil && !result.OK {
		err = fmt.Errorf("check: %+v", result.Problems)
	}
	return err
}
