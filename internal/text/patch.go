package text

import (
	"bytes"
	"fmt"
	"io"
	"strings"

	"github.com/aymanbagabas/go-udiff"
)

// Kind is what stands at a path.
type Kind uint8

// The kinds.
const (
	Absent Kind = iota
	File
	Dir
	Symlink
)

// Side is a path before or after a change. The zero Side is absent.
type Side struct {
	Kind Kind
	Mode uint32                 // only the permission bits, 07777, are looked at
	Size int64                  // of a file
	Load func() ([]byte, error) // a file's content or a symlink's target; not called over MaxSize
	Hash [32]byte               // optional: sides with the same hash are known equal without loading
}

// Stat sums up one path's patch.
type Stat struct {
	Added, Removed   int  // lines
	Binary, TooLarge bool // the content was only summarised, so applying the patch leaves it out
}

// WritePatch writes the change of one path in the format of git diff, and nothing if there is none.
// The patches of several paths may follow one another.
//
// What the format cannot carry is said on lines that start with "#", which git apply skips:
// directories, permissions other than 0644 and 0755, and content that is binary or over MaxSize.
func WritePatch(w io.Writer, path string, from, to Side) (Stat, error) {
	p := patch{path: path}
	steps := [][2]Side{{from, to}}
	if from.Kind != to.Kind {
		steps = [][2]Side{{from, {}}, {{}, to}}
	}
	for _, step := range steps {
		if err := p.add(step[0], step[1]); err != nil {
			return Stat{}, err
		}
	}
	_, err := p.out.WriteTo(w)
	return p.stat, err
}

type patch struct {
	path string
	out  bytes.Buffer
	stat Stat
}

// add describes a change whose sides are of one kind, unless one is absent.
func (p *patch) add(from, to Side) error {
	from.Mode, to.Mode = from.Mode&0o7777, to.Mode&0o7777
	switch {
	case from.Kind == Absent && to.Kind == Absent:
		return nil
	case from.Kind == Dir || to.Kind == Dir:
		p.addDir(from, to)
		return nil
	}
	hunks, summary, err := p.compare(from, to)
	if err != nil {
		return err
	}

	var modes string
	switch before, after := gitMode(from), gitMode(to); {
	case before == after:
	case before != "" && after != "":
		modes = "old mode " + before + "\nnew mode " + after + "\n"
	case summary != "":
		// With a header and no content, git apply would take the file for an empty one.
	case before == "":
		modes = "new file mode " + after + "\n"
	default:
		modes = "deleted file mode " + before + "\n"
	}

	if summary != "" {
		p.note("%s files %s and %s differ (%d -> %d bytes)", summary, p.label("a/", from), p.label("b/", to), from.Size, to.Size)
	}
	if p.stat.TooLarge {
		p.note("Files over 8 MiB are not compared line by line")
	}
	switch {
	case to.Kind != File:
	case from.Kind == Absent && (!plainMode(to.Mode) || summary != ""):
		p.note("Mode of %s is %04o", p.label("b/", to), to.Mode)
	case from.Kind == File && from.Mode != to.Mode && (!plainMode(from.Mode) || !plainMode(to.Mode)):
		p.noteMode(from, to)
	}
	if modes != "" || hunks != "" {
		fmt.Fprintf(&p.out, "diff --git %s %s\n%s", quote("a/"+p.path), quote("b/"+p.path), modes)
		p.out.WriteString(hunks)
	}
	return nil
}

func (p *patch) addDir(from, to Side) {
	switch {
	case from.Kind == Absent:
		p.note("New directory %s (mode %04o)", p.label("b/", to), to.Mode)
	case to.Kind == Absent:
		p.note("Deleted directory %s", p.label("a/", from))
	case from.Mode != to.Mode:
		p.noteMode(from, to)
	}
}

