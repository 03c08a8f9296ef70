package integration

import (
	"bytes"
	"crypto/sha256"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"vendofs/control"
)

// socketCall is curl on the control socket, with an HTTP error as exit code 22.
func socketCall(w *Workspace, target string, args ...string) Result {
	return w.Exec("curl", append([]string{"-sS", "--fail-with-body", "--unix-socket", control.SocketIn(w.Home), "http://vendofs" + target}, args...)...)
}

func TestSocketFileCallsShowInTheMountAtOnce(t *testing.T) {
	t.Parallel()
	w := New(t)
	a := w.Mount("a")
	put := func(query, body string) {
		socketCall(w, "/v1/files/content?session=a&"+query, "-X", "PUT", "--data-binary", body).Want(0)
	}
	post := func(verb, body string) { socketCall(w, "/v1/files/"+verb+"?session=a", "-d", body).Want(0) }
	// Each look leaves the kernel with an answer that the next call makes false.
	look := func(want string) {
		t.Helper()
		const script = `for f in d/f d/g e/f; do test ! -e $f || echo "$f $(stat -c '%a %s' $f) $(cat $f)"; done; echo $(ls)`
		if got := a.In("user").Sh(script); got != want {
			t.Errorf("the mount shows %q, want %q", got, want)
		}
	}
	look("scratch\n")
	put("path=/user/x/../d//./f", "one")
	look("d/f 644 3 one\nd scratch\n")
	put("path=/user/d/f&append=true", "two")
	look("d/f 644 6 onetwo\nd scratch\n")
	put("path=/user/d/f&mode=493", "3")
	look("d/f 755 1 3\nd scratch\n")
	post("copy", `{"from":"/user/d","to":"/user/e"}`)
	post("move", `{"from":"/user/d/f","to":"/user/d/g"}`)
	look("d/g 755 1 3\ne/f 755 1 3\nd e scratch\n")
	post("remove", `{"path":"/user/d","recursive":true}`)
	post("mkdir", `{"path":"/user/m/n"}`)
	look("e/f 755 1 3\ne m scratch\n")

	a.Sh(`printf 'from the mount' > user/e/f; ln -s f user/e/link`)
	if got := socketCall(w, "/v1/files/content?session=a&path=/user/e/f&offset=5&length=3").Want(0).Stdout; got != "the" {
		t.Errorf("read %q", got)
	}
	list := JSON[control.Listing](socketCall(w, "/v1/files/list?session=a&path=/user/e").Want(0)).Entries
	if len(list) != 2 || list[0].Size != 14 || list[1].Kind != control.KindSymlink || list[1].Target != "f" {
		t.Errorf("listed %+v", list)
	}
}

func TestSocketFileCallsKeepTheRulesOfAMount(t *testing.T) {
	t.Parallel()
	w := New(t)
	w.Write("host/secret", "of the host")
	w.Must("open", "a", "--org", "acme", "--host", "host")
	w.Must("access", "grant", "/orgs/acme/apps/hidden", "user:other", "owner")
	w.Must("refresh", "-s", "a")
	for path, code := range map[string]string{
		"/top": "forbidden", "/user/../top": "forbidden", "/host/secret": "forbidden",
		"/orgs/acme/policy.json": "forbidden", "/orgs/other": "not-found", "/orgs/other/a": "not-found", "/orgs/acme/apps/hidden/a": "not-found",
		"user/relative": "invalid", "/user": "forbidden",
	} {
		socketCall(w, "/v1/files/content?session=a&path="+path, "-X", "PUT", "-d", "x").Want(22, `"code":"`+code+`"`)
	}
	for _, path := range []string{"/user", "/user/scratch", "/orgs/acme"} {
		socketCall(w, "/v1/files/remove?session=a", "-d", `{"recursive":true,"path":"`+path+`"}`).Want(22, `"forbidden"`)
	}
	socketCall(w, "/v1/files/content?session=a&path=/host/secret").Want(0, "of the host")
	socketCall(w, "/v1/files/content?session=a&path=/host/../../"+w.Path("host/secret")).Want(22, `"not-found"`)
	if status := JSON[control.StatusResult](w.Must("status", "-s", "a", "--json")); len(status.Changes) != 0 {
		t.Errorf("refused calls staged %+v", status.Changes)
	}
}

func TestSocketStreamsABodyFarOverTheLimitOfARequest(t *testing.T) {
	t.Parallel()
	w := New(t)
	w.Must("open", "a")
	sent, got := sha256.New(), sha256.New()
	body := io.TeeReader(io.LimitReader(rand.NewChaCha8([32]byte{}), 24<<20+1), sent)
	if _, err := control.WriteFile.Send(w.Context(), w.Client().In("a", ""), control.WriteRequest{Path: "/user/big"}, body); err != nil {
		t.Fatal(err)
	}
	w.KillDaemon()
	w.Must("commit", "-s", "a")
	err := control.Show.Copy(w.Context(), w.Client().In("a", ""), control.ShowRequest{Path: "/user/big"}, got)
	if err != nil || !bytes.Equal(sent.Sum(nil), got.Sum(nil)) {
		t.Errorf("other bytes came back (%v)", err)
	}
}

func TestSocketSessionsCloseExpireAndReopen(t *testing.T) {
	t.Parallel()
	w := New(t)
	list := func(flags ...string) []control.Session {
		return JSON[control.SessionList](w.Must(append([]string{"sessions", "--json"}, flags...)...)).Sessions
	}
	a := w.Mount("a", "--user", "ann@example.com")
	a.Sh(daemonSomeWork)
	id := JSON[control.Session](w.Must("open", "a", "--ttl", "1ms", "--json")).ID
	if s := list(); len(s) != 1 || s[0].User != "ann@example.com" || string(s[0].Mount) != a.Dir || s[0].Staged != 1 || s[0].Bytes < 15 {
		t.Errorf("a mounted session with a ttl is listed as %+v", s)
	}
	w.Run("close", "a").Want(1, "--discard")
	daemonWantWork(t, a.Place)

	a.Unmount()
	Eventually(t, "the ttl closes the session", func() bool { return len(list("--closed")) == 1 })
	if fresh := JSON[control.Session](w.Must("mount", "a", "--json")); fresh.ID == id {
		t.Error("mounting at its directory brought the closed session back")
	}
	w.Must("unmount", "a")
	w.Must("reopen", id)
	daemonWantWork(t, w.Mount("a").Place)
}

func TestSocketServesMetricsAndProfiles(t *testing.T) {
	t.Parallel()
	w := New(t)
	w.Mount("a").Sh(daemonSomeWork)
	metrics := socketCall(w, "/metrics", "-i").Want(0, "Content-Type: text/plain", "\nvendofs_mounts 1\n", "\nvendofs_head_commit 1\n",
		`vendofs_commits_total{outcome="ok"} 1`, `vendofs_request_duration_seconds_count{route="/v1/commit"} 1`, "process_resident_memory_bytes")
	if !strings.Contains(strings.ToLower(metrics.Stdout), `vendofs_fuse_requests_total{op="write"} 3`) {
		t.Errorf("three writes were not counted:\n%s", metrics.Stdout)
	}
	socketCall(w, "/debug/pprof/goroutine?debug=1").Want(0, "goroutine profile")
}
