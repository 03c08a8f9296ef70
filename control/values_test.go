package control_test

import (
	"encoding/json"
	"testing"
	"unicode/utf8"

	"vendofs/control"
)

func FuzzPathSurvivesJSON(f *testing.F) {
	for _, seed := range []string{"", "a b", "\xff\xfe", `\udc80`, "\"\\\n\x1b\u009b", "é😀\ufffd", "\xed\xb2\x80", "<&>\u2028", "\xf0\x9f"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, name string) {
		data, err := json.Marshal(control.Path(name))
		if err != nil || !utf8.Valid(data) {
			t.Fatalf("marshal %q: %s, %v", name, data, err)
		}
		var back control.Path
		if err := json.Unmarshal(data, &back); err != nil || string(back) != name {
			t.Fatalf("%q came back from %s as %q, %v", name, data, back, err)
		}
		var plain string
		if err := json.Unmarshal(data, &plain); err != nil || utf8.ValidString(name) && plain != name {
			t.Fatalf("an ordinary decoder read %s as %q, %v", data, plain, err)
		}
		_ = back.UnmarshalJSON([]byte(`"` + name + `"`)) // any input: it must not panic
	})
}

func TestPathReadsWhatOtherEncodersWrite(t *testing.T) {
	for text, want := range map[string]string{
		`"\ud83d\udc80"`:       "💀", // its low half is also the escape of a byte
		`"a\/b\t\u00E9\uDCFF"`: "a/b\té\xff",
		`"\uFFFD"`:             "\ufffd",
	} {
		var got control.Path
		if err := json.Unmarshal([]byte(text), &got); err != nil || string(got) != want {
			t.Errorf("%s: got %q, %v; want %q", text, got, err, want)
		}
	}
	for _, text := range []string{`"\ud83d"`, `"\ud83dabcdef"`, `"\udc2f"`, `7`} {
		var got control.Path
		if err := json.Unmarshal([]byte(text), &got); err == nil {
			t.Errorf("%s was read as %q", text, got)
		}
	}
}

func TestEmptyListsAreNeverNull(t *testing.T) {
	got, err := json.Marshal(control.CommitResult{Status: control.OK})
	if want := `{"status":"ok","commit":0,"changed":[],"overwrote":[]}`; err != nil || string(got) != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
}
