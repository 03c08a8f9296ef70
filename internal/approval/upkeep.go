package approval

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"

	"vendofs/content"
	"vendofs/fault"
	"vendofs/internal/disk"
)

// LiveContent lists the content on both sides of every open question's change set. It fails if a
// damaged question leaves the list incomplete. A sweep calls it after listing the sessions and before
// listing the rows, which is the way that content moves.
func (d *Desk) LiveContent(keep func(content.Ref)) error {
	d.mu.Lock()
	questions, err := d.list(), errors.Join(slices.Collect(maps.Values(d.damaged))...)
	d.mu.Unlock()
	for _, q := range questions {
		for _, ch := range q.Changes {
			keep(ch.From.Content)
			keep(ch.To.Content)
		}
	}
	return err
}

// Check reads each parked question from disk, and verifies the content that each open one would land.
func (d *Desk) Check(verify func(content.Ref) error) []error {
	d.mu.Lock()
	questions, problems := d.list(), slices.Collect(maps.Values(d.damaged))
	for _, q := range questions {
		if !q.Parked {
			continue
		}
		if _, err := d.read(q.ID); err != nil {
			problems = append(problems, err)
		}
	}
	d.mu.Unlock()
	for _, q := range questions {
		for _, ch := range q.Changes {
			if err := verify(ch.To.Content); err != nil {
				problems = append(problems, fault.WithPath(ch.Path, fmt.Errorf("in the question %s: %w", q.ID, err)))
			}
		}
	}
	return problems
}

// Backup durably writes the parked questions to the directory to, which it creates. Call it after
// copying the rows, so that the copy holds no open question that has landed there, and before copying
// the ledger and the content.
func (d *Desk) Backup(to string) error {
	if err := disk.MakeDir(to); err != nil {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, e := range d.open {
		if !e.Parked {
			continue
		}
		if e.attempt != nil {
			if err := writeAttempt(filepath.Join(to, e.ID+attemptSuffix), *e.attempt); err != nil {
				return err
			}
		}
		if err := writeQuestion(filepath.Join(to, e.ID+parkedSuffix), &e.Question); err != nil {
			return err
		}
	}
	return nil
}
