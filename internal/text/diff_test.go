package text

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

// randomLines draws n lines from a vocabulary of the given size.
func randomLines(rng *rand.Rand, n, vocabulary int) []string {
	out := make([]string, n)
	for i := range out {
		out[i] = fmt.Sprintf("%x\n", rng.IntN(vocabulary))
	}
	return out
}

// mutate inserts, removes or replaces a few lines, the given number of times.
func mutate(rng *rand.Rand, text []string, times, vocabulary int) []string {
	text = slices.Clone(text)
	for range times {
		at := rng.IntN(len(text) + 1)
		text = slices.Replace(text, at, min(at+rng.IntN(3), len(text)), randomLines(rng, rng.IntN(3), vocabulary)...)
	}
	return text
}

func join(text []string) []byte { return []byte(strings.Join(text, "")) }

func TestEditsRebuildTheNewTextAndStayShort(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for round := range 3000 {
		size, times := rng.IntN(30), rng.IntN(8)
		if round%50 == 0 {
			size, times = 5000, 400 // far more than the library compares exactly
		}
		vocabulary := []int{1, 2, 5, 50, 3000, 1 << 30}[rng.IntN(6)]
		before := randomLines(rng, size, vocabulary)
		after := join(mutate(rng, before, times, vocabulary))

		ids := lineIDs{}
		a, b := ids.split(join(before)), ids.split(after)
		var rebuilt strings.Builder
		done, total := 0, 0
		for i, e := range diff(a.ids, b.ids, len(ids)) {
			if cost(e) == 0 || i > 0 && e.Start <= done {
				t.Fatalf("round %d: edit %v is empty or touches the one before", round, e)
			}
			rebuilt.WriteString(a.between(done, e.Start) + b.between(e.ReplStart, e.ReplEnd))
			done, total = e.End, total+cost(e)
		}
		if rebuilt.String()+a.between(done, size) != string(after) {
			t.Fatalf("round %d: the edits do not give the new text", round)
		}
		if total > 4*times {
			t.Fatalf("round %d: %d lines for %d changes of at most four", round, total, times)
		}
	}
}

func TestHardInputsOfTheLargestSizeMergeQuickly(t *testing.T) {
	rng := rand.New(rand.NewPCG(2, 2))
	fill := func(line func(i int) string) []byte {
		var out []byte
		for i := 0; len(out) < MaxSize-64; i++ {
			out = append(out, line(i)...)
		}
		return out
	}
	// Lines of 16 bytes keep this test short under the race detector.
	numbered := func(n int) string { return fmt.Sprintf("%15d\n", n) }
	two := []string{numbered(0), numbered(1)}
	for name, next := range map[string]func(side, i int) string{
		"wholly different": func(side, i int) string { return numbered(side<<24 + i) },
		"shuffled":         func(side, i int) string { return numbered(i * (2*side*side*7919 + 1) % (MaxSize / 16)) },
		"two lines":        func(_, _ int) string { return two[rng.IntN(2)] },
		"long runs":        func(side, i int) string { return two[min(i%(997+side), 1)] },
	} {
		var sides [3][]byte
		for side := range sides {
			sides[side] = fill(func(i int) string { return next(side, i) })
		}
		start := time.Now()
		merged, clean := Merge(sides[0], sides[1], sides[2])
		// A quadratic search needs many minutes here.
		if took := time.Since(start); took > time.Minute {
			t.Errorf("%s took %v", name, took)
		}
		if clean == bytes.Contains(merged, []byte("<<<<<<< mine\n")) {
			t.Errorf("%s: clean is %v, which the markers contradict", name, clean)
		}
		t.Log(name, time.Since(start))
	}
}
