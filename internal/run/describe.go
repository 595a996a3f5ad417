package run

import (
	"context"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	"github.com/kbench-dev/kbench/internal/cgroup"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/sandbox"
)

// describe gathers run.json. What it cannot learn, it leaves empty.
func (e *engine) describe(ctx context.Context) report.Run {
	kernel, _ := os.ReadFile("/proc/sys/kernel/osrelease")
	daemon, _ := e.session.Client().Version(ctx)
	versions := map[string]string{
		"kbench": e.Version, "containerd": daemon.Version, "kernel": strings.TrimSpace(string(kernel)),
		"compiler": e.plan.Compiler,
	}
	for _, name := range []string{policy.Runc, e.policy.Runtime} {
		if versions[name] == "" {
			versions[name], _ = sandbox.RuntimeVersion(ctx, name)
		}
	}
	gpus := []report.GPU{}
	for _, d := range e.gpus {
		gpus = append(gpus, report.GPU{Name: d.Name, UUID: d.UUID, Driver: d.Driver})
	}
	return report.Run{
		Schema: report.Schema, Started: time.Now().UTC().Truncate(time.Second),
		Spec: report.Valid(e.spec.Name), SpecPath: report.Valid(e.spec.Path), SpecSHA256: e.specHash,
		Versions: versions, Policy: e.policy,
		Images: map[string]string{"worker": e.view.Name(), "toolchain": e.toolchain, "verifier": e.verifierDigest},
		Hardware: report.Hardware{
			CPU: procField("/proc/cpuinfo", "model name"), Arch: runtime.GOARCH, CPUs: runtime.NumCPU(),
			MemoryBytes: memoryInfo("MemTotal"), Cgroup: cgroupVersion(), WorkerCPUs: e.lanes[0].timed.Workers, VerifierCPU: e.lanes[0].timed.Verifier, GPUs: gpus,
		},
	}
}

func cgroupVersion() string {
	if cgroup.Unified() {
		return "v2"
	}
	return "v1"
}

// procField returns the value of the first "key: value" line.
func procField(path, key string) string {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if name, value, _ := strings.Cut(line, ":"); strings.TrimSpace(name) == key {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func memoryInfo(key string) int64 {
	kib, _ := strconv.ParseInt(strings.TrimSuffix(procField("/proc/meminfo", key), " kB"), 10, 64)
	return kib << 10
}

func availableMemory() int64 { return memoryInfo("MemAvailable") }
