package rowstore

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"vendofs/fault"
)

// Fingerprint returns a text that changes with every commit, grant, revocation and expulsion.
func (s *Store) Fingerprint(ctx context.Context) (fingerprint string, err error) {
	err = s.view(ctx, func(t *tx) error {
		fingerprint, err = t.fingerprint()
		return err
	})
	return fingerprint, err
}

func (t *tx) fingerprint() (string, error) {
	found, err := t.Scan([]Range{prefixed(stateTag), prefixed(appTag)}, Order{})
	sum := sha256.New()
	for _, rec := range slices.Concat(found...) {
		sum.Write([]byte(rec.Key))
		sum.Write(rec.Value)
	}
	return hex.EncodeToString(sum.Sum(nil)), err
}

// Copied describes the state that CopyTo copied.
type Copied struct {
	Head        Number
	Fingerprint string
}

// CopyTo copies the store, with its history, grants and content, into a shared one that has no
// commits. The rows arrive all at once. Until this daemon publishes its needs there, or is
// forgotten, retention leaves the copy alone.
func (s *Store) CopyTo(ctx context.Context, to Shared) (copied Copied, err error) {
	s.upkeep.Lock()
	defer s.upkeep.Unlock()
	if err := to.View(ctx, func(r Reader) error { return (&tx{Reader: r}).checkEmpty() }); err != nil {
		return Copied{}, err
	}
	var records []Record
	err = s.view(ctx, func(t *tx) error {
		st, err := t.state()
		if err != nil {
			return err
		}
		copied.Head = st.head
		if copied.Fingerprint, err = t.fingerprint(); err != nil {
			return err
		}
		records, err = t.scan(everything(), Order{})
		for i := range records {
			records[i].Value = bytes.Clone(records[i].Value)
		}
		return err
	})
	if err != nil {
		return Copied{}, err
	}
	files, err := filesOf(records)
	if err != nil {
		return Copied{}, err
	}
	pieces, err := s.piecesOf(files, false)
	if err != nil {
		return Copied{}, err
	}
	return copied, to.Upload(ctx, pieces, s.content.Piece, deciding(func(t *tx) error {
		for _, rec := range records {
			t.put(rec)
		}
		t.put(peer{Daemon: s.self, seen: s.now()}.record())
		return t.checkEmpty()
	}))
}

// filesOf verifies records of every kind, and returns the content of the rows among them.
func filesOf(records []Record) (fileSet, error) {
	files := fileSet{}
	for _, rec := range records {
		if !rec.intact() {
			return nil, rec.damaged()
		}
		if rec.isRow() {
			v, err := rec.version()
			if err != nil {
				return nil, err
			}
			files.add(v.Content)
		}
	}
	return files, nil
}

func (t *tx) checkEmpty() error {
	st, err := t.state()
	if err == nil && st != (state{}) {
		return fault.New(fault.Exists, "the database already holds a workspace: copy into an empty one")
	}
	return err
}
