package staging

import (
	"iter"
	"slices"
	"sort"
)

// directory is the entries of a directory node.
type directory struct {
	loaded bool
	source string // until it is loaded, its path in the sealed tree

	names map[string]*link
	// Each name gets the next offset and keeps it while it exists, so a listing that resumes at
	// an offset neither misses nor repeats an entry, whatever was added or removed meanwhile.
	order []*link // by offset, with gaps where names were removed
	last  uint64
}

func (d *directory) reserve(n int) {
	if d.names == nil {
		d.names, d.order = make(map[string]*link, n), make([]*link, 0, n)
	}
}

func (d *directory) add(self *node, name string) *link {
	d.reserve(0)
	d.last++
	l := &link{parent: self, name: name, offset: d.last}
	d.names[name] = l
	d.order = append(d.order, l)
	return l
}

func (d *directory) remove(l *link) {
	delete(d.names, l.name)
	if len(d.order) > 2*len(d.names)+16 {
		d.order = slices.DeleteFunc(d.order, func(l *link) bool { return d.names[l.name] != l })
	}
}

// after yields the entries whose offset is past the given one.
func (d *directory) after(offset uint64) iter.Seq[*link] {
	return func(yield func(*link) bool) {
		start := sort.Search(len(d.order), func(i int) bool { return d.order[i].offset > offset })
		for _, l := range d.order[start:] {
			if l.node != nil && !yield(l) {
				return
			}
		}
	}
}
