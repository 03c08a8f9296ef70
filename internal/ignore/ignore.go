// Package ignore reads one .vendofsignore file, which has the syntax of a .gitignore, and judges
// paths by it.
//
// Only the path itself is judged, never its ancestors. Combining verdicts is left to the caller:
// a deeper file wins over a shallower one, and nothing under an ignored directory can be included
// again.
package ignore

import (
	"strings"

	"github.com/git-pkgs/gitignore"
)

// Verdict is what one file says about one path.
type Verdict uint8

// The verdicts.
const (
	Undecided Verdict = iota // no pattern matches
	Ignored                  // the last pattern that matches is a plain one
	Included                 // the last pattern that matches starts with "!"
)

// Rules holds the patterns of one file. It is safe for concurrent use, and nil decides nothing.
type Rules struct {
	// A matcher answers for an ignored ancestor in place of the path, although a deeper file may
	// have included that ancestor again. So the matchers get every pattern as a negation, which
	// never stops at an ancestor, and the line of the match finds the real verdict here.
	verdicts []Verdict

	// Most patterns look at the last name only. Keeping those apart makes their cost independent
	// of a path's depth.
	byName, byPath gitignore.Matcher
}

// Parse reads the content of a file. As in git, a malformed pattern matches nothing. Unlike in
// git, that includes brackets that hold a slash, and a backward range such as [z-a] is empty.
func Parse(data []byte) *Rules {
	var (
		r              Rules
		byName, byPath []byte
	)
	// The matcher splits at every slash before it looks at backslashes.
	plainSlashes := strings.NewReplacer(`\\`, `\\`, `\/`, `/`)
	for line := range strings.Lines(strings.TrimPrefix(string(data), "\ufeff")) {
		line = trimEnd(line)
		if line == "" || line[0] == '#' || endsInEscape(line) {
			continue
		}
		line = plainSlashes.Replace(line)
		verdict := Ignored
		pattern, negated := strings.CutPrefix(line, "!")
		if negated {
			verdict = Included
		}
		r.verdicts = append(r.verdicts, verdict)

		if strings.Contains(strings.TrimSuffix(pattern, "/"), "/") {
			byPath = append(byPath, "!"+pattern...)
		} else {
			byName = append(byName, "!"+pattern...)
		}
		// Both get a line, so that their line numbers agree. The matcher drops one carriage
		// return, which must not be the pattern's own.
		byName = append(byName, "\r\n"...)
		byPath = append(byPath, "\r\n"...)
	}
	r.byName.AddPatterns(byName, "")
	r.byPath.AddPatterns(byPath, "")
	return &r
}

// trimEnd drops the line ending, and the spaces before it that no backslash protects.
func trimEnd(line string) string {
	line = strings.TrimSuffix(strings.TrimSuffix(line, "\n"), "\r")
	trimmed := strings.TrimRight(line, " ")
	if endsInEscape(trimmed) && len(trimmed) < len(line) {
		return trimmed + " "
	}
	return trimmed
}

// endsInEscape reports whether s ends in a backslash that still has to protect something.
func endsInEscape(s string) bool {
	return (len(s)-len(strings.TrimRight(s, `\`)))%2 == 1
}

// Match judges rel, a slash-separated path below the directory that holds the file.
func (r *Rules) Match(rel string, isDir bool) Verdict {
	if r == nil || rel == "" {
		return Undecided
	}
	start := strings.LastIndexByte(rel, '/') + 1
	if isDir {
		rel += "/"
	}
	line := max(r.byName.MatchDetail(rel[start:]).Line, r.byPath.MatchDetail(rel).Line)
	if line == 0 {
		return Undecided
	}
	return r.verdicts[line-1]
}
