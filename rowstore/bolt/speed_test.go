package bolt_test

import (
	"fmt"
	"strconv"
	"sync/atomic"
	"testing"

	"vendofs/content"
	"vendofs/mounts"
	"vendofs/rowstore"
	"vendofs/rowstore/bolt"
)

func file(n int) rowstore.Entry {
	return rowstore.Entry{Kind: rowstore.File, Mode: 0o644, Content: content.Ref{Hash: content.Hash{1}, Size: int64(n)}}
}

func commit(b *testing.B, store *rowstore.Store, user string, changes rowstore.ChangeSet) {
	must(store.Commit(b.Context(), rowstore.Request{Caller: rowstore.Caller{Identity: mounts.Identity{User: user}}, Changes: changes}))
}

func newStore(b *testing.B) *rowstore.Store {
	store := rowstore.New(must(bolt.Open(tempFile(b))), nil, rowstore.Options{})
	b.Cleanup(func() { _ = store.Close() })
	return store
}

func directory(files int) rowstore.ChangeSet {
	changes := rowstore.ChangeSet{{Path: "/user/project", To: rowstore.Entry{Kind: rowstore.Dir}}}
	for i := range files {
		changes = append(changes, rowstore.Change{Path: fmt.Sprintf("/user/project/source_%07d.go", i), To: file(i)})
	}
	return changes
}

func BenchmarkLargeCommit(b *testing.B) {
	for _, files := range []int{13_000, 200_000} {
		b.Run(strconv.Itoa(files), func(b *testing.B) {
			store, changes := newStore(b), directory(files)
			for i := 0; b.Loop(); i++ {
				commit(b, store, strconv.Itoa(i), changes)
			}
		})
	}
}

func BenchmarkOneFileCommit(b *testing.B) {
	for _, load := range []struct{ files, sessionsPerCore int }{{1, 0}, {200_000, 0}, {1, 8}} {
		b.Run(fmt.Sprintf("%+v", load), func(b *testing.B) {
			store := newStore(b)
			commit(b, store, "ann", directory(load.files))
			var edits atomic.Int64
			edit := func() {
				commit(b, store, "ann", rowstore.ChangeSet{{Path: "/user/project/a", To: file(int(edits.Add(1)))}})
			}
			b.ResetTimer()
			if load.sessionsPerCore == 0 {
				for b.Loop() {
					edit()
				}
				return
			}
			b.SetParallelism(load.sessionsPerCore)
			b.RunParallel(func(pb *testing.PB) {
				for pb.Next() {
					edit()
				}
			})
		})
	}
}
