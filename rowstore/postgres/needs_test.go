//go:build postgres

package postgres_test

import (
	"context"
	"slices"
	"testing"

	"vendofs/content"
	"vendofs/fault"
	"vendofs/rowstore"
	"vendofs/rowstore/conformance"
	"vendofs/rowstore/postgres"
	"vendofs/rowstore/postgres/pgtest"
)

// collect applies the strictest retention, and returns how many revisions and pieces went.
func collect(w *conformance.World) [2]int {
	return [2]int{w.Trim(1), must(w.Store.Sweep(w.Context())).Pieces}
}

func TestPostgresKeepsWhatAnotherDaemonNeedsUntilItIsForgotten(t *testing.T) {
	url := pgtest.NewDatabase(t)
	busy, away := daemon(t, url), daemon(t, url)
	writer := busy.Member("ann")
	checkpointed := writer.Commit(tree{"/user/a": large("x", 2)}).Now[0].Content
	writer.Edit("/user/a", 1, 1)
	idle := away.Member("ann")
	idle.Holds = []content.Ref{checkpointed}
	writer.Edit("/user/a", 2, 4)
	busy.Equal(collect(busy), [2]int{0, 0})

	away.Publish(idle)
	busy.Equal(collect(busy), [2]int{3, 2})
	away.Equal(idle.Tree(), tree{"/user/a": "1"})
	away.Must(away.Files.Verify(checkpointed))

	peers := must(busy.Store.Peers(t.Context()))
	other := slices.IndexFunc(peers, func(p rowstore.Peer) bool { return !p.Self })
	busy.Equal([]rowstore.Number{peers[other].Floor, peers[1-other].Floor}, []rowstore.Number{2, 5})
	busy.Fails(busy.Store.Forget(t.Context(), peers[1-other].ID), fault.Busy)
	busy.Must(busy.Store.Forget(t.Context(), peers[other].ID))
	busy.Fails(busy.Store.Forget(t.Context(), peers[other].ID), fault.NotFound)
	busy.Equal(collect(busy), [2]int{1, 4})
	away.Fails(second(away.Store.List(t.Context(), idle.View, "/user")), fault.Gone)
}

func TestPostgresKeepsACommitThatAnotherDaemonJustOpened(t *testing.T) {
	url := pgtest.NewDatabase(t)
	busy, reader := daemon(t, url), daemon(t, url)
	busy.Member("ann").Edit("/user/a", 1, 3)
	reader.Publish()
	then := reader.Member("ann")
	then.View = must(reader.Store.At(t.Context(), then.Caller, 1))
	busy.Equal(collect(busy), [2]int{1, 1})
	reader.Equal(then.Tree(), tree{"/user/a": "1"})
}

// lateDrop lets a test act between a sweep's survey and its deletion.
type lateDrop struct {
	*postgres.DB
	before func()
}

func (d *lateDrop) Drop(ctx context.Context, choose func(rowstore.Reader) ([]content.Hash, error)) error {
	d.before()
	return d.DB.Drop(ctx, choose)
}

func TestPostgresSweepSparesBytesThatACommitTakesUpAgain(t *testing.T) {
	url := pgtest.NewDatabase(t)
	db := &lateDrop{DB: open(t, url)}
	w := conformance.NewWorld(t, db)
	ann := w.Member("ann")
	ann.Edit("/user/a", 1, 3)
	db.before = func() { ann.Commit(tree{"/user/again": "1"}) }
	w.Equal(collect(w), [2]int{2, 1})
	w.Equal(daemon(t, url).Member("ann").Tree(), tree{"/user/a": "3", "/user/again": "1"})
}

func TestPostgresSweepGivesWayToAnUpload(t *testing.T) {
	w := daemon(t, pgtest.NewDatabase(t))
	w.Member("ann").Edit("/user/a", 1, 2)
	w.Trim(1)
	var during content.Swept
	w.Must(w.Backend.(*postgres.DB).Upload(t.Context(), nil, nil, func(rowstore.Reader) (_ []rowstore.Record, err error) {
		during, err = w.Store.Sweep(t.Context())
		return nil, err
	}))
	w.Equal([]int{during.Pieces, must(w.Store.Sweep(t.Context())).Pieces, pieces(w)}, []int{0, 1, 1})
}
