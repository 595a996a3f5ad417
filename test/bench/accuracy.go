package main

import (
	"fmt"
	"math"
	"slices"

	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/test/harness"
)

func (b *bench) accuracy() {
	for _, runtime := range harness.Runtimes {
		for _, repeats := range []int{12, 9, 6, 3} {
			b.measure(runtime, "", repeats, 0.02)
		}
		b.measure(runtime, "audited", 6, 0.03)
	}
}

// measure times a kernel that does repeats twelfths of the reference's work.
func (b *bench) measure(runtime, timing string, repeats int, tolerance float64) {
	spec, level := harness.ChainSpec, "sealed"
	if timing != "" {
		spec, level = spec+"timing: "+timing+"\n", timing
	}
	dir := b.project(map[string]string{"kbench.yaml": spec, "reference.c": harness.Chain(12, ""), "k.c": harness.Chain(repeats, "")})
	records, _ := b.evaluate(dir, slices.Repeat([]string{"k.c"}, 15), "--runtime", runtime)
	truth, all := 12/float64(repeats), speedups(records)
	b.report(fmt.Sprintf("a true %.2fx, %s, %s", truth, level, runtime), fmt.Sprintf("median within %g%%", 100*tolerance),
		math.Abs(median(all)/truth-1) <= tolerance, "%.3fx (%d verdicts, %.2f to %.2f)", median(all), len(all), slices.Min(all), slices.Max(all))
}

func (b *bench) identical() {
	for _, runtime := range harness.Runtimes {
		for _, kernel := range [][3]string{{"compute-bound", harness.ChainSpec, harness.Chain(12, "")}, {"streaming", harness.StreamSpec, harness.Stream}} {
			dir := b.project(map[string]string{"kbench.yaml": kernel[1], "reference.c": kernel[2], "k.c": kernel[2]})
			b.neverKept(fmt.Sprintf("identical %s code, %s", kernel[0], runtime), dir, 10, "k.c", runtime)
		}
	}
}

// neverKept spreads its verdicts over runs of ten, as each run has its own arenas.
func (b *bench) neverKept(what, dir string, runs int, path, runtime string) {
	var records []report.Record
	for range runs {
		some, _ := b.evaluate(dir, slices.Repeat([]string{path}, 10), "--runtime", runtime)
		records = append(records, some...)
	}
	all := speedups(records)
	kept := count(records, isKept)
	b.report(what, "never kept", kept == 0, "%d of %d kept (%.2f to %.2f)", kept, len(all), slices.Min(all), slices.Max(all))
}
