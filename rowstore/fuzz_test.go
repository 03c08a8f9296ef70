package rowstore

import (
	"slices"
	"testing"

	"vendofs/content"
	"vendofs/fault"
	"vendofs/internal/disk"
)

// The checksum is made to fit, or the fuzzer would never get past it.
func FuzzRecord(f *testing.F) {
	file := Revision{Rev: 2, Commit: 3, Entry: Entry{Kind: File, Mode: 0o644, Content: content.Ref{Hash: content.Hash{1}, Size: 5}}}
	for _, rec := range []Record{
		version{at: addressOf("u", "/user/a"), Revision: file}.record(),
		version{at: addressOf("u", "/orgs/o/a/b"), Revision: file, until: 4}.record(),
		peer{needs: needs{snapshots: []Snapshot{{Base: 1, Own: []Number{2}}}}}.record(),
		numberRecord(commitTag, 1),
		numberRecord(pathsTag+Number(1).key(), 0),
	} {
		f.Add(rec.Key, rec.Value[:len(rec.Value)-checksumSize])
	}
	f.Fuzz(func(t *testing.T, key string, body []byte) {
		rec := record(key, func(w *disk.Encoder) { w.Raw(body) })
		results := []error{
			rec.read(new(Commit).decode), rec.read(new(app).decode), rec.read(new(peer).decode), rec.read(new(gaps).decode),
			rec.addresses(func(a address) { _ = a.path() }),
		}
		if rec.isRow() {
			v, err := rec.version()
			if results = append(results, err); err == nil {
				if again, err := v.record().version(); err != nil || again.Revision != v.Revision || again.until != v.until {
					t.Fatalf("%+v came back as %+v: %v", v.row(), again.row(), err)
				}
			}
		}
		for _, err := range results {
			if err != nil && !fault.Is(err, fault.Corrupt) {
				t.Fatal(err)
			}
		}
	})
}

func FuzzDecodeChangeSet(f *testing.F) {
	var seed disk.Encoder
	ChangeSet{
		{Path: "/user/a", To: Entry{Kind: Symlink, Mode: 0o777, Target: "b"}},
		{Path: "/user/b", From: Revision{Rev: 1, Commit: 1, Entry: Entry{Kind: Dir, Mode: 0o755, Mtime: -1}}},
	}.Encode(&seed)
	f.Add([]byte(seed))
	f.Add([]byte(seed[:len(seed)/2]))
	f.Fuzz(func(t *testing.T, data []byte) {
		in := disk.Decode(data)
		changes := DecodeChangeSet(in)
		if in.Err() != nil {
			return
		}
		var out disk.Encoder
		changes.Encode(&out)
		if again := DecodeChangeSet(disk.Decode(out)); !slices.Equal(again, changes) {
			t.Fatalf("%+v came back as %+v", changes, again)
		}
	})
}
