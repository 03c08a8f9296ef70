package audit

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"unicode/utf8"
)

var errNotObject = errors.New("it is not a JSON object")

// object reads the fields of one line. Decoding into a struct would not do: it ignores the case of
// names, so that an unknown field could stand in for a known one, and it cannot tell a field that is
// missing from one that is zero. The first fault is kept in err.
type object struct {
	fields []field
	err    error
}

type field struct{ name, value []byte }

// split finds the top-level fields of line, which it goes on pointing into.
func (o *object) split(line []byte) {
	o.fields, o.err = o.fields[:0], nil
	line = bytes.TrimSpace(line)
	if len(line) == 0 || line[0] != '{' || !json.Valid(line) {
		o.err = errNotObject
		return
	}
	var name []byte
	for i, start, depth := 1, 1, 0; i < len(line); i++ {
		switch c := line[i]; {
		case c == '"':
			for i++; line[i] != '"'; i++ {
				if line[i] == '\\' {
					i++
				}
			}
		case c == '{' || c == '[':
			depth++
		case depth > 0:
			if c == '}' || c == ']' {
				depth--
			}
		case c == ':':
			name, start = unquote(bytes.TrimSpace(line[start:i])), i+1
		case (c == ',' || c == '}') && start < i && name != nil:
			o.fields, start = append(o.fields, field{name, bytes.TrimSpace(line[start:i])}), i+1
		}
	}
}

// unquote takes a valid JSON string.
func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 && utf8.Valid(quoted) {
		return quoted[1 : len(quoted)-1]
	}
	var s string
	_ = json.Unmarshal(quoted, &s) // it is valid
	return []byte(s)
}

func (o *object) fail(name, why string) {
	if o.err == nil {
		o.err = fmt.Errorf("%s %s", name, why)
	}
}

// value returns a field's JSON, or nil if it is missing or null. Of two with one name the last counts.
func (o *object) value(name string) []byte {
	for i := len(o.fields) - 1; i >= 0; i-- {
		if f := &o.fields[i]; string(f.name) == name {
			if f.value[0] == 'n' {
				return nil
			}
			return f.value
		}
	}
	return nil
}

// need makes a field required, and returns its name.
func (o *object) need(name string) string {
	if o.value(name) == nil {
		o.fail(name, "is missing")
	}
	return name
}

func (o *object) text(name string) string {
	v := o.value(name)
	if v == nil {
		return ""
	}
	if v[0] != '"' {
		o.fail(name, "must be a string")
		return ""
	}
	return string(unquote(v))
}

// id reads a string that must be there and not be empty.
func (o *object) id(name string) string {
	s := o.text(name)
	if s == "" {
		o.fail(name, "is missing")
	}
	return s
}

func (o *object) nullable(name string) *string {
	if o.value(name) == nil {
		return nil
	}
	return new(o.text(name))
}

func (o *object) flag(name string) bool {
	v := o.value(name)
	if v != nil && v[0] != 't' && v[0] != 'f' {
		o.fail(name, "must be true or false")
	}
	return v != nil && v[0] == 't'
}

func (o *object) time(name string) int64 {
	v := o.value(name)
	if v == nil {
		return 0
	}
	ms, err := strconv.ParseFloat(string(v), 64)
	if err != nil || math.Abs(ms) > 1<<53 {
		o.fail(name, "must be a time in milliseconds")
		return 0
	}
	return int64(ms)
}

func oneOf[T ~string](o *object, name string, set ...T) T {
	v := T(o.text(name))
	if !slices.Contains(set, v) {
		o.fail(name, fmt.Sprintf("must be one of %q", slices.Clone(set)))
	}
	return v
}
