package conformance

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"vendofs/rowstore"
)

func backendTests() []test {
	return []test{
		{"KeysAreOrderedAsBytes", keysAreOrderedAsBytes},
		{"FailedUpdateWritesNothing", failedUpdateWritesNothing},
		{"ViewDoesNotChange", viewDoesNotChange},
		{"UpdatesRunOneAtATime", updatesRunOneAtATime},
	}
}

// Write puts records straight into the backend. The tests' own keys start with z, as no key of the store does.
func (w *World) Write(records ...rowstore.Record) {
	w.Helper()
	w.Must(w.Backend.Update(w.Context(), func(rowstore.Reader) ([]rowstore.Record, error) { return records, nil }))
}

func (w *World) keys(order rowstore.Order, ranges ...rowstore.Range) (keys [][]string) {
	w.Helper()
	w.Must(w.Backend.View(w.Context(), func(r rowstore.Reader) error {
		found, err := r.Scan(ranges, order)
		keys = make([][]string, len(found))
		for i, records := range found {
			for _, rec := range records {
				keys[i] = append(keys[i], rec.Key)
			}
		}
		return err
	}))
	return keys
}

func keysAreOrderedAsBytes(w *World) {
	all := []string{"z", "z\x00", "z\x00a", "zB", "za", "zb" + strings.Repeat("x", rowstore.MaxKey-2), "z\xc3\xa4", "z\xff"}
	var records []rowstore.Record
	for _, key := range all {
		records = append(records, rowstore.Record{Key: key, Value: []byte(key)})
	}
	w.Write(records...)
	ranges := []rowstore.Range{{From: "z", To: "{"}, {From: "zC", To: "zD"}, {From: "z\x00", To: "za"}, {From: "a", To: "z"}}
	w.Equal(w.keys(rowstore.Order{}, ranges...), [][]string{all, nil, all[1:4], nil})
	w.Equal(w.keys(rowstore.Order{Limit: 2}, ranges...), [][]string{all[:2], nil, all[1:3], nil})
	w.Equal(w.keys(rowstore.Order{Backward: true, Limit: 2}, ranges...), [][]string{{all[7], all[6]}, nil, {all[3], all[2]}, nil})

	w.Write(rowstore.Record{Key: "zB"}, rowstore.Record{Key: "zC"}, rowstore.Record{Key: "za", Value: []byte("new")})
	w.Must(w.Backend.View(w.Context(), func(r rowstore.Reader) error {
		values, err := r.Get([]string{"za", "zB", "z\xff", "zz", "za"})
		w.Equal(values, [][]byte{[]byte("new"), nil, []byte("z\xff"), nil, []byte("new")})
		return err
	}))
}

func failedUpdateWritesNothing(w *World) {
	refusal := errors.New("no")
	err := w.Backend.Update(w.Context(), func(rowstore.Reader) ([]rowstore.Record, error) {
		return []rowstore.Record{{Key: "z", Value: []byte("1")}}, refusal
	})
	w.Equal(errors.Is(err, refusal), true)
	w.Equal(w.keys(rowstore.Order{}, rowstore.Range{From: "z", To: "{"}), [][]string{nil})
}

func viewDoesNotChange(w *World) {
	w.Write(rowstore.Record{Key: "z", Value: []byte("1")})
	w.Must(w.Backend.View(w.Context(), func(r rowstore.Reader) error {
		_, err := r.Get([]string{"z"})
		w.Must(err)
		w.Write(rowstore.Record{Key: "z", Value: []byte("2")}, rowstore.Record{Key: "zz", Value: []byte("2")})
		values, err := r.Get([]string{"z", "zz"})
		w.Equal(values, [][]byte{[]byte("1"), nil})
		return err
	}))
}

// Each update appends the next number and drops old ones, so that it has to see all before it.
func updatesRunOneAtATime(w *World) {
	const writers, each, window = 16, 20, 8
	all := rowstore.Range{From: "z", To: "{"}
	key := func(n int) string { return fmt.Sprintf("z%04d", n) }
	appendNext := func(r rowstore.Reader) ([]rowstore.Record, error) {
		found, err := r.Scan([]rowstore.Range{all}, rowstore.Order{Backward: true, Limit: 1})
		if err != nil {
			return nil, err
		}
		n := 1
		for _, last := range found[0] {
			if n, err = strconv.Atoi(last.Key[1:]); err != nil {
				return nil, err
			}
			n++
		}
		var writes []rowstore.Record
		for old := n - window; n%window == 0 && old < n; old++ {
			writes = append(writes, rowstore.Record{Key: key(old)})
		}
		return append(writes, rowstore.Record{Key: key(n), Value: make([]byte, 2000)}), nil
	}
	var group errgroup.Group
	group.SetLimit(writers)
	for range writers * each {
		group.Go(func() error { return w.Backend.Update(w.Context(), appendNext) })
	}
	w.Must(group.Wait())
	w.Equal(w.keys(rowstore.Order{}, all), [][]string{{key(writers * each)}})
}
