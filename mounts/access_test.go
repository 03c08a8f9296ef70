package mounts

import (
	"strings"
	"testing"

	"vendofs/fault"
)

func TestGrantsAreParsed(t *testing.T) {
	for text, valid := range map[string]bool{
		"user:a@example.com": true, "team:dev": true, "org:o": true,
		"org:other": false, "team:o/dev": false, "user:": false, "ann": false, "group:a": false,
	} {
		if _, err := ParsePrincipal("o", text); (err == nil) != valid {
			t.Errorf("%q: got %v", text, err)
		}
	}
	for text, want := range map[string]Level{"viewer": Viewer, "editor": Editor, "owner": Owner, "none": None, "Owner": None} {
		if got, err := ParseLevel(text); got != want || (err != nil) != (want == None) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
}

func TestHighestMatchingGrantWins(t *testing.T) {
	id := Identity{User: "ann", Orgs: []string{"o", "p"}, Teams: []string{"o/dev", "p/ops"}}
	for want, grants := range map[Level][]Grant{
		None:   {{"user:dev", Owner}, {"team:ann", Owner}, {"team:ops", Owner}, {"org:p", Owner}},
		Viewer: {{"org:o", Viewer}},
		Editor: {{"team:dev", Editor}, {UserPrincipal("ann"), Viewer}},
		Owner:  {{"org:o", Viewer}, {UserPrincipal("ann"), Owner}},
	} {
		if got := id.Granted("o", grants); got != want {
			t.Errorf("%v: got %v, want %v", grants, got, want)
		}
	}
}

func TestWhoMayChangeWhat(t *testing.T) {
	const app, ok, no, hidden = "/orgs/o/apps/web", fault.Kind(""), fault.Forbidden, fault.NotFound
	member := Identity{User: "ann", Orgs: []string{"o"}}
	callers := []Rights{
		{Identity{User: "ann"}, map[string]Level{app: Owner}},
		{member, nil},
		{member, map[string]Level{app: Viewer}},
		{member, map[string]Level{app: Editor}},
		{member, map[string]Level{app: Owner}},
		{Identity{User: "ann", Orgs: []string{"o"}, Admin: []string{"o"}}, nil},
	}
	for _, c := range []struct {
		path     string
		was, now Shape
		want     [6]fault.Kind // outsider, member, viewer, editor, owner, admin
	}{
		{"/user/a", Leaf, Nothing, [...]fault.Kind{ok, ok, ok, ok, ok, ok}},
		{"/user/scratch", Directory, Nothing, [...]fault.Kind{no, no, no, no, no, no}},
		{"/new", Nothing, Leaf, [...]fault.Kind{no, no, no, no, no, no}},
		{"/host/a", Leaf, Leaf, [...]fault.Kind{no, no, no, no, no, no}},
		{"/orgs/o", Directory, Nothing, [...]fault.Kind{hidden, no, no, no, no, no}},
		{"/orgs/o/a", Leaf, Leaf, [...]fault.Kind{hidden, ok, ok, ok, ok, ok}},
		{"/orgs/o/policy.json", Nothing, Leaf, [...]fault.Kind{hidden, no, no, no, no, ok}},
		{"/orgs/o/apps", Nothing, Directory, [...]fault.Kind{hidden, ok, ok, ok, ok, ok}},
		{"/orgs/o/apps", Directory, Directory, [...]fault.Kind{hidden, no, no, no, no, ok}},
		{"/orgs/o/apps", Directory, Nothing, [...]fault.Kind{hidden, no, no, no, no, no}},
		{"/orgs/o/apps/new", Nothing, Directory, [...]fault.Kind{hidden, hidden, hidden, hidden, hidden, ok}},
		{app + "/a", Leaf, Nothing, [...]fault.Kind{hidden, hidden, no, ok, ok, ok}},
		{app, Directory, Directory, [...]fault.Kind{hidden, hidden, no, ok, ok, ok}},
		{app, Directory, Nothing, [...]fault.Kind{hidden, hidden, no, no, ok, ok}},
		{app, Directory, Leaf, [...]fault.Kind{hidden, hidden, no, no, ok, ok}},
	} {
		for i, r := range callers {
			err := r.CanChange(c.path, c.was, c.now)
			if fault.KindOf(err) != c.want[i] || r.CanView(c.path) == (c.want[i] == hidden) {
				t.Errorf("%s from %d to %d by caller %d: got %v, want %q", c.path, c.was, c.now, i, err, c.want[i])
			}
			if c.want[i] == hidden && err.Error() != Missing(c.path).Error() {
				t.Errorf("%s: the refusal %q shows that it exists", c.path, err)
			}
		}
	}
}

func FuzzPrincipal(f *testing.F) {
	for _, seed := range []string{"user:a@example.com", "team:a:b", "org:o", "org:other", "user:..", "user:a\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, err := ParsePrincipal("o", text)
		if err != nil && !fault.Is(err, fault.Invalid) {
			t.Fatal(err)
		}
		if err == nil && (string(p) != text || strings.ContainsAny(text, "/\x00\n") || strings.HasPrefix(text, "org:") && text != "org:o") {
			t.Fatalf("%q was accepted as %q", text, p)
		}
	})
}
