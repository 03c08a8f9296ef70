package daemon

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"

	"vendofs/control"
	"vendofs/fault"
)

// request calls a socket as a client in another language would.
func request(t *testing.T, socket, method, target, body string) (int, string) {
	t.Helper()
	transport := &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return control.Dial(ctx, socket)
	}}
	answer := get(transport.RoundTrip(get(http.NewRequestWithContext(t.Context(), method, "http://vendofs"+target, strings.NewReader(body)))(t)))(t) //nolint:bodyclose // closed below
	defer answer.Body.Close()
	return answer.StatusCode, string(get(io.ReadAll(answer.Body))(t))
}

func TestAnswersFitTheOpenAPIFile(t *testing.T) {
	t.Parallel()
	f, api, root := start(t), loadAPI(t), t.TempDir()
	fits := func(line, text string, content openapi3.Content) {
		var value any
		must(t, json.Unmarshal([]byte(text), &value))
		if err := content.Get("application/json").Schema.Value.VisitJSON(value); err != nil {
			t.Errorf("%s: %v", line, err)
		}
	}
	var last struct{ ID, ApprovalID string }
	for line := range strings.Lines(`POST /v1/sessions/open {"name":"a","user":"alice","admin":["acme"],"ttl":"7d"}
		PUT /v1/files/content?session=a&path=/user/d/a one
		GET /v1/files/stat?session=a&path=/user/d/a
		GET /v1/files/list?session=a&path=/user/d
		POST /v1/files/mkdir?session=a {"path":"/user/e"}
		POST /v1/files/copy?session=a {"from":"/user/d/a","to":"/user/b"}
		POST /v1/files/move?session=a {"from":"/user/b","to":"/user/c"}
		GET /v1/status?session=a
		GET /v1/diff/stat?session=a&path=/user/c&path=/user/d
		GET /v1/can?session=a&path=/user/c
		POST /v1/checkpoint?session=a {"id":"c"}
		POST /v1/commit?session=a {"message":"m"}
		GET /v1/log?session=a&path=/user/c
		POST /v1/files/remove?session=a {"path":"/user/d","recursive":true}
		POST /v1/rewind?session=a {"id":"c","dryRun":true}
		GET /v1/checkpoints?session=a
		GET /v1/checkpoints/restorable?session=a&id=none
		POST /v1/commit?session=a {"requireApproval":true,"noWait":true}
		GET /v1/approvals
		GET /v1/approvals/review?id=$Q
		POST /v1/approvals/approve {"id":"$Q"}
		POST /v1/revert?session=a {"commit":2}
		POST /v1/resolve?session=a {"how":"mine"}
		POST /v1/discard?session=a {"all":true}
		POST /v1/ask {"tool":"deploy","noWait":true}
		POST /v1/approvals/deny {"id":"$Q"}
		POST /v1/access/grant {"path":"/orgs/acme/apps/web","principal":"user:bob","level":"viewer"}
		GET /v1/access?path=/orgs/acme/apps/web
		POST /v1/access/revoke {"path":"/orgs/acme/apps/web","principal":"user:bob"}
		POST /v1/refresh?session=a
		POST /v1/access/expel {"org":"acme","user":"alice"}
		POST /v1/history/track {"scope":"s","root":"$ROOT","paths":["a","b"]}
		POST /v1/history/annul {"scope":"s","root":"$ROOT","paths":["b"]}
		POST /v1/history/adopt {"scope":"t","fromScope":"s"}
		POST /v1/history/reap {"scope":"t"}
		POST /v1/audit/ask {"approvalId":"x","taskId":"y","toolName":"z","expiresAtMs":1}
		POST /v1/audit/settle {"approvalId":"x","outcome":"expired","parkRouted":true}
		POST /v1/audit/leg-closed {"taskId":"y"}
		POST /v1/audit/late-settle {"sessionId":"s","outcome":"allowed","decidedBy":"person"}
		GET /v1/audit/verify
		POST /v1/fork?session=a {"name":"b","from":"c"}
		POST /v1/sessions/close {"name":"b","discard":true}
		POST /v1/sessions/reopen {"id":"$ID"}
		GET /v1/sessions
		POST /v1/gc
		POST /v1/backup {"dir":"$ROOT/backup"}
		POST /v1/check
		GET /v1/daemon
		POST /v1/daemon/stop`) {
		line = strings.NewReplacer("$Q", last.ApprovalID, "$ID", last.ID, "$ROOT", root).Replace(strings.TrimSpace(line))
		words := strings.SplitN(line+" ", " ", 3)
		op := api.Paths.Find(get(url.Parse(words[1]))(t).Path).GetOperation(words[0])
		if words[0] == http.MethodPost && words[2] != "" {
			fits(line, words[2], op.RequestBody.Value.Content)
		}
		status, body := request(t, control.SocketIn(f.cfg.Home), words[0], words[1], words[2])
		if status != http.StatusOK {
			t.Fatalf("%s: %d %s", line, status, body)
		}
		fits(line, body, op.Responses.Status(status).Value.Content)
		must(t, json.Unmarshal([]byte(body), &last))
	}
}

