package text

import (
	"bufio"
	"errors"
	"io"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Escape makes s safe to show on one line of a terminal. Control characters, invalid UTF-8 and
// characters that are invisible or reorder text are written as in a Go string: \n, \x1b, \u202e.
// Backslashes stay, so escaping twice does no harm, and the result is not meant to be parsed.
func Escape(s string) string { return escape(s, false) }

func escape(s string, keepTabs bool) string {
	var out []byte
	done := 0
	for i, size := 0, 0; i < len(s); i += size {
		if size = 1; s[i] >= ' ' && s[i] <= '~' || keepTabs && s[i] == '\t' {
			continue
		}
		var r rune
		r, size = utf8.DecodeRuneInString(s[i:])
		invalid := r == utf8.RuneError && size == 1
		if !invalid && visible(r) {
			continue
		}
		quoted := strconv.QuoteToASCII(s[i : i+size])
		out = append(append(out, s[done:i]...), quoted[1:len(quoted)-1]...)
		done = i + size
	}
	if done == 0 {
		return s
	}
	return string(out) + s[done:]
}

func visible(r rune) bool {
	const blankBraille = '\u2800'
	// These count as letters, marks or symbols, and yet draw nothing.
	return unicode.IsPrint(r) && r != blankBraille &&
		!unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector)
}

// CopyPatch copies a patch to a terminal, with every line escaped but for its tabs.
func CopyPatch(terminal io.Writer, patch io.Reader, colour bool) error {
	const buffer = 64 << 10
	in, out := bufio.NewReaderSize(patch, buffer), bufio.NewWriterSize(terminal, buffer)
	inHunk := false
	for {
		line, readErr := in.ReadString('\n')
		if line != "" {
			var style string
			style, inHunk = styleOf(line, inHunk)
			line = escape(strings.TrimSuffix(line, "\n"), true)
			if colour && style != "" {
				line = "\x1b[" + style + "m" + line + "\x1b[m"
			}
			_, _ = out.WriteString(line) // the next write repeats its error
			if err := out.WriteByte('\n'); err != nil {
				return err
			}
		}
		if errors.Is(readErr, io.EOF) {
			return out.Flush()
		} else if readErr != nil {
			return errors.Join(readErr, out.Flush())
		}
	}
}

// styleOf returns a line's colour, and whether the next line may belong to a hunk. Within one,
// "--- a/x" is a removed line, and must not pass for a header.
func styleOf(line string, inHunk bool) (style string, stillInHunk bool) {
	const bold, red, green, yellow, cyan = "1", "31", "32", "33", "36"
	switch c := line[0]; {
	case c == '@':
		return cyan, true
	case c == '#':
		return yellow, false
	case inHunk && c == '-':
		return red, true
	case inHunk && c == '+':
		return green, true
	case inHunk && (c == ' ' || c == '\\'):
		return "", true
	default:
		return bold, false
	}
}

// ShellWord quotes s, if need be, for a command that is printed to be pasted.
func ShellWord(s string) string {
	const plain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_@%+=:,./-"
	if s != "" && strings.Trim(s, plain) == "" {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
