package text

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"unicode"
	"unicode/utf8"
)

func TestEscapeShowsWhatATerminalWouldHide(t *testing.T) {
	for in, want := range map[string]string{
		"":                       "",
		`plain "é" 日本 🙂 \ x`:     `plain "é" 日本 🙂 \ x`,
		"a\nb\r\tc\x00":          `a\nb\r\tc\x00`,
		"\x1b[2Jx\x7f":           `\x1b[2Jx\x7f`,
		"\u009b\x9b\xff\ufffd":   `\u009b\x9b\xff` + "\ufffd",
		"a\u202etxt.exe\u2066":   `a\u202etxt.exe\u2066`,
		"\u200b\ufeff\u00ad":     `\u200b\ufeff\u00ad`,
		"\u00a0\u2028":           `\u00a0\u2028`,
		"\u3164\u2800\ufe0f":     `\u3164\u2800\ufe0f`,
		"\U000e0041\U000e0100 x": `\U000e0041\U000e0100 x`,
	} {
		if got := Escape(in); got != want {
			t.Errorf("%+q: got %s, want %s", in, got, want)
		}
	}
}

func FuzzEscapedTextIsPrintableAndStable(f *testing.F) {
	f.Add("a\x1b\xe2\x80\u202e\\")
	f.Fuzz(func(t *testing.T, s string) {
		got := Escape(s)
		if !utf8.ValidString(got) || strings.ContainsFunc(got, func(r rune) bool { return !unicode.IsPrint(r) }) || Escape(got) != got {
			t.Errorf("%+q became %+q", s, got)
		}
	})
}

func TestCopyPatchEscapesAndColours(t *testing.T) {
	const patch = "--- a/p\n@@ -1 +1 @@\n \tx\n--- a/q\n+\x1b[8m\r\n# Note\ndiff"
	for colour, want := range map[bool]string{
		false: "--- a/p\n@@ -1 +1 @@\n \tx\n--- a/q\n+\\x1b[8m\\r\n# Note\ndiff\n",
		true: "\x1b[1m--- a/p\x1b[m\n\x1b[36m@@ -1 +1 @@\x1b[m\n \tx\n\x1b[31m--- a/q\x1b[m\n" +
			"\x1b[32m+\\x1b[8m\\r\x1b[m\n\x1b[33m# Note\x1b[m\n\x1b[1mdiff\x1b[m\n",
	} {
		var got strings.Builder
		if err := CopyPatch(&got, strings.NewReader(patch), colour); err != nil || got.String() != want {
			t.Errorf("got %q, %v; want %q", &got, err, want)
		}
	}
}

func TestCopyPatchReportsAPatchThatBreaksOff(t *testing.T) {
	var got strings.Builder
	err := CopyPatch(&got, io.MultiReader(strings.NewReader("# Note\n"), iotest.ErrReader(io.ErrUnexpectedEOF)), false)
	if !errors.Is(err, io.ErrUnexpectedEOF) || got.String() != "# Note\n" {
		t.Errorf("got %q, %v", &got, err)
	}
}
