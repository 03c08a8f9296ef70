package audit

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"vendofs/fault"
)

func workedLines(t testing.TB) []string {
	return strings.Split(strings.TrimSpace(string(workedTape(t).data)), "\n")
}

func TestVerifyNamesTheFirstLineThatWasTamperedWith(t *testing.T) {
	lines := workedLines(t)
	with := func(i, j int, put ...string) []string { return slices.Replace(slices.Clone(lines), i, j, put...) }
	edit := func(i int) string { return strings.Replace(lines[i], "9000", "9001", 1) }
	for name, c := range map[string]struct {
		lines []string
		line  int
		cause Cause
	}{
		"altered":                 {with(3, 4, edit(3)), 4, AlteredOrRemoved},
		"first altered":           {with(0, 1, edit(0)), 1, AlteredOrRemoved},
		"made to look torn":       {with(3, 4, lines[3][:40]), 4, Altered},
		"replaced by rubbish":     {with(3, 4, "rubbish"), 4, Altered},
		"removed":                 {with(3, 4), 3, AlteredOrRemoved},
		"first removed":           {with(0, 2), 1, Removed},
		"inserted":                {with(3, 3, closed("x")), 4, Inserted},
		"inserted with its hash":  {with(3, 3, edit(3)), 4, Inserted},
		"repeated":                {with(3, 3, lines[2]), 4, Inserted},
		"swapped":                 {with(3, 5, lines[4], lines[3]), 4, Inserted},
		"rubbish inserted":        {with(3, 3, "rubbish"), 4, AlteredOrInserted},
		"rubbish at the end":      {with(10, 10, `{"kind":"x"}`), 11, AlteredOrInserted},
		"a record without a hash": {with(10, 10, closed("x")), 11, Inserted},
	} {
		if p := tapeOf(c.lines...).verify(t, "").Problem; p == nil || p.Line != c.line || p.Cause != c.cause {
			t.Errorf("%s: %+v", name, p)
		}
	}
}

func TestAnyChangedByteIsNoticed(t *testing.T) {
	file := tapeOf(workedLines(t)[:4]...)
	head := file.verify(t, "").Head
	for i := range file.data {
		file.data[i] ^= 1
		if r := file.verify(t, head); r.Problem == nil {
			t.Fatalf("byte %d: %+v", i, r)
		} else if line := bytes.Count(file.data[:i], []byte{'\n'}) + 1; line < 4 && r.Problem.Line != line {
			t.Fatalf("byte %d of line %d: %+v", i, line, r.Problem)
		}
		file.data[i] ^= 1
	}
}

func TestOnlyAKeptHeadRevealsACutOrRewrittenLedger(t *testing.T) {
	lines := workedLines(t)
	head := tapeOf(lines[:6]...).verify(t, "").Head
	if r := tapeOf(lines...).verify(t, strings.ToUpper(head)); r.Problem != nil || r.HeadLine != 6 || r.Lines != 10 {
		t.Errorf("a ledger that has grown: %+v", r)
	}
	cut := tapeOf(lines[:5]...)
	if p := cut.verify(t, head).Problem; p == nil || p.Cause != HeadMissing || cut.verify(t, "").Problem != nil {
		t.Errorf("a ledger that was cut: %+v", p)
	}
	if _, err := verify(nil, "abc"); !fault.Is(err, fault.Invalid) {
		t.Errorf("a short head: %v", err)
	}
}

func TestZerosAfterAPowerCutAreATornLine(t *testing.T) {
	for _, tail := range []string{"\x00\x00", `{"kind":"a` + "\x00\x00"} {
		file := workedTape(t)
		file.data = append(file.data, tail...)
		file.start(t)
		if r := file.verify(t, ""); r.Problem != nil || !slices.Equal(r.Torn, []int{11}) || r.Lines != 12 {
			t.Errorf("%q: %+v", tail, r)
		}
	}
}

func FuzzLedger(f *testing.F) {
	f.Add(workedTape(f).data)
	f.Add(tapeOf(ask("a"), closed("a"), park("a"), late(), converged("a", Decided), "{").data)
	f.Add([]byte(`{"a":[{"b":"\\\""}],"\u0061":null,"":{}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		for line := range bytes.Lines(data) {
			var o object
			var want map[string]json.RawMessage
			o.split(line)
			if json.Unmarshal(line, &want) != nil {
				continue
			}
			for name, value := range want {
				if got := o.value(name); !bytes.Equal(got, value) && (got != nil || string(value) != "null") {
					t.Fatalf("%q of %q is %q, want %q", name, line, got, value)
				}
			}
		}
		file := &tape{data: slices.Clone(data)}
		first := file.start(t)
		before := len(file.data)
		second := file.start(t)
		if len(file.data) != before || second.Stats().CorruptLines != first.Stats().CorruptLines ||
			!slices.Equal(first.CrashConverged(), second.CrashConverged()) {
			t.Fatalf("a second start differs: %+v, then %+v", first.Stats(), second.Stats())
		}
		file.verify(t, "")
	})
}
