package main

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"time"

	"github.com/kbench-dev/kbench/test/harness"
)

// distinct returns a project of n copies of a candidate that no cache has seen, and their paths.
func (b *bench) distinct(spec, reference, candidate string, n int) (dir string, paths []string) {
	name := regexp.MustCompile(`reference\.\w+`).FindString(spec)
	stamp := fmt.Sprintf("/* %d */", time.Now().UnixNano())
	files := map[string]string{"kbench.yaml": spec, name: reference + stamp}
	for i := range n {
		paths = append(paths, fmt.Sprintf("candidates/%d%s", i, filepath.Ext(name)))
		files[paths[i]] = fmt.Sprintf("%s%s /* %d */", candidate, stamp, i)
	}
	return b.project(files), paths
}

// chains is a project of n small compute-bound candidates.
func (b *bench) chains(n int) (dir string, paths []string) {
	return b.distinct(harness.ChainSpec, harness.Chain(12, ""), harness.Chain(6, ""), n)
}

func (b *bench) latency() {
	for _, runtime := range harness.Runtimes {
		dir, paths := b.chains(25)
		_, batch := b.evaluate(dir, paths[:20], "--runtime", runtime)
		var alone []float64
		for _, path := range paths[20:] {
			_, result := b.evaluate(dir, []string{path}, "--runtime", runtime)
			alone = append(alone, result.Took.Seconds())
		}
		each := batch.Took.Seconds() / 20
		b.report("a verdict with its build, "+runtime, "under 1.5 s", each < 1.5,
			"%.2f s in a batch of 20 (%.2f s as a command of its own)", each, median(alone))
	}
}

func (b *bench) streaming() {
	const n = 30
	_, compute := b.evaluate(b.chains(n))
	records, stream := b.evaluate(b.distinct(harness.StreamSpec, harness.Stream, harness.Stream, n))
	var windows float64
	for _, r := range records {
		for _, c := range r.Cases {
			for _, s := range c.Samples {
				windows += (s.ReferenceNs*float64(c.ReferenceCalls) + s.CandidateNs*float64(c.CandidateCalls)) / 1e9
			}
		}
	}
	b.atMost("a streaming verdict / its windows + a verdict", 2, stream.Took.Seconds()/n, (windows+compute.Took.Seconds())/n)
}

func (b *bench) scale() {
	fewTime, fewMemory := b.batchCost(200)
	manyTime, manyMemory := b.batchCost(2000)
	b.atMost("time per candidate, 2,000 / 200", 1.2, manyTime, fewTime)
	b.report("kbench's peak memory, 2,000 / 200", "at most 1.2x", manyMemory <= 1.2*fewMemory,
		"%.2fx (%.1f MiB against %.1f MiB)", manyMemory/fewMemory, manyMemory, fewMemory)
}

// batchCost returns the seconds for each of n new candidates, and kbench's own peak MiB.
func (b *bench) batchCost(n int) (each, memory float64) {
	dir, _ := b.chains(n)
	cmd := b.Command(dir, "run", ".", "-q", "--out", "out", "--cache", "cache")
	cmd.Stdout, cmd.Stderr = io.Discard, os.Stderr
	start, done := time.Now(), make(chan error)
	must(cmd.Start())
	go func() { done <- cmd.Wait() }()
	for tick := time.Tick(50 * time.Millisecond); ; {
		select {
		case err := <-done:
			must(err)
			return time.Since(start).Seconds() / float64(n), memory
		case <-tick:
			resident, _ := harness.Footprint(cmd.Process.Pid)
			memory = max(memory, float64(resident)/(1<<20))
		}
	}
}

func (b *bench) lease() {
	driver, err := harness.NewStandIn(filepath.Join(b.Dir, "standin"), "testdata/standin", built("cuda"))
	must(err)
	dir, paths := b.distinct(driver.Spec(), harness.OnGPU(12, ""), harness.OnGPU(6, ""), 12)
	_, batch := b.with(driver.Env()...).evaluate(dir, paths, "--gpus", "0", "--out", "out")
	log, held := readLog(dir), 0.0
	for _, lease := range log.Leases("timing") {
		held += lease.Seconds()
	}
	under, wall := log.BuildsUnderLease(), batch.Took.Seconds()
	b.report("builds under a GPU lease", "none", under == 0,
		"%d of %d; leased for %.0f%% of the batch (%.1f s of %.1f s)", under, len(log.Tasks("build")), 100*held/wall, held, wall)
}
