package bolt

import (
	"bytes"
	"errors"

	"go.etcd.io/bbolt"

	"vendofs/rowstore"
)

type reader struct {
	cursor *bbolt.Cursor
	lost   losses
}

func (r reader) Get(keys []string) ([][]byte, error) {
	values := make([][]byte, len(keys))
	var seek []byte
	for i, key := range keys {
		seek = append(seek[:0], key...)
		if found, value := r.cursor.Seek(seek); string(found) == key {
			values[i] = value
		} else if len(r.lost) > 0 && r.lost.touch(rowstore.Range{From: key, To: key + "\x00"}) {
			return nil, errLost()
		}
	}
	return values, nil
}

func (r reader) Scan(ranges []rowstore.Range, order rowstore.Order) ([][]rowstore.Record, error) {
	found := make([][]rowstore.Record, len(ranges))
	for i, span := range ranges {
		var err error
		if found[i], err = r.scan(span, order); err != nil {
			return nil, err
		}
		if r.lost.touch(covered(span, order, found[i])) {
			return nil, errLost()
		}
	}
	return found, nil
}

// covered returns the part of span that a scan passed over.
func covered(span rowstore.Range, order rowstore.Order, found []rowstore.Record) rowstore.Range {
	switch {
	case len(found) == 0 || len(found) != order.Limit:
	case order.Backward:
		span.From = found[len(found)-1].Key
	default:
		span.To = found[len(found)-1].Key
	}
	return span
}

func (r reader) scan(span rowstore.Range, order rowstore.Order) (found []rowstore.Record, err error) {
	var key, value []byte
	next := r.cursor.Next
	if order.Backward {
		next = r.cursor.Prev
		if key, _ = r.cursor.Seek([]byte(span.To)); key != nil {
			key, value = next()
		} else {
			key, value = r.cursor.Last()
		}
	} else {
		key, value = r.cursor.Seek([]byte(span.From))
	}
	for ; key != nil; key, value = next() {
		if len(key) > rowstore.MaxKey {
			return nil, errDamaged(errors.New("a key is too long"))
		}
		if string(key) < span.From || string(key) >= span.To {
			// A key that damage moved out of the range must not end it early.
			if after, _ := next(); after != nil && (bytes.Compare(after, key) > 0) == order.Backward {
				return nil, errDisorder()
			}
			break
		}
		if n := len(found); n > 0 && (string(key) > found[n-1].Key) == order.Backward {
			return nil, errDisorder()
		}
		if found = append(found, rowstore.Record{Key: string(key), Value: value}); len(found) == order.Limit {
			break
		}
	}
	return found, nil
}

func errDisorder() error { return errDamaged(errors.New("keys are out of order")) }
