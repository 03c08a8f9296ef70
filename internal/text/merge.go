package text

import (
	"bytes"
	"math"
)

// Merge combines the changes that mine and theirs made to base. Different changes to the same or to
// adjacent lines conflict, as in git: both versions are kept between markers, and clean is false.
//
// Binary content and content over MaxSize is never merged. If both sides changed such a file, the
// result is mine, and not clean. The result may share memory with an argument.
func Merge(base, mine, theirs []byte) (merged []byte, clean bool) {
	switch {
	case bytes.Equal(base, theirs), bytes.Equal(mine, theirs):
		return mine, true
	case bytes.Equal(base, mine):
		return theirs, true
	}
	for _, data := range [][]byte{base, mine, theirs} {
		if len(data) > MaxSize || IsBinary(data) {
			return mine, false
		}
	}

	ids := lineIDs{}
	b := ids.split(base)
	m, t := version{lines: ids.split(mine)}, version{lines: ids.split(theirs)}
	m.edits, t.edits = diff(b.ids, m.ids, len(ids)), diff(b.ids, t.ids, len(ids))

	out := mergeResult{data: make([]byte, 0, max(len(mine), len(theirs))), eol: lineEnding(mine, theirs, base)}
	done := 0 // lines of base
	for len(m.edits)+len(t.edits) > 0 {
		start := min(m.nextStart(), t.nextStart())
		region := edit{Start: start + m.ahead, ReplStart: start + t.ahead}
		end, byMe, byThem := start, false, false
		for min(m.nextStart(), t.nextStart()) <= end {
			if m.nextStart() <= end {
				end, byMe = max(end, m.take()), true
			} else {
				end, byThem = max(end, t.take()), true
			}
		}
		region.End, region.ReplEnd = end+m.ahead, end+t.ahead

		out.write(b.between(done, start))
		switch {
		case !byThem:
			out.write(m.between(region.Start, region.End))
		case !byMe:
			out.write(t.between(region.ReplStart, region.ReplEnd))
		default:
			out.writeBoth(region, m.lines, t.lines)
		}
		done = end
	}
	out.write(b.between(done, len(b.ids)))
	return out.data, !out.conflicted
}

// version is one side of a merge.
type version struct {
	*lines
	edits []edit // against the base, not merged yet
	ahead int    // lines gained by the edits merged so far
}

func (v *version) nextStart() int {
	if len(v.edits) == 0 {
		return math.MaxInt
	}
	return v.edits[0].Start
}

// take consumes the next edit and returns where it ends in the base.
func (v *version) take() int {
	e := v.edits[0]
	v.edits, v.ahead = v.edits[1:], e.ReplEnd-e.End
	return e.End
}

type mergeResult struct {
	data       []byte
	eol        string
	conflicted bool
}

func (r *mergeResult) write(s string) { r.data = append(r.data, s...) }

// writeBoth writes a region that both sides changed, with markers around what they disagree on.
func (r *mergeResult) writeBoth(region edit, mine, theirs *lines) {
	core := trim(region, mine.ids, theirs.ids)
	r.write(mine.between(region.Start, core.Start))
	if cost(core) > 0 {
		r.conflicted = true
		r.writeMarker("<<<<<<< mine")
		r.write(mine.between(core.Start, core.End))
		r.writeMarker("=======")
		r.write(theirs.between(core.ReplStart, core.ReplEnd))
		r.writeMarker(">>>>>>> theirs")
	}
	r.write(mine.between(core.End, region.End))
}

func (r *mergeResult) writeMarker(marker string) {
	if len(r.data) > 0 && r.data[len(r.data)-1] != '\n' {
		r.write(r.eol)
	}
	r.write(marker + r.eol)
}

// lineEnding returns the first line ending in texts, so that markers fit the file they stand in.
func lineEnding(texts ...[]byte) string {
	for _, data := range texts {
		if end := bytes.IndexByte(data, '\n'); end > 0 && data[end-1] == '\r' {
			return "\r\n"
		} else if end >= 0 {
			break
		}
	}
	return "\n"
}
