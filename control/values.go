package control

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// None is the request or result of a call that has none.
type None struct{}

// Path is a file name or path of any bytes. In JSON, each byte that is not part of valid UTF-8
// is written as a lone surrogate, \udc80 to \udcff, as Python's os.fsdecode gives it.
type Path string

// MarshalJSON writes the path without loss.
func (p Path) MarshalJSON() ([]byte, error) {
	out := append(make([]byte, 0, len(p)+2), '"')
	for rest := string(p); rest != ""; {
		r, size := utf8.DecodeRuneInString(rest)
		switch {
		case r == utf8.RuneError && size == 1:
			out = fmt.Appendf(out, `\udc%02x`, rest[0])
		case r == '"' || r == '\\':
			out = append(out, '\\', byte(r))
		case r < ' ' || r >= 0x7f && r < 0xa0:
			out = fmt.Appendf(out, `\u%04x`, r)
		default:
			out = append(out, rest[:size]...)
		}
		rest = rest[size:]
	}
	return append(out, '"'), nil
}

// UnmarshalJSON reads what MarshalJSON wrote, and any other JSON string.
func (p *Path) UnmarshalJSON(data []byte) error {
	if string(data) == "null" {
		return nil
	}
	if len(data) < 2 || data[0] != '"' {
		return errors.New("a path must be a JSON string")
	}
	var out []byte
	for rest := data[1 : len(data)-1]; ; {
		plain, escaped, _ := bytes.Cut(rest, []byte{'\\'})
		out = append(out, plain...)
		if len(escaped) == 0 {
			*p = Path(out)
			return nil
		}
		text, size, err := unescape(rest[len(plain):])
		if err != nil {
			return err
		}
		out, rest = append(out, text...), rest[len(plain)+size:]
	}
}

// unescape reads the JSON escape that starts s, and says how long it was.
func unescape(s []byte) (text string, size int, err error) {
	const unit = len(`\u0000`)
	size = len(`\n`)
	if s[1] == 'u' {
		size = min(unit, len(s))
		switch code, _ := strconv.ParseUint(string(s[2:size]), 16, 16); {
		case code >= 0xdc80 && code <= 0xdcff:
			return string([]byte{byte(code)}), size, nil
		case code >= 0xd800 && code <= 0xdfff:
			size = min(2*unit, len(s))
		}
	}
	err = json.Unmarshal(fmt.Appendf(nil, `"%s"`, s[:size]), &text)
	if err != nil || size > unit && utf8.RuneCountInString(text) != 1 || text == "\ufffd" && s[2]|0x20 != 'f' {
		return "", 0, fmt.Errorf("a path holds the bad escape %q", s[:size])
	}
	return text, size, nil
}

// List is a slice that is [] in JSON when it is empty, never null.
type List[T any] []T

// MarshalJSON writes the list as an array.
func (l List[T]) MarshalJSON() ([]byte, error) {
	if len(l) == 0 {
		return []byte("[]"), nil
	}
	return json.Marshal([]T(l))
}

// Paths turns strings into paths.
func Paths(paths []string) List[Path] {
	list := make(List[Path], len(paths))
	for i, p := range paths {
		list[i] = Path(p)
	}
	return list
}

// Duration is a length of time, written like "90s" or "2h30m".
type Duration time.Duration

func (d Duration) String() string { return time.Duration(d).String() }

// MarshalText writes the duration as String does.
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText reads what ParseDuration does.
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := ParseDuration(string(text))
	*d = Duration(parsed)
	return err
}

// ParseDuration reads what time.ParseDuration does, and whole days, such as "7d".
func ParseDuration(text string) (time.Duration, error) {
	if count, ok := strings.CutSuffix(text, "d"); ok {
		if days, err := strconv.ParseUint(count, 10, 16); err == nil {
			return time.Duration(days) * 24 * time.Hour, nil
		}
	}
	return time.ParseDuration(text)
}
