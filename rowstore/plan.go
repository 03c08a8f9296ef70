package rowstore

import (
	"slices"
	"strings"

	"vendofs/fault"
	"vendofs/mounts"
)

const newDirMode = 0o755

// step is what a commit does at one address.
type step struct {
	at     address
	path   string
	live   Revision // what exists there now
	to     Entry    // what is to exist there
	asked  bool     // the change set has it
	strict bool     // a lost race is a conflict, not an overwrite
	raced  bool     // another commit got there first
}

func (st *step) writes() bool { return !st.to.Same(st.live.Entry) }

// plan is a change set held against the present state.
type plan struct {
	*tx
	steps []*step // sorted by path
	index map[address]*step
}

// plan works out what landing changes would do. Under /orgs, and with strict everywhere, a step
// that raced is a conflict. Elsewhere the later writer wins.
func (t *tx) plan(user string, changes ChangeSet, strict bool) (*plan, error) {
	p := &plan{tx: t, index: make(map[address]*step, len(changes))}
	for _, c := range changes {
		at := addressOf(user, c.Path)
		_, personal := at.user()
		p.add(&step{at: at, path: c.Path, asked: true, strict: strict || !personal})
	}
	for i := 0; i < len(p.steps); i++ {
		st := p.steps[i]
		if dir := st.at.parent(); p.index[dir] == nil && !dir.isMount() {
			p.add(&step{at: dir, path: mounts.Parent(st.path), strict: st.strict})
		}
	}
	live, err := t.live(each(p.steps, func(st *step) address { return st.at }))
	if err != nil {
		return nil, err
	}
	for i, st := range p.steps {
		st.live, st.to = live[i], live[i].Entry
		if st.asked {
			st.swap(changes[i])
		}
	}
	p.sort()
	if err := p.giveParents(); err != nil {
		return nil, err
	}
	if err := p.settleChildren(); err != nil {
		return nil, err
	}
	p.steps = slices.DeleteFunc(p.steps, func(st *step) bool { return !st.asked && !st.writes() })
	p.sort()
	return p, nil
}

func (p *plan) add(st *step) {
	p.steps = append(p.steps, st)
	p.index[st.at] = st
}

func (p *plan) sort() {
	slices.SortFunc(p.steps, func(a, b *step) int { return strings.Compare(a.path, b.path) })
}

// swap compares the revision that a change started from with the live one.
func (st *step) swap(c Change) {
	bothMadeDir := st.strict && c.From.Kind != Dir && c.To.Kind == Dir && st.live.Kind == Dir
	if c.To.Same(c.From.Entry) || c.To.Same(st.live.Entry) || bothMadeDir {
		return
	}
	st.to = c.To
	st.raced = c.From.Kind != st.live.Kind || st.live.Exists() && c.From.Rev != st.live.Rev
}

// giveParents sees to it that whatever is written lies in a directory.
func (p *plan) giveParents() error {
	var revived []*step
	for _, st := range slices.Backward(p.steps) {
		dir := p.index[st.at.parent()]
		switch {
		case dir == nil || dir.to.Kind == Dir || !st.to.Exists() || !st.writes():
		case st.strict:
			st.raced = true
		case dir.writes():
			return fault.At(fault.Invalid, st.path, "the same commit removes or replaces its directory")
		default:
			dir.to = Entry{Kind: Dir, Mode: newDirMode, Mtime: st.to.Ctime, Ctime: st.to.Ctime}
			dir.raced = dir.live.Exists()
			revived = append(revived, dir)
		}
	}
	// A directory comes back with the mode that it had, so that a private one stays private.
	pasts, err := p.versions(each(revived, func(st *step) Range { return prefixed(pastPrefix(st.at)) }), Order{})
	for i, past := range pasts {
		for _, v := range past {
			if v.Kind == Dir {
				revived[i].to.Mode = v.Mode
			}
		}
	}
	return err
}

// settleChildren deals with what would be left inside the directories that go.
func (p *plan) settleChildren() error {
	var going []*step
	for _, st := range p.steps {
		if st.live.Kind == Dir && st.to.Kind != Dir {
			going = append(going, st)
		}
	}
	children, err := p.children(each(going, func(st *step) address { return st.at }))
	if err != nil {
		return err
	}
	var replaced []address
	for i, st := range slices.Backward(going) {
		occupied := slices.ContainsFunc(children[i], func(v version) bool {
			child := p.index[v.at]
			return child == nil || child.to.Exists()
		})
		switch {
		case !occupied:
		case st.strict:
			st.raced = true
		case st.to.Exists():
			replaced = append(replaced, st.at)
		default:
			st.to, st.raced = st.live.Entry, false
		}
	}
	return p.clear(replaced)
}

// clear removes all that lies below dirs.
func (p *plan) clear(dirs []address) error {
	for len(dirs) > 0 {
		children, err := p.children(dirs)
		if err != nil {
			return err
		}
		dirs = nil
		for _, v := range slices.Concat(children...) {
			st := p.index[v.at]
			if st == nil {
				st = &step{at: v.at, path: v.at.path(), live: v.Revision, to: v.Entry}
				p.add(st)
			}
			if st.to.Exists() {
				st.to, st.raced = Entry{}, true
			}
			if v.Kind == Dir {
				dirs = append(dirs, v.at)
			}
		}
	}
	return nil
}

func (p *plan) paths(chosen func(*step) bool) []string {
	var paths []string
	for _, st := range p.steps {
		if chosen(st) {
			paths = append(paths, st.path)
		}
	}
	return paths
}

func (p *plan) conflicts() []string {
	return p.paths(func(st *step) bool { return st.raced && st.strict })
}

// write lands the plan as commit c and returns its number, which is 0 if nothing had to be
// written. Afterwards each step's live revision is the one that the commit leaves.
func (p *plan) write(c *Commit) (Number, error) {
	st, err := p.state()
	if err != nil {
		return 0, err
	}
	if err := p.findDeletions(); err != nil {
		return 0, err
	}
	c.Number = st.head + 1
	var changed []address
	for _, s := range p.steps {
		if s.writes() {
			changed = append(changed, s.at)
			p.replace(s, c)
		}
	}
	if len(changed) == 0 {
		return 0, nil
	}
	st.head++
	p.putState(st)
	p.putCommit(c, changed)
	return c.Number, nil
}

// findDeletions gives the steps where nothing exists their last deletion, which holds the count of
// their revisions.
func (p *plan) findDeletions() error {
	absent := slices.DeleteFunc(slices.Clone(p.steps), func(st *step) bool { return st.live.Exists() })
	found, err := p.versions(each(absent, func(st *step) Range { return prefixed(pastPrefix(st.at)) }), Order{Backward: true, Limit: 1})
	for i, last := range found {
		if len(last) == 0 {
			continue
		}
		if last[0].Exists() {
			return fault.At(fault.Corrupt, absent[i].path, "its newest revision is missing from the store")
		}
		absent[i].live = last[0].Revision
	}
	return err
}

func (p *plan) replace(st *step, c *Commit) {
	if st.live.Exists() {
		p.put(version{at: st.at, Revision: st.live, until: c.Number}.record())
		p.put(numberRecord(endedKey(st.at, c.Number), uint64(st.live.Commit)))
	}
	next := version{at: st.at, Revision: Revision{Rev: st.live.Rev + 1, Commit: c.Number, Entry: st.to}}
	if !st.to.Exists() {
		next.Entry, next.deleted = Entry{}, c.Time.UnixNano()
		p.delete(liveKey(st.at))
	}
	p.put(next.record())
	st.live = next.Revision
}
