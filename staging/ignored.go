package staging

import (
	"vendofs/content"
	"vendofs/fault"
	"vendofs/internal/ignore"
	"vendofs/internal/text"
	"vendofs/mounts"
	"vendofs/rowstore"
)

const ignoreName = ".vendofsignore"

// ruleCache keeps parsed ignore files by their content.
type ruleCache map[content.Ref]*ignore.Rules

func (c *ruleCache) of(store *content.Store, ref content.Ref) (*ignore.Rules, error) {
	const most = 256
	if rules, ok := (*c)[ref]; ok {
		return rules, nil
	}
	if ref.Size > text.MaxSize {
		return nil, fault.New(fault.TooLarge, "an ignore file of %d bytes is over the limit of %d", ref.Size, text.MaxSize)
	}
	data, err := store.ReadAll(ref)
	if err != nil {
		return nil, err
	}
	if *c == nil || len(*c) > most {
		*c = ruleCache{}
	}
	(*c)[ref] = ignore.Parse(data)
	return (*c)[ref], nil
}

// ignoreFile is one ignore file that applies in a directory, and leads to the next one up.
type ignoreFile struct {
	dir   string
	rules *ignore.Rules
	above *ignoreFile
}

// ignoreScope is what decides about the entries of one directory.
type ignoreScope struct {
	files    *ignoreFile
	excluded bool // the directory itself matches, or lies in one that does
}

func (sc ignoreScope) matches(path string, isDir bool) bool {
	for f := sc.files; f != nil && !sc.excluded; f = f.above {
		if verdict := f.rules.Match(path[len(f.dir)+1:], isDir); verdict != ignore.Undecided {
			return verdict == ignore.Ignored
		}
	}
	return sc.excluded
}

func (d *draft) ignoreScope(dir string, known map[string]ignoreScope) ignoreScope {
	sc, ok := known[dir]
	if ok {
		return sc
	}
	if mounts.Locate(dir).Rel != "" {
		sc = d.ignoreScope(mounts.Parent(dir), known)
		sc.excluded = sc.matches(dir, true)
	}
	path := mounts.Join(dir, ignoreName)
	if file := d.get(path).now; file.Kind == rowstore.File && !sc.excluded {
		rules, err := d.s.ignores.of(d.s.Content, file.Content)
		d.fail(fault.WithPath(path, err))
		sc.files = &ignoreFile{dir, rules, sc.files}
	}
	known[dir] = sc
	return sc
}

// classify works out which of the edited paths are ignored, and edits any others whose standing
// the draft changes.
func (d *draft) classify() {
	var reopened []string
	for path, st := range d.edits {
		dir, name := mounts.Split(path)
		if name == ignoreName && !st.now.Same(d.was(path).now) {
			reopened = append(reopened, dir)
		} else if st.ignored != notIgnored && st.from.Kind == rowstore.Dir {
			reopened = append(reopened, path) // what it holds is now ignored in its own right
		}
	}
	if under := selectPaths(reopened); under != nil {
		for path, st := range d.s.sealed.overlaid() {
			if _, edited := d.edits[path]; !edited && st.from.Kind == rowstore.Absent && under.has(path) {
				d.set(path, st)
			}
		}
	}
	scopes := map[string]ignoreScope{}
	for path, st := range d.edits {
		mark := notIgnored
		if st.exists() && st.from.Kind == rowstore.Absent && !st.unresolved && mounts.Locate(path).Stored() {
			dir := mounts.Parent(path)
			switch sc := d.ignoreScope(dir, scopes); {
			case sc.excluded && d.get(dir).from.Kind == rowstore.Absent:
				mark = ignoredAbove
			case sc.matches(path, st.isDir()):
				mark = ignoredHere
			}
		}
		if mark != st.ignored {
			st.ignored = mark
			d.set(path, st)
		}
	}
}
