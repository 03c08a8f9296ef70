package daemon

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"vendofs/control"
	"vendofs/fault"
	"vendofs/internal/disk"
	"vendofs/mounts"
)

// What a session's directory holds.
const (
	recordFile = "session.json" // its mtime is when the session was last used
	stagingDir = "staging"
	historyDir = "history"
)

// maxPlaces is how many of its past mount points a session remembers.
const maxPlaces = 16

// record is what the daemon keeps about a session, beside its work and its history.
type record struct {
	Name     string           `json:"name"`
	Created  time.Time        `json:"created"`
	Closed   time.Time        `json:"closed,omitzero"`
	ReadOnly bool             `json:"readOnly,omitempty"`
	Host     control.Path     `json:"host,omitempty"`
	Approve  []string         `json:"approve,omitempty"`
	TTL      control.Duration `json:"ttl,omitempty"`
	Mount    control.Path     `json:"mount,omitempty"` // where the next daemon mounts it again
	Places   []place          `json:"places,omitempty"`

	// Copies of what staging knows, so that a closed session is listed without being loaded.
	Identity mounts.Identity `json:"identity"`
	Summary  summary         `json:"summary,omitzero"`
}

// place is a directory where a session was mounted.
type place struct {
	Dir  control.Path `json:"dir"`
	When time.Time    `json:"when"`
}

// summary is what a listing shows of a session's work.
type summary struct {
	Base   uint64 `json:"base"`
	Staged int    `json:"staged"`
	Bytes  int64  `json:"bytes"`
}

func (r record) closed() bool { return !r.Closed.IsZero() }

func (r *record) mountedAt(dir string) {
	r.Mount = control.Path(dir)
	if r.ReadOnly {
		return // it ends with its mount, so there is nothing to resume
	}
	others := slices.DeleteFunc(slices.Clone(r.Places), func(p place) bool { return p.Dir == r.Mount })
	r.Places = append(others[max(0, len(others)-maxPlaces+1):], place{r.Mount, time.Now()})
}

// encode gives a line of JSON, and a line with its checksum.
func (r record) encode() []byte {
	line, _ := json.Marshal(r) // it has no field that can fail
	return fmt.Appendf(line, "\n%08x\n", disk.Checksum(line))
}

// write leaves the mark of an unfinished session in place if it fails.
func (r record) write(dir string) error {
	return disk.ReplaceOrLeave(filepath.Join(dir, recordFile), func(w io.Writer) error {
		_, err := w.Write(r.encode())
		return err
	})
}

// readRecord returns the record of the session in dir, and when that session was last used.
func readRecord(dir string) (r record, used time.Time, err error) {
	path := filepath.Join(dir, recordFile)
	info, err := os.Stat(path)
	if err != nil {
		return r, used, err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return r, used, err
	}
	line, sum, _ := bytes.Cut(data, []byte("\n"))
	if string(sum) != fmt.Sprintf("%08x\n", disk.Checksum(line)) || json.Unmarshal(line, &r) != nil {
		return record{}, used, fault.At(fault.Corrupt, path, "it fails its checksum")
	}
	return r, info.ModTime(), nil
}

// beginSessionDir makes a directory that is unfinished until its record is written, which renames
// the mark away. A directory with neither has lost its record, and must not be taken for litter.
func beginSessionDir(dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, recordFile+disk.TempSuffix), nil, 0o600)
}

// unfinished reports whether a crash cut short the making of the session in dir.
func unfinished(dir string) bool {
	if _, err := os.Lstat(filepath.Join(dir, recordFile)); !errors.Is(err, fs.ErrNotExist) {
		return false
	}
	entries, err := os.ReadDir(dir)
	marked := slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == recordFile+disk.TempSuffix })
	return err == nil && (marked || len(entries) == 0)
}
