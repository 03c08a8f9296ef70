package control

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"sync"

	"vendofs/fault"
)

// Caller is what a handler knows of a request besides its arguments.
type Caller struct {
	Session string // a name or id, or empty
	Cwd     string // or empty
	// Notify tells the client how a Call is going, if the client asked. Any goroutine may call it.
	Notify func(Notice)
}

// Shape says which of the four kinds of endpoint a handler serves.
type Shape uint8

// The shapes.
const (
	CallShape Shape = iota
	DownloadShape
	UploadShape
	FeedShape
)

// Handler is an endpoint joined to the function that serves it.
type Handler struct {
	Endpoint
	http.Handler
	Shape   Shape
	Request reflect.Type
	Result  reflect.Type // of each event for a feed, and None for a download
}

// Handle serves the call with serve.
func (e Call[Request, Result]) Handle(serve func(context.Context, Caller, Request) (Result, error)) Handler {
	return handler[Request, Result](Endpoint(e), CallShape, func(w http.ResponseWriter, r *http.Request, c Caller, request Request) {
		out := &lines{w: w}
		if strings.Contains(r.Header.Get("Accept"), linesType) {
			c.Notify = func(n Notice) { _ = out.send(n) } // a client that has gone shows in the context
		}
		defer out.end()
		result, err := serve(r.Context(), c, request)
		err = explain(r, err)
		switch started := out.end(); {
		case !started:
			reply(w, result, err)
		case err != nil:
			writeJSON(w, Failure{ErrorOf(err)})
		default:
			writeJSON(w, line[Result]{Result: &result})
		}
	})
}

// Handle serves the upload with serve.
func (e Upload[Request, Result]) Handle(serve func(context.Context, Caller, Request, io.Reader) (Result, error)) Handler {
	return handler[Request, Result](Endpoint(e), UploadShape, func(w http.ResponseWriter, r *http.Request, c Caller, request Request) {
		result, err := serve(r.Context(), c, request, r.Body)
		reply(w, result, explain(r, err))
	})
}

// Handle serves the download with serve. An error that comes after the first bytes have left
// goes into a trailer if the client reads those, and otherwise breaks the connection.
func (e Download[Request]) Handle(serve func(context.Context, Caller, Request, io.Writer) error) Handler {
	return handler[Request, None](Endpoint(e), DownloadShape, func(w http.ResponseWriter, r *http.Request, c Caller, request Request) {
		sent := &counter{w: w}
		out := bufio.NewWriterSize(sent, 64<<10)
		w.Header().Set("Content-Type", cmp.Or(e.MediaType, bytesType))
		w.Header().Set("Trailer", errorTrailer)
		switch err := explain(r, serve(r.Context(), c, request, out)); {
		case err == nil:
			_ = out.Flush() // fails only if the client has gone
		case sent.n == 0:
			w.Header().Del("Trailer")
			WriteError(w, err)
		case strings.Contains(r.Header.Get("Te"), "trailers"):
			failure, _ := json.Marshal(Failure{ErrorOf(err)})
			w.Header().Set(errorTrailer, url.QueryEscape(string(failure)))
		default:
			panic(http.ErrAbortHandler)
		}
	})
}

// Sink takes the events of a feed.
type Sink[Event any] struct{ out *lines }

// Start lets the client's Open return. The first Send does so too.
func (s Sink[Event]) Start() error { return s.out.send(nil) }

// Send passes one event on at once.
func (s Sink[Event]) Send(event Event) error { return s.out.send(event) }

// Handle serves the feed with serve. An error is the feed's last line.
func (e Feed[Request, Event]) Handle(serve func(context.Context, Caller, Request, Sink[Event]) error) Handler {
	return handler[Request, Event](Endpoint(e), FeedShape, func(w http.ResponseWriter, r *http.Request, c Caller, request Request) {
		out := &lines{w: w}
		defer out.end()
		err := explain(r, serve(r.Context(), c, request, Sink[Event]{out}))
		if started := out.end(); err != nil && started {
			writeJSON(w, Failure{ErrorOf(err)})
		} else if err != nil {
			WriteError(w, err)
		}
	})
}

