package rowstore

import (
	"bytes"
	"context"
	"crypto/sha256"
	"iter"
	"slices"

	"vendofs/content"
	"vendofs/fault"
)

// How much one Drop deletes, while it holds back every daemon's uploads.
const (
	dropPieces = 16384
	dropBytes  = 256 << 20
)

type fileSet map[content.Ref]struct{}

func (set fileSet) add(ref content.Ref) { set[ref] = struct{}{} }

// piecesOf returns, sorted, all that some files are made of. If lenient, a large file whose
// manifest is lost stands for that manifest alone.
func (s *Store) piecesOf(files fileSet, lenient bool) ([]content.Hash, error) {
	var all []content.Hash
	for ref := range files {
		pieces, err := s.content.Pieces(ref)
		if lenient && fault.Is(err, fault.Corrupt) {
			pieces = []content.Hash{ref.Hash}
		} else if err != nil {
			return nil, err
		}
		all = append(all, pieces...)
	}
	slices.SortFunc(all, func(a, b content.Hash) int { return bytes.Compare(a[:], b[:]) })
	return slices.Compact(all), nil
}

// upload lands a commit in a shared store. A caller who would be refused puts nothing there.
func (s *Store) upload(ctx context.Context, a *attempt, land Decide) error {
	files := fileSet{}
	for _, c := range a.Changes {
		if c.To.Kind == File && !c.To.Content.Hash.IsZero() {
			files.add(c.To.Content)
		}
	}
	if len(files) == 0 {
		return s.backend.Update(ctx, land)
	}
	if err := s.view(ctx, a.check); err != nil {
		return err
	}
	pieces, err := s.piecesOf(files, false)
	if err != nil {
		return err
	}
	return s.shared.Upload(ctx, pieces, s.content.Piece, land)
}

// Sweep deletes from a shared store the content that no revision has and no daemon holds. It stops
// early, and without an error, if uploads keep it waiting. With a store of its own, it does nothing.
func (s *Store) Sweep(ctx context.Context) (swept content.Swept, err error) {
	if s.shared == nil {
		return swept, nil
	}
	s.upkeep.Lock()
	defer s.upkeep.Unlock()
	w := sweep{Store: s}
	if w.marked, err = s.Newest(ctx); err != nil {
		return swept, err
	}
	if w.unused, err = s.shared.Pieces(ctx); err != nil {
		return swept, err
	}
	files := fileSet{}
	if err := s.LiveContent(ctx, files.add); err != nil {
		return swept, err
	}
	if err := w.keep(files); err != nil {
		return swept, err
	}
	for len(w.unused) > 0 {
		var batch content.Swept
		err := s.shared.Drop(ctx, func(r Reader) (pieces []content.Hash, err error) {
			if err = w.catchUp(&tx{Reader: r}); err == nil {
				pieces, batch = w.next()
			}
			return pieces, err
		})
		if fault.Is(err, fault.Busy) {
			break
		} else if err != nil {
			return swept, err
		}
		swept.Pieces, swept.Bytes = swept.Pieces+batch.Pieces, swept.Bytes+batch.Bytes
	}
	return swept, nil
}

type sweep struct {
	*Store
	unused map[content.Hash]int64
	marked Number // the content of commits up to this one is not in unused
}

func (w *sweep) keep(files fileSet) error {
	pieces, err := w.piecesOf(files, false)
	for _, h := range pieces {
		delete(w.unused, h)
	}
	return err
}

// catchUp keeps what has been committed since the sweep began, and then what daemons hold. A
// daemon holds a revision's content before it lets go of the revision, so the order matters.
func (w *sweep) catchUp(t *tx) error {
	st, err := t.state()
	if err != nil {
		return err
	}
	parts, err := t.scan(Range{pathsTag + (w.marked + 1).key(), prefixed(pathsTag).To}, Order{})
	if err != nil {
		return err
	}
	var changed []address
	for _, part := range parts {
		if err := part.addresses(func(a address) { changed = append(changed, a) }); err != nil {
			return err
		}
	}
	lists, err := t.histories(sortedSet(changed))
	if err != nil {
		return err
	}
	files := fileSet{}
	for _, v := range slices.Concat(lists...) {
		if v.Kind == File {
			files.add(v.Content)
		}
	}
	if err := w.keep(files); err != nil {
		return err
	}
	w.marked = st.head
	return t.held(func(h content.Hash) { delete(w.unused, h) })
}

func (w *sweep) next() (pieces []content.Hash, total content.Swept) {
	for h, size := range w.unused {
		delete(w.unused, h)
		pieces, total.Pieces, total.Bytes = append(pieces, h), total.Pieces+1, total.Bytes+size
		if total.Pieces >= dropPieces || total.Bytes >= dropBytes {
			break
		}
	}
	return pieces, total
}

// verifyShared reads some files from the shared store, past the cache, and returns a function that
// says what is wrong with one of them.
func (s *Store) verifyShared(ctx context.Context, files iter.Seq[content.Ref]) (func(content.Ref) error, error) {
	set := fileSet{}
	for ref := range files {
		set.add(ref)
	}
	pieces, err := s.piecesOf(set, true)
	if err != nil {
		return nil, err
	}
	sound := make(map[content.Hash]bool, len(pieces))
	err = s.shared.Fetch(ctx, pieces, func(h content.Hash, data []byte) error {
		sound[h] = sha256.Sum256(data) == h
		return nil
	})
	return func(ref content.Ref) error {
		pieces, err := s.content.Pieces(ref)
		if i := slices.IndexFunc(pieces, func(h content.Hash) bool { return !sound[h] }); i >= 0 {
			return fault.New(fault.Corrupt, "content %s is damaged or missing in the shared store", pieces[i])
		}
		return err
	}, err
}
