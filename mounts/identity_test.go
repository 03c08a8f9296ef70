package mounts

import (
	"reflect"
	"strings"
	"testing"

	"vendofs/fault"
)

func TestIdentityGainsTheOrgsItImplies(t *testing.T) {
	got, err := Identity{User: "ann@example.com", Orgs: []string{"c", "a", "c"}, Teams: []string{"ab/dev", "a/ops"}, Admin: []string{"b", "a"}}.Normalize()
	want := Identity{User: "ann@example.com", Orgs: []string{"a", "ab", "b", "c"}, Teams: []string{"a/ops", "ab/dev"}, Admin: []string{"a", "b"}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v, %v", got, err)
	}
	rest := Identity{User: want.User, Orgs: want.Orgs[1:], Teams: want.Teams[1:], Admin: want.Admin[1:]}
	if left := got.Without("a"); !reflect.DeepEqual(left, rest) || !reflect.DeepEqual(got, want) {
		t.Errorf("leaving an org gave %v, and left the original as %v", left, got)
	}
}

func TestBadIDIsRefusedWhereverItStands(t *testing.T) {
	ids := []Identity{{User: "ann", Teams: []string{"dev"}}}
	for _, bad := range []string{"", ".", "..", "a/b", "a\nb", "a\x00", "\x1b[2J", "\u0085", "\xff", strings.Repeat("n", MaxName+1)} {
		ids = append(ids, Identity{User: bad}, Identity{User: "ann", Orgs: []string{bad}}, Identity{User: "ann", Admin: []string{bad}},
			Identity{User: "ann", Teams: []string{"o/" + bad}}, Identity{User: "ann", Teams: []string{bad + "/dev"}})
	}
	for _, id := range ids {
		if _, err := id.Normalize(); !fault.Is(err, fault.Invalid) {
			t.Errorf("%q: got %v", id, err)
		}
	}
}
