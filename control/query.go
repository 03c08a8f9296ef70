package control

import (
	"fmt"
	"net/url"
	"reflect"
	"strconv"
	"strings"

	"vendofs/fault"
)

// params returns the fields of the struct that request points to, by their JSON names.
func params(request any) map[string]reflect.Value {
	v := reflect.ValueOf(request).Elem()
	fields := map[string]reflect.Value{}
	for _, f := range reflect.VisibleFields(v.Type()) {
		if !f.Anonymous {
			name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
			fields[name] = v.FieldByIndex(f.Index)
		}
	}
	return fields
}

// encodeQuery adds the fields of a request that are set to query.
func encodeQuery(request any, query url.Values) {
	for name, field := range params(request) {
		switch {
		case field.IsZero():
		case field.Kind() == reflect.Slice:
			for _, item := range field.Seq2() {
				query.Add(name, fmt.Sprint(item))
			}
		default:
			query.Set(name, fmt.Sprint(field))
		}
	}
}

// decodeQuery fills a request from query, and refuses parameters that it has no field for.
func decodeQuery(query url.Values, request any) error {
	if len(query) == 0 {
		return nil
	}
	fields := params(request)
	for name, values := range query {
		field, known := fields[name]
		if !known {
			return fault.New(fault.Invalid, "unknown query parameter %q", name)
		}
		if field.Kind() == reflect.Slice {
			field.Set(reflect.MakeSlice(field.Type(), len(values), len(values)))
		} else if len(values) > 1 {
			return fault.New(fault.Invalid, "the query parameter %q is given more than once", name)
		}
		for i, text := range values {
			into := field
			if field.Kind() == reflect.Slice {
				into = field.Index(i)
			}
			if err := setParam(into, text); err != nil {
				return fault.New(fault.Invalid, "bad value %q for the query parameter %q", text, name)
			}
		}
	}
	return nil
}

func setParam(field reflect.Value, text string) error {
	switch {
	case field.Kind() == reflect.Bool:
		on, err := strconv.ParseBool(text)
		field.SetBool(on)
		return err
	case field.CanUint():
		n, err := strconv.ParseUint(text, 10, field.Type().Bits())
		field.SetUint(n)
		return err
	case field.CanInt():
		n, err := strconv.ParseInt(text, 10, field.Type().Bits())
		field.SetInt(n)
		return err
	default:
		field.SetString(text)
		return nil
	}
}
