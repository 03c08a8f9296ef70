package rowstore

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"vendofs/fault"
)

func TestPolicyReadsAsPeopleTypeIt(t *testing.T) {
	for text, want := range map[string][]string{
		`{}`:                      nil,
		`{"requireApproval": []}`: nil,
		"\uFEFF\r\n{\r\n\t\"requireApproval\": [\r\n\r\n\"prod/**\", \"*.{key,pem}\"]\r\n}\r\n": {"prod/**", "*.{key,pem}"},
	} {
		if got, err := ParsePolicy([]byte(text)); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
}

func TestPolicyMistakeNamesItsLine(t *testing.T) {
	const start = "{\"requireApproval\":\n"
	for text, want := range map[string]string{
		"":                            "line 1: unexpected end",
		"\n\nnull":                    "line 3: a policy is an object",
		"{}\n{}":                      "line 2: invalid character",
		"{\n\"RequireApproval\": []}": `line 2: unknown key "RequireApproval"`,
		start + "[],\n\"requireApproval\": []\n}": "line 3: requireApproval is given twice",
		start + "\"prod\"\n}":                     "line 2: requireApproval must be a list",
		start + "1e999}":                          "line 2: requireApproval must be a list",
		start + "[\"a\",\n]}":                     "line 3: invalid character",
		start + "[\"a\n\"]}":                      "line 2: invalid character",
		start + "[\"a\"\n\n":                      "line 2: unexpected end",
		start + "[\n[]\n]}":                       "line 3: a glob must be a string",
		start + "[\"\xe4\"]}":                     "line 2: the text is not UTF-8",
		start + `["/orgs/acme/prod/**"]}`:         "relative to the org",
		start + `["prod/"]}`:                      "add **",
		start + `["./prod"]}`:                     `line 2: bad glob "./prod"`,
		start + `["[a"]}`:                         "unmatched",
		start + `[""]}`:                           "empty",
	} {
		for _, text := range []string{text, "\uFEFF" + strings.ReplaceAll(text, "\n", "\r\n")} {
			if _, err := ParsePolicy([]byte(text)); !fault.Is(err, fault.Invalid) || !strings.Contains(err.Error(), want) {
				t.Errorf("%q: got %v, want %q", text, err, want)
			}
		}
	}
}

func FuzzParsePolicy(f *testing.F) {
	for _, seed := range []string{`{"requireApproval": ["prod/**", "{a/b,c}/\\*"]}`, "\uFEFF{}\r\n", `{"a": 1}`, `[`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		globs, err := ParsePolicy([]byte(text))
		if err != nil {
			if !fault.Is(err, fault.Invalid) || !strings.HasPrefix(err.Error(), "line ") {
				t.Fatalf("error without a line: %v", err)
			}
			return
		}
		var plain map[string][]string
		if err := json.Unmarshal([]byte(strings.TrimPrefix(text, "\uFEFF")), &plain); err != nil || !slices.Equal(plain[approvalKey], globs) {
			t.Fatalf("got %q, where encoding/json has %q, %v", globs, plain, err)
		}
		for _, glob := range globs {
			newGate(glob).stops(&step{path: "/orgs/o/a/b", to: Entry{Kind: Symlink}})
		}
	})
}
