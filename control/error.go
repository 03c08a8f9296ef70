package control

import (
	"errors"
	"net/http"
	"strings"

	"vendofs/fault"
)

// ErrNoDaemon is in the chain of the error of a call that found nobody listening.
var ErrNoDaemon = errors.New("the daemon is not running")

// Error is a failure as it travels and as the command line prints it.
type Error struct {
	Code    fault.Kind `json:"code"`
	Message string     `json:"message"`         // names the cause, the path and what to do next
	Path    Path       `json:"path"`            // the path to blame, or empty
	Paths   List[Path] `json:"paths,omitempty"` // every path of a conflict
}

// Failure is the body of every answer that is not a success.
type Failure struct {
	Error *Error `json:"error"`
}

// ErrorOf describes any error other than nil.
func ErrorOf(err error) *Error {
	e := &Error{Code: fault.KindOf(err), Message: err.Error(), Path: Path(fault.PathOf(err))}
	if inner, ok := errors.AsType[*Error](err); ok {
		e.Paths = inner.Paths
	}
	return e
}

// Error returns the message, with the bytes of a path that JSON could not carry there put back.
func (e *Error) Error() string {
	return strings.Replace(e.Message, string([]rune(e.Path)), string(e.Path), 1)
}

// Unwrap gives the error its kind and path.
func (e *Error) Unwrap() error {
	return &fault.Error{Kind: e.Code, Path: string(e.Path), Err: errors.New(e.Message)}
}

// httpStatus is the socket's table of kinds.
func httpStatus(kind fault.Kind) int {
	switch kind {
	case fault.Invalid:
		return http.StatusBadRequest
	case fault.NotFound:
		return http.StatusNotFound
	case fault.Forbidden, fault.Denied:
		return http.StatusForbidden
	case fault.Conflict, fault.Exists, fault.Busy:
		return http.StatusConflict
	case fault.Gone:
		return http.StatusGone
	case fault.TooLarge:
		return http.StatusRequestEntityTooLarge
	case fault.NoSpace:
		return http.StatusInsufficientStorage
	case fault.Unavailable:
		return http.StatusServiceUnavailable
	default:
		return http.StatusInternalServerError
	}
}
