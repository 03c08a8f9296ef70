package integration

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"vendofs/control"
	"vendofs/fault"
)

// mcpScript installs the TypeScript SDK into the user's cache, once for each version of the
// files in testdata/mcp, and returns the path of the client there.
var mcpScript = sync.OnceValues(func() (string, error) {
	source := Repo("integration", "testdata", "mcp")
	sum := sha256.New()
	for _, name := range []string{"client.mjs", "package-lock.json"} {
		data, err := os.ReadFile(filepath.Join(source, name))
		if err != nil {
			return "", err
		}
		sum.Write(data)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "vendofs", fmt.Sprintf("mcp-client-%.6x", sum.Sum(nil)))
	// The directory gets its name last, so that an install that was cut short is never used.
	install := exec.Command("bash", append(bashArgs(`
		[ ! -d "$2" ] || exit 0
		mkdir -p "${2%/*}" && new=$(mktemp -d "$2.XXXXXX") && trap 'rm -rf "$new"' EXIT
		cp "$1"/* "$new" && (cd "$new" && npm ci --ignore-scripts --no-audit --no-fund)
		mv -T "$new" "$2" || [ -d "$2" ]`), source, dir)...)
	if out, err := install.CombinedOutput(); err != nil {
		return "", fmt.Errorf("install the MCP client, which needs Node.js and npm: %w\n%s", err, out)
	}
	return filepath.Join(dir, "client.mjs"), nil
})

// mcpClient is the official TypeScript client, connected to a server.
type mcpClient struct {
	t       testing.TB
	calls   io.Writer
	results *json.Decoder
}

type mcpResult struct {
	Content           []struct{ Text string }
	StructuredContent json.RawMessage
	IsError           bool
	Thrown            string
	Tools             []struct {
		Name, Description string
		Annotations       struct{ ReadOnlyHint bool }
	}
}

// mcpConnect runs vendofs with args as the server.
func mcpConnect(p Place, args ...string) mcpClient {
	w := p.w
	w.t.Helper()
	script, err := mcpScript()
	w.must(err)
	cmd := p.Command("node", append([]string{script, Binary()}, args...)...)
	calls, err := cmd.StdinPipe()
	w.must(err)
	results, err := cmd.StdoutPipe()
	w.must(err)
	var stderr strings.Builder
	cmd.Stderr = &stderr
	w.must(cmd.Start())
	w.t.Cleanup(func() {
		calls.Close()
		if err := cmd.Wait(); err != nil || w.t.Failed() {
			w.t.Errorf("the client ended with %v:\n%s", err, &stderr)
		}
	})
	return mcpClient{w.t, calls, json.NewDecoder(results)}
}

func (c mcpClient) start(tool, arguments string) {
	fmt.Fprintf(c.calls, `{"name":%q,"arguments":%s}`+"\n", tool, arguments)
}

func (c mcpClient) result() (r mcpResult) {
	c.t.Helper()
	if err := c.results.Decode(&r); err != nil {
		c.t.Fatalf("read the client's answer: %v", err)
	}
	return r
}

func (c mcpClient) try(tool, arguments string) mcpResult {
	c.t.Helper()
	c.start(tool, arguments)
	return c.result()
}

// must calls a tool, which has to succeed and give each of the texts.
func (c mcpClient) must(tool, arguments string, texts ...string) mcpResult {
	c.t.Helper()
	r := c.try(tool, arguments)
	if r.IsError || r.Thrown != "" || slices.ContainsFunc(texts, func(s string) bool { return !strings.Contains(r.Content[0].Text, s) }) {
		c.t.Fatalf("%s %s gave %+.500v %s, want %q", tool, arguments, r.Content, r.Thrown, texts)
	}
	return r
}

func (c mcpClient) fails(tool, arguments string, kind fault.Kind) {
	c.t.Helper()
	if r := c.try(tool, arguments); !r.IsError || mcpObject[control.Failure](c, r).Error.Code != kind {
		c.t.Fatalf("%s %s gave %+v, want the error %s", tool, arguments, r.Content, kind)
	}
}

func mcpObject[T any](c mcpClient, r mcpResult) (value T) {
	c.t.Helper()
	if err := json.Unmarshal(r.StructuredContent, &value); err != nil {
		c.t.Fatalf("%v in %+v", err, r.Content)
	}
	return value
}

