// Bench measures the built vendofs, with default settings, beside its peers, and prints Markdown.
//
// The sides of a row take turns within one run, every result is checked, and each figure is a
// median. A missed target is a result; a wrong tree or a failed command makes the exit code 1.
// Postgres is measured if VENDOFS_TEST_POSTGRES holds the URL of a server where databases may be made.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
	"time"
)

// bench is one run of the benchmark. Its methods panic with a failure, which ends the scenario.
type bench struct {
	ctx    context.Context
	binary string
	dir    string
	rows   *regexp.Regexp
	runs   int

	samples  map[cell][]sample
	inputs   map[string]input
	cleanups []func()
}

type failure struct{ error }

func main() {
	log.SetFlags(0)
	binary := flag.String("binary", "bin/vendofs", "the `file` to measure")
	dir := flag.String("dir", "/var/tmp", "a `directory` on the disk to measure, with 20 GB free")
	rows := flag.String("rows", "", "measure only the rows whose id matches this `regexp`")
	runs := flag.Int("runs", 3, "how often to measure each row")
	list := flag.Bool("list", false, "list the ids of the rows")
	flag.Parse()

	b := &bench{runs: *runs, samples: map[cell][]sample{}, inputs: map[string]input{}}
	var err error
	if b.rows, err = regexp.Compile(*rows); err != nil {
		log.Fatalf("-rows: %v", err)
	}
	ids := slices.DeleteFunc(rowIDs(), func(id string) bool { return !b.wants(id) })
	if len(ids) == 0 || b.runs < 1 || flag.NArg() > 0 {
		log.Fatal("nothing to measure: see -help, and -list for the rows")
	}
	if *list {
		for _, id := range ids {
			fmt.Println(id)
		}
		return
	}
	if !b.attempt(func() { b.measureAll(*binary, *dir) }) {
		os.Exit(1)
	}
}

func (b *bench) measureAll(binary, dir string) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	b.later(stop)
	syscall.Umask(0o022)
	b.ctx, b.binary = ctx, value(filepath.Abs(binary))
	b.dir = value(os.MkdirTemp(value(filepath.Abs(dir)), "vendofs-bench-"))
	b.later(func() { check(os.RemoveAll(b.dir)) })

	machine, start, failed := b.machine(), time.Now(), 0
	for _, scenario := range []func(){
		b.smallFiles, b.streams, b.contention,
		b.wholeCommit, b.oneFileCommands,
		b.hugeDirectory, b.hugeFile, b.oneByte, b.idleSessions, b.longLedger,
		b.wide, b.manyCommitters, b.postgres,
	} {
		if ctx.Err() == nil && !b.attempt(scenario) {
			failed++
		}
	}
	fmt.Printf("%s Medians of %d runs, which took %v.\n", machine, b.runs, time.Since(start).Round(time.Second))
	b.report(os.Stdout)
	check(ctx.Err())
	expect(failed == 0, "%d scenarios failed, so rows are missing or have too few runs", failed)
}

// wants says whether any of the rows was asked for.
func (b *bench) wants(ids ...string) bool { return slices.ContainsFunc(ids, b.rows.MatchString) }

// attempt runs work in a scope, and reports a failure instead of passing it on.
func (b *bench) attempt(work func()) (ok bool) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case failure:
			log.Printf("FAILED: %v", r.error)
		default:
			panic(r)
		}
	}()
	b.scope(work)
	return true
}

// scope runs work, and then whatever it left for later, in reverse.
func (b *bench) scope(work func()) {
	outer := b.cleanups
	b.cleanups = nil
	defer func() {
		inner := b.cleanups
		b.cleanups = outer
		for _, cleanup := range inner {
			defer cleanup()
		}
	}()
	work()
}

func (b *bench) later(cleanup func()) { b.cleanups = append(b.cleanups, cleanup) }

// repeat does each run of work in a scope of its own.
func (b *bench) repeat(work func()) {
	for range b.runs {
		b.scope(work)
	}
}

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func value[T any](v T, err error) T {
	check(err)
	return v
}

func expect(ok bool, format string, args ...any) {
	if !ok {
		check(fmt.Errorf(format, args...))
	}
}
