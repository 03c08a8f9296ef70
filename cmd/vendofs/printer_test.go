package main

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"vendofs/control"
)

const hostile = "a\x1b[2J\tb\n\x7f\u009b\u202e\U000e0041"

func TestPrinterEscapesEveryKindOfText(t *testing.T) {
	const want = `a\x1b[2J\tb\n\x7f\u009b\u202e\U000e0041` + "\n"
	for _, arg := range []any{hostile, control.Path(hostile), red(hostile), errors.New(hostile)} {
		var out strings.Builder
		p := newPrinter(&out)
		p.linef("%s", arg)
		rows := p.table(arg)
		rows.end()
		if err := p.Flush(); err != nil || out.String() != want+want {
			t.Errorf("a %T is printed as %q: %v", arg, out.String(), err)
		}
	}
}

func TestJSONOnATerminalIsHarmlessAndExact(t *testing.T) {
	var out strings.Builder
	p := newPrinter(&out)
	p.terminal = true
	p.json(hostile)
	var back string
	if err := errors.Join(p.Flush(), json.Unmarshal([]byte(out.String()), &back)); err != nil || back != hostile {
		t.Errorf("%s reads back as %q: %v", out.String(), back, err)
	}
	if strings.ContainsFunc(strings.TrimSpace(out.String()), func(r rune) bool { return r < ' ' || r > '~' }) {
		t.Errorf("the terminal got %q", out.String())
	}
}
