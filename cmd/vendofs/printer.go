package main

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"reflect"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf16"

	"github.com/dustin/go-humanize"
	"golang.org/x/term"

	"vendofs/control"
	"vendofs/internal/text"
)

// printer writes to one stream. It escapes every string that it formats, so that no name or
// message can move the cursor or fake a line. An error in writing is kept until Flush.
type printer struct {
	*bufio.Writer
	direct   io.Writer // the stream itself
	terminal bool
	colour   bool
}

func newPrinter(w io.Writer) *printer {
	p := &printer{Writer: bufio.NewWriter(w), direct: w, terminal: isTerminal(w)}
	p.colour = p.terminal && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	return p
}

func isTerminal(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// painted is text that has a colour on a terminal.
type painted struct{ code, text string }

func bold(s string) painted   { return painted{"1", s} }
func faint(s string) painted  { return painted{"2", s} }
func red(s string) painted    { return painted{"31", s} }
func green(s string) painted  { return painted{"32", s} }
func yellow(s string) painted { return painted{"33", s} }

// linef prints one line.
func (p *printer) linef(format string, args ...any) {
	fmt.Fprintln(p, p.sprintf(format, args...))
}

// escaped is text that a printer has made safe, and may have coloured.
type escaped string

func (p *printer) sprintf(format string, args ...any) escaped {
	safe := make([]any, len(args))
	for i, arg := range args {
		safe[i] = p.safe(arg)
	}
	return escaped(fmt.Sprintf(format, safe...))
}

func (p *printer) safe(arg any) any {
	switch arg := arg.(type) {
	case escaped:
		return arg
	case painted:
		if p.colour {
			return "\x1b[" + arg.code + "m" + text.Escape(arg.text) + "\x1b[m"
		}
		return text.Escape(arg.text)
	case error:
		return text.Escape(arg.Error())
	}
	if v := reflect.ValueOf(arg); v.Kind() == reflect.String {
		return text.Escape(v.String())
	}
	return arg
}

// paths prints a path a line, each after a label.
func (p *printer) paths(label painted, paths []control.Path) {
	label.text = fmt.Sprintf("%-9s", label.text)
	for _, path := range paths {
		p.linef("  %s %s", label, path)
	}
}

// table lines up rows of cells. Colour would upset the widths, so only a last cell may have one.
type table struct {
	p *printer
	w *tabwriter.Writer
}

func (p *printer) table(headings ...any) table {
	t := table{p, tabwriter.NewWriter(p, 0, 0, 2, ' ', 0)}
	if len(headings) > 0 {
		t.row(headings...)
	}
	return t
}

func (t table) row(cells ...any) {
	line := t.p.sprintf(strings.Repeat("%v\t", len(cells)), cells...)
	fmt.Fprintln(t.w, strings.TrimSuffix(string(line), "\t"))
}

func (t table) end() { _ = t.w.Flush() } // the printer keeps the error

// json prints a value on one line, or indented on a terminal.
func (p *printer) json(value any) {
	var buf bytes.Buffer
	out := json.NewEncoder(&buf)
	out.SetEscapeHTML(false)
	if p.terminal {
		out.SetIndent("", "  ")
	}
	if err := out.Encode(value); err != nil {
		panic(err) // results are plain data, most of it just decoded from JSON
	}
	if !p.terminal {
		_, _ = buf.WriteTo(p)
		return
	}
	// JSON lets through characters that a terminal acts on, such as DEL, CSI and bidi overrides.
	for _, r := range buf.String() {
		if s := string(r); r == '\n' || text.Escape(s) == s {
			_, _ = p.WriteString(s)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(p, `\u%04x`, unit)
		}
	}
}

// copy passes a stream on unchanged, except to a terminal. A patch gets its colours there.
func (p *printer) copy(r io.Reader, patch bool) error {
	if p.terminal {
		return text.CopyPatch(p, r, patch && p.colour)
	}
	_, err := io.Copy(p, r)
	return err
}

// notef prints a hint or a warning at once, after the results so far.
func (c *cli) notef(format string, args ...any) {
	_ = c.stdout.Flush() // finish reports it
	c.stderr.linef(format, args...)
	_ = c.stderr.Flush() // there is nowhere left to report it
}

func (c *cli) notePaths(paths []control.Path) {
	for _, path := range paths {
		c.notef("  %s", path)
	}
}

// count says "1 path" or "2 paths".
func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return humanize.Comma(int64(n)) + " " + noun
}

func size(n int64) string { return humanize.IBytes(uint64(max(n, 0))) }

func moment(t time.Time) string { return t.Local().Format(time.DateTime) }

// span gives a length of time in its largest unit.
func span(d time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case d < time.Minute:
		return fmt.Sprintf("%ds", max(d, 0)/time.Second)
	case d < time.Hour:
		return fmt.Sprintf("%dm", d/time.Minute)
	case d < 2*day:
		return fmt.Sprintf("%dh", d/time.Hour)
	default:
		return fmt.Sprintf("%dd", d/day)
	}
}

// headline cuts a message down to what fits in a table.
func headline(message string) string {
	const width = 72
	line, rest, _ := strings.Cut(strings.TrimSpace(message), "\n")
	short := fmt.Sprintf("%.*s", width, strings.TrimSuffix(line, "\r"))
	if rest != "" || len(short) < len(line) {
		short += "..."
	}
	return short
}

// invocation returns "vendofs VERB", with what it takes to reach the session of this command.
func (c *cli) invocation(verb string) string {
	if c.session == "" {
		return "vendofs " + verb
	}
	return "vendofs -s " + text.ShellWord(c.session) + " " + verb
}
