package main

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"syscall"

	"vendofs/control"
)

// daemon is a vendofs with a data directory of its own.
type daemon struct {
	server
	place
	binary   string
	client   *control.Client
	sessions int
}

// session is a mounted session. As a place, it is the session's /user.
type session struct {
	place
	daemon *daemon
	name   string
}

var requestMetric = regexp.MustCompile(`(?m)^vendofs_\w*(?:fuse|kernel)_requests\w*\{\w+="(\w+)"\} (\d+)$`)

// newDaemon starts a daemon that lasts until the scope ends.
func (b *bench) newDaemon(env ...string) *daemon {
	d := &daemon{place: b.tempDir(), binary: b.binary}
	d.env = append(append(d.env, env...), control.EnvHome+"="+d.home())
	d.client = control.NewClient(control.SocketIn(d.home()), nil)
	d.requests = func() map[string]int {
		var metrics strings.Builder
		check(control.Metrics.Copy(d.ctx, d.client, control.None{}, &metrics))
		counts := map[string]int{}
		for _, match := range requestMetric.FindAllStringSubmatch(metrics.String(), -1) {
			counts[match[1]] = value(strconv.Atoi(match[2]))
		}
		return counts
	}
	b.later(func() { d.regardless().run(d.binary, "daemon", "stop", "--force") })
	d.start()
	return d
}

func (d *daemon) home() string { return d.path("data") }

func (d *daemon) vendofs(args ...string) string { return d.run(d.binary, args...) }

func (d *daemon) start() {
	d.vendofs("sessions")
	d.pid = value(control.DaemonStatus.Call(d.ctx, d.client, control.None{})).PID
}

func (d *daemon) stop() { d.vendofs("daemon", "stop") }

// next names a session that does not exist yet.
func (d *daemon) next() session {
	d.sessions++
	name := fmt.Sprint("s", d.sessions)
	return session{place: d.in(name + "/user"), daemon: d, name: name}
}

func (d *daemon) mount(flags ...string) session {
	s := d.next()
	d.vendofs(append([]string{"mount", s.name, "-s", s.name}, flags...)...)
	return s
}

// inOrg returns the session as a place in the org, which it was mounted with.
func (s session) inOrg() session {
	s.place = s.daemon.in(s.name + "/orgs/" + org)
	return s
}

func (s session) vendofs(args ...string) string { return s.run(s.daemon.binary, args...) }

func (s session) client() *control.Client { return s.daemon.client.In(s.name, "") }

func (s session) close() { s.daemon.vendofs("close", s.name, "--discard") }

// commit commits, and expects that many paths to change.
func (s session) commit(paths int, flags ...string) {
	landed(s.vendofs(append([]string{"commit", "--json"}, flags...)...), paths)
}

// timeCommit leaves decoding the list of paths out of the time.
func (b *bench) timeCommit(row string, as side, s session, paths int) {
	var result string
	b.time(row, as, s.daemon.server, func() { result = s.vendofs("commit", "--json") })
	landed(result, paths)
}

func landed(output string, paths int) {
	result := decode[control.CommitResult](output)
	expect(result.Commit > 0 && len(result.Changed) == paths, "commit %d changed %d paths, want %d", result.Commit, len(result.Changed), paths)
}

// verify compares what is committed with the inputs, in a new session.
func (d *daemon) verify(inputs ...input) {
	s := d.mount()
	for _, in := range inputs {
		in.verify(s.place)
	}
	s.close()
}

func mounted(dir string) bool {
	var stat syscall.Statfs_t
	const fuseMagic = 0x65735546
	return syscall.Statfs(dir, &stat) == nil && stat.Type == fuseMagic
}
