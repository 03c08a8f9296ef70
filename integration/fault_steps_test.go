package integration

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"os"
	"strings"

	"vendofs/control"
	"vendofs/fault"
)

// drillSteps makes steps. Each may be tried again after it has failed.
type drillSteps struct{}

func (drillSteps) mount() drillStep {
	return drillStep{name: "mount", do: func(s *drillSession) error {
		return s.w.Run("mount", s.name, "-s", s.name, "--user", s.name).Err()
	}}
}

func (drillSteps) create(name string) drillStep {
	return drillStep{
		name: "create " + name,
		do: func(s *drillSession) error {
			return s.withFile(name, os.O_CREATE|os.O_TRUNC|os.O_WRONLY, func(*os.File) error { return nil })
		},
		effect: func(m *drillState) { m.files[name] = "" },
	}
}

// write is one request to the daemon if it starts at a page and is no longer than 128 KiB.
func (drillSteps) write(name string, at int, data string) drillStep {
	return drillStep{
		name: fmt.Sprintf("write %d bytes at %d of %s", len(data), at, name),
		do: func(s *drillSession) error {
			return s.withFile(name, os.O_WRONLY, func(f *os.File) error {
				_, err := f.WriteAt([]byte(data), int64(at))
				return err
			})
		},
		effect: func(m *drillState) {
			old := m.files[name] + strings.Repeat("\x00", max(0, at+len(data)-len(m.files[name])))
			m.files[name] = old[:at] + data + old[at+len(data):]
		},
	}
}

func (drillSteps) rename(from, to string) drillStep {
	return drillStep{
		name: "rename " + from + " to " + to,
		do:   func(s *drillSession) error { return os.Rename(s.path(from), s.path(to)) },
		effect: func(m *drillState) {
			m.files[to] = m.files[from]
			delete(m.files, from)
		},
	}
}

func (drillSteps) remove(name string) drillStep {
	return drillStep{
		name:   "remove " + name,
		do:     func(s *drillSession) error { return os.Remove(s.path(name)) },
		effect: func(m *drillState) { delete(m.files, name) },
	}
}

func (drillSteps) fsync() drillStep {
	return drillStep{name: "fsync", syncs: true, do: func(s *drillSession) error { return s.withFile("", os.O_RDONLY, (*os.File).Sync) }}
}

func (drillSteps) seal() drillStep {
	return drillStep{name: "seal", do: drillDo(control.Status, control.None{})}
}

func (drillSteps) gc() drillStep {
	return drillStep{name: "gc", do: drillDo(control.GC, control.None{})}
}

func (drillSteps) commit() drillStep {
	return drillStep{
		name: "commit",
		do: func(s *drillSession) error {
			result, err := drillCall(s, control.Commit, control.CommitRequest{Strict: true})
			if err == nil && result.Status != control.OK {
				err = fmt.Errorf("the commit ended as %+v", result)
			}
			return err
		},
		effect: func(m *drillState) { m.committed = maps.Clone(m.files) },
	}
}

func (drillSteps) discard() drillStep {
	return drillStep{
		name: "discard", syncs: true, do: drillDo(control.Discard, control.DiscardRequest{All: true}),
		effect: func(m *drillState) { m.files = maps.Clone(m.committed) },
	}
}

func (drillSteps) checkpoint(message string) drillStep {
	return drillStep{
		name: "checkpoint " + message, do: drillDo(control.Checkpoint, control.CheckpointRequest{Message: message}),
		effect: func(m *drillState) { m.checkpoints[message] = maps.Clone(m.files) },
	}
}

func (drillSteps) rewind(message string) drillStep {
	return drillStep{
		name: "rewind to " + message, syncs: true,
		do: func(s *drillSession) error {
			id, err := s.checkpointID(message)
			if err != nil {
				return err
			}
			return drillDo(control.Rewind, control.RewindRequest{ID: id})(s)
		},
		effect: func(m *drillState) { m.files = maps.Clone(m.checkpoints[message]) },
	}
}

func (drillSteps) reapAll() drillStep {
	return drillStep{name: "reap", do: drillDo(control.Reap, control.ReapRequest{}), effect: func(m *drillState) { clear(m.checkpoints) }}
}

func (drillSteps) fork(name string) drillStep {
	return drillStep{
		name: "fork " + name,
		do: func(s *drillSession) error {
			return drillAgain(drillDo(control.Fork, control.ForkRequest{Name: name})(s), fault.Exists)
		},
		effect: func(m *drillState) { m.noteCopy(name, maps.Clone(m.files), m.checkpoints) },
	}
}

// drillAgain forgives the refusal of a step whose first try took effect, though its answer was lost.
func drillAgain(err error, refusal fault.Kind) error {
	if fault.Is(err, refusal) {
		return nil
	}
	return err
}

func (drillSteps) open(name string) drillStep {
	return drillStep{
		name: "open " + name, do: func(s *drillSession) error { return s.open(name) },
		effect: func(m *drillState) { m.copies[name] = drillFiles{} },
	}
}

func (drillSteps) export() drillStep {
	return drillStep{name: "export", do: func(s *drillSession) error {
		var archive bytes.Buffer
		err := control.Export.Copy(s.w.Context(), s.in(s.name), control.Scope{}, &archive)
		s.archive = archive.Bytes()
		return err
	}}
}

// importInto fills an empty session's history from the archive, which has the given checkpoints.
func (drillSteps) importInto(name string, checkpoints map[string]drillFiles) drillStep {
	return drillStep{
		name: "import",
		do: func(s *drillSession) error {
			_, err := control.Import.Send(s.w.Context(), s.in(name), control.Scope{}, bytes.NewReader(s.archive))
			return drillAgain(err, fault.Conflict)
		},
		effect: func(m *drillState) { m.noteCopy(name, drillFiles{}, checkpoints) },
	}
}

func (d drillSteps) compact() drillStep {
	return drillStep{name: "gc --compact", do: func(s *drillSession) error {
		if err := s.w.Run("daemon", "stop").Err(); err != nil {
			return err
		}
		if err := s.w.Run("gc", "--compact").Err(); err != nil {
			return err
		}
		return d.mount().do(s)
	}}
}

const drillTool = "drill"

var errDrillUnrecorded = errors.New("the ledger did not take the line")

func (drillSteps) record(id string) drillStep {
	return drillStep{
		name: "record " + id,
		do: func(s *drillSession) error {
			line, err := drillCall(s, control.RecordAsk, control.AskRecord{ApprovalID: id, TaskID: id, ToolName: drillTool, ExpiresAtMs: 1})
			if err == nil && !line.Written {
				return errDrillUnrecorded
			}
			return drillAgain(err, fault.Exists)
		},
		effect: func(m *drillState) { m.asks[id] = true },
	}
}

func (drillSteps) park() drillStep {
	return drillStep{
		name: "park", do: drillDo(control.Commit, control.CommitRequest{RequireApproval: true, NoWait: true}),
		effect: func(m *drillState) { m.parked++ },
	}
}

// approve lands the parked question. The files have not changed since it was asked.
func (drillSteps) approve() drillStep {
	return drillStep{
		name: "approve",
		do: func(s *drillSession) error {
			open, err := drillCall(s, control.Approvals, control.ApprovalsRequest{})
			for _, q := range open.Pending {
				err = errors.Join(err, drillDo(control.Approve, control.AnswerRequest{ID: q.ApprovalID})(s))
			}
			return err
		},
		effect: func(m *drillState) { m.parked, m.committed = 0, maps.Clone(m.files) },
	}
}
