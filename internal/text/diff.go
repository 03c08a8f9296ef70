package text

import (
	"slices"
	"sort"

	"github.com/aymanbagabas/go-udiff/lcs"
)

// edit replaces the old lines from Start up to End by the new lines from ReplStart up to ReplEnd.
type edit = lcs.Diff

const (
	// The library finds a shortest diff of up to this many lines. Past that it matches what it can
	// at both ends and gives up on the middle, which differ then takes apart.
	exactCost = 100
	// How often a part may be split at its unique lines, each time at the cost of one pass over it.
	maxDepth = 8
	// How often in one diff the library is set to work again on a middle that it gave up on.
	maxRetries = 1000
)

// diff returns the edits that turn a into b, in order, with an unchanged line between any two.
// Ids are below distinct.
func diff(a, b []rune, distinct int) []edit {
	// A line that only one side has cannot match. Leaving those out makes most diffs trivial.
	sharedA, placeA := shared(a, b, distinct)
	sharedB, placeB := shared(b, a, distinct)
	d := differ{a: sharedA, b: sharedB, seen: make([]sighting, distinct), retries: maxRetries}
	d.compare(edit{End: len(sharedA), ReplEnd: len(sharedB)}, 0)
	slices.SortFunc(d.edits, func(x, y edit) int { return x.Start + x.ReplStart - y.Start - y.ReplStart })

	var (
		edits        []edit
		i, j         int // the next shared lines
		nextA, nextB int // the lines after the last match
	)
	match := func(x, y int) {
		if x > nextA || y > nextB {
			edits = append(edits, edit{Start: nextA, End: x, ReplStart: nextB, ReplEnd: y})
		}
		nextA, nextB = x+1, y+1
	}
	for _, e := range append(d.edits, edit{Start: len(sharedA)}) {
		for ; i < e.Start; i, j = i+1, j+1 {
			match(int(placeA[i]), int(placeB[j]))
		}
		i, j = e.End, e.ReplEnd
	}
	match(len(a), len(b))
	return settle(edits, a, b)
}

// shared returns the lines of a that b has too, and where they are in a.
func shared(a, b []rune, distinct int) (ids []rune, places []int32) {
	inB := make([]bool, distinct)
	for _, id := range b {
		inB[id] = true
	}
	ids, places = make([]rune, 0, len(a)), make([]int32, 0, len(a))
	for i, id := range a {
		if inB[id] {
			ids, places = append(ids, id), append(places, int32(i))
		}
	}
	return ids, places
}

type differ struct {
	a, b    []rune
	seen    []sighting // by id; all zero between calls of anchors
	retries int
	edits   []edit // in no order
}

type sighting struct{ inA, inB, placeB int32 }

// compare records the edits within one part of the two texts.
func (d *differ) compare(part edit, depth int) {
	edits, exact := d.search(part)
	if !exact && depth < maxDepth {
		if anchors := d.anchors(part); len(anchors) > 0 {
			rest := part
			for _, at := range anchors {
				d.compare(edit{Start: rest.Start, End: at.a, ReplStart: rest.ReplStart, ReplEnd: at.b}, depth+1)
				rest.Start, rest.ReplStart = at.a+1, at.b+1
			}
			d.compare(rest, depth+1)
			return
		}
	}
	for ; !exact && d.retries > 0; d.retries-- {
		middle := slices.MaxFunc(edits, func(x, y edit) int { return cost(x) - cost(y) })
		if middle == part {
			break
		}
		d.edits = append(d.edits, slices.DeleteFunc(edits, func(e edit) bool { return e == middle })...)
		part = middle
		edits, exact = d.search(part)
	}
	d.edits = append(d.edits, edits...)
}

// search asks the library for the edits within part, and tells whether no shorter ones exist.
func (d *differ) search(part edit) (edits []edit, exact bool) {
	part = trim(part, d.a, d.b)
	if cost(part) == 0 {
		return nil, true
	}
	if onlyAdds(part) || onlyRemoves(part) {
		return []edit{part}, true
	}
	edits = lcs.DiffRunes(d.a[part.Start:part.End], d.b[part.ReplStart:part.ReplEnd])
	total := 0
	for i, e := range edits {
		edits[i] = edit{
			Start: part.Start + e.Start, End: part.Start + e.End,
			ReplStart: part.ReplStart + e.ReplStart, ReplEnd: part.ReplStart + e.ReplEnd,
		}
		total += cost(e)
	}
	return edits, total < exactCost
}

