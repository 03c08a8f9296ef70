package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"syscall"

	"vendofs/fault"
)

// Client reaches one socket. It is safe for concurrent use, and holds no connection between calls.
type Client struct {
	transport *http.Transport
	session   string
	cwd       string
	notify    func(Notice)
}

// NewClient returns a client of the given socket. When nobody listens there, a call runs start,
// which returns once a daemon does. With a nil start the call fails with ErrNoDaemon.
func NewClient(socket string, start func(context.Context) error) *Client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		conn, err := Dial(ctx, socket)
		if Absent(err) && start != nil {
			if err := start(ctx); err != nil {
				return nil, ErrorOf(err)
			}
			conn, err = Dial(ctx, socket)
		}
		if Absent(err) {
			return nil, fault.New(fault.Unavailable, "%w: nothing listens at %s", ErrNoDaemon, socket)
		}
		return conn, err
	}
	return &Client{transport: &http.Transport{DialContext: dial, DisableKeepAlives: true, DisableCompression: true}}
}

// Absent reports whether an error from Dial means that no daemon is there.
func Absent(err error) bool {
	return errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, ErrKilled)
}

// In returns a client whose calls act in a session, given by name or id. If that is empty, they
// act in the session whose mount holds cwd. cwd is the caller's physical working directory, as
// syscall.Getwd gives it; relative paths in requests start there. Either may be empty.
func (c *Client) In(session, cwd string) *Client {
	in := *c
	in.session, in.cwd = session, cwd
	return &in
}

// Notifying returns a client that passes the notices of running calls to notify, on the
// goroutine that made the call.
func (c *Client) Notifying(notify func(Notice)) *Client {
	with := *c
	with.notify = notify
	return &with
}

// Call makes the call and returns its result.
func (e Call[Request, Result]) Call(ctx context.Context, c *Client, request Request) (Result, error) {
	return Upload[Request, Result](e).Send(ctx, c, request, nil)
}

// Send streams body to the daemon and returns the result. If reading body fails, nothing changes.
func (e Upload[Request, Result]) Send(ctx context.Context, c *Client, request Request, body io.Reader) (Result, error) {
	var result Result
	answer, err := c.send(ctx, Endpoint(e), &request, body)
	if err != nil {
		return result, err
	}
	defer answer.Body.Close()
	in := json.NewDecoder(answer.Body)
	if answer.Header.Get("Content-Type") != linesType {
		err := in.Decode(&result)
		return result, lost(ctx, err)
	}
	for {
		var l line[Result]
		switch err := in.Decode(&l); {
		case err != nil:
			return result, lost(ctx, err)
		case l.Error != nil:
			return result, l.Error
		case l.Result != nil:
			return *l.Result, nil
		}
		c.notify(l.Notice)
	}
}

// Open starts the download. A failure in mid-stream is the error of a Read, never a short file.
func (e Download[Request]) Open(ctx context.Context, c *Client, request Request) (io.ReadCloser, error) {
	answer, err := c.send(ctx, Endpoint(e), &request, nil) //nolint:bodyclose // the caller closes it
	if err != nil {
		return nil, err
	}
	return &download{ctx: ctx, answer: answer}, nil
}

// Copy downloads into w.
func (e Download[Request]) Copy(ctx context.Context, c *Client, request Request, w io.Writer) error {
	body, err := e.Open(ctx, c, request)
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = io.Copy(w, body)
	return err
}

type download struct {
	ctx    context.Context
	answer *http.Response
}

func (d *download) Read(p []byte) (int, error) {
	n, err := d.answer.Body.Read(p)
	if !errors.Is(err, io.EOF) {
		return n, lost(d.ctx, err)
	}
	if trailer := d.answer.Trailer.Get(errorTrailer); trailer != "" {
		text, _ := url.QueryUnescape(trailer) // if malformed, it is reported as such below
		return n, readFailure(bytes.NewBufferString(text))
	}
	return n, io.EOF
}

func (d *download) Close() error { return d.answer.Body.Close() }

// Open starts the feed. Once it has returned, no later event is missed.
func (e Feed[Request, Event]) Open(ctx context.Context, c *Client, request Request) (*Stream[Event], error) {
	answer, err := c.send(ctx, Endpoint(e), &request, nil) //nolint:bodyclose // the caller closes it
	if err != nil {
		return nil, err
	}
	return &Stream[Event]{ctx: ctx, body: answer.Body, in: json.NewDecoder(answer.Body)}, nil
}

// Stream is an open feed.
type Stream[Event any] struct {
	ctx  context.Context
	body io.Closer
	in   *json.Decoder
}

// Next waits for the next event. It returns io.EOF if the feed has ended in order.
func (s *Stream[Event]) Next() (Event, error) {
	var (
		raw     json.RawMessage
		failure Failure
		event   Event
	)
	if err := s.in.Decode(&raw); errors.Is(err, io.EOF) {
		return event, io.EOF
	} else if err != nil {
		return event, lost(s.ctx, err)
	}
	if json.Unmarshal(raw, &failure) == nil && failure.Error != nil {
		return event, failure.Error
	}
	err := json.Unmarshal(raw, &event)
	return event, err
}

// Close ends the feed.
func (s *Stream[Event]) Close() error { return s.body.Close() }

// send makes a request, and returns the answer if it is a success.
func (c *Client) send(ctx context.Context, e Endpoint, request any, body io.Reader) (*http.Response, error) {
	query := url.Values{}
	header := http.Header{versionHeader: {Version}, "Te": {"trailers"}}
	if c.session != "" {
		query.Set(sessionParam, c.session)
	}
	if c.cwd != "" {
		query.Set(cwdParam, c.cwd)
	}
	if c.notify != nil {
		header.Set("Accept", linesType)
	}
	if e.Method == post {
		data, err := json.Marshal(request)
		if err != nil {
			return nil, err
		}
		body = bytes.NewReader(data)
		header.Set("Content-Type", jsonType)
	} else {
		encodeQuery(request, query)
		if body != nil {
			body = source{body}
		}
	}
	req, err := http.NewRequestWithContext(ctx, e.Method, "http://vendofs"+e.Route+"?"+query.Encode(), body)
	if err != nil {
		return nil, err
	}
	req.Header = header
	answer, err := c.transport.RoundTrip(req)
	if err != nil {
		return nil, lost(ctx, err)
	}
	if answer.StatusCode != http.StatusOK {
		defer answer.Body.Close()
		return nil, readFailure(answer.Body)
	}
	return answer, nil
}

// source keeps the transport from closing an upload, and marks a failure to read it as the
// caller's own, not the connection's.
type source struct{ r io.Reader }

func (s source) Read(p []byte) (int, error) {
	n, err := s.r.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = &fault.Error{Kind: fault.KindOf(err), Err: err}
	}
	return n, err
}

func readFailure(r io.Reader) error {
	var failure Failure
	if err := json.NewDecoder(r).Decode(&failure); err != nil || failure.Error == nil {
		return fault.New(fault.Failed, "the call failed, and the answer is not that of a vendofs daemon")
	}
	return failure.Error
}

// lost explains an error of the connection.
func lost(ctx context.Context, err error) error {
	if _, explained := errors.AsType[*fault.Error](err); err == nil || explained {
		return err
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return fault.New(fault.Unavailable, "no answer from the daemon, so the call may or may not have taken effect: %w", err)
}
