package control

import (
	"net/url"
	"reflect"
	"testing"

	"vendofs/fault"
)

func FuzzQuery(f *testing.F) {
	for _, seed := range []string{"path=a&path=%ff&relative=1&scope=s", "path=a&offset=-1&length=9", "mode=65536", "append=t&append=f"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		query, _ := url.ParseQuery(text)
		for _, pair := range [][2]any{{&DiffRequest{}, &DiffRequest{}}, {&ReadRequest{}, &ReadRequest{}}, {&WriteRequest{}, &WriteRequest{}}} {
			request, again, encoded := pair[0], pair[1], url.Values{}
			if err := decodeQuery(query, request); fault.Is(err, fault.Invalid) {
				continue
			} else if err != nil {
				t.Fatal(err)
			}
			encodeQuery(request, encoded)
			if err := decodeQuery(encoded, again); err != nil || !reflect.DeepEqual(again, request) {
				t.Fatalf("%+v came back as %+v: %v", request, again, err)
			}
		}
	})
}