type anchor struct{ a, b, before int }

// anchors returns the longest chain of lines that occur once on each side of part, in the same order.
func (d *differ) anchors(part edit) []anchor {
	a, b := d.a[part.Start:part.End], d.b[part.ReplStart:part.ReplEnd]
	for _, id := range a {
		d.seen[id].inA++
	}
	for j, id := range b {
		d.seen[id].inB++
		d.seen[id].placeB = int32(part.ReplStart + j)
	}
	var (
		unique []anchor
		ends   = []int{-1} // ends[n] is the chain of length n that ends earliest in b
	)
	for i, id := range a {
		s := d.seen[id]
		if s.inA != 1 || s.inB != 1 {
			continue
		}
		n := sort.Search(len(ends)-1, func(n int) bool { return unique[ends[n+1]].b > int(s.placeB) })
		if n+1 == len(ends) {
			ends = append(ends, 0)
		}
		ends[n+1] = len(unique)
		unique = append(unique, anchor{a: part.Start + i, b: int(s.placeB), before: ends[n]})
	}
	for _, side := range [][]rune{a, b} {
		for _, id := range side {
			d.seen[id] = sighting{}
		}
	}

	chain := make([]anchor, len(ends)-1)
	for n, at := len(chain), ends[len(chain)]; n > 0; n, at = n-1, unique[at].before {
		chain[n-1] = unique[at]
	}
	return chain
}

// settle gives each edit that could stand in several places, such as one more line among equal
// lines, a fixed one: joined to a neighbour if possible, else as late as possible. Without that, a
// merge would take one change that both sides made for two, and apply both.
func settle(edits []edit, a, b []rune) []edit {
	settled := edits[:0]
	grown := false // e has absorbed the edit before it, which could not move up
	for i, e := range edits {
		if n := len(settled); n > 0 && !grown {
			last := settled[n-1]
			if slideUp(e, last.End, a, b).Start == last.End {
				gap := e.Start - last.End
				e = edit{Start: last.Start, End: e.End - gap, ReplStart: last.ReplStart, ReplEnd: e.ReplEnd - gap}
				settled = settled[:n-1]
			}
		}
		limit := len(a)
		if i+1 < len(edits) {
			limit = edits[i+1].Start
		}
		e = slideDown(e, limit, a, b)
		if grown = i+1 < len(edits) && e.End == limit; grown {
			edits[i+1].Start, edits[i+1].ReplStart = e.Start, e.ReplStart
		} else if e = trim(e, a, b); cost(e) > 0 {
			settled = append(settled, e)
		}
	}
	return settled
}

func slideUp(e edit, limit int, a, b []rune) edit {
	for e.Start > limit && a[e.Start-1] == a[e.End-1] && b[e.ReplStart-1] == b[e.ReplEnd-1] {
		e = shift(e, -1)
	}
	return e
}

func slideDown(e edit, limit int, a, b []rune) edit {
	for e.End < limit && a[e.Start] == a[e.End] && b[e.ReplStart] == b[e.ReplEnd] {
		e = shift(e, 1)
	}
	return e
}

func shift(e edit, by int) edit {
	return edit{Start: e.Start + by, End: e.End + by, ReplStart: e.ReplStart + by, ReplEnd: e.ReplEnd + by}
}

// trim narrows e to the lines between those that its two sides start and end with.
func trim(e edit, a, b []rune) edit {
	for !onlyAdds(e) && !onlyRemoves(e) && a[e.Start] == b[e.ReplStart] {
		e.Start++
		e.ReplStart++
	}
	for !onlyAdds(e) && !onlyRemoves(e) && a[e.End-1] == b[e.ReplEnd-1] {
		e.End--
		e.ReplEnd--
	}
	return e
}

func cost(e edit) int         { return e.End - e.Start + e.ReplEnd - e.ReplStart }
func onlyAdds(e edit) bool    { return e.Start == e.End }
func onlyRemoves(e edit) bool { return e.ReplStart == e.ReplEnd }
