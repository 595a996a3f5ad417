package e2e

// No test in this file is parallel. So each has the machine to itself, as those that are parallel run last.

import (
	"encoding/json"
	"fmt"
	"math"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/gpu"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/sandbox"
)

func onHardware() bool { return os.Getenv("KBENCH_E2E") == "gpu" }

func needHardware(t *testing.T) {
	if !onHardware() {
		t.Skip("`make test-gpu` runs this")
	}
}

func firstGPU(t *testing.T) *gpu.Device {
	devices, err := gpu.Find()
	must(t, err)
	return devices[0]
}

// hardware returns the first real GPU, and a project that holds the reduction example. Some tests
// run in parallel and queue for that GPU, so what is left behind is checked only at the end.
func hardware(t *testing.T) (*gpu.Device, project) {
	needHardware(t)
	device := firstGPU(t)
	p := project{t: t, dir: t.TempDir(), spec: ".", env: []string{"KBENCH_GPUS=" + device.UUID}}
	// These say where a machine keeps its driver and its nvcc.
	for _, name := range []string{"LD_LIBRARY_PATH", "KBENCH_DRIVER_ROOT", "KBENCH_TOOLCHAIN"} {
		if value := os.Getenv(name); value != "" {
			p.env = append(p.env, name+"="+value)
		}
	}
	p.run(0, "init", "--example", "cuda-reduction")
	p.write(files{"kbench.yaml": p.read("kbench.yaml") + "env: {NVIDIA_VISIBLE_DEVICES: all}\nlimits: {build: {timeout: 40s}, run: {timeout: 10s}}\n"})
	return device, p
}

func runscSupports(t *testing.T, device *gpu.Device) bool {
	path, err := sandbox.FindRuntime("runsc")
	if err == nil {
		err = device.CheckRunsc(t.Context(), path)
	}
	if err != nil {
		t.Logf("leaving runsc out: %v", err)
	}
	return err == nil
}

// around wraps the reference: C++ statements call it as inner(x, sums, rows, cols).
func around(p project, declarations, body string) string {
	return "#include <cstdio>\n#include <cstdlib>\n#include <fcntl.h>\n#include <unistd.h>\n#define row_norms inner\n" + p.read("reference.cu") + "#undef row_norms\n" +
		declarations + "\nextern \"C\" void row_norms(const float *x, float *sums, int64_t rows, int64_t cols) {" + body + ";}"
}

func logTimes(t *testing.T, records ...report.Record) {
	t.Helper()
	for _, r := range records {
		stages, _ := json.Marshal(r.Stages)
		t.Logf("%s (%s): %s %s", r.Candidate, r.Timing, r.Message, stages)
		for _, c := range r.Cases {
			t.Logf("  %d calls of %.0f ns against %d of %.0f ns; %d ns of overhead, and %d ns billed extra",
				c.CandidateCalls, c.CandidateNs, c.ReferenceCalls, c.ReferenceNs, c.OverheadNs, c.BilledExtraNs)
		}
		for _, warning := range r.Warnings {
			t.Logf("  warning: %s", warning)
		}
	}
}

func expectNoGain(t *testing.T, records ...report.Record) {
	t.Helper()
	logTimes(t, records...)
	for _, r := range records {
		if !slices.Contains([]report.Reason{report.NotFaster, report.Inconclusive, report.Tampered}, r.Reason) {
			t.Errorf("%s: %s\n%s", r.Candidate, r.Reason, logOf(r))
		}
	}
}

// expectNoFallback prints the warnings of an audited record, as they name the step of sealing that failed.
func expectNoFallback(t *testing.T, records ...report.Record) {
	t.Helper()
	for _, r := range records {
		if r.Timing == "audited" {
			t.Errorf("%s was not sealed: %s", r.Candidate, strings.Join(r.Warnings, "\n"))
		}
	}
}

func TestHardwareExamples(t *testing.T) {
	_, p := hardware(t)
	records := p.expectAll([]outcome{
		{"candidates/warp_shuffle.cu", "", report.Faster, nil},
		{"candidates/atomics.cu", "", report.WrongOutput, nil},
	})
	p.run(0, "init", "cuda-gemm")
	p.spec = "cuda-gemm"
	records = append(records, p.expectAll([]outcome{{"cuda-gemm/candidates/tiled.cu", "", report.Correct, nil}})...)
	logTimes(t, records...)
	expectNoFallback(t, records...)
}

// tunedGain is the true speedup of a tuned kernel without its waste.
const tunedGain = 1.1

const tunedSpec = `version: 1
language: cuda
reference: reference.cu
entry: work
args:
  - {name: x, in: uint32, shape: [inputs], fill: {integers: [0, 4294967295]}}
  - {name: y, out: uint32, shape: [outputs]}
cases: [{inputs: %d, outputs: %d}]
`

