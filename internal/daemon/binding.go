package daemon

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/uuid"

	"vendofs/fault"
	"vendofs/internal/disk"
)

// binding says which store a data directory's sessions belong to. It holds no part of a URL. A
// directory that has never met a database has none, which reads as the zero binding.
type binding struct {
	Store  uuid.UUID  `json:"store,omitzero"`  // zero for the embedded one
	Daemon uuid.UUID  `json:"daemon,omitzero"` // how other daemons know this one
	Copy   *storeCopy `json:"copy,omitempty"`  // the last that was made of the embedded store
}

// storeCopy is a database to which a data directory may move, until its embedded store changes.
type storeCopy struct {
	Store       uuid.UUID `json:"store"`
	Fingerprint string    `json:"fingerprint"`
}

func readBinding(dir string) (b binding, err error) {
	path := filepath.Join(dir, storeFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return b, nil
	} else if err != nil {
		return b, err
	}
	if err := json.Unmarshal(data, &b); err != nil {
		return b, fault.At(fault.Corrupt, path, "it no longer says which store the sessions belong to: restore it from a backup")
	}
	return b, nil
}

func (b binding) write(dir string) error {
	line, _ := json.Marshal(b) // it has no field that can fail
	return disk.WriteFile(filepath.Join(dir, storeFile), append(line, '\n'))
}

// backUpBinding leaves out the daemon's id: under one id, the original and its restored backup
// would each overwrite what the other needs.
func (h home) backUpBinding(dir string) error {
	b, err := readBinding(h.dir)
	if err != nil || b == (binding{}) {
		return err
	}
	b.Daemon = uuid.Nil
	return b.write(dir)
}
