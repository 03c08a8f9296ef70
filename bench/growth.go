package main

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"vendofs/audit"
	"vendofs/control"
)

var tenTreeRows = []string{"growth/ten-trees-load", "growth/memory-written", "growth/memory-read"}

// growTenTrees measures the making of a store of ten trees, and returns a session on the last one made.
func (b *bench) growTenTrees() session {
	trees := b.tenTrees()
	entries := len(trees) * trees[0].entries
	perEntry := func(row string, d *daemon, touch func()) {
		before := d.memory("RssAnon")
		touch()
		b.record(row, ours, sample{value: (d.memory("RssAnon") - before) / float64(entries)})
	}
	grow := func() session {
		if b.wants("growth/ten-trees-load") {
			b.scope(func() {
				s := b.newDaemon().mount()
				b.time("growth/ten-trees-load", baseline, s.daemon.server, func() { s.load(trees[0]) })
			})
		}
		d := b.newDaemon()
		s := d.mount()
		b.time("growth/ten-trees-load", ours, d.server, func() {
			perEntry("growth/memory-written", d, func() {
				for _, tree := range trees {
					tree.untar(s.place)
				}
			})
			s.commit(entries)
		})
		if b.wants("growth/memory-read") {
			s.close()
			d.stop()
			d.start()
			s = d.mount()
			perEntry("growth/memory-read", d, func() {
				seen := lines(s.run("find", ".", "-mindepth", "1", "!", "-path", "./scratch", "-printf", `%s\n`))
				expect(seen == entries, "find saw %d entries, want %d", seen, entries)
			})
		}
		d.verify(trees[len(trees)-1])
		return s
	}
	for i := 1; i < b.runs && b.wants(tenTreeRows...); i++ {
		b.scope(func() { grow() })
	}
	return grow()
}

func (b *bench) hugeDirectory() {
	const row = "growth/huge-directory"
	if !b.wants(row) {
		return
	}
	b.repeat(func() {
		for as, files := range map[side]int{ours: 200_000, baseline: 20_000} {
			in, s := b.flat(files), b.newDaemon().mount()
			b.time(row, as, s.daemon.server, func() { s.load(in) })
			s.daemon.verify(in)
		}
	})
}

func (b *bench) hugeFile() {
	const row = "growth/huge-file"
	if !b.wants(row) {
		return
	}
	b.repeat(func() {
		s, sum := b.newDaemon().mount(), uint32(0)
		measured := b.measure(s.daemon.server, func() {
			sum = writeNoise(s.path("file"), 4<<30)
			s.commit(1)
		})
		measured.value = measured.memory
		b.record(row, ours, measured)
		expect(checksum(s.daemon.mount().path("file")) == sum, "the committed file differs")
	})
}

func (b *bench) oneByte() {
	const row = "growth/one-byte"
	if !b.wants(row) {
		return
	}
	s := b.newDaemon().mount()
	writeNoise(s.path("file"), 2<<30)
	s.commit(1)
	for run := range b.runs {
		before, at, data := diskUse(s.daemon.home()), int64(run+1)*(2<<30)/int64(b.runs+2), []byte{0}
		measured := b.measure(s.daemon.server, func() {
			file := value(os.OpenFile(s.path("file"), os.O_RDWR, 0))
			defer file.Close()
			value(file.ReadAt(data, at))
			data[0]++
			value(file.WriteAt(data, at))
			s.commit(1)
		})
		// Files that shrank meanwhile do not offset those that grew.
		measured.value = 0
		for path, size := range diskUse(s.daemon.home()) {
			measured.value += float64(max(size-before[path], 0))
		}
		b.record(row, ours, measured)
	}
	expect(checksum(s.daemon.mount().path("file")) == checksum(s.path("file")), "the committed file differs")
}

func (b *bench) idleSessions() {
	if !b.wants("growth/idle-memory", "growth/idle-cpu") {
		return
	}
	d := b.committed(b.tree()).daemon
	b.repeat(func() {
		d.stop()
		d.start()
		for range 100 {
			expect(d.mount().read(editedFile) != "", "a session is empty")
		}
		time.Sleep(time.Second)
		cpu, start := d.cpu(), time.Now()
		time.Sleep(3 * time.Second)
		b.record("growth/idle-cpu", ours, sample{value: (d.cpu() - cpu) / time.Since(start).Seconds()})
		b.record("growth/idle-memory", ours, sample{value: d.memory("VmRSS")})
		for _, s := range value(control.Sessions.Call(b.ctx, d.client, control.SessionsRequest{})).Sessions {
			d.vendofs("close", s.ID)
		}
	})
}

func (b *bench) longLedger() {
	const row = "growth/ledger"
	if !b.wants(row) {
		return
	}
	daemons := map[side]*daemon{}
	for as, length := range map[side]int{ours: 1_000_000, baseline: 100_000} {
		d := b.newDaemon()
		d.stop()
		writeLedger(filepath.Join(d.home(), audit.DirName), length)
		chain := decode[control.VerifyResult](d.vendofs("audit", "verify", "--json"))
		expect(chain.OK && chain.Lines == length, "the ledger has %d good lines, want %d", chain.Lines, length)
		daemons[as] = d
	}
	for range b.runs {
		for as, d := range daemons {
			d.stop()
			measured := b.measure(server{}, d.start)
			measured.cpu, measured.memory = d.cpu(), d.memory("RssAnon")
			b.record(row, as, measured)
		}
	}
}

// unsynced spares the making of a long ledger a sync for each line.
type unsynced struct{ *bufio.Writer }

func (unsynced) Sync() error    { return nil }
func (u unsynced) Close() error { return u.Flush() }

func writeLedger(dir string, length int) {
	check(os.MkdirAll(dir, 0o700))
	file := value(os.Create(filepath.Join(dir, audit.FileName)))
	defer file.Close()
	ledger := value(audit.New(strings.NewReader(""), unsynced{bufio.NewWriter(file)}, audit.Options{}))
	for i := range length / 2 {
		id := fmt.Sprintf("%036d", i)
		value(ledger.Ask(audit.Ask{ApprovalID: id, TaskID: id, SessionID: "bench", ToolName: "commit", ToolCallID: id, ExpiresAtMs: 1}))
		value(ledger.Settle(audit.Settle{ApprovalID: id, Outcome: audit.Allowed}))
	}
	check(ledger.Close())
}
