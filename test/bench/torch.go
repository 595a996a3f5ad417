package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"

	"github.com/kbench-dev/kbench/test/harness"
)

func (b *bench) withTorch() *bench { return b.with("KBENCH_TOOLCHAIN=" + built("torch")) }

func (b *bench) withCurrentRunsc() *bench {
	return b.with("PATH=" + built("gvisor") + ":" + os.Getenv("PATH"))
}

// inline runs one file both ways. Each side is a new process that imports torch and compiles.
func (b *bench) inline() {
	for _, flags := range []string{"", `"-O3"`} {
		dir := b.project(map[string]string{"kbench.yaml": harness.TorchSpec, "reference.py": harness.Squares})
		var plain, builds, verdicts []float64
		for i := range 4 {
			source := harness.Inline(fmt.Sprintf("// %s %d", dir, i), flags)
			must(harness.WriteFiles(dir, map[string]string{"k.py": source}))
			records, _ := b.withTorch().evaluate(dir, []string{"k.py"})
			if i == 0 { // it pays for the header
				continue
			}
			stages := records[0].Stages
			builds, verdicts = append(builds, float64(*stages.Build)/1e9), append(verdicts, float64(*stages.Build+*stages.Evaluate)/1e9)
			script := exec.Command(built("torch/bin/python"), "-c", source+"ModelNew()")
			script.Env = []string{"PATH=" + built("torch/bin") + ":/usr/bin:/bin", fmt.Sprintf("TORCH_EXTENSIONS_DIR=%s/%d", dir, i)}
			plain = append(plain, seconds(script))
		}
		b.atLeast(fmt.Sprintf("plain load_inline / a later build, flags [%s]", flags), 2.5, median(plain), median(builds))
		b.atLeast("  the same / that build and its evaluation", 2.5, median(plain), median(verdicts))
	}
}

// snapshots sends candidates one at a time, so that no two starts share the machine.
func (b *bench) snapshots() {
	const n = 8
	b = b.withTorch().withCurrentRunsc()
	dir := b.project(map[string]string{"kbench.yaml": harness.TorchSpec, "reference.py": harness.Squares})
	cmd := b.Command(dir, "run", ".", "-", "--runtime", "runsc", "--format", "jsonl", "--require", "nothing", "-q", "--out", "out")
	in, err := cmd.StdinPipe()
	must(err)
	out, err := cmd.StdoutPipe()
	must(err)
	must(cmd.Start())
	for i, records := 0, bufio.NewScanner(out); i < n; i++ {
		path := fmt.Sprintf("%d.py", i)
		must(harness.WriteFiles(dir, map[string]string{path: "ModelNew = Model # " + path}))
		_, _ = fmt.Fprintln(in, path) // if kbench has died, Wait says so
		records.Scan()
	}
	must(in.Close())
	must(cmd.Wait())
	var starts, imports []float64
	for _, lease := range readLog(dir).Leases("preparing")[1:] { // the first is the one that is saved
		starts = append(starts, lease.Seconds())
		cold := harness.Run(b.Command(dir, "exec", "--runtime", "runsc", "--", "python", "-c",
			"import time; start = time.time(); import torch; print(time.time() - start)"))
		took, err := strconv.ParseFloat(strings.TrimSpace(cold.Stdout), 64)
		if imports = append(imports, took); err != nil {
			panic(cold)
		}
	}
	b.atLeast("cold import torch / a worker's start, runsc", 3, median(imports), median(starts))
}

// identicalTorch has a model whose temporaries are about the size of a core's cache.
func (b *bench) identicalTorch() {
	b = b.withTorch().withCurrentRunsc()
	dir := b.project(map[string]string{
		"kbench.yaml": harness.TorchSpec + "cases: [{n: 65536}]\n", "reference.py": harness.Squares, "k.py": "ModelNew = Model",
	})
	for _, runtime := range harness.Runtimes {
		b.neverKept("identical torch code, "+runtime, dir, 4, "k.py", runtime)
	}
}
