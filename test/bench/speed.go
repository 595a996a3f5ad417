package main

import (
	"bufio"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/kbench-dev/kbench/test/harness"
)

// distinct returns a project of n candidates that no cache has seen, and their paths.
func (b *bench) distinct(n int) (dir string, paths []string) {
	stamp := fmt.Sprintf("/* %d */", time.Now().UnixNano())
	files := map[string]string{"kbench.yaml": harness.ChainSpec, "reference.c": harness.Chain(12, stamp)}
	for i := range n {
		paths = append(paths, fmt.Sprintf("c/%d.c", i))
		files[paths[i]] = harness.Chain(6, fmt.Sprintf("%s /* %d */", stamp, i))
	}
	return b.project(files), paths
}

func (b *bench) latency() {
	for _, runtime := range harness.Runtimes {
		dir, paths := b.distinct(25)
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

// growth compares kbench's own memory early and late in one batch.
func (b *bench) growth() {
	const n = 200
	dir, paths := b.distinct(n)
	cmd := b.Command(dir, "run", ".", "-", "--format", "jsonl", "-q", "--out", "out")
	cmd.Stdin, cmd.Stderr = strings.NewReader(strings.Join(paths, "\n")), os.Stderr
	out, err := cmd.StdoutPipe()
	must(err)
	must(cmd.Start())
	var memory []int64
	for lines := bufio.NewScanner(out); lines.Scan(); {
		resident, _ := harness.Footprint(cmd.Process.Pid)
		memory = append(memory, resident)
	}
	must(cmd.Wait())
	early, late := float64(slices.Max(memory[:n/4])), float64(slices.Max(memory[n-n/4:]))
	b.report("kbench's memory, last quarter over first", "at most 1.2x", late <= 1.2*early,
		"%.2fx (%.1f MiB, then %.1f MiB; %d candidates)", late/early, early/(1<<20), late/(1<<20), n)
}
