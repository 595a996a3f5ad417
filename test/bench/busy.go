package main

import (
	"fmt"
	"math"
	"os/exec"
	"runtime"
	"slices"
	"strings"

	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/test/harness"
)

const tries = 30

// gainAndNone returns a project in which gain.c is a true 1.33x, and same.c is the reference.
func (b *bench) gainAndNone() string {
	return b.project(map[string]string{
		"kbench.yaml": harness.ChainSpec, "reference.c": harness.Chain(12, ""), "same.c": harness.Chain(12, ""), "gain.c": harness.Chain(9, ""),
	})
}

// busy times beside a process that spins on each core.
func (b *bench) busy() {
	stop, err := harness.Spin(runtime.NumCPU())
	must(err)
	defer stop()
	dir := b.gainAndNone()
	for _, sandbox := range harness.Runtimes {
		b.holdsUp("every core busy, "+sandbox, func(path string) []report.Record {
			records, _ := b.evaluate(dir, slices.Repeat([]string{path}, tries), "--runtime", sandbox)
			return records
		})
	}
}

// parallel starts a kbench for each verdict, four at a time.
func (b *bench) parallel() {
	dir := b.gainAndNone()
	b.holdsUp("xargs -P4", func(path string) []report.Record {
		cmd := b.Command(dir, "run", ".", "--format", "jsonl", "--require", "nothing", "-q")
		xargs := exec.Command("xargs", slices.Concat([]string{"-P4", "-n1", cmd.Path}, cmd.Args[1:])...)
		xargs.Dir, xargs.Env, xargs.Stdin = cmd.Dir, cmd.Env, strings.NewReader(strings.Repeat(path+"\n", tries))
		result := harness.Run(xargs)
		records, err := harness.Records(result.Stdout)
		must(err)
		if len(records) != tries || slices.ContainsFunc(records, func(r report.Record) bool { return r.Speedup == nil }) {
			panic(result)
		}
		return records
	})
}

func (b *bench) holdsUp(where string, judge func(path string) []report.Record) {
	gains := judge("gain.c")
	right := count(gains, func(r report.Record) bool { return isKept(r) && math.Abs(*r.Speedup/(12.0/9)-1) <= 0.05 })
	b.report("a true 1.33x, "+where, "29 kept within 5%", right >= tries-1, "%d of %d %s", right, tries, summary(gains))
	same := judge("same.c")
	kept := count(same, isKept)
	b.report("identical code, "+where, "never kept", kept == 0, "%d of %d kept %s", kept, tries, summary(same))
}

// gate judges unchanged code as the shipped gate against regressions does.
func (b *bench) gate() {
	code := harness.Chain(12, "")
	dir := b.project(map[string]string{"kbench.yaml": harness.ChainSpec + "min_speedup: 0.97\ngate: each\n", "reference.c": code, "k.c": code})
	for _, sandbox := range harness.Runtimes {
		var records []report.Record
		for range 3 { // each run has its own arenas
			some, _ := b.evaluate(dir, slices.Repeat([]string{"k.c"}, tries/3), "--runtime", sandbox)
			records = append(records, some...)
		}
		kept := count(records, isKept)
		b.report("unchanged code at 0.97, "+sandbox, "29 kept", kept >= tries-1, "%d of %d %s", kept, tries, summary(records))
	}
}

func isKept(r report.Record) bool { return r.Verdict == report.Keep }

func count(records []report.Record, matches func(report.Record) bool) int {
	return len(records) - len(slices.DeleteFunc(slices.Clone(records), matches))
}

// summary gives the range of the speedups, and what the noise cost.
func summary(records []report.Record) string {
	var repeated, mostRounds int
	for _, r := range records {
		repeated, mostRounds = repeated+r.Cases[0].DisturbedWindows, max(mostRounds, len(r.Cases[0].Samples))
	}
	undecided := count(records, func(r report.Record) bool { return r.Reason == report.Disturbed })
	all := speedups(records)
	return fmt.Sprintf("(%.2f to %.2f; %d windows repeated, up to %d rounds, %d disturbed)", slices.Min(all), slices.Max(all), repeated, mostRounds, undecided)
}
