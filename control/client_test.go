package control_test

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"vendofs/control"
	"vendofs/fault"
)

// serve serves one handler on a socket whose path does not fit in a socket address.
func serve(t *testing.T, h control.Handler) (*control.Client, *http.Client) {
	t.Helper()
	dir := filepath.Join(t.TempDir(), strings.Repeat("long name ", 20))
	if err := os.Mkdir(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	socket := control.SocketIn(dir)
	l, err := control.Listen(socket)
	if err != nil {
		t.Fatal(err)
	}
	server := &http.Server{Handler: h}
	go func() { _ = server.Serve(l) }()
	t.Cleanup(func() { _ = server.Close() })
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return control.Dial(ctx, socket) }
	return control.NewClient(socket, nil), &http.Client{Transport: &http.Transport{DialContext: dial}}
}

func plain(t *testing.T, c *http.Client, method, target, body string, header http.Header) (int, string, error) {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, "http://vendofs"+target, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	req.Header = header
	if header == nil {
		req.Header = http.Header{}
	}
	answer, err := c.Do(req)
	if err != nil {
		t.Fatal(err)
	}
	defer answer.Body.Close()
	text, err := io.ReadAll(answer.Body)
	return answer.StatusCode, string(text), err
}

func TestQueryCarriesAnyBytes(t *testing.T) {
	sent := control.DiffRequest{Scope: control.Scope{Name: "s"}, Paths: []control.Path{"a&b=\xff;", "%2F +"}, Relative: true}
	c, _ := serve(t, control.DiffStat.Handle(func(_ context.Context, c control.Caller, r control.DiffRequest) (control.DiffSummary, error) {
		if !reflect.DeepEqual(r, sent) || c.Session != "a#b" || c.Cwd != "/\xfe" {
			t.Errorf("got %+v from %+v", r, c)
		}
		return control.DiffSummary{}, fault.At(fault.NotFound, "/user/\xff", "gone")
	}))
	_, err := control.DiffStat.Call(t.Context(), c.In("a#b", "/\xfe"), sent)
	if !fault.Is(err, fault.NotFound) || fault.PathOf(err) != "/user/\xff" || err.Error() != "/user/\xff: gone" {
		t.Errorf("the error came back as %q, kind %s", err, fault.KindOf(err))
	}
}

func TestNoticesReachOnlyClientsThatAsk(t *testing.T) {
	c, web := serve(t, control.Commit.Handle(func(_ context.Context, c control.Caller, r control.CommitRequest) (control.CommitResult, error) {
		c.Notify(control.Notice{Progress: &control.Progress{Done: 1, Total: 2}})
		if r.Strict {
			return control.CommitResult{}, fault.New(fault.Denied, "no")
		}
		return control.CommitResult{Status: control.OK, Commit: 7}, nil
	}))
	var done int64
	c = c.Notifying(func(n control.Notice) { done += n.Progress.Done })
	if result, err := control.Commit.Call(t.Context(), c, control.CommitRequest{}); err != nil || result.Commit != 7 || done != 1 {
		t.Errorf("got %+v, %v after %d notices", result, err, done)
	}
	if _, err := control.Commit.Call(t.Context(), c, control.CommitRequest{Strict: true}); !fault.Is(err, fault.Denied) {
		t.Errorf("an error after a notice came back as %v", err)
	}
	if _, body, _ := plain(t, web, "POST", "/", "", nil); body != `{"status":"ok","commit":7,"changed":[],"overwrote":[]}`+"\n" {
		t.Errorf("a plain client got %s", body)
	}
}

