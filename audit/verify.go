package audit

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"vendofs/fault"
)

// Cause is what was done to a ledger, as far as its chain can tell.
type Cause string

// The causes.
const (
	Altered           Cause = "altered"
	Inserted          Cause = "inserted"
	Removed           Cause = "removed" // lines before this one
	AlteredOrRemoved  Cause = "altered-or-removed"
	AlteredOrInserted Cause = "altered-or-inserted"
	HeadMissing       Cause = "head-missing" // no line has the hash that was kept elsewhere
)

// Problem is the first sign that a ledger was tampered with.
type Problem struct {
	Line    int    `json:"line,omitempty"`
	Cause   Cause  `json:"cause"`
	Message string `json:"message"`
}

// Report is the result of verifying a ledger.
type Report struct {
	Lines    int      `json:"lines"`              // that are intact
	Torn     []int    `json:"torn,omitempty"`     // lines that a crash or a full disk cut short; MaxRows at most
	Head     string   `json:"head"`               // the last intact line's hash; empty if there is none
	HeadLine int      `json:"headLine,omitempty"` // the line that has the hash given
	Problem  *Problem `json:"problem,omitempty"`
}

// Verify follows the hash chain of the ledger in dir. head, unless empty, is the hash that an earlier
// report gave, which some line must still have: nothing else can reveal a ledger that was cut off or
// rewritten whole. Tampering is no error, but a Problem in the report.
func Verify(dir, head string) (report Report, err error) {
	err = snapshot(dir, func(r *io.SectionReader) error {
		report, err = verify(r, head)
		return err
	})
	return report, err
}

// link is an intact line's place in the chain.
type link struct {
	line       int
	prev, hash string
}

func linkOf(line scanned) link {
	return link{line.Number, line.fields.text("prev"), hashOf(line.Text)}
}

func hashOf(text []byte) string {
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:])
}

// gap is where the chain first breaks: between two intact lines, with perhaps a corrupt one between.
type gap struct {
	before, after link
	corrupt       int
}

func verify(r *io.SectionReader, head string) (Report, error) {
	head = strings.ToLower(head)
	if sum, err := hex.DecodeString(head); head != "" && (err != nil || len(sum) != sha256.Size) {
		return Report{}, fault.New(fault.Invalid, "bad head %q: give the 64 hex digits that an earlier verify printed", head)
	}
	var report Report
	var broken *gap
	var corrupt int      // the first corrupt line since the last intact one
	var foreign *Problem // the first of all that is not torn
	last := link{hash: strings.Repeat("0", 2*sha256.Size)}
	_, err := scan(r, func(line scanned) error {
		if line.Err != nil {
			corrupt = cmp.Or(corrupt, line.Number)
			if isTorn := torn(line); !isTorn && foreign == nil {
				foreign = foreignLine(line)
			} else if isTorn && len(report.Torn) < MaxRows {
				report.Torn = append(report.Torn, line.Number)
			}
			return nil
		}
		next := linkOf(line)
		if next.prev != last.hash && broken == nil {
			broken = &gap{last, next, corrupt}
		}
		if next.hash == head {
			report.HeadLine = line.Number
		}
		last, corrupt, report.Head = next, 0, next.hash
		report.Lines++
		return nil
	})
	if err == nil && broken != nil {
		report.Problem, err = broken.explain(io.NewSectionReader(r, 0, r.Size()))
	}
	switch {
	case foreign != nil && (report.Problem == nil || foreign.Line < report.Problem.Line):
		report.Problem = foreign
	case report.Problem == nil && head != "" && report.HeadLine == 0:
		report.Problem = &Problem{Cause: HeadMissing, Message: "no line has the hash given: the ledger was cut off or rewritten"}
	}
	return report, err
}

func foreignLine(line scanned) *Problem {
	if fault.Is(line.Err, fault.TooLarge) {
		return problem(line.Number, AlteredOrInserted, "is over the limit of 1 MiB: it was altered or inserted")
	}
	return problem(line.Number, AlteredOrInserted, "is no record, nor the start of one: it was altered or inserted")
}

// torn reports whether a corrupt line is the start of a record. A power cut can pad one with zeros.
func torn(line scanned) bool {
	start, _, _ := bytes.Cut(line.Text, []byte{0})
	if !errors.Is(line.Err, errNotObject) {
		return false
	}
	if len(start) == 0 {
		return true
	}
	err := json.NewDecoder(bytes.NewReader(start)).Decode(new(json.RawMessage))
	return start[0] == '{' && (errors.Is(err, io.ErrUnexpectedEOF) || err == nil && len(start) < len(line.Text))
}

// explain reads the ledger again, to see where the lines on both sides of the gap do belong.
func (g *gap) explain(r io.Reader) (*Problem, error) {
	stray := g.after.prev == ""
	rival := 0   // an earlier line that has taken the place of the one after the gap
	mended := "" // the hash that the line after the gap would have if it did follow
	relinked := false
	_, err := scan(r, func(line scanned) error {
		if line.Err != nil {
			return nil
		}
		switch l := linkOf(line); {
		case l.line == g.after.line:
			mended = hashOf(bytes.Replace(line.Text, []byte(`"prev":"`+l.prev), []byte(`"prev":"`+g.before.hash), 1))
		case l.line > g.after.line:
			stray, relinked = stray || l.prev == g.before.hash, relinked || l.prev == mended
		case l.line < g.after.line && l.prev == g.after.prev:
			stray, rival = stray || l.hash == g.after.hash, l.line
		}
		return nil
	})
	switch {
	case relinked && !stray:
		return problem(g.after.line, Altered, "was altered: its prev is not the one that it was written with"), err
	case stray:
		return problem(g.after.line, Inserted, "was inserted or moved: it has no place in the chain there"), err
	case rival > 0:
		return problem(rival, Inserted, fmt.Sprintf("was inserted: line %d follows the line before it", g.after.line)), err
	case g.corrupt > 0:
		return problem(g.corrupt, Altered, fmt.Sprintf("was altered: it was whole when line %d was written", g.after.line)), err
	case g.before.line == 0:
		return problem(g.after.line, Removed, "is not the first that was written: lines before it were removed"), err
	}
	return problem(g.before.line, AlteredOrRemoved,
		fmt.Sprintf("was altered, or lines were removed after it: line %d does not follow it", g.after.line)), err
}

func problem(line int, cause Cause, what string) *Problem {
	return &Problem{Line: line, Cause: cause, Message: fmt.Sprintf("line %d %s", line, what)}
}
