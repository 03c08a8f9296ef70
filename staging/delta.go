package staging

import (
	"github.com/google/uuid"

	"vendofs/internal/disk"
	"vendofs/mounts"
	"vendofs/rowstore"
)

// delta is one change to the sealed tree, and one record of the state log.
type delta struct {
	covered  uint64
	basis    *basis
	paths    []edit
	captured bool // a checkpoint holds all that was touched before this delta
	touched  []touchNote
	intent   *intent
	settled  bool // the outcome of the last intent is in this delta
}

// touch says that a path has changed since the last checkpoint.
type touch struct {
	before  *Version // what it was before; nil if it did not exist
	foreign bool     // only a refresh changed it
}

type touchNote struct {
	path string
	touch
}

// intent names a commit that is about to be tried, so that its outcome can be looked up.
type intent struct {
	id    uuid.UUID
	paths []intended
}

type intended struct {
	path    string
	deleted bool
}

func (d *delta) encode() []byte {
	e := make(disk.Encoder, 0, 256+128*len(d.paths))
	e.Uint(d.covered)
	e.Bool(d.captured)
	e.Bool(d.settled)
	if e.Bool(d.basis != nil); d.basis != nil {
		d.basis.encode(&e)
	}
	encodeList(&e, d.paths, func(p edit) {
		e.Text(p.path)
		p.encode(&e)
	})
	encodeList(&e, d.touched, func(n touchNote) {
		e.Text(n.path)
		e.Bool(n.foreign)
		if e.Bool(n.before != nil); n.before != nil {
			n.before.Entry.Encode(&e)
			e.Text(n.before.Origin)
		}
	})
	if e.Bool(d.intent != nil); d.intent != nil {
		e.Raw(d.intent.id[:])
		encodeList(&e, d.intent.paths, func(p intended) {
			e.Text(p.path)
			e.Bool(p.deleted)
		})
	}
	return e
}

func decodeDelta(record []byte) (*delta, error) {
	r := disk.Decode(record)
	d := &delta{covered: r.Uint(), captured: r.Bool(), settled: r.Bool()}
	if r.Bool() {
		d.basis = decodeBasis(r)
	}
	d.paths = decodeList(r, func() edit { return edit{decodePath(r), decodePathState(r)} })
	d.touched = decodeList(r, func() touchNote {
		n := touchNote{path: decodePath(r), touch: touch{foreign: r.Bool()}}
		if r.Bool() {
			n.before = &Version{Entry: rowstore.DecodeEntry(r), Origin: r.Text()}
			from, err := decodeOrigin(n.before.Origin)
			if n.before.Holds = from.from.Content; err != nil {
				r.Fail()
			}
		}
		return n
	})
	if r.Bool() {
		d.intent = &intent{}
		copy(d.intent.id[:], r.Raw(len(d.intent.id)))
		d.intent.paths = decodeList(r, func() intended { return intended{decodePath(r), r.Bool()} })
	}
	return d, r.Err()
}

func decodePath(r *disk.Decoder) string {
	path := r.Text()
	if len(path) < 2 || path[0] != '/' {
		r.Fail()
	}
	return path
}

func encodeList[T any](e *disk.Encoder, list []T, item func(T)) {
	e.Uint(uint64(len(list)))
	for _, v := range list {
		item(v)
	}
}

func decodeList[T any](r *disk.Decoder, item func() T) []T {
	var list []T
	for n := r.Count(); n > 0 && r.Err() == nil; n-- {
		list = append(list, item())
	}
	return list
}

// A plain state is one flag: its row says the rest.
func (st pathState) encode(e *disk.Encoder) {
	if e.Bool(st.plain()); st.plain() {
		return
	}
	st.encodeOrigin(e)
	st.now.Encode(e)
	e.Bool(st.owner.set)
	e.Uint(uint64(st.owner.uid))
	e.Uint(uint64(st.owner.gid))
	e.Bool(st.linked)
	e.Bool(st.lagging)
	e.Uint(uint64(st.ignored))
}

func decodePathState(r *disk.Decoder) (st pathState) {
	if r.Bool() {
		return st
	}
	st.decodeOrigin(r)
	st.now = rowstore.DecodeEntry(r)
	st.owner = owner{r.Bool(), uint32(r.Uint()), uint32(r.Uint())}
	st.linked, st.lagging, st.ignored = r.Bool(), r.Bool(), ignored(r.Uint())
	return st
}

func (st pathState) encodeOrigin(e *disk.Encoder) {
	st.from.Encode(e)
	e.Uint(st.arrived)
	e.Bool(st.unresolved)
}

func (st *pathState) decodeOrigin(r *disk.Decoder) {
	st.from = rowstore.DecodeRevision(r)
	st.arrived, st.unresolved = r.Uint(), r.Bool()
}

func (b *basis) encode(e *disk.Encoder) {
	encodeIdentity(e, b.caller.Identity)
	e.Uint(uint64(b.caller.Asserted))
	e.Bool(b.readOnly)
	e.Uint(b.arrivals)
	e.Uint(uint64(b.view.Base))
	encodeList(e, b.view.Own, func(n rowstore.Number) { e.Uint(uint64(n)) })
	encodeIdentity(e, b.view.Rights.Identity)
	e.Uint(uint64(len(b.view.Rights.Apps)))
	for app, level := range b.view.Rights.Apps {
		e.Text(app)
		e.Uint(uint64(level))
	}
}

func decodeBasis(r *disk.Decoder) *basis {
	b := &basis{}
	b.caller = rowstore.Caller{Identity: decodeIdentity(r), Asserted: rowstore.Epoch(r.Uint())}
	b.readOnly, b.arrivals = r.Bool(), r.Uint()
	b.view.Base = rowstore.Number(r.Uint())
	b.view.Own = decodeList(r, func() rowstore.Number { return rowstore.Number(r.Uint()) })
	b.view.Rights = mounts.Rights{Identity: decodeIdentity(r), Apps: map[string]mounts.Level{}}
	for n := r.Count(); n > 0; n-- {
		app := r.Text()
		b.view.Rights.Apps[app] = mounts.Level(r.Uint())
	}
	return b
}

func encodeIdentity(e *disk.Encoder, id mounts.Identity) {
	e.Text(id.User)
	for _, list := range [][]string{id.Orgs, id.Teams, id.Admin} {
		encodeList(e, list, e.Text)
	}
}

func decodeIdentity(r *disk.Decoder) mounts.Identity {
	return mounts.Identity{User: r.Text(), Orgs: decodeList(r, r.Text), Teams: decodeList(r, r.Text), Admin: decodeList(r, r.Text)}
}