func handler[Request, Result any](e Endpoint, shape Shape, serve func(http.ResponseWriter, *http.Request, Caller, Request)) Handler {
	return Handler{
		Endpoint: e, Shape: shape, Request: reflect.TypeFor[Request](), Result: reflect.TypeFor[Result](),
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			var request Request
			if c, err := e.read(w, r, &request); err != nil {
				WriteError(w, err)
			} else {
				serve(w, r, c, request)
			}
		}),
	}
}

// read checks the client's version and decodes its arguments.
func (e Endpoint) read(w http.ResponseWriter, r *http.Request, request any) (Caller, error) {
	if v := r.Header.Get(versionHeader); v != "" && v != Version && !e.AnyVersion {
		return Caller{}, fault.New(fault.Unavailable,
			"the daemon is version %s and this client is version %s: run `vendofs daemon stop`, then try again", Version, v)
	}
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return Caller{}, fault.New(fault.Invalid, "bad query string: %w", err)
	}
	c := Caller{Session: query.Get(sessionParam), Cwd: query.Get(cwdParam), Notify: func(Notice) {}}
	query.Del(sessionParam)
	query.Del(cwdParam)
	if e.Method != post {
		return c, decodeQuery(query, request)
	}
	if err := decodeQuery(query, &None{}); err != nil {
		return c, err
	}
	// Reading to the end also makes the server watch the connection, and so notice a caller that has gone.
	in := json.NewDecoder(http.MaxBytesReader(w, r.Body, MaxRequest))
	in.DisallowUnknownFields()
	if err = in.Decode(request); err == nil {
		if _, err = in.Token(); err == nil {
			err = errors.New("there is more after the first value")
		}
	}
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return c, fault.New(fault.TooLarge, "the JSON request is over the limit of 1 MiB")
	}
	if !errors.Is(err, io.EOF) {
		return c, fault.New(fault.Invalid, "bad JSON request: %w", err)
	}
	return c, nil
}

// explain gives the reason why the server cut a request short, in place of the symptom.
func explain(r *http.Request, err error) error {
	if cause := context.Cause(r.Context()); cause != nil && fault.Is(err, fault.Failed) && !fault.Is(cause, fault.Failed) {
		return cause
	}
	return err
}

// WriteError answers a request with an error.
func WriteError(w http.ResponseWriter, err error) {
	w.Header().Set("Content-Type", jsonType)
	w.WriteHeader(httpStatus(fault.KindOf(err)))
	writeJSON(w, Failure{ErrorOf(err)})
}

func reply(w http.ResponseWriter, result any, err error) {
	if err != nil {
		WriteError(w, err)
		return
	}
	w.Header().Set("Content-Type", jsonType)
	writeJSON(w, result)
}

// writeJSON writes the end of an answer. If that fails there is nobody left to tell.
func writeJSON(w io.Writer, value any) { _ = json.NewEncoder(w).Encode(value) }

// lines is an answer of one JSON value a line, which starts with its first line.
type lines struct {
	mu             sync.Mutex
	w              http.ResponseWriter
	started, ended bool
}

func (l *lines) send(value any) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ended {
		return io.ErrClosedPipe
	}
	if !l.started {
		l.started = true
		l.w.Header().Set("Content-Type", linesType)
	}
	if value != nil {
		if err := json.NewEncoder(l.w).Encode(value); err != nil {
			return err
		}
	}
	return http.NewResponseController(l.w).Flush()
}

// end refuses further lines, and reports whether the answer has started.
func (l *lines) end() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.ended = true
	return l.started
}

type counter struct {
	w io.Writer
	n int64
}

func (c *counter) Write(p []byte) (int, error) {
	c.n += int64(len(p))
	return c.w.Write(p)
}
