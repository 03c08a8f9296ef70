package daemon

import (
	"context"
	"io"
	"strings"

	"vendofs/content"
	"vendofs/control"
	"vendofs/fault"
	"vendofs/internal/text"
	"vendofs/rowstore"
)

// patch is changes to show. It pins their content, so that it can be written to a slow reader
// after the turn that found them has ended.
type patch struct {
	store   *content.Store
	pins    *content.Batch
	changes []rowstore.Change
}

func (d *Daemon) newPatch() *patch {
	return &patch{store: d.stores.Content, pins: d.stores.Content.Begin()}
}

func (p *patch) release() { p.pins.Release() }

func (p *patch) add(changes []rowstore.Change) {
	for _, ch := range changes {
		if !ch.From.Same(ch.To) {
			p.pins.Pin(ch.From.Content)
			p.pins.Pin(ch.To.Content)
			p.changes = append(p.changes, ch)
		}
	}
}

// write writes the patch with paths named from the directory dir, and sums it up.
func (p *patch) write(ctx context.Context, w io.Writer, dir string) (control.DiffSummary, error) {
	var summary control.DiffSummary
	refs := make([]content.Ref, 0, 2*len(p.changes))
	for _, ch := range p.changes {
		refs = append(refs, ch.From.Content, ch.To.Content)
	}
	if err := p.store.Prefetch(ctx, refs); err != nil {
		return summary, err
	}
	for _, ch := range p.changes {
		if err := ctx.Err(); err != nil {
			return summary, err
		}
		name := ch.Path
		if dir != "/" {
			name = strings.TrimPrefix(name, dir+"/")
		}
		stat, err := text.WritePatch(w, strings.TrimPrefix(name, "/"), p.side(ch.From.Entry), p.side(ch.To))
		if err != nil {
			return summary, fault.WithPath(ch.Path, err)
		}
		summary.Added += stat.Added
		summary.Removed += stat.Removed
		summary.Files = append(summary.Files, control.FileDiff{
			Change: changeOf(name, ch.From.Entry, ch.To), Added: stat.Added, Removed: stat.Removed,
			Binary: stat.Binary || stat.TooLarge, OldSize: ch.From.Content.Size, NewSize: ch.To.Content.Size,
		})
	}
	return summary, nil
}

func (p *patch) side(e rowstore.Entry) text.Side {
	side := text.Side{Mode: uint32(e.Mode)}
	switch e.Kind {
	case rowstore.File:
		side.Kind, side.Size, side.Hash = text.File, e.Content.Size, e.Content.Hash
		side.Load = func() ([]byte, error) { return p.store.ReadAll(e.Content) }
	case rowstore.Symlink:
		side.Kind = text.Symlink
		side.Load = func() ([]byte, error) { return []byte(e.Target), nil }
	case rowstore.Dir:
		side.Kind = text.Dir
	default: // absent, or a kind that never lands
	}
	return side
}
