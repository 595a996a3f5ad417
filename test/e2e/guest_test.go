package e2e

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/cgroup"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/test/harness"
)

func inGuest() bool { return os.Getenv("KBENCH_E2E") == "guest" }

// TestCgroupV2Guest runs the TestGuest tests in an emulated machine that has cgroup v2 alone.
func TestCgroupV2Guest(t *testing.T) {
	self, err := os.Executable()
	must(t, err)
	out, err := exec.Command("../guest/run", host.Binary, self, "^TestGuest").CombinedOutput()
	if t.Logf("%s", out); err != nil {
		t.Fatal(err)
	}
	contains(t, "the guest's output", string(out), "--- PASS: TestGuestHasCgroupV2", "--- PASS: TestGuestPipeline")
}

func needGuest(t *testing.T) {
	if !inGuest() {
		t.Skip("TestCgroupV2Guest runs this")
	}
}

func TestGuestHasCgroupV2(t *testing.T) {
	if needGuest(t); !cgroup.Unified() {
		t.Fatal("the guest has cgroup v1")
	}
}

// Emulated times mean little, so the verdicts here need only be correct.
const guestSpec = harness.ChainSpec + `min_speedup: 0
rounds: 5
build: {flags: [-O1]}
limits: {build: {timeout: 10m}, run: {memory: 128MiB, pids: 8, disk: 1MiB, log: 64KiB, timeout: 40s}}
`

func TestGuestPipeline(t *testing.T) {
	needGuest(t)
	eachRuntime(t, func(t *testing.T, runtime string) {
		p := newProject(t, files{"kbench.yaml": guestSpec, "reference.c": harness.Chain(16, "")})
		records := p.expectAll([]outcome{
			{"wrong.c", fast("return"), report.WrongOutput, nil},
			{"memory.c", fast(memoryBomb), report.OutOfMemory, saying("limits.run.memory")},
			{"forks.c", fast(forkBomb), report.LimitExceeded, saying("limits.run.pids")},
			{"fast.c", fast(""), report.Faster, nil},
		}, "--runtime", runtime, "--out", "out")
		contains(t, "run.json", p.read("out/run.json"), `"cgroup": "v2"`)
		if records[3].PeakMemoryBytes == nil {
			t.Error("no peak memory")
		}
	})
}

func TestGuestFreezer(t *testing.T) {
	needGuest(t)
	p := newProject(t, files{"kbench.yaml": guestSpec, "reference.c": sleepyReference})
	p.expectAll([]outcome{{"watcher.c", fast("void check(void); check()") + watcher, report.Crashed, saying("status 42")}})
}

func TestGuestCleanUp(t *testing.T) {
	needGuest(t)
	p := newProject(t, files{"kbench.yaml": guestSpec, "reference.c": harness.Chain(16, ""), "hangs.c": fast(hang)})
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		run := p.start("run", ".", "hangs.c")
		run.awaitHang()
		groups := cgroup.Find(host.Sessions()[0])
		if want := "/sys/fs/cgroup/user.slice/kbench-"; !strings.HasPrefix(groups[0], want) {
			t.Errorf("the tasks are in %v, not beside their caller under %s", groups, want)
		}
		// This is what systemd does to a controller that none of its own units needs.
		if os.WriteFile("/sys/fs/cgroup/user.slice/cgroup.subtree_control", []byte("-cpuset"), 0) == nil {
			t.Error("the cpuset controller could be taken from under a running task")
		}
		run.signal(signal)
		run.wait()
		must(t, harness.Await(5*time.Second*slowness, host.Residue))
	}
}
