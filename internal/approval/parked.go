package approval

import (
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"vendofs/fault"
	"vendofs/internal/disk"
	"vendofs/rowstore"
)

// A question's files are named by its id and one of these. Each holds a record and its checksum.
const (
	parkedSuffix  = ".parked"
	parkingSuffix = ".parking" // the same, before the ledger has said that it is parked
	attemptSuffix = ".attempt"
)

func (d *Desk) path(id, suffix string) string { return filepath.Join(d.Dir, id+suffix) }

func (d *Desk) finishParking(id string) error {
	if err := os.Rename(d.path(id, parkingSuffix), d.path(id, parkedSuffix)); err != nil {
		return err
	}
	return disk.SyncDir(d.Dir)
}

// remove durably deletes a question. The attempt goes last: without it, one that landed would look open.
func (d *Desk) remove(id string) error {
	for _, suffix := range []string{parkingSuffix, parkedSuffix} {
		if err := os.Remove(d.path(id, suffix)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := disk.SyncDir(d.Dir); err != nil {
		return err
	}
	_ = os.Remove(d.path(id, attemptSuffix)) // the next start clears one that has no question
	return nil
}

// load reads the parked questions, and clears what a crash left half done.
func (d *Desk) load() error {
	if err := disk.MakeDir(d.Dir); err != nil {
		return err
	}
	files, err := os.ReadDir(d.Dir)
	if err != nil {
		return err
	}
	var litter []string
	for _, f := range files {
		suffix := filepath.Ext(f.Name())
		id := strings.TrimSuffix(f.Name(), suffix)
		parked, answered := d.Ledger.Parked(id)
		switch {
		case suffix == parkedSuffix && !answered, suffix == parkingSuffix && parked && !answered:
			if suffix == parkingSuffix {
				if err := d.finishParking(id); err != nil {
					return err
				}
			}
			if e, err := d.read(id); err != nil {
				d.damaged[id] = err
				d.Log.Error("a parked question is damaged", "approval", id, "error", err)
			} else {
				d.open[id] = e
			}
		case suffix == parkedSuffix, suffix == parkingSuffix:
			if err := d.remove(id); err != nil {
				return err
			}
		case suffix == attemptSuffix, suffix == disk.TempSuffix:
			litter = append(litter, f.Name())
		}
	}
	for _, name := range litter {
		if id := strings.TrimSuffix(name, attemptSuffix); d.open[id] == nil && d.damaged[id] == nil {
			_ = os.Remove(filepath.Join(d.Dir, name)) // harmless if it stays
		}
	}
	return nil
}

func (d *Desk) read(id string) (*entry, error) {
	e := &entry{Question: Question{ID: id, Parked: true}, done: make(chan struct{})}
	err := readRecord(d.path(id, parkedSuffix), e.decode)
	if err == nil {
		err = readRecord(d.path(id, attemptSuffix), func(in *disk.Decoder) {
			e.attempt = &attempt{by: in.Text()}
			copy(e.attempt.commit[:], in.Raw(len(e.attempt.commit)))
		})
		if errors.Is(err, fs.ErrNotExist) {
			err = nil
		}
	}
	if err != nil {
		return nil, fault.New(fault.Corrupt, "the parked question %s is damaged (%w); drop it with `vendofs deny %[1]s` and ask again", id, err)
	}
	return e, nil
}

func (d *Desk) dropDamaged(id string) error {
	if err := d.remove(id); err != nil {
		return err
	}
	delete(d.damaged, id)
	return nil
}

func (q *Question) texts() []*string {
	return []*string{&q.Session, &q.SessionName, &q.User, &q.Tool, &q.Detail, &q.Message, &q.TaskID, &q.ToolCallID}
}

func writeQuestion(path string, q *Question) error { return writeRecord(path, q.encode()) }

func (q *Question) encode() disk.Encoder {
	var out disk.Encoder
	out.Text(q.ID)
	for _, s := range q.texts() {
		out.Text(*s)
	}
	out.Int(q.Asked.UnixNano())
	out.Int(q.Expires.UnixNano())
	if out.Bool(q.IsCommit()); q.IsCommit() {
		q.Changes.Encode(&out)
	} else {
		out.Uint(uint64(len(q.Paths)))
		for _, p := range q.Paths {
			out.Text(p)
		}
	}
	return out
}

func (q *Question) decode(in *disk.Decoder) {
	if in.Text() != q.ID {
		in.Fail()
	}
	for _, s := range q.texts() {
		*s = in.Text()
	}
	q.Asked, q.Expires = time.Unix(0, in.Int()), time.Unix(0, in.Int())
	if in.Bool() {
		if q.Changes = rowstore.DecodeChangeSet(in); !q.IsCommit() {
			in.Fail()
		}
		q.Digest, q.Paths = q.Changes.Digest(), q.Changes.Paths()
		return
	}
	for range in.Count() {
		q.Paths = append(q.Paths, in.Text())
	}
}

func writeAttempt(path string, at attempt) error {
	var out disk.Encoder
	out.Text(at.by)
	out.Raw(at.commit[:])
	return writeRecord(path, out)
}

func writeRecord(path string, record []byte) error {
	return disk.WriteFile(path, binary.LittleEndian.AppendUint32(record, disk.Checksum(record)))
}

func readRecord(path string, decode func(*disk.Decoder)) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	end := len(data) - 4
	if end < 0 || disk.Checksum(data[:end]) != binary.LittleEndian.Uint32(data[end:]) {
		return errors.New(path + " fails its checksum")
	}
	in := disk.Decode(data[:end])
	decode(in)
	return in.Err()
}
