package main

import (
	"strings"
	"testing"
)

func TestReportJudgesMediansAgainstTargets(t *testing.T) {
	b := &bench{samples: map[cell][]sample{
		{"growth/idle-cpu", ours}: {{value: 0.02}},
		{"growth/one-byte", ours}: {{value: 1 << 20}},
	}}
	for _, id := range eight {
		b.samples[cell{id, ours}] = []sample{{value: 90}, {value: 1}, {value: 2}}
		b.samples[cell{id, overlay}] = []sample{{value: 7}}
		b.samples[cell{id, disk}] = []sample{{value: 0.5}}
	}
	var report strings.Builder
	b.report(&report)
	for _, want := range []string{
		"| untar | 2.00 s | 7.00 s | 500 ms | 3.50x as fast | 2.5x: met |",
		"| 3.50x as fast; 4.00x the plain disk time | 1.5x: met; within 2x: **missed** |",
		"| geometric mean of those eight | 2.00 s | 7.00 s | 500 ms | 3.50x as fast | 3x: met; 4x: **missed** |",
		"under 1.00%: **missed**",
		"under 4.0 MiB: met",
	} {
		if !strings.Contains(report.String(), want) {
			t.Errorf("want %q in\n%s", want, &report)
		}
	}
	if strings.Contains(report.String(), "The commands") {
		t.Error("a table that was not measured is printed")
	}
}