func TestMCPOffersTheSandboxVerbsAndFileCalls(t *testing.T) {
	t.Parallel()
	w := New(t)
	c := mcpConnect(w.Place, "mcp", "-s", "agent", "--user", "ana", "--org", "acme", "--allow-commit")

	var readers, writers []string
	for _, tool := range c.try("", "{}").Tools {
		if tool.Annotations.ReadOnlyHint {
			readers = append(readers, tool.Name)
		} else {
			writers = append(writers, tool.Name)
		}
	}
	const want = "[can checkpoints diff list_directory log read_file show stat status] " +
		"[ask checkpoint commit copy discard mkdir move refresh remove resolve rewind write_file]"
	if got := fmt.Sprint(slices.Sorted(slices.Values(readers)), slices.Sorted(slices.Values(writers))); got != want {
		t.Fatalf("the tools are %s", got)
	}

	c.must("write_file", `{"path":"d/run.sh","content":"one\n","mode":"755"}`)
	c.must("write_file", `{"path":"/user/d/run.sh","content":"two\n","append":true}`)
	c.must("stat", `{"path":"/user//d/../d/run.sh"}`, `"size":8`, `"mode":493`)
	c.must("read_file", `{"path":"d/run.sh","offset":4,"length":3}`, "two")
	c.must("mkdir", `{"path":"/orgs/acme/x/y"}`)
	c.must("copy", `{"from":"d","to":"/orgs/acme/copy"}`)
	c.must("move", `{"from":"/orgs/acme/copy/run.sh","to":"/orgs/acme/f"}`)
	c.must("remove", `{"path":"/orgs/acme/x","recursive":true}`)
	c.must("list_directory", `{"path":"/orgs/acme"}`, `"copy"`, `"f"`)
	c.must("can", `{"path":"/orgs/acme/f"}`)
	c.must("diff", `{}`, "+++ b/orgs/acme/f", "+two")
	c.must("diff", `{"stat":true,"paths":["d"]}`, `"added":2`)
	landed := mcpObject[control.CommitResult](c, c.must("commit", `{"message":"Add a script"}`))
	if want := "[/orgs/acme/copy /orgs/acme/f /user/d /user/d/run.sh]"; fmt.Sprint(landed.Changed) != want {
		t.Fatalf("the commit changed %v", landed.Changed)
	}
	c.must("log", `{"path":"d/run.sh"}`, "Add a script")

	c.must("checkpoint", `{"id":"safe"}`)
	c.must("remove", `{"path":"d","recursive":true}`)
	c.must("show", `{"path":"d/run.sh"}`, "one\ntwo\n")
	c.must("checkpoints", `{}`, `"safe"`)
	c.must("rewind", `{"id":"safe"}`, "/user/d/run.sh")
	c.must("write_file", `{"path":"junk","content":""}`)
	c.must("discard", `{"all":true}`, "/user/junk")
	c.must("status", `{}`, `"changes":[]`)

	ben := teamJoin(w, "ben")
	ben.land(`echo ben > f; echo new > new`)
	c.must("write_file", `{"path":"/orgs/acme/f","content":"ana\n"}`)
	c.must("commit", `{}`, `"status":"conflict"`)
	c.must("resolve", `{"how":"theirs"}`, `"settled":["/orgs/acme/f"]`)
	c.must("refresh", `{}`, "/orgs/acme/new")

	// Bad input is an answer, and the server goes on.
	ben.Write("user/private", "ben's")
	c.fails("read_file", fmt.Sprintf(`{"path":%q}`, ben.Path("user", "private")), fault.NotFound)
	c.fails("read_file", `{"path":"missing"}`, fault.NotFound)
	c.fails("read_file", `{"path":"d/run.sh","offset":-1}`, fault.Invalid)
	c.fails("write_file", `{"path":"/orgs/acme/policy.json","content":"{}"}`, fault.Forbidden)
	c.fails("write_file", `{"path":"d/run.sh","content":"%","base64":true}`, fault.Invalid)
	c.fails("write_file", `{"path":"d/run.sh","content":"","mode":"rwx"}`, fault.Invalid)
	c.fails("resolve", `{"how":"both"}`, fault.Invalid)
	c.fails("discard", `{}`, fault.Invalid)
	c.fails("discard", `{"paths":[""]}`, fault.Invalid)
	for _, arguments := range []string{`{"path":"d/run.sh"}`, `{"path":"d/run.sh","content":"","session":"ben"}`} {
		if r := c.try("write_file", arguments); !r.IsError {
			t.Errorf("write_file took %s", arguments)
		}
	}
	c.must("status", `{}`, `"changes":[]`)
}