func TestBadRequestsNeverReachTheHandler(t *testing.T) {
	_, web := serve(t, control.Commit.Handle(func(context.Context, control.Caller, control.CommitRequest) (control.CommitResult, error) {
		return control.CommitResult{}, nil
	}))
	for _, c := range []struct {
		target, body string
		header       http.Header
		status       int
		says         string
	}{
		{"/", `{"mesage":"x"}`, nil, 400, "mesage"},
		{"/", `{} {}`, nil, 400, "more after"},
		{"/", `{"message":`, nil, 400, "bad JSON"},
		{"/?strict=true", `{}`, nil, 400, "strict"},
		{"/", `{"message":"` + strings.Repeat("x", control.MaxRequest) + `"}`, nil, 413, "1 MiB"},
		{"/", `{}`, http.Header{"Vendofs-Version": {"9.9"}}, 503, "9.9"},
	} {
		if status, body, _ := plain(t, web, "POST", c.target, c.body, c.header); status != c.status || !strings.Contains(body, c.says) {
			t.Errorf("%s %.20s: got %d %s", c.target, c.body, status, body)
		}
	}
}

func TestFailureInMidStreamIsAnError(t *testing.T) {
	c, web := serve(t, control.Show.Handle(func(_ context.Context, _ control.Caller, r control.ShowRequest, w io.Writer) error {
		_, _ = w.Write(make([]byte, r.Rev))
		return fault.At(fault.Corrupt, "/user/a", "bad chunk")
	}))
	for _, size := range []uint64{10, 1 << 20} {
		err := control.Show.Copy(t.Context(), c, control.ShowRequest{Rev: size}, io.Discard)
		if !fault.Is(err, fault.Corrupt) || fault.PathOf(err) != "/user/a" {
			t.Errorf("after %d bytes: %v", size, err)
		}
	}
	if _, _, err := plain(t, web, "GET", "/?rev=1000000", "", nil); err == nil {
		t.Error("a plain client took the broken download for a whole one")
	}
}

func TestUploadFailuresReachBothEnds(t *testing.T) {
	read := make(chan error, 1)
	c, _ := serve(t, control.WriteFile.Handle(func(_ context.Context, _ control.Caller, r control.WriteRequest, body io.Reader) (control.FileInfo, error) {
		if r.Append {
			return control.FileInfo{}, fault.New(fault.Forbidden, "no")
		}
		_, err := io.ReadAll(body)
		read <- err
		return control.FileInfo{}, err
	}))
	large := strings.Repeat("x", 4<<20)
	if _, err := control.WriteFile.Send(t.Context(), c, control.WriteRequest{Append: true}, strings.NewReader(large)); !fault.Is(err, fault.Forbidden) {
		t.Errorf("an early refusal came back as %v", err)
	}
	broken := errors.New("broken source")
	_, err := control.WriteFile.Send(t.Context(), c, control.WriteRequest{}, io.MultiReader(strings.NewReader(large), iotest.ErrReader(broken)))
	if seen := <-read; seen == nil || err == nil || !strings.Contains(err.Error(), broken.Error()) {
		t.Errorf("the handler saw %v and the client %v", seen, err)
	}
}

func TestFeedEndsWithItsError(t *testing.T) {
	c, _ := serve(t, control.Watch.Handle(func(_ context.Context, _ control.Caller, _ control.WatchRequest, out control.Sink[control.Event]) error {
		return errors.Join(out.Send(control.Event{Cursor: "3"}), fault.New(fault.Gone, "over"))
	}))
	stream, err := control.Watch.Open(t.Context(), c, control.WatchRequest{})
	if err != nil {
		t.Fatal(err)
	}
	defer stream.Close()
	if event, err := stream.Next(); err != nil || event.Cursor != "3" {
		t.Errorf("got %+v, %v", event, err)
	}
	if _, err := stream.Next(); !fault.Is(err, fault.Gone) {
		t.Errorf("got %v", err)
	}
}

func TestAbsentDaemonIsStartedOrNamed(t *testing.T) {
	socket := control.SocketIn(t.TempDir())
	if _, err := control.Status.Call(t.Context(), control.NewClient(socket, nil), control.None{}); !errors.Is(err, control.ErrNoDaemon) {
		t.Errorf("got %v", err)
	}
	start := func(context.Context) error { return fault.New(fault.Invalid, "bad setting") }
	if _, err := control.Status.Call(t.Context(), control.NewClient(socket, start), control.None{}); !fault.Is(err, fault.Invalid) || err.Error() != "bad setting" {
		t.Errorf("got %v", err)
	}
}
