package mounts

import (
	"strings"
	"testing"

	"vendofs/fault"
)

func traits(p Place) string {
	app, _ := p.App()
	words := []string{app}
	for _, trait := range []struct {
		word string
		has  bool
	}{{"writable", p.Writable()}, {"scratch", p.Scratch()}, {"fixed", p.Fixed()}, {"stored", p.Stored()}, {"policy", p.Policy()}} {
		if trait.has {
			words = append(words, trait.word)
		}
	}
	return strings.TrimSpace(strings.Join(words, " "))
}

func TestPathAloneGivesItsMeaning(t *testing.T) {
	for path, want := range map[string]string{
		"/":                       "fixed",
		"/orgs":                   "fixed",
		"/username/a":             "fixed",
		"/host":                   "fixed",
		"/host/scratch":           "",
		"/user":                   "writable fixed",
		"/user/scratch":           "writable scratch fixed",
		"/user/scratch/a":         "writable scratch",
		"/user/scratchy":          "writable stored",
		"/user/a/scratch":         "writable stored",
		"/user/policy.json":       "writable stored",
		"/user/apps/web":          "writable stored",
		"/orgs/scratch":           "writable fixed",
		"/orgs/o/scratch/apps/a":  "writable scratch",
		"/orgs/o/policy.json":     "writable stored policy",
		"/orgs/o/policy.json/a":   "writable stored policy",
		"/orgs/o/policy.json.tmp": "writable stored",
		"/orgs/o/apps":            "writable stored",
		"/orgs/o/apps2/web":       "writable stored",
		"/orgs/o/apps/web":        "/orgs/o/apps/web writable stored",
		"/orgs/o/apps/web/apps/a": "/orgs/o/apps/web writable stored",
	} {
		if got := traits(Locate(path)); got != want {
			t.Errorf("%s: got %q, want %q", path, got, want)
		}
	}
}

func TestWithinGoesByWholeNames(t *testing.T) {
	if !Within("/user/a", "/") || !Within("/user/a", "/user/a") || !WithinAny("/user/a/b", []string{"/orgs", "/user/a"}) {
		t.Error("a path is not within its ancestor")
	}
	if Within("/user/ab", "/user/a") || Within("/user", "/user/a") || WithinAny("/user", nil) {
		t.Error("a path is within what is not its ancestor")
	}
}

func TestCleanResolvesOrRefuses(t *testing.T) {
	longest := strings.Repeat("/"+strings.Repeat("n", MaxName), MaxPath/(MaxName+1))
	for path, want := range map[string]string{"//user/./a//b/../c/": "/user/a/c", "/../..": "/", "/user/\xff\n": "/user/\xff\n", longest: longest} {
		if got, err := Clean(path); got != want || err != nil {
			t.Errorf("%q: got %q, %v", path, got, err)
		}
	}
	for path, want := range map[string]fault.Kind{
		"": fault.Invalid, "user/a": fault.Invalid, "/user/\x00": fault.Invalid,
		longest + "/n": fault.TooLarge, "/" + strings.Repeat("n", MaxName+1): fault.TooLarge,
	} {
		if _, err := Clean(path); !fault.Is(err, want) {
			t.Errorf("%.20q: got %v, want %s", path, err, want)
		}
	}
}

func FuzzPath(f *testing.F) {
	for _, seed := range []string{"/user/../orgs/o/apps//web/.", "/orgs/o/scratch", "/orgs/oo/a", "/host/..", "a"} {
		f.Add(seed)
	}
	member := Rights{Identity: Identity{User: "ann", Orgs: []string{"o"}}}
	f.Fuzz(func(t *testing.T, raw string) {
		path, err := Clean(raw)
		if err != nil {
			return
		}
		if again, err := Clean(path); again != path || err != nil || strings.Contains(path+"/", "/../") {
			t.Fatalf("%q is not clean", path)
		}
		if !Within(path, Parent(path)) || Join(Split(path)) != path {
			t.Fatalf("%q does not split and join", path)
		}
		own := strings.HasPrefix(path, "/user/") || strings.HasPrefix(path, "/orgs/o/") && !strings.HasPrefix(path, "/orgs/o/apps/")
		if member.CanChange(path, Nothing, Leaf) == nil && !own {
			t.Fatalf("a member with no grants may create %q", path)
		}
	})
}
