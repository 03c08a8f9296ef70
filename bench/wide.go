package main

import (
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"vendofs/control"
)

// The wide table has no peer. It shows what is slow, or grows faster than its work. The id of a
// cell is wide/WORK/INPUT.
var (
	wideInputs = []struct {
		name, about string
		make        func(*bench) input
	}{
		{"small", "100 small files", func(b *bench) input { return b.flat(100) }},
		{"go", "Go's source", (*bench).tree},
		{"node", "npm with its node_modules", (*bench).nodeModules},
		{"deep", "1,000 nested directories with a file each", (*bench).deep},
		{"flat", "20,000 files in one directory", func(b *bench) input { return b.flat(20_000) }},
		{"sqlite", "a 250 MB SQLite database", (*bench).database},
	}
	wideWork = []string{
		"untar", "checkpoint", "status", "diff", "fork", "export", "import", "park", "review", "approve",
		"log", "refresh", "show", "merge", "socket-stat", "socket-list", "socket-read", "socket-write",
		"mcp-start", "mcp-status", "mcp-read", "run", "revert", "discard", "check", "backup", "gc",
	}
)

func wideID(work, input string) string { return "wide/" + work + "/" + input }

// wideRun takes one input through a session's life.
type wideRun struct {
	*bench
	input
	name   string
	daemon *daemon
}

const (
	org       = "acme"
	mergeText = "first\n\n\n\n\nlast\n"
)

func (b *bench) wide() {
	for _, in := range wideInputs {
		if slices.ContainsFunc(wideWork, func(work string) bool { return b.wants(wideID(work, in.name)) }) {
			b.repeat(func() {
				w := wideRun{bench: b, input: in.make(b), name: in.name, daemon: b.newDaemon()}
				author := w.daemon.mount("--org", org, "--approve", "/orgs/*/"+w.top+"/**").inOrg()
				other := w.daemon.mount("--org", org).inOrg()
				w.staged(author)
				w.shared(author, other)
				w.calls(other)
				w.upkeep(other)
			})
		}
	}
}

// step does work that later steps need.
func (w wideRun) step(work string, do func()) {
	w.time(wideID(work, w.name), ours, w.daemon.server, do)
}

func (w wideRun) asked(work ...string) bool {
	return slices.ContainsFunc(work, func(name string) bool { return w.wants(wideID(name, w.name)) })
}

// command measures a command that no later step needs, and expects text in its output.
func (w wideRun) command(work string, s session, text string, args ...string) {
	if w.asked(work) {
		w.step(work, func() { expect(strings.Contains(s.vendofs(args...), text), "%s does not print %.100q", work, text) })
	}
}

func (w wideRun) lastFile() string { return w.files[len(w.files)-1] }

// staged has the whole input staged, and lands it through an approval.
func (w wideRun) staged(s session) {
	d := w.daemon
	w.step("untar", func() { w.untar(s.place) })
	w.step("checkpoint", func() { s.vendofs("checkpoint", "loaded") })
	w.command("status", s, w.lastFile(), "status", "--json")
	w.command("diff", s, w.lastFile(), "diff")
	if w.asked("fork") {
		fork := d.next().inOrg()
		w.step("fork", func() { s.vendofs("fork", fork.name, "--mount", d.path(fork.name)) })
		value(os.Stat(fork.path(w.lastFile())))
		fork.close()
	}
	if w.asked("export", "import") {
		archive, second := d.path("history"), w.newDaemon()
		empty := second.mount("--org", org)
		w.step("export", func() { s.vendofs("history", "export", archive) })
		w.time(wideID("import", w.name), ours, second.server, func() { empty.vendofs("history", "import", archive) })
		expect(strings.Contains(empty.vendofs("checkpoints"), "loaded"), "the import lacks the checkpoint")
	}
	var parked string
	w.step("park", func() { parked = s.exits(5, d.binary, "commit", "--no-wait", "--json", "-m", "loaded") })
	id := decode[control.CommitResult](parked).ApprovalID
	w.command("review", s, w.lastFile(), "review", id)
	w.step("approve", func() { s.vendofs("approve", id) })
}