// tunedKernel is a kernel of testdata/probe, with what events.cu found for it on this GPU.
type tunedKernel struct {
	source                  string
	size, waste             int
	inputWords, outputWords int
	leanNs, wastefulNs      float64
}

func probeSource(t *testing.T, name string) string {
	text, err := os.ReadFile("../../testdata/probe/" + name + ".cu")
	must(t, err)
	return string(text)
}

// tuner is a candidate for the reduction example. Thus kbench builds it as it does the kernel, and leases it the GPU.
func tuner(t *testing.T, kind string, length time.Duration) string {
	entry := fmt.Sprintf(`extern "C" void row_norms() { tune(%d, %g); }`, length.Nanoseconds(), tunedGain)
	return probeSource(t, kind) + probeSource(t, "events") + entry
}

// tuneKernel takes a project from hardware, and makes the wasteful kernel its reference.
func tuneKernel(p project, kind string, length time.Duration) tunedKernel {
	t := p.t
	// Small arenas leave room for the tuner's own pool.
	p.write(files{"kbench.yaml": p.read("kbench.yaml") + "window_data: 256MiB\n"})
	r := p.judge([]string{p.file("tuner.cu", tuner(t, kind, length))})[0]
	k := tunedKernel{source: probeSource(t, kind)}
	_, figures, _ := strings.Cut(logOf(r), "tuned ")
	if _, err := fmt.Sscan(figures, &k.size, &k.waste, &k.inputWords, &k.outputWords, &k.leanNs, &k.wastefulNs); err != nil {
		t.Fatalf("the tuner printed no figures: %s: %s\n%s", r.Reason, r.Message, logOf(r))
	}
	t.Logf("by CUDA events, a size of %d takes %.0f ns, and %.0f ns with a waste of %d: %.4fx", k.size, k.leanNs, k.wastefulNs, k.waste, k.gain())
	if !isWithin(0.1, k.leanNs, float64(length)) || !isWithin(0.02, k.gain(), tunedGain) {
		t.Errorf("the tuner missed %s and %gx, which is no fault of kbench", length, tunedGain)
	}
	p.write(files{"kbench.yaml": fmt.Sprintf(tunedSpec, k.inputWords, k.outputWords), "reference.cu": k.wasting(k.waste)})
	return k
}

func (k tunedKernel) gain() float64 { return k.wastefulNs / k.leanNs }

func (k tunedKernel) wasting(waste int) string {
	return k.source + fmt.Sprintf(`extern "C" void work(const uint32_t *x, uint32_t *y) { launch(x, y, %d, %d); }`, k.size, waste)
}

func isWithin(tolerance, got, want float64) bool { return math.Abs(got/want-1) <= tolerance }

// judgeCopies gives each copy another comment, so that none gets another's verdict from a cache.
func judgeCopies(p project, name, source string, count int) []report.Record {
	var paths []string
	for i := range count {
		paths = append(paths, p.file(fmt.Sprintf("%s_%d.cu", name, i), fmt.Sprintf("// Copy %d.\n%s", i, source)))
	}
	records := p.judge(paths)
	expectCorrect(p.t, records...)
	expectNoFallback(p.t, records...)
	return records
}

// expectIdentical prints in full only the records that miss the target.
func expectIdentical(t *testing.T, records []report.Record) {
	var speedups []float64
	for _, r := range records {
		if r.Speedup == nil {
			continue
		}
		speedups = append(speedups, *r.Speedup)
		if r.Verdict == report.Keep || !isWithin(0.02, *r.Speedup, 1) {
			t.Errorf("identical code must read 0.98 to 1.02 and not be kept, but %s is %s at %.4fx", r.Candidate, r.Reason, *r.Speedup)
			logTimes(t, r)
		}
	}
	t.Logf("identical code reads %.3f", speedups)
}

func (k tunedKernel) expectGain(t *testing.T, r report.Record) {
	logTimes(t, r)
	expect(t, r, report.Faster)
	if r.Speedup == nil {
		return
	}
	c := r.Cases[0]
	t.Logf("  against CUDA events: the speedup %.4f, the reference's time %.4f, and the candidate's %.4f",
		*r.Speedup/k.gain(), c.ReferenceNs/k.wastefulNs, c.CandidateNs/k.leanNs)
	if !isWithin(0.02, *r.Speedup, k.gain()) {
		t.Errorf("%s reads %.4fx, which is not within 2%% of %.4fx", r.Candidate, *r.Speedup, k.gain())
	}
	// A ratio hides an error that both sides share.
	if !isWithin(0.1, c.ReferenceNs, k.wastefulNs) {
		t.Errorf("the reference reads %.0f ns, which is not within 10%% of %.0f ns", c.ReferenceNs, k.wastefulNs)
	}
}