func TestMCPCommitsWaitForAPerson(t *testing.T) {
	t.Parallel()
	w := New(t)
	a := w.Mount("a")
	c := mcpConnect(a.Place, "mcp")
	c.must("write_file", `{"path":"f","content":"first"}`)
	if got := a.Read("user/f"); got != "first" {
		t.Fatalf("the mount shows %q", got)
	}
	parked := mcpObject[control.CommitResult](c, c.must("commit", `{}`, `"status":"parked"`))
	a.Run("show", "/user/f").Want(4)
	w.Must("approve", parked.ApprovalID)
	c.must("show", `{"path":"f"}`, "first")

	c.must("write_file", `{"path":"f","content":"second"}`)
	c.start("commit", `{"wait":true}`)
	w.Must("deny", hookQuestion(w).ApprovalID, "--reason", "not today")
	if r := c.result(); !r.IsError || !strings.Contains(r.Content[0].Text, "not today") {
		t.Fatalf("a denied commit gave %+v", r.Content)
	}
	c.start("ask", `{"tool":"deploy"}`)
	w.Must("approve", hookQuestion(w).ApprovalID)
	if status := mcpObject[control.AskResult](c, c.result()).Status; status != control.Allowed {
		t.Fatalf("an approved question is %s", status)
	}
}

func TestMCPOutlivesTheDaemonWithoutAssertingAgain(t *testing.T) {
	t.Parallel()
	w := New(t)
	c := mcpConnect(w.Place, "mcp", "-s", "agent", "--user", "ben", "--org", "acme", "--allow-commit")
	c.must("write_file", `{"path":"/orgs/acme/f","content":"x"}`)
	w.Must("access", "expel", "acme", "ben")
	w.KillDaemon()
	w.StartDaemon()
	c.must("status", `{}`, "/orgs/acme/f")
	c.fails("commit", `{}`, fault.NotFound)
}

func TestMCPCutsLargeResultsWithoutLosingAnything(t *testing.T) {
	t.Parallel()
	w := New(t)
	a := w.Mount("a")
	a.Sh(`mkdir user/many; cd user/many; seq 1000 1699 | xargs touch`)
	long := strings.Repeat("€", 100_000) // three bytes each, so that a page ends inside one
	a.Write("user/long", long)
	a.Write("user/binary", "\xff\x00\xfe")
	c := mcpConnect(a.Place, "mcp")

	var read string
	for {
		r := c.must("read_file", fmt.Sprintf(`{"path":"long","offset":%d}`, len(read)))
		if read += r.Content[0].Text; len(r.Content) == 1 {
			break
		} else if want := fmt.Sprint("offset ", len(read)); !strings.Contains(r.Content[1].Text, want) {
			t.Fatalf("a page ends with %q, want %q", r.Content[1].Text, want)
		}
	}
	if read != long {
		t.Fatalf("the pages hold %d bytes, which are not the file's %d", len(read), len(long))
	}
	encoded := c.must("read_file", `{"path":"binary"}`, base64.StdEncoding.EncodeToString([]byte("\xff\x00\xfe"))).Content[0].Text
	c.must("write_file", fmt.Sprintf(`{"path":"copy","content":%q,"base64":true}`, encoded))
	a.Sh(`cmp user/binary user/copy`)

	c.must("status", `{}`, `"omitted":{"changes":204}`)
	c.must("list_directory", `{"path":"many"}`, `"1499"`, `"omitted":{"entries":200}`)
	if rest := mcpObject[control.Listing](c, c.must("list_directory", `{"path":"many","offset":500}`)).Entries; len(rest) != 200 || rest[0].Name != "1500" {
		t.Fatalf("the rest of the listing is %v", rest)
	}
}

func TestMCPInASandboxHasTheSandboxsRights(t *testing.T) {
	t.Parallel()
	w := New(t)
	w.Run("mcp").Want(2, "no session")
	w.Run("run", "--", "vendofs", "mcp", "--allow-commit").Want(4, "a sandbox cannot")
	c := mcpConnect(w.Place, "run", "-s", "agent", "--", "vendofs", "mcp")
	c.must("write_file", `{"path":"f","content":"x"}`)
	c.must("commit", `{}`, `"status":"parked"`)
}
