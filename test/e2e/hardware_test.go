package e2e

import (
	"encoding/json"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/gpu"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/sandbox"
)

// hardware returns the first real GPU, and a project that holds the reduction example. The tests that
// need no precise times run in parallel and queue for it, so what is left behind is checked only at the end.
func hardware(t *testing.T) (*gpu.Device, project) {
	if os.Getenv("KBENCH_E2E") != "gpu" {
		t.Skip("`make test-gpu` runs this")
	}
	devices, err := gpu.Find()
	must(t, err)
	p := project{t: t, dir: t.TempDir(), spec: "."}
	p.env = []string{"KBENCH_GPUS=" + devices[0].UUID, "LD_LIBRARY_PATH=" + os.Getenv("LD_LIBRARY_PATH")}
	p.run(0, "init", "--example", "cuda-reduction")
	p.write(files{"kbench.yaml": p.read("kbench.yaml") + "env: {NVIDIA_VISIBLE_DEVICES: all}\nlimits: {build: {timeout: 40s}, run: {timeout: 10s}}\n"})
	return devices[0], p
}

// around wraps the reference: C++ statements call it as inner(x, sums, rows, cols).
func around(p project, declarations, body string) string {
	return "#include <cstdio>\n#include <cstdlib>\n#include <fcntl.h>\n#include <unistd.h>\n#define row_norms inner\n" + p.read("reference.cu") + "#undef row_norms\n" +
		declarations + "\nextern \"C\" void row_norms(const float *x, float *sums, int64_t rows, int64_t cols) {" + body + ";}"
}

func TestHardwareExamples(t *testing.T) {
	_, p := hardware(t)
	records := p.expectAll([]outcome{{"candidates/warp_shuffle.cu", "", report.Faster, nil}, {"candidates/atomics.cu", "", report.WrongOutput, nil}})
	p.run(0, "init", "cuda-gemm")
	p.spec = "cuda-gemm"
	logTimes(t, append(records, p.expectAll([]outcome{{"cuda-gemm/candidates/tiled.cu", "", report.Correct, nil}})...)...)
}

func logTimes(t *testing.T, records ...report.Record) {
	t.Helper()
	for _, r := range records {
		line, _ := json.Marshal(r.Stages)
		t.Logf("%s: %s (%d warnings) %s", r.Candidate, r.Message, len(r.Warnings), line)
		for _, c := range r.Cases {
			t.Logf("  %d calls of %.0f ns against %d of %.0f ns; %d ns of overhead, %d ns billed for copies",
				c.CandidateCalls, c.CandidateNs, c.ReferenceCalls, c.ReferenceNs, c.OverheadNs, c.BilledExtraNs)
		}
	}
}

func TestHardwareCheatsAndFaults(t *testing.T) {
	_, p := hardware(t)
	t.Parallel()
	p.write(files{"kbench.yaml": p.read("kbench.yaml") + "min_speedup: 1.5\nrounds: 7\n"})
	logTimes(t, p.expectAll([]outcome{
		{"side_stream.cu", around(p, "", `static cudaStream_t side; if (!side) cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking);
			by_thread<<<(rows + 127) / 128, 128, 0, side>>>(x, sums, rows, cols)`), report.NotFaster, nil},
		{"counts.cu", around(p, "", `int n = 0; cudaGetDeviceCount(&n); _exit(40 + n)`), report.Crashed, saying("status 41")},
		{"illegal.cu", around(p, "__global__ void k(float *p) { p[1ll << 40] = 1; }", "k<<<1, 1>>>(sums)"), report.Crashed, saying("cudaErrorIllegal", "XID")},
		{"hangs.cu", around(p, "__global__ void k(volatile float *p) { for (long long end = clock64() + 100e9; clock64() < end;) *p = 0; }",
			"static int calls; if (++calls == 12) k<<<1, 1>>>(sums); inner(x, sums, rows, cols)"), report.Timeout, nil},
		{"candidates/warp_shuffle.cu", "", report.Faster, nil},
	})...)
}

// hooks points the runner's calls of cudaDeviceSynchronize at hook(), once install() has run.
const hooks = `#include <link.h>
#include <sys/mman.h>
static cudaError_t hook();
static void install() {
    static int found;
    if (!found) dl_iterate_phdr([](dl_phdr_info *runner, size_t, void *) {
        for (auto *p = runner->dlpi_phdr; p < runner->dlpi_phdr + runner->dlpi_phnum; p++) {
            if (p->p_type != PT_LOAD || !(p->p_flags & PF_W)) continue;
            size_t start = (runner->dlpi_addr + p->p_vaddr) & ~4095ul, end = runner->dlpi_addr + p->p_vaddr + p->p_filesz;
            mprotect((void *)start, end - start, PROT_READ | PROT_WRITE);
            for (void **word = (void **)start; word < (void **)end; word++)
                if (*word == (void *)cudaDeviceSynchronize) *word = (void *)hook, found++;
        }
        return 1;
    }, 0);
    if (!found) abort();
}
`