func TestRequestsPastALimitAreRefusedAndChangeNothing(t *testing.T) {
	t.Parallel()
	f := start(t, "max-file-size", "4")
	a := f.alice("a")
	write := func(path string) (control.FileInfo, error) {
		return control.WriteFile.Send(f.ctx, a.Client, control.WriteRequest{Path: control.Path(path)}, strings.NewReader("1234"))
	}
	longest := "/user" + strings.Repeat("/"+strings.Repeat("d", 255), 15)
	longest += "/" + strings.Repeat("f", 4096-len(longest)-1)
	get(write(longest))(t)
	refused(write(longest+"f"))(t, fault.TooLarge, "4096")
	refused(write("/user/"+strings.Repeat("n", 256)))(t, fault.TooLarge, "255")
	refused(write("/user/a\x00b"))(t, fault.Invalid, "NUL")

	over := strings.Repeat("m", control.MaxMessage+1)
	refused(control.Commit.Call(f.ctx, a.Client, control.CommitRequest{Message: over}))(t, fault.TooLarge, "64 KiB")
	refused(control.Checkpoint.Call(f.ctx, a.Client, control.CheckpointRequest{Message: over}))(t, fault.TooLarge, "64 KiB")
	refused(control.Ask.Call(f.ctx, a.Client, control.AskRequest{Tool: "t", Detail: over}))(t, fault.TooLarge, "limit")
	refused(control.Commit.Call(f.ctx, a.Client, control.CommitRequest{Message: strings.Repeat(over, 16)}))(t, fault.TooLarge, "1 MiB")
	a.write("/user/big", "12345")
	refused(control.Commit.Call(f.ctx, a.Client, control.CommitRequest{}))(t, fault.TooLarge, "/user/big")

	a.write("/user/big", "1234")
	if result := a.commit(control.CommitRequest{Message: over[1:]}, control.OK); result.Commit != 1 {
		t.Errorf("got commit %d", result.Commit)
	}
}

func TestUnknownRouteAndMethodAreExplained(t *testing.T) {
	t.Parallel()
	socket := control.SocketIn(start(t).cfg.Home)
	if status, body := request(t, socket, http.MethodGet, "/v1/commit", ""); status != http.StatusBadRequest || !strings.Contains(body, "takes POST") {
		t.Errorf("got %d %s", status, body)
	}
	if status, body := request(t, socket, http.MethodGet, "/v2/status", ""); status != http.StatusNotFound || !strings.Contains(body, `"not-found"`) {
		t.Errorf("got %d %s", status, body)
	}
}

func TestStopParksWaitersAndOutlastsAStalledUpload(t *testing.T) {
	t.Parallel()
	f := start(t)
	a := f.alice("a")
	a.write("/user/a", "whole")
	body, feed := io.Pipe()
	uploaded := make(chan error)
	go func() {
		_, err := control.WriteFile.Send(f.ctx, a.Client, control.WriteRequest{Path: "/user/a"}, body)
		uploaded <- err
	}()
	get(feed.Write(make([]byte, 4<<20)))(t) // more than a socket holds, so the handler is reading

	stopping := a.Notifying(func(n control.Notice) {
		if n.Waiting != nil {
			get(control.Stop.Call(f.ctx, f.host, control.StopRequest{}))(t)
		}
	})
	if result := get(control.Commit.Call(f.ctx, stopping, control.CommitRequest{RequireApproval: true}))(t); result.Status != control.Parked {
		t.Errorf("got %+v", result)
	}
	must(t, feed.Close())
	refused(0, <-uploaded)(t, fault.Unavailable, "daemon")
	f.restart()
	a.want("/user/a", "whole")
}

func TestWatchResumesFromItsCursorAndShowsOnlyWhatTheSessionMay(t *testing.T) {
	t.Parallel()
	f := start(t)
	alice, bob := f.alice("alice"), f.session("bob", control.Identity{User: "bob", Orgs: []string{"acme"}})
	alice.write("/orgs/acme/seen", "1")
	alice.land()
	alice.write("/orgs/acme/missed", "2")
	alice.land()
	feed := get(control.Watch.Open(f.ctx, bob.Client, control.WatchRequest{Since: "1"}))(t)
	defer feed.Close()
	if event := get(feed.Next())(t); event.Cursor != "2" || event.Paths[0] != "/orgs/acme/missed" {
		t.Errorf("got %+v", event)
	}
	alice.write("/user/private", "3")
	alice.land()
	for _, a := range []actor{alice, bob} {
		get(control.Ask.Call(f.ctx, a.Client, control.AskRequest{Tool: a.Name, NoWait: true}))(t)
	}
	if event := get(feed.Next())(t); event.Type != control.EventQuestion || event.Question.ToolName != "bob" {
		t.Errorf("got %+v", event)
	}
	if event := get(feed.Next())(t); event.Outcome != control.Parked {
		t.Errorf("got %+v", event)
	}
	refused(control.Watch.Open(f.ctx, f.host, control.WatchRequest{Since: "9"}))(t, fault.NotFound, "9")
	f.restart()
	refused(feed.Next())(t, fault.Unavailable, "resume")
}
