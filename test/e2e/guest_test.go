package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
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
// Beside other work, the emulator is so slow that the guest's own deadlines pass.
func TestCgroupV2Guest(t *testing.T) {
	self, err := os.Executable()
	must(t, err)
	out, err := exec.Command("../guest/run", host.Binary, self, "-test.run=^TestGuest", fmt.Sprint("-test.short=", testing.Short())).CombinedOutput()
	t.Logf("%s", out)
	must(t, err)
	contains(t, "the guest's output", string(out), "--- PASS: TestGuestHasCgroupV2", "--- PASS: TestGuestPipeline")
}

func needGuest(t *testing.T) {
	if !inGuest() {
		t.Skip("TestCgroupV2Guest runs this")
	}
}

func TestGuestHasCgroupV2(t *testing.T) {
	needGuest(t)
	if !cgroup.Unified() {
		t.Fatal("the guest has cgroup v1")
	}
}

// Emulated times mean little, so the verdicts here need only be correct.
const guestSpec = harness.ChainSpec + smallArenas + `min_speedup: 0
rounds: 5
build: {flags: [-O1]}
limits: {build: {timeout: 10m}, run: {memory: 128MiB, pids: 8, disk: 1MiB, log: 64KiB, timeout: 40s}}
`

// idle is a hang that leaves the emulator its time.
const idle = `close(creat("hanging", 0600)); sleep(600)`

// A task takes seconds to start here, so each test makes the most of its runs.
func TestGuestPipeline(t *testing.T) {
	needGuest(t)
	eachRuntimeInFull(t, func(t *testing.T, runtime string) {
		p := newProject(t, files{"kbench.yaml": guestSpec, "reference.c": sleepyReference})
		run := p.start("run", ".", "-", "--runtime", runtime, "--out", "out", "--format", "jsonl")
		outcomes := []outcome{
			frozenWatcher,
			{"memory.c", fast(memoryBomb), report.OutOfMemory, saying("limits.run.memory")},
			{"forks.c", fast(forkBomb), report.LimitExceeded, saying("limits.run.pids")},
			{"fast.c", fast(""), report.Faster, nil},
		}
		for _, o := range outcomes {
			run.send(p.file(o.path, o.source))
			// With CPUs to spare, whichever is built first is timed first.
			run.await("the watcher's turn", func() bool { return strings.Contains(run.stderr.String(), "timing watcher.c") })
		}
		must(t, run.stdin.Close())
		result := run.wait()
		records := parse(t, result.Stdout)
		if result.Status != 0 || len(records) != len(outcomes) || strings.Contains(result.Stderr, "retrying") {
			t.Fatal(result)
		}
		for i, o := range outcomes {
			expect(t, records[i], o.reason, o.phrases...)
		}
		contains(t, "run.json", p.read("out/run.json"), `"cgroup": "v2"`)
		if records[3].PeakMemoryBytes == nil {
			t.Error("no peak memory")
		}
	})
}

func allowedCPUs(pid int) string {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, rest, _ := strings.Cut(string(status), "Cpus_allowed_list:\t")
	list, _, _ := strings.Cut(rest, "\n")
	return list
}

func systemctl(t *testing.T, args ...string) string {
	out, err := exec.Command("systemctl", args...).CombinedOutput()
	if err != nil {
		t.Fatalf("systemctl %v: %v\n%s", args, err, out)
	}
	return string(out)
}

// expectTasksUnder checks where a run's tasks are, and that they keep their limits there.
func expectTasksUnder(t *testing.T, parent string) {
	systemctl(t, "daemon-reload") // which makes systemd set its controllers anew
	group := cgroup.Find(host.Sessions()[0])[0]
	if limit, _ := os.ReadFile(group + "/cpuset.cpus"); !strings.HasPrefix(group, "/sys/fs/cgroup/system.slice/"+parent) || len(limit) < 2 {
		t.Errorf("a task is in %s with the CPUs %q; want it under %s", group, limit, parent)
	}
}

func TestGuestWorksBesideTheTimingInAScopeOfItsOwn(t *testing.T) {
	needGuest(t)
	inFull(t)
	p := newProject(t, files{"kbench.yaml": guestSpec, "reference.c": sleepyReference, "hangs.c": fast(idle), "next.c": fast("")})
	run := p.start("run", ".", "-", "--out", "out")
	run.send("hangs.c")
	run.awaitHang()
	expectTasksUnder(t, "kbench.")
	contains(t, "the scope", systemctl(t, "show", "-p", "Delegate", "kbench.*.scope"), "Delegate=yes")

	run.send("next.c")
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
	builds := p.log("out").Tasks("build")
	for _, build := range builds {
		if strings.ContainsAny(fmt.Sprint(build.Event["cpus"]), "23") {
			t.Errorf("a build ran on %v", build.Event["cpus"])
		}
	}
	if len(builds) == 0 {
		t.Errorf("the builds were %v", builds)
	}
	run.signal(syscall.SIGKILL)
	run.wait()
}

// Docker gives a container a cgroup namespace whose top holds its processes.
func TestGuestRunsInAPrivilegedContainer(t *testing.T) {
	needGuest(t)
	const container = "/sys/fs/cgroup/container"
	must(t, os.WriteFile("/sys/fs/cgroup/cgroup.subtree_control", []byte("+memory +pids +cpuset"), 0))
	must(t, os.Mkdir(container, 0o755))
	p := apart(t)
	cmd := p.inShell(`echo $$ >` + container + `/cgroup.procs && exec unshare --cgroup --mount sh -ec '
		umount /sys/fs/cgroup
		mount -t cgroup2 -o nsdelegate cgroup /sys/fs/cgroup
		mount -o remount,bind,ro /sys/fs/cgroup
		"$0" exec -- true || echo "unprivileged: $?"
		mount -o remount,bind,rw /sys/fs/cgroup
		echo +pids >/sys/fs/cgroup/cgroup.subtree_control # as a runtime leaves it when it has failed here
		"$0" exec --timeout 10m -- echo first
		"$0" exec --timeout 10m -- echo second
		cat /proc/self/cgroup
		echo /sys/fs/cgroup/*/' "$0"`)
	result := p.finish(0, cmd)
	contains(t, "stderr", result.Stderr, "--privileged")
	if want := "unprivileged: 3\nfirst\nsecond\n0::/init\n/sys/fs/cgroup/init/\n"; result.Stdout != want {
		t.Errorf("want %q, got %s", want, result)
	}
}

func TestGuestJobsShareADaemon(t *testing.T) {
	needGuest(t)
	inFull(t)
	expectJobsApart(t, "runc")
}

// A Slurm job's subtree is such a one.
func TestGuestStaysInASubtreeThatIsDelegated(t *testing.T) {
	needGuest(t)
	job := "/sys/fs/cgroup/system.slice/tests.service/job"
	must(t, os.MkdirAll(job+"/step", 0o755))
	must(t, os.WriteFile(job+"/step/cgroup.procs", []byte("0"), 0))
	must(t, harness.Await(time.Minute, func() error { return os.WriteFile(job+"/../cgroup.subtree_control", []byte("+memory"), 0) }))
	run := newProject(t, nil).start("exec", "--timeout", "10m", "--", "sh", "-c", "touch hanging; sleep 600")
	run.awaitHang()
	expectTasksUnder(t, "tests.service/job/kbench-")
	run.signal(syscall.SIGTERM)
	run.wait()
	must(t, host.Residue())
	lacks(t, "systemd's units", systemctl(t, "list-units", "--all"), "kbench.")
}
