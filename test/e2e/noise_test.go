package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/cgroup"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/test/harness"
)

// noisyProject leaves `rounds` unset. Its reference does twelve times the work of fast.
func noisyProject(t *testing.T, moreSpec, inReference string, contents files) project {
	p := newProject(t, files{"kbench.yaml": harness.ChainSpec + smallArenas + moreSpec, "reference.c": harness.Chain(12, inReference)})
	p.write(contents)
	return p
}

func TestVerdictsBesideBusyNeighbours(t *testing.T) {
	p := noisyProject(t, "min_speedup: 1.5\n", "", files{"gain.c": harness.Chain(4, ""), "same.c": harness.Chain(12, "")})
	p.run(0, "build", ".", "gain.c", "same.c")
	stop, err := harness.Spin(runtime.NumCPU())
	must(t, err)
	defer stop()
	records := p.judge([]string{"gain.c", "same.c"})
	expect(t, records[0], report.Faster)
	if records[1].Reason != report.NotFaster && records[1].Reason != report.Disturbed {
		t.Errorf("identical code: %s: %s", records[1].Reason, records[1].Message)
	}
}

// To the kernel's counters, a rare sleep of a reference that otherwise spins is like time that a hypervisor stole.
func TestTheKernelsCountersShowLostTime(t *testing.T) {
	eachRuntime(t, func(t *testing.T, runtime string) {
		p := noisyProject(t, "min_speedup: 0\n", "static int calls; if (++calls % 400 == 0) usleep(20000)", files{"same.c": harness.Chain(12, "")})
		p.write(files{"kbench.yaml": p.read("kbench.yaml") + "rounds: 45\n"})
		c := p.judge([]string{"same.c"}, "--runtime", runtime)[0].Cases[0]
		if c.DisturbedWindows == 0 || len(c.Samples) != 45 {
			t.Errorf("%d rounds, and %d repeated", len(c.Samples), c.DisturbedWindows)
		}
	})
}

func TestASpinningCandidateLosesItsWeight(t *testing.T) {
	p := noisyProject(t, "limits: {run: {timeout: 4s}}\n", "", files{"spins.c": fast("static int calls; if (++calls == 500) for (;;) {}")})
	cmd := p.command("run", ".", "spins.c", "--require", "nothing")
	done := make(chan harness.Result)
	go func() { done <- harness.Run(cmd) }()
	file, usual, highest := "cpu.shares", "1024", "262144"
	if cgroup.Unified() {
		file, usual, highest = "cpu.weight", "100", "10000"
	}
	var weights []string
	for {
		select {
		case result := <-done:
			contains(t, "the verdict", result.Stdout, "timeout")
			// The weight also ends with the evaluation, but the task is then gone before many readings.
			const readings = 10
			first := slices.Index(weights, highest)
			if first < 0 || len(weights) < first+readings || slices.ContainsFunc(weights[len(weights)-readings:], func(w string) bool { return w != usual }) {
				t.Errorf("its weights were %v", weights)
			}
			return
		case <-time.After(50 * time.Millisecond):
		}
		for _, dir := range host.Cgroups() {
			if weight, err := os.ReadFile(filepath.Join(dir, file)); err == nil && strings.HasSuffix(dir, "-candidate") {
				weights = append(weights, strings.TrimSpace(string(weight)))
			}
		}
	}
}

func TestSleepingThreadsAndHopelessCandidates(t *testing.T) {
	const pool = `#include <pthread.h>
static void *idle(void *unused) { for (;;) pause(); return unused; }
__attribute__((constructor)) static void start(void) { pthread_t thread; for (int i = 0; i < 100; i++) pthread_create(&thread, 0, idle, 0); }
`
	p := noisyProject(t, "min_speedup: 3\n", "", files{"threads.c": fast("") + pool, "slow.c": fast("sleep(1)")})
	p.write(files{"kbench.yaml": strings.Replace(p.read("kbench.yaml"), smallArenas, "", 1)})
	records := p.judge([]string{"threads.c", "slow.c"})
	expect(t, records[0], report.Faster)
	expect(t, records[1], report.NotFaster)
	contains(t, "the warnings", fmt.Sprint(records[1].Warnings), "stopped after 1 of 15 rounds")
}
