package rowstore

import (
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"vendofs/fault"
	"vendofs/internal/disk"
	"vendofs/mounts"
)

// CheckGlob refuses a glob that is malformed, or that no path could match. A glob that starts with
// a slash is matched against workspace paths, and any other against paths within each mount.
func CheckGlob(glob string) error {
	var why string
	names := strings.Split(strings.TrimPrefix(glob, "/"), "/")
	switch {
	case glob == "":
		why = "it is empty"
	case !doublestar.ValidatePattern(glob):
		why = "a bracket or brace is unmatched, or a backslash ends it"
	case strings.HasSuffix(glob, "/"):
		why = "it ends in a slash; add ** for all that the directory holds"
	case slices.ContainsFunc(names, func(name string) bool { return name == "" || name == "." || name == ".." }):
		why = `no path holds "//", "." or ".."`
	default:
		return nil
	}
	return fault.New(fault.Invalid, "bad glob %q: %s", glob, why)
}

// gate is one glob of paths that need approval.
type gate struct {
	glob  string
	above []string // globs of the directories in which a match could lie
}

func newGate(glob string) gate {
	g := gate{glob: glob}
	braces := 0
	for i := 0; i < len(glob); i++ {
		switch glob[i] {
		case '\\':
			i++
		case '{':
			braces++
		case '}':
			braces = max(braces-1, 0)
		case '/':
			g.above = append(g.above, glob[:i]+strings.Repeat("}", braces))
		}
	}
	return g
}

// stops reports whether a step changes a gated path, or replaces an ancestor of one.
func (g gate) stops(st *step) bool {
	path := st.path
	if g.glob[0] != '/' {
		path = mounts.Locate(path).Rel
	}
	if doublestar.MatchUnvalidated(g.glob, path) {
		return true
	}
	// A symlink can put anything below its name. What a directory held is in the commit too, so
	// that under ** its going need not count by itself.
	link := st.live.Kind == Symlink || st.to.Kind == Symlink
	if !link && (st.live.Kind != Dir || st.to.Kind == Dir) {
		return false
	}
	return slices.ContainsFunc(g.above, func(dir string) bool {
		return (link || !strings.Contains(dir, "**")) && doublestar.MatchUnvalidated(dir, path)
	})
}

// checkGate returns a GateError if the plan writes anything that needs approval.
func (p *plan) checkGate(req Request) error {
	own := each(req.Gate, newGate)
	policies := map[string][]gate{}
	for _, org := range req.Caller.Orgs {
		err := p.get(policyTag+org, func(r *disk.Decoder) { policies[org] = each(decodeTexts[string](r), newGate) })
		if err != nil {
			return err
		}
	}
	gated := p.paths(func(st *step) bool {
		place := mounts.Locate(st.path)
		policy := policies[place.Org]
		stops := func(g gate) bool { return g.stops(st) }
		return st.writes() && (req.GateAll || place.Policy() && len(policy) > 0 ||
			slices.ContainsFunc(own, stops) || slices.ContainsFunc(policy, stops))
	})
	if len(gated) > 0 {
		return &GateError{Paths: gated}
	}
	return nil
}
