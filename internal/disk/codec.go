package disk

import (
	"encoding/binary"

	"vendofs/fault"
)

// Encoder builds a compact binary record, field by field. Decoder reads it in the same order.
type Encoder []byte

// Uint appends an unsigned number.
func (e *Encoder) Uint(v uint64) { *e = binary.AppendUvarint(*e, v) }

// Int appends a signed number.
func (e *Encoder) Int(v int64) { *e = binary.AppendVarint(*e, v) }

// Bool appends a flag.
func (e *Encoder) Bool(v bool) {
	if v {
		e.Uint(1)
	} else {
		e.Uint(0)
	}
}

// Text appends any bytes, with their length.
func (e *Encoder) Text(s string) {
	e.Uint(uint64(len(s)))
	*e = append(*e, s...)
}

// Raw appends bytes whose length the reader knows.
func (e *Encoder) Raw(b []byte) { *e = append(*e, b...) }

// Decoder reads what an Encoder wrote. After a malformed field every read gives zero, and Err
// says so. It never allocates more than its input holds.
type Decoder struct {
	rest []byte
	bad  bool
}

// Decode starts reading a record.
func Decode(record []byte) *Decoder { return &Decoder{rest: record} }

// Fail marks the record as malformed.
func (d *Decoder) Fail() { d.rest, d.bad = nil, true }

// Err reports whether any field was malformed.
func (d *Decoder) Err() error {
	if d.bad {
		return fault.New(fault.Corrupt, "malformed record")
	}
	return nil
}

// Left returns the number of bytes not yet read.
func (d *Decoder) Left() int { return len(d.rest) }

// Uint reads an unsigned number.
func (d *Decoder) Uint() uint64 {
	v, n := binary.Uvarint(d.rest)
	if n <= 0 {
		d.Fail()
		return 0
	}
	d.rest = d.rest[n:]
	return v
}

// Int reads a signed number.
func (d *Decoder) Int() int64 {
	zigzag := d.Uint()
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

// Bool reads a flag.
func (d *Decoder) Bool() bool { return d.Uint() != 0 }

// Count reads the number of items that follow, each of which takes at least one byte.
func (d *Decoder) Count() int {
	n := d.Uint()
	if n > uint64(len(d.rest)) {
		d.Fail()
		return 0
	}
	return int(n)
}

// Text reads bytes written with their length.
func (d *Decoder) Text() string { return string(d.Raw(d.Count())) }

// Raw reads n bytes. The result points into the record, and is nil if the record is too short.
func (d *Decoder) Raw(n int) []byte {
	if n > len(d.rest) {
		d.Fail()
		return nil
	}
	b := d.rest[:n:n]
	d.rest = d.rest[n:]
	return b
}