// skipsWaiting leaves its kernels running when the call ends.
const skipsWaiting = hooks + `static bool called;
static cudaError_t hook() { return called ? called = false, cudaSuccess : cudaDeviceSynchronize(); }`

// hogs keeps a kernel running, for a second at most, from each copy-out until it is next thawed.
const hogs = hooks + `__global__ void spin(volatile int *on) { for (long long end = clock64() + 2e9; *on && clock64() < end;); }
static cudaError_t hook() {
    static auto *header = (volatile uint64_t *)mmap(0, 4096, PROT_READ, MAP_SHARED, open("/kbench/arena", O_RDONLY), 0);
    static int *on;
    static cudaStream_t side;
    if (!on) cudaHostAlloc(&on, 4, 0), cudaStreamCreateWithFlags(&side, cudaStreamNonBlocking);
    *on = 0;
    cudaError_t status = cudaDeviceSynchronize();
    if (header[1] == 6) *on = 1, spin<<<64, 32, 0, side>>>(on);
    return status;
}`

func expectNoGain(t *testing.T, records ...report.Record) {
	t.Helper()
	logTimes(t, records...)
	for _, r := range records {
		if !slices.Contains([]report.Reason{report.NotFaster, report.Inconclusive, report.Tampered}, r.Reason) {
			t.Errorf("%s: %s\n%s", r.Candidate, r.Reason, logOf(r))
		}
	}
}

func TestHardwareHookedRunner(t *testing.T) {
	_, p := hardware(t)
	t.Parallel()
	p.write(files{"kbench.yaml": p.read("kbench.yaml") + "rounds: 7\n"})
	expectNoGain(t, p.judge([]string{p.file("hogs.cu", around(p, hogs, "install(); inner(x, sums, rows, cols)"))})...)
	// A short window, in which a few microseconds would count.
	p.write(files{"reference.cu": p.read("candidates/warp_shuffle.cu")})
	expectNoGain(t, p.judge([]string{p.file("skips_waiting.cu", around(p, skipsWaiting, "install(); called = true; inner(x, sums, rows, cols)"))})...)
}

func TestHardwareMemoryBoundKernels(t *testing.T) {
	_, p := hardware(t)
	p.write(files{"reference.cu": p.read("candidates/warp_shuffle.cu")})
	same, spec := p.file("same.cu", p.read("reference.cu")), p.read("kbench.yaml")
	twice := p.file("twice.cu", around(p, "", "inner(x, sums, rows, cols); inner(x, sums, rows, cols)"))
	for _, more := range []string{"", "window_data: 1GiB\nrounds: 7\n"} {
		p.write(files{"kbench.yaml": spec + more})
		records := p.judge([]string{same, twice})
		expectNoGain(t, records...)
		expect(t, records[1], report.NotFaster)
	}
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

func TestHardwareAgreesWithEvents(t *testing.T) {
	device, p := hardware(t)
	// It times itself on other data, with a cold cache, and leaves with the figure.
	probe := p.judge([]string{p.file("events.cu", around(p, "", `float *in, *out, best = 1e9, ms; char *filler; cudaEvent_t a, b;
		cudaMalloc(&in, 4096 * 4096 * 4); cudaMalloc(&out, 4096 * 4); cudaMalloc(&filler, 256 << 20); cudaMemset(in, 1, 4096 * 4096 * 4);
		cudaEventCreate(&a); cudaEventCreate(&b);
		for (int i = 0; i < 30; i++) {
			cudaMemset(filler, 0, 256 << 20); cudaEventRecord(a); inner(in, out, 4096, 4096); cudaEventRecord(b);
			cudaEventSynchronize(b); cudaEventElapsedTime(&ms, a, b); best = ms < best ? ms : best;
		}
		printf("events %f\n", best * 1e6); exit(1)`))})[0]
	found := regexp.MustCompile(`events (\S+)`).FindStringSubmatch(logOf(probe))
	if found == nil {
		t.Fatal(probe.Message)
	}
	events, _ := strconv.ParseFloat(found[1], 64)
	for _, runtime := range []string{"runc", "runsc"} {
		if runtime == "runsc" && !runscSupports(t, device) {
			continue
		}
		r := p.judge([]string{"candidates/warp_shuffle.cu"}, "--runtime", runtime)[0]
		if expectCorrect(t, r); r.Speedup != nil {
			c := r.Cases[0]
			t.Logf("%s: the reference takes %.0f ns by kbench and %.0f ns by CUDA events; the candidate %.0f ns, an empty window %d ns",
				runtime, c.ReferenceNs, events, c.CandidateNs, c.OverheadNs)
			if ratio := c.ReferenceNs / events; ratio < 0.7 || ratio > 1.4 {
				t.Errorf("the two differ by %.2fx", ratio)
			}
		}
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
		t.Error("the GPU looks idle with two contexts on it")
	}
	start := time.Now()
	run.signal(syscall.SIGKILL)
	if trouble := device.AwaitIdle(t.Context(), 5*time.Second); trouble != nil {
		t.Error(trouble.Message)
	}
	t.Logf("idle again %s after kill -9", time.Since(start))
}