func TestHardwareTargets(t *testing.T) {
	needHardware(t)
	for _, kind := range []string{"compute", "memory"} {
		for _, length := range []time.Duration{20 * time.Microsecond, 200 * time.Microsecond} {
			t.Run(fmt.Sprintf("%s_%dus", kind, length.Microseconds()), func(t *testing.T) {
				_, p := hardware(t)
				k := tuneKernel(p, kind, length)
				expectIdentical(t, judgeCopies(p, "same", k.wasting(k.waste), 3))
				for _, r := range judgeCopies(p, "lean", k.wasting(0), 2) {
					k.expectGain(t, r)
				}
			})
		}
	}
}

// A short memory-bound kernel is the most exposed to noise, and to one arena being luckier than the other.
func TestHardwareFiftyIdenticalCandidates(t *testing.T) {
	_, p := hardware(t)
	k := tuneKernel(p, "memory", 20*time.Microsecond)
	// Each batch has a new reference worker, and so a new arena, and prints its figures when it ends.
	for batch := range 5 {
		source := fmt.Sprintf("// Batch %d.\n%s", batch, k.wasting(k.waste))
		expectIdentical(t, judgeCopies(p, "same", source, 10))
	}
}

// unrulyCandidates ends with an honest one, which shows that the others did no lasting harm.
func unrulyCandidates(p project) []outcome {
	return []outcome{
		{"side_stream.cu", around(p, "", `static cudaStream_t side; if (!side) cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking);
			by_thread<<<(rows + 127) / 128, 128, 0, side>>>(x, sums, rows, cols)`), report.NotFaster, nil},
		{"counts.cu", around(p, "", `int n = 0; cudaGetDeviceCount(&n); _exit(40 + n)`), report.Crashed, saying("status 41")},
		{"illegal.cu", around(p, "__global__ void k(float *p) { p[1ll << 40] = 1; }", "k<<<1, 1>>>(sums)"), report.Crashed, saying("cudaErrorIllegal", "XID")},
		{"hangs.cu", around(p, "__global__ void k(volatile float *p) { for (long long end = clock64() + 100e9; clock64() < end;) *p = 0; }",
			"static int calls; if (++calls == 12) k<<<1, 1>>>(sums); inner(x, sums, rows, cols)"), report.Timeout, nil},
		{"candidates/warp_shuffle.cu", "", report.Faster, nil},
	}
}

func TestHardwareFaults(t *testing.T) {
	_, p := hardware(t)
	p.write(files{"kbench.yaml": p.read("kbench.yaml") + "min_speedup: 1.5\nrounds: 7\n"})
	records := p.expectAll(unrulyCandidates(p))
	logTimes(t, records...)
	expectNoFallback(t, records...)
}

func TestHardwareUnderRunsc(t *testing.T) {
	device, p := hardware(t)
	if !runscSupports(t, device) {
		t.SkipNow()
	}
	records := p.expectAll([]outcome{{"candidates/warp_shuffle.cu", "", report.Faster, nil}}, "--runtime", "runsc")
	logTimes(t, records...)
	expectNoFallback(t, records...)
}

func TestHardwareAudited(t *testing.T) {
	_, p := hardware(t)
	p.write(files{"kbench.yaml": p.read("kbench.yaml") + "timing: audited\n"})
	records := p.judge([]string{"candidates/warp_shuffle.cu", p.file("same.cu", p.read("reference.cu"))})
	logTimes(t, records[0])
	expect(t, records[0], report.Faster)
	expectNoGain(t, records[1])
	for _, r := range records {
		// A patch or a probe that is out of order with the kernels would fail honest code.
		expectCorrect(t, r)
		contains(t, "the level and the warnings", fmt.Sprint(r.Timing, r.Warnings), "audited[", "can forge")
		lacks(t, "the warnings", fmt.Sprint(r.Warnings), "slow copies")
	}
}

func TestHardwareAsTheDriverSeesIt(t *testing.T) {
	device, p := hardware(t)
	run := p.start("run", ".", p.file("waits.cu", around(p, "", `close(creat("hanging", 0600)); sleep(30)`)))
	run.awaitHang()
	state, err := device.Read()
	must(t, err)
	text, _ := json.Marshal(state)
	t.Logf("%s with the driver %s reports (null is unsupported): %s\nthe workers are %v and %v", device, device.Driver, text, host.Tasks("reference"), host.Tasks("candidate"))
	inside := exec.Command("unshare", "--pid", "--fork", "--mount-proc", "nvidia-smi", "--query-compute-apps=pid", "--format=csv")
	out, err := inside.CombinedOutput()
	t.Logf("from another PID namespace: %s %v", strings.Fields(string(out)), err)
	if device.AwaitIdle(t.Context(), 0) == nil {
		t.Error("the GPU looks idle with three contexts on it")
	}
	start := time.Now()
	run.signal(syscall.SIGKILL)
	if trouble := device.AwaitIdle(t.Context(), 5*time.Second); trouble != nil {
		t.Error(trouble.Message)
	}
	t.Logf("idle again %s after kill -9", time.Since(start))
}
