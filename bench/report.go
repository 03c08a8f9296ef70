package main

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"math"
	"runtime"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
)

func (b *bench) machine() string {
	here := b.at(b.dir)
	firstLine := func(program string, args ...string) string {
		line, _, _ := strings.Cut(here.run(program, args...), "\n")
		return line
	}
	return fmt.Sprintf("%s on %d cores of %s, %s, Linux %s, %s; load %s at the start. %s, %s.",
		firstLine(b.binary, "version"), runtime.NumCPU(), procField("/proc/cpuinfo", "model name"),
		size.format(procBytes("/proc/meminfo", "MemTotal")), firstLine("uname", "-r"),
		firstLine("findmnt", "-no", "FSTYPE", "-T", "."), firstLine("cut", "-d ", "-f1", "/proc/loadavg"),
		firstLine("git", "version"), runtime.Version())
}

func (b *bench) report(w io.Writer) {
	b.addMean()
	for _, t := range tables() {
		head := []string{"Work"}
		for _, s := range t.sides {
			head = append(head, string(s))
		}
		var body [][]string
		for _, r := range t.rows {
			if cells := b.cells(t, r); cells != nil {
				body = append(body, cells)
			}
		}
		printTable(w, t.title, append(head, "Ratio", "Target", "Daemon CPU", "Peak memory", "Kernel requests"), body)
	}
	b.reportWide(w)
}

func (b *bench) addMean() {
	for _, s := range []side{ours, overlay, disk} {
		logs := 0.0
		for _, id := range eight {
			measured, ok := b.median(id, s)
			if !ok {
				return
			}
			logs += math.Log(measured.value)
		}
		b.samples[cell{meanRow, s}] = []sample{{value: math.Exp(logs / float64(len(eight)))}}
	}
}

// cells returns nil for a row that was not measured.
func (b *bench) cells(t table, r row) []string {
	judged, ok := b.median(r.id, t.sides[0])
	if !ok {
		return nil
	}
	cells := []string{r.work}
	for _, s := range t.sides {
		measured, ok := b.median(r.id, s)
		cells = append(cells, when(ok, r.unit.format(measured.value)))
	}
	var ratios, verdicts []string
	for _, goal := range r.targets {
		if other, ok := b.median(r.id, goal.side); ok || goal.relation == under {
			ratio, verdict := goal.judge(judged.value, other.value, r.unit)
			ratios, verdicts = append(ratios, ratio), append(verdicts, verdict)
		}
	}
	cpu := when(judged.cpu > 0, seconds.format(judged.cpu))
	if peer, _ := b.median(r.id, overlay); peer.cpu > 0 {
		cpu += " (peer " + seconds.format(peer.cpu) + ")"
	}
	return append(cells, strings.Join(slices.Compact(ratios), "; "), strings.Join(verdicts, "; "),
		cpu, when(judged.memory > 0, size.format(judged.memory)), formatRequests(judged.requests))
}

func (t target) judge(measured, other float64, u unit) (ratio, verdict string) {
	var met bool
	switch t.relation {
	case faster:
		ratio, verdict, met = fmt.Sprintf("%.2fx as fast", other/measured), fmt.Sprintf("%gx", t.bound), other/measured >= t.bound
	case within:
		ratio, verdict, met = fmt.Sprintf("%.2fx the %s time", measured/other, t.side), fmt.Sprintf("within %gx", t.bound), measured/other <= t.bound
	case under:
		verdict, met = "under "+u.format(t.bound), measured < t.bound
	}
	if t.bound == 0 {
		return ratio, ""
	} else if met {
		return ratio, verdict + ": met"
	}
	return ratio, verdict + ": **missed**"
}

func (u unit) format(v float64) string {
	switch {
	case u == size:
		return humanize.IBytes(uint64(max(v, 0)))
	case u == share:
		return fmt.Sprintf("%.2f%%", 100*v)
	case v < 0.1:
		return fmt.Sprintf("%.1f ms", 1000*v)
	case v < 1:
		return fmt.Sprintf("%.0f ms", 1000*v)
	}
	return fmt.Sprintf("%.2f s", v)
}

// formatRequests gives the total, and the operations that make up at least a twentieth of it.
func formatRequests(counts map[string]int) string {
	total := 0
	for _, n := range counts {
		total += n
	}
	if total == 0 {
		return when(len(counts) > 0, "0")
	}
	ops := slices.Sorted(maps.Keys(counts))
	slices.SortStableFunc(ops, func(x, y string) int { return cmp.Compare(counts[y], counts[x]) })
	var most []string
	for _, op := range ops {
		if counts[op]*20 >= total {
			most = append(most, op+" "+humanize.Comma(int64(counts[op])))
		}
	}
	return fmt.Sprintf("%s (%s)", humanize.Comma(int64(total)), strings.Join(most, ", "))
}

func (b *bench) reportWide(w io.Writer) {
	head, legend := []string{"Work"}, []string{}
	for _, in := range wideInputs {
		head, legend = append(head, in.name), append(legend, in.name+" is "+in.about)
	}
	var body [][]string
	for _, work := range wideWork {
		cells, some := []string{work}, false
		for _, in := range wideInputs {
			measured, ok := b.median(wideID(work, in.name), ours)
			cells, some = append(cells, when(ok, seconds.format(measured.value)+" ("+seconds.format(measured.cpu)+")")), some || ok
		}
		if some {
			body = append(body, cells)
		}
	}
	if printTable(w, "Other commands and calls", head, body); len(body) > 0 {
		fmt.Fprintf(w, "\nEach cell is wall time (the daemon's CPU time). Of the inputs, %s.\n", strings.Join(legend, "; "))
	}
}

func printTable(w io.Writer, title string, head []string, body [][]string) {
	if len(body) == 0 {
		return
	}
	fmt.Fprintf(w, "\n## %s\n\n", title)
	for _, cells := range slices.Concat([][]string{head, slices.Repeat([]string{"---"}, len(head))}, body) {
		fmt.Fprintf(w, "| %s |\n", strings.Join(cells, " | "))
	}
}

func when(ok bool, text string) string {
	if ok {
		return text
	}
	return ""
}
