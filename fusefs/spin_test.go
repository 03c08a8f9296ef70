package fusefs

import (
	"testing"
	"time"
)

func TestRunnableReadsTheKernelsLine(t *testing.T) {
	for line, want := range map[string]int{"0.20 0.18 0.12 3/80 11206\n": 3, "91.00 80.18 70.12 128/9000 7\n": 128, "": 0} {
		if got := runnable([]byte(line)); got != want {
			t.Errorf("%q: got %d, want %d", line, got, want)
		}
	}
}

func TestOnlyLastingLoadCountsAsCrowded(t *testing.T) {
	now := time.Now()
	l := load{sampled: now}
	for _, step := range []struct {
		waiting bool
		samples int
		want    bool
	}{{true, 2, false}, {false, 100, false}, {true, 100, true}, {false, 1, true}, {false, mostPressure, false}} {
		for range step.samples {
			l.note(step.waiting)
		}
		if got := l.crowded(now); got != step.want {
			t.Fatalf("after %+v: crowded is %v", step, got)
		}
	}
}
