package main

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"time"

	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/test/harness"
)

// accuracyStandIn shows that the sealed GPU's arithmetic holds, whatever a change of context costs.
func (b *bench) accuracyStandIn() {
	const reference, verdicts = 46, 5
	driver, err := harness.NewStandIn(filepath.Join(b.Dir, "standin"), "testdata/standin", built("cuda"))
	must(err)
	b = b.with(driver.Env()...)
	files := map[string]string{"kbench.yaml": driver.Spec() + "timing: sealed\n", "reference.cu": harness.AsKernel(reference, "")}
	candidates := []int{46, 40, 23}
	for _, repeats := range candidates {
		files[fmt.Sprint(repeats, ".cu")] = harness.AsKernel(repeats, "")
	}
	dir := b.project(files)
	for _, delay := range []time.Duration{0, 100 * time.Microsecond, 400 * time.Microsecond} {
		must(driver.Configure(0, harness.GPUSettings{SwitchDelay: delay}))
		for _, repeats := range candidates {
			records, _ := b.evaluate(dir, slices.Repeat([]string{fmt.Sprint(repeats, ".cu")}, verdicts), "--gpus", "0")
			truth, all := float64(reference)/float64(repeats), speedups(records)
			kept := len(slices.DeleteFunc(records, func(r report.Record) bool { return r.Verdict != report.Keep }))
			target, wanted := "within 3%, all kept", verdicts
			if repeats == reference {
				target, wanted = "within 3%, none kept", 0
			}
			b.report(fmt.Sprintf("a true %.2fx, stand-in GPU, switches of %s", truth, delay), target,
				math.Abs(median(all)/truth-1) <= 0.03 && kept == wanted,
				"%.3fx (%.2f to %.2f), %d of %d kept", median(all), slices.Min(all), slices.Max(all), kept, verdicts)
		}
	}
}
