package approval

import (
	"reflect"
	"testing"

	"vendofs/internal/disk"
	"vendofs/rowstore"
)

func FuzzParkedQuestion(f *testing.F) {
	f.Add([]byte((&Question{ID: "id", Tool: "tool", Detail: "detail", Paths: []string{"/user/a"}}).encode()))
	f.Add([]byte((&Question{ID: "id", Changes: rowstore.ChangeSet{{Path: "/user/a", To: rowstore.Entry{Kind: rowstore.Dir}}}}).encode()))
	f.Fuzz(func(t *testing.T, record []byte) {
		q, again, in := Question{ID: "id"}, Question{ID: "id"}, disk.Decode(record)
		if q.decode(in); in.Err() != nil {
			return
		}
		in = disk.Decode(q.encode())
		if again.decode(in); in.Err() != nil || !reflect.DeepEqual(again, q) {
			t.Fatalf("%+v came back as %+v: %v", q, again, in.Err())
		}
	})
}