func (w wideRun) shared(author, other session) {
	w.command("log", author, "loaded", "log")
	w.step("refresh", func() { other.vendofs("refresh") })
	// A refresh gives files the time of their arrival, so only a new session matches the archive.
	fresh := w.daemon.mount("--org", org).inOrg()
	w.verify(fresh.place)
	text := fresh.read(w.lastFile())
	fresh.close()
	expect(other.read(w.lastFile()) == text, "the refresh brought other bytes")
	w.command("show", other, text, "show", w.lastFile())
	if w.asked("merge") {
		author.write("notes", mergeText)
		author.commit(1)
		other.vendofs("refresh")
		author.write("notes", strings.Replace(mergeText, "first", "FIRST", 1))
		author.commit(1)
		other.write("notes", strings.Replace(mergeText, "last", "LAST", 1))
		w.step("merge", func() { other.commit(1, "--merge") })
		expect(other.read("notes") == strings.ToUpper(mergeText), "the merge lost a change")
	}
	author.close()
}

func (w wideRun) calls(s session) {
	root := "/orgs/" + org + "/"
	file, text, client := control.Path(root+w.lastFile()), s.read(w.lastFile()), s.client()
	call := func(work string, do func()) {
		for i := 0; i < 3 && w.asked(work); i++ {
			w.step(work, do)
		}
	}
	call("socket-stat", func() {
		info := value(control.Stat.Call(w.ctx, client, control.PathRequest{Path: file}))
		expect(info.Size == int64(len(text)), "stat gives %d bytes", info.Size)
	})
	call("socket-list", func() {
		listing := value(control.ReadDir.Call(w.ctx, client, control.PathRequest{Path: control.Path(root + w.top)}))
		expect(len(listing.Entries) > 0, "the listing is empty")
	})
	call("socket-read", func() {
		var got strings.Builder
		got.Grow(len(text))
		check(control.ReadFile.Copy(w.ctx, client, control.ReadRequest{Path: file}, &got))
		expect(got.String() == text, "the socket gives other bytes")
	})
	call("socket-write", func() {
		info := value(control.WriteFile.Send(w.ctx, client, control.WriteRequest{Path: "/user/copy"}, strings.NewReader(text)))
		expect(info.Size == int64(len(text)), "the socket wrote %d bytes", info.Size)
	})
	if w.asked("mcp-start", "mcp-status", "mcp-read") {
		s.write("note", "a note")
		var agent *mcp.ClientSession
		w.step("mcp-start", func() {
			server := &mcp.CommandTransport{Command: w.daemon.command(w.binary, "mcp", "-s", s.name)}
			agent = value(mcp.NewClient(&mcp.Implementation{Name: "bench"}, nil).Connect(w.ctx, server, nil))
		})
		defer agent.Close()
		tool := func(name string, arguments map[string]string, text string) {
			result := value(agent.CallTool(w.ctx, &mcp.CallToolParams{Name: name, Arguments: arguments}))
			answer := string(value(result.Content[0].MarshalJSON()))
			expect(!result.IsError && strings.Contains(answer, text), "the tool %s answered %.300s", name, answer)
		}
		call("mcp-status", func() { tool("status", map[string]string{}, "note") })
		call("mcp-read", func() { tool("read_file", map[string]string{"path": root + "note"}, "a note") })
	}
	call("run", func() { w.daemon.vendofs("run", "--org", org, "--", "true") })
}

func (w wideRun) upkeep(s session) {
	if w.asked("revert", "discard") {
		w.step("revert", func() { s.vendofs("revert", "1") })
		_, err := os.Stat(s.path(w.top))
		expect(os.IsNotExist(err), "revert left the tree")
		w.step("discard", func() { s.vendofs("discard", "--all") })
		value(os.Stat(s.path(w.lastFile())))
	}
	w.command("check", s, "true", "check", "--json")
	w.command("backup", s, "backup", "backup", w.daemon.path("backup"), "--json")
	w.command("gc", s, "bytes", "gc", "--json")
}

// manyCommitters compares the same commits made at once and in turn, as whole processes.
func (b *bench) manyCommitters() {
	const row, sessions, commits = "wide/sixteen-committers", 16, 20
	if !b.wants(row) {
		return
	}
	d := b.newDaemon()
	var all []session
	for range sessions {
		all = append(all, d.mount("--org", org).inOrg())
	}
	version := 0
	work := func(i int) {
		for n := range commits {
			all[i].write(all[i].name, fmt.Sprintln(version, n))
			all[i].commit(1)
		}
	}
	b.repeat(func() {
		version++
		b.time(row, ours, d.server, func() { together(sessions, work) })
		version++
		b.time(row, baseline, d.server, func() {
			for i := range sessions {
				work(i)
			}
		})
	})
	reader := d.mount("--org", org).inOrg()
	for _, s := range all {
		expect(reader.read(s.name) == fmt.Sprintln(version, commits-1), "the last commit of %s is missing", s.name)
	}
}
