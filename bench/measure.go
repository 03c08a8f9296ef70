package main

import (
	"cmp"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// side is one of the things that a row compares.
type side string

const (
	ours     side = "vendofs"
	overlay  side = "fuse-overlayfs"
	disk     side = "plain disk"
	git      side = "git"
	baseline side = "baseline"
	bolt     side = "bbolt"
	postgres side = "Postgres"
)

type cell struct {
	row  string
	side side
}

type sample struct {
	value    float64 // in the row's unit
	cpu      float64 // seconds that the server ran
	memory   float64 // the server's peak anonymous memory, in bytes
	requests map[string]int
}

// server is the process behind a side. The zero value is none.
type server struct {
	pid      int
	requests func() map[string]int // kernel requests so far, by operation; may be nil
}

func (b *bench) record(row string, s side, measured sample) {
	if b.wants(row) {
		b.samples[cell{row, s}] = append(b.samples[cell{row, s}], measured)
		log.Printf("%-32s %-15s %.4g", row, s, measured.value)
	}
}

// time does work, and records how long it took if the row was asked for.
func (b *bench) time(row string, s side, behind server, work func()) {
	if b.wants(row) {
		b.record(row, s, b.measure(behind, work))
	} else {
		work()
	}
}

func (b *bench) measure(behind server, work func()) (s sample) {
	// What earlier work left dirty would otherwise be written during this.
	dir := value(os.Open(b.dir))
	defer dir.Close()
	check(unix.Syncfs(int(dir.Fd())))

	if behind.requests != nil {
		before := behind.requests()
		defer func() {
			if s.value > 0 {
				s.requests = behind.requests()
				for op := range s.requests {
					s.requests[op] -= before[op]
				}
			}
		}()
	}
	peak := behind.watchMemory()
	defer func() { s.memory = peak() }()
	cpu, start := behind.cpu(), time.Now()
	work()
	s.value, s.cpu = time.Since(start).Seconds(), behind.cpu()-cpu
	return s
}

// warmMemory touches free memory and gives it back. A virtual machine returns free pages to its
// host, and whichever side then uses them first would pay several times the cost of its work.
func warmMemory() {
	const size = 1280 << 20
	check(unix.Munmap(value(unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_POPULATE))))
}

// watchMemory samples, since the kernel's own high-water mark counts mapped files too.
func (s server) watchMemory() (stop func() float64) {
	done, result := make(chan struct{}), make(chan float64)
	peak := s.memory("RssAnon")
	go func() {
		ticks := time.NewTicker(25 * time.Millisecond)
		defer ticks.Stop()
		for {
			select {
			case <-ticks.C:
				peak = max(peak, s.memory("RssAnon"))
			case <-done:
				result <- max(peak, s.memory("RssAnon"))
				return
			}
		}
	}()
	return func() float64 {
		close(done)
		return <-result
	}
}

func (s server) cpu() float64 {
	if s.pid == 0 {
		return 0
	}
	var t unix.Timespec
	check(unix.ClockGettime(int32(^s.pid<<3|2), &t)) // the id that clock_getcpuclockid gives
	return time.Duration(t.Nano()).Seconds()
}

func (s server) memory(field string) float64 {
	return procBytes(fmt.Sprintf("/proc/%d/status", s.pid), field)
}

func procField(file, field string) string {
	data, _ := os.ReadFile(file)
	for line := range strings.Lines(string(data)) {
		if name, text, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == field {
			return strings.TrimSpace(text)
		}
	}
	return ""
}

func procBytes(file, field string) float64 {
	kib, _ := strconv.ParseFloat(strings.TrimSuffix(procField(file, field), " kB"), 64)
	return kib * 1024
}

// diskUse returns the bytes allocated to each file below dir.
func diskUse(dir string) map[string]int64 {
	use := map[string]int64{}
	// A file that the daemon removes meanwhile uses nothing.
	check(filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
		var stat syscall.Stat_t
		if syscall.Lstat(path, &stat) == nil {
			use[path] = stat.Blocks * 512
		}
		return nil
	}))
	return use
}

// median returns the middle time with its requests, the middle CPU time and the highest memory.
func (b *bench) median(row string, s side) (sample, bool) {
	samples := b.samples[cell{row, s}]
	if len(samples) == 0 {
		return sample{}, false
	}
	sorted := func(by func(sample) float64) []sample {
		return slices.SortedFunc(slices.Values(samples), func(x, y sample) int { return cmp.Compare(by(x), by(y)) })
	}
	middle := sorted(func(x sample) float64 { return x.value })[len(samples)/2]
	middle.cpu = sorted(func(x sample) float64 { return x.cpu })[len(samples)/2].cpu
	middle.memory = sorted(func(x sample) float64 { return -x.memory })[0].memory
	return middle, true
}