// compare returns the hunks under their file names or, if there can be none, the word that says why.
func (p *patch) compare(from, to Side) (hunks, summary string, err error) {
	if from.Kind == to.Kind && from.Hash == to.Hash && from.Hash != [32]byte{} {
		return "", "", nil
	}
	if max(from.Size, to.Size) > MaxSize {
		p.stat.TooLarge = true
		return "", "Large", nil
	}
	before, err := from.content()
	if err != nil {
		return "", "", err
	}
	after, err := to.content()
	if err != nil || bytes.Equal(before, after) {
		return "", "", err
	}
	if IsBinary(before) || IsBinary(after) {
		p.stat.Binary = true
		return "", "Binary", nil
	}

	fromName, toName := endName(p.label("a/", from)), endName(p.label("b/", to))
	if len(before) == 0 || len(after) == 0 {
		return p.wholeText(fromName, toName, before, after), "", nil
	}
	ids := lineIDs{}
	a, b := ids.split(before), ids.split(after)
	var edits []udiff.Edit
	for _, e := range diff(a.ids, b.ids, len(ids)) {
		p.stat.Removed += e.End - e.Start
		p.stat.Added += e.ReplEnd - e.ReplStart
		edits = append(edits, udiff.Edit{
			Start: int(a.offsets[e.Start]), End: int(a.offsets[e.End]), New: b.between(e.ReplStart, e.ReplEnd),
		})
	}
	hunks, err = udiff.ToUnified(fromName, toName, a.data, edits, udiff.DefaultContextLines)
	return hunks, "", err
}

// wholeText is the one hunk of a text that is all added or all removed. Large patches are mostly
// these, and they need no comparing.
func (p *patch) wholeText(fromName, toName string, before, after []byte) string {
	text, sign, header, count := after, byte('+'), "--- %s\n+++ %s\n@@ -0,0 +%s @@\n", &p.stat.Added
	if len(after) == 0 {
		text, sign, header, count = before, '-', "--- %s\n+++ %s\n@@ -%s +0,0 @@\n", &p.stat.Removed
	}
	lines, ending := bytes.Count(text, []byte("\n")), ""
	if text[len(text)-1] != '\n' {
		lines, ending = lines+1, "\n\\ No newline at end of file\n"
	}
	*count += lines
	var hunk strings.Builder
	hunk.Grow(len(header) + len(fromName) + len(toName) + len(text) + lines + len(ending) + 16)
	if lines == 1 {
		fmt.Fprintf(&hunk, header, fromName, toName, "1")
	} else {
		fmt.Fprintf(&hunk, header, fromName, toName, fmt.Sprint("1,", lines))
	}
	for line := range bytes.Lines(text) {
		hunk.WriteByte(sign)
		hunk.Write(line)
	}
	hunk.WriteString(ending)
	return hunk.String()
}

func (s Side) content() ([]byte, error) {
	if s.Kind == Absent {
		return nil, nil
	}
	return s.Load()
}

func (p *patch) note(format string, args ...any) { fmt.Fprintf(&p.out, "# "+format+"\n", args...) }

func (p *patch) noteMode(from, to Side) {
	p.note("Mode of %s changed from %04o to %04o", p.label("b/", to), from.Mode, to.Mode)
}

func (p *patch) label(prefix string, s Side) string {
	if s.Kind == Absent {
		return "/dev/null"
	}
	return quote(prefix + p.path)
}

// endName marks the end of a name that holds a space, where patch tools would expect a date.
func endName(label string) string {
	if strings.Contains(label, " ") {
		return label + "\t"
	}
	return label
}

func plainMode(mode uint32) bool { return mode == 0o644 || mode == 0o755 }

func gitMode(s Side) string {
	switch {
	case s.Kind == Absent:
		return ""
	case s.Kind == Symlink:
		return "120000"
	case s.Mode&0o100 != 0:
		return "100755"
	default:
		return "100644"
	}
}

// quote writes a name as git does: in C's notation if it holds anything but plain ASCII.
func quote(name string) string {
	const special, letters = "\a\b\t\n\v\f\r\"\\", `abtnvfr"\`
	var quoted []byte
	for _, c := range []byte(name) {
		switch i := strings.IndexByte(special, c); {
		case i >= 0:
			quoted = append(quoted, '\\', letters[i])
		case c < ' ' || c > '~':
			quoted = fmt.Appendf(quoted, `\%03o`, c)
		default:
			quoted = append(quoted, c)
		}
	}
	if len(quoted) == len(name) {
		return name
	}
	return `"` + string(quoted) + `"`
}
