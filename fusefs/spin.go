package fusefs

import (
	"bytes"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// spinTime is how long the device is watched after a request. Waking an idle core costs more than
// serving most requests, and a busy program sends its next one well within this.
const spinTime = 500 * time.Microsecond

// spinners counts the mounts that are being watched so.
var spinners atomic.Int32

// mostSpinners leaves a core for each program that is waited for.
var mostSpinners = sync.OnceValue(func() int32 { return int32(min(runtime.NumCPU(), runtime.GOMAXPROCS(0)) / 2) })

// spin calls look until it returns true, for as long as that is worth a core.
func spin(look func() bool) {
	defer spinners.Add(-1)
	start := time.Now()
	if spinners.Add(1) > mostSpinners() || machine.crowded(start) {
		return
	}
	for found := false; !found && time.Since(start) < spinTime; {
		found = look()
	}
}

// load tells whether threads are waiting for cores. Spinning then only takes their time: no core
// has to be woken, and the scheduler favours a thread that has slept.
type load struct {
	mu       sync.Mutex
	sampled  time.Time
	pressure int // rises with each sample that finds a thread waiting, and falls with the others
}

const (
	sampleEvery  = 2 * time.Millisecond
	mostPressure = 8
)

var machine load

func (l *load) crowded(now time.Time) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if now.Sub(l.sampled) >= sampleEvery {
		l.sampled = now
		loadavg, _ := os.ReadFile("/proc/loadavg") // without it, the machine counts as quiet
		l.note(runnable(loadavg) > cores())
	}
	return l.pressure > mostPressure/2
}

func (l *load) note(waiting bool) {
	if waiting {
		l.pressure = min(l.pressure+1, mostPressure)
	} else {
		l.pressure = max(l.pressure-1, 0)
	}
}

// cores counts those of the whole machine, as runnable does its threads.
var cores = sync.OnceValue(func() int {
	all, _ := filepath.Glob("/sys/devices/system/cpu/cpu[0-9]*")
	return max(len(all), runtime.NumCPU())
})

// runnable returns how many threads run or could, from a line like "0.20 0.18 0.12 3/80 11206".
func runnable(loadavg []byte) int {
	line, _, _ := bytes.Cut(loadavg, []byte("/"))
	n, _ := strconv.Atoi(string(line[bytes.LastIndexByte(line, ' ')+1:]))
	return n
}
