package rowstore

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"vendofs/fault"
)

// MaxPolicy is the size in bytes of the largest policy.json.
const MaxPolicy = 64 << 10

const approvalKey = "requireApproval"

func (s *Store) readPolicy(e Entry) ([]string, error) {
	switch {
	case !e.Exists():
		return nil, nil
	case e.Kind != File:
		return nil, fault.New(fault.Invalid, "an org's policy must be a regular file")
	case e.Content.Size > MaxPolicy:
		return nil, fault.New(fault.TooLarge, "a policy of %d bytes is over the limit of %d", e.Content.Size, MaxPolicy)
	}
	text, err := s.content.ReadAll(e.Content)
	if err != nil {
		return nil, err
	}
	return ParsePolicy(text)
}

// ParsePolicy returns the globs that a policy.json gates. An error names the line.
func ParsePolicy(text []byte) ([]string, error) {
	text = bytes.TrimPrefix(text, []byte("\uFEFF"))
	globs, offset, err := parsePolicy(text)
	if err != nil {
		return nil, fault.New(fault.Invalid, "line %d: %v", 1+bytes.Count(text[:offset], []byte("\n")), err)
	}
	return globs, nil
}

func parsePolicy(text []byte) (globs []string, offset int64, err error) {
	for rest := text; len(rest) > 0; {
		r, size := utf8.DecodeRune(rest)
		if r == utf8.RuneError && size == 1 {
			return nil, int64(len(text) - len(rest)), errors.New("the text is not UTF-8")
		}
		rest = rest[size:]
	}
	if syntax, bad := errors.AsType[*json.SyntaxError](json.Unmarshal(text, new(json.RawMessage))); bad {
		end := int64(len(bytes.TrimRight(text, " \t\r\n")))
		return nil, max(min(syntax.Offset, end)-1, 0), syntax
	}
	tokens := json.NewDecoder(bytes.NewReader(text))
	globs, err = policyTokens(func() json.Token {
		token, _ := tokens.Token() // the syntax is sound, and nil matches nothing that is expected
		return token
	})
	return globs, tokens.InputOffset(), err
}

// policyTokens reads token by token. Decoding into a struct would let a repeated key, or one in
// another case, silently replace the list.
func policyTokens(next func() json.Token) ([]string, error) {
	if next() != json.Delim('{') {
		return nil, errors.New(`a policy is an object, such as {"` + approvalKey + `": ["prod/**"]}`)
	}
	var globs []string
	for key, seen := next(), false; key != json.Delim('}'); key, seen = next(), true {
		switch {
		case key != approvalKey:
			return nil, fmt.Errorf("unknown key %q: the only one is %q", key, approvalKey)
		case seen:
			return nil, errors.New(approvalKey + " is given twice")
		case next() != json.Delim('['):
			return nil, errors.New(approvalKey + " must be a list of globs")
		}
		for item := next(); item != json.Delim(']'); item = next() {
			glob, ok := item.(string)
			if !ok {
				return nil, errors.New("a glob must be a string")
			}
			if strings.HasPrefix(glob, "/") {
				return nil, fmt.Errorf("bad glob %q: it is relative to the org, and cannot start with a slash", glob)
			}
			if err := CheckGlob(glob); err != nil {
				return nil, err
			}
			globs = append(globs, glob)
		}
	}
	return globs, nil
}
