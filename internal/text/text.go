// Package text compares, merges and displays the content of files.
//
// It works on bytes: a line ends at a line feed, and no encoding or line ending is ever assumed or
// changed. Time and memory are bounded for any input, at the price of a diff that is not always
// the shortest. Finding the files to compare, and reading them, is left to the caller.
package text

import (
	"bytes"
	"strings"
)

// MaxSize is the size of the largest file that is compared or merged line by line.
const MaxSize = 8 << 20

// IsBinary reports whether data holds a NUL byte. Text in any other encoding than UTF-8 is still text.
func IsBinary(data []byte) bool { return bytes.IndexByte(data, 0) >= 0 }

// lines is a text cut into lines, each with its line feed if it has one.
type lines struct {
	data    string
	offsets []int32 // where each line starts, then the length of data
	ids     []rune  // equal for equal lines, in the type that the diff library compares fastest
}

// between returns the lines from start up to end.
func (l *lines) between(start, end int) string { return l.data[l.offsets[start]:l.offsets[end]] }

// lineIDs numbers the distinct lines of the texts that are to be compared.
type lineIDs map[string]rune

func (ids lineIDs) split(data []byte) *lines {
	n := bytes.Count(data, []byte{'\n'}) + 1
	l := &lines{data: string(data), offsets: make([]int32, 1, n+1), ids: make([]rune, 0, n)}
	var end int32
	for line := range strings.Lines(l.data) {
		id, known := ids[line]
		if !known {
			id = rune(len(ids))
			ids[line] = id
		}
		end += int32(len(line))
		l.offsets, l.ids = append(l.offsets, end), append(l.ids, id)
	}
	return l
}
