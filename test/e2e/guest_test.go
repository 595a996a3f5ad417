package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/cgroup"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/test/harness"
)

func inGuest() bool { return os.Getenv("KBENCH_E2E") == "guest" }

// runGuest runs the TestGuest tests in an emulated machine that has cgroup v2 alone.
var runGuest = sync.OnceValues(func() ([]byte, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	return exec.Command("nice", "../guest/run", host.Binary, self, "^TestGuest").CombinedOutput()
})

// guestWanted lets the torch tests, which leave a CPU idle, start the guest early.
var guestWanted bool

func TestCgroupV2Guest(t *testing.T) {
	guestWanted = true
	t.Parallel() // so it waits here for all the other tests
	out, err := runGuest()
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

// idle is a hang that leaves the emulator its time.
const idle = `close(creat("hanging", 0600)); sleep(600)`

func TestGuestPipeline(t *testing.T) {
	needGuest(t)
	eachRuntime(t, func(t *testing.T, runtime string) {
		p := newProject(t, files{"kbench.yaml": guestSpec, "reference.c": harness.Chain(16, "")})
		records := p.expectAll([]outcome{
			{"memory.c", fast(memoryBomb), report.OutOfMemory, saying("limits.run.memory")},
			{"forks.c", fast(forkBomb), report.LimitExceeded, saying("limits.run.pids")},
			{"fast.c", fast(""), report.Faster, nil},
		}, "--runtime", runtime, "--out", "out")
		contains(t, "run.json", p.read("out/run.json"), `"cgroup": "v2"`)
		if records[2].PeakMemoryBytes == nil {
			t.Error("no peak memory")
		}
	})
}

func TestGuestFreezer(t *testing.T) {
	needGuest(t)
	p := newProject(t, files{"kbench.yaml": guestSpec, "reference.c": sleepyReference})
	p.expectAll([]outcome{{"watcher.c", fast("void check(void); check()") + watcher, report.Crashed, saying("status 42")}})
}

func allowedCPUs(pid int) string {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "Cpus_allowed_list:\t")
	list, _, _ := strings.Cut(rest, "\n")
	return list
}

func TestGuestKeepsAllElseOffTheTimedCPUs(t *testing.T) {
	needGuest(t)
	p := newProject(t, files{"kbench.yaml": guestSpec, "reference.c": harness.Chain(16, ""), "hangs.c": fast(idle), "fast.c": fast("")})
	run := p.start("run", ".", "-", "--out", "out")
	run.send("hangs.c")
	run.awaitHang()
	run.send("fast.c")
	run.await("the next sandbox, beside the timing", func() bool { return len(p.log("out").Leases("preparing")) == 2 })
	for _, pid := range slices.Concat([]int{run.cmd.Process.Pid}, host.Processes("__daemon"), host.Processes("-namespace")) {
		if cpus := allowedCPUs(pid); cpus != "0-1" && cpus != "" {
			t.Errorf("helper %d may use the CPUs %s", pid, cpus)
		}
	}
	for role, want := range map[string]string{"reference": "3", "verifier": "2"} {
		if cpus := allowedCPUs(host.Tasks(role)[0]); cpus != want {
			t.Errorf("the %s has the CPUs %s", role, cpus)
		}
	}
	run.signal(syscall.SIGTERM)
	run.wait()
	for _, build := range p.log("out").Tasks("build") {
		if strings.ContainsAny(fmt.Sprint(build.Event["cpus"]), "23") {
			t.Errorf("a build ran on %v", build.Event["cpus"])
		}
	}
}

func systemctl(t *testing.T, args ...string) string {
	out, err := exec.Command("systemctl", args...).CombinedOutput()
	if err != nil {
		t.Fatalf("systemctl %v: %v\n%s", args, err, out)
	}
	return string(out)
}

func TestGuestCleanUp(t *testing.T) {
	needGuest(t)
	p := newProject(t, files{"kbench.yaml": guestSpec, "reference.c": harness.Chain(16, ""), "hangs.c": fast(idle)})
	hangs := func(cmd *exec.Cmd, parent string) *background {
		run := p.startCommand(cmd)
		run.awaitHang()
		systemctl(t, "daemon-reload") // which makes systemd set its controllers anew
		group := cgroup.Find(host.Sessions()[0])[0]
		if limit, _ := os.ReadFile(group + "/cpuset.cpus"); !strings.HasPrefix(group, "/sys/fs/cgroup/system.slice/"+parent) || len(limit) < 2 {
			t.Errorf("a task is in %s with the CPUs %q; want it under %s", group, limit, parent)
		}
		return run
	}
	// From a service, the tasks get a delegated scope.
	run := hangs(p.command("run", ".", "hangs.c"), "kbench.")
	contains(t, "the scope", systemctl(t, "show", "-p", "Delegate", "kbench.*.scope"), "Delegate=yes")
	run.signal(syscall.SIGKILL)
	run.wait()
	must(t, harness.Await(5*time.Second*slowness, host.Residue))

	// From a subtree that is already delegated, as a Slurm job's is, they stay in it.
	job := "/sys/fs/cgroup/system.slice/tests.service/job"
	must(t, os.MkdirAll(job+"/step", 0o755))
	must(t, os.WriteFile(job+"/step/cgroup.procs", []byte("0"), 0))
	must(t, harness.Await(time.Minute, func() error { return os.WriteFile(job+"/../cgroup.subtree_control", []byte("+memory"), 0) }))
	run = hangs(p.command("run", ".", "hangs.c"), "tests.service/job/kbench-")
	run.signal(syscall.SIGTERM)
	run.wait()
	must(t, host.Residue())
	lacks(t, "systemd's units", systemctl(t, "list-units", "--all"), "kbench.")
}
