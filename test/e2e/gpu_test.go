package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/test/harness"
)

// gpuProject runs the real binary, nvcc and CUDA runner against the stand-in driver and runtime.
type gpuProject struct {
	project
	driver harness.StandIn
}

func newGPUProject(t *testing.T) gpuProject {
	driver, err := harness.NewStandIn(filepath.Join(host.Dir, "standin"), "../../testdata/standin", inBin(t, "cuda"))
	must(t, err)
	p := newProject(t, files{
		"kbench.yaml":  driver.Spec() + smallArenas + "min_speedup: 2\nrounds: 9\n",
		"reference.cu": harness.OnGPU(8, ""), "fast.cu": harness.OnGPU(1, ""),
		"pauses.cu": harness.OnGPU(1, once(`close(creat("hanging", 0600)); usleep(500000)`)),
	})
	p.env = driver.Env()
	return gpuProject{p, driver}
}

func (p gpuProject) set(what string, gpu, value int) { must(p.t, p.driver.Set(what, gpu, value)) }

func TestCUDARunner(t *testing.T) {
	p := newGPUProject(t)
	records := p.expectAll([]outcome{
		{"fast.cu", "", report.Faster, nil},
		{"side_stream.cu", harness.AsKernel(16, ""), report.NotFaster, nil}, // correct, and billed in full
		{"bad_launch.cu", "__global__ void k() {}\n" + harness.OnGPU(1, "k<<<1, 9999>>>()"), report.Crashed, saying("cudaErrorInvalidConfiguration")},
		{"typo.cu", "__global__ void k() { oops; }", report.BuildFailed, saying("typo.cu(1)", "oops")},
	}, "--gpus", "2", "--out", "out", "--cache", "cache")
	if g := records[0].GPU; records[0].Timing != "sealed" || g == nil || g.UUID != "GPU-5741d1-2" || g.Name != "Stand-in 2" ||
		g.Driver != "580.65.06" || *g.SMClockMHz != 1500 || *g.MemoryClockMHz != 9000 || *g.TemperatureC != 42 {
		t.Errorf("%+v", records[0])
	}
	if failed := records[3]; failed.GPU != nil || failed.Stages.Wait != nil {
		t.Errorf("a failed build took a lease: %+v", failed)
	}
	contains(t, "run.json", p.read("out/run.json"), "GPU-5741d1-2")
	if log := p.log("out"); len(log.Tasks("build")) != 5 || len(log.Leases("timing")) < 4 || log.BuildsUnderLease() > 0 {
		t.Errorf("builds %v, and leases %v", log.Tasks("build"), log.Leases("timing"))
	}
}

func TestCUDABuildNeedsNoGPU(t *testing.T) {
	untimed(t)
	cuda := inBin(t, "cuda")
	p := newProject(t, nil)
	p.run(0, "init", "cuda-gemm")
	contains(t, "stderr", p.run(3, "run", "cuda-gemm", "--toolchain", cuda).Stderr, "no GPU was found", "libnvidia-ml")
	contains(t, "stderr", p.run(3, "build", "cuda-gemm", "--toolchain", cuda).Stderr, "build.arch")
	p.run(3, "gpu")

	p.run(0, "init", "cuda-reduction")
	spec := p.read("cuda-reduction/kbench.yaml")
	for _, arch := range []string{"sm_80", "sm_90"} {
		// The cache holds each library whole, so NVIDIA's own tool can be shown it.
		p.write(files{"cuda-reduction/kbench.yaml": spec + "build: {arch: " + arch + "}\n"})
		before, _ := filepath.Glob(p.path("cache/*"))
		contains(t, arch, p.run(0, "build", "cuda-reduction", "cuda-reduction/candidates/warp_shuffle.cu", "--toolchain", cuda, "--cache", "cache").Stdout, "built ")
		after, _ := filepath.Glob(p.path("cache/*"))
		for _, entry := range slices.DeleteFunc(after, func(e string) bool { return slices.Contains(before, e) }) {
			data := p.read("cache/" + filepath.Base(entry))
			if strings.Contains(data, "by_warp") {
				p.write(files{"kernel.so": data[strings.Index(data, "\x7fELF"):]})
			}
		}
		out, err := exec.Command(cuda+"/bin/cuobjdump", "--list-elf", p.path("kernel.so")).CombinedOutput()
		if found := slices.Compact(regexp.MustCompile(`sm_\d+`).FindAllString(string(out), -1)); err != nil || !slices.Equal(found, []string{arch}) {
			t.Errorf("want cubins for %s only: %v\n%s", arch, err, out)
		}
	}

	p.write(files{
		"cuda-gemm/kbench.yaml":            p.read("cuda-gemm/kbench.yaml") + "build: {arch: sm_90}\n",
		"cuda-gemm/candidates/uses_lib.cu": p.read("cuda-gemm/reference.cu"),
	})
	contains(t, "the builds", p.run(1, "build", "cuda-gemm", "--toolchain", cuda).Stdout,
		"built   cuda-gemm/candidates/tiled.cu", "uses_lib.cu: build_failed", "undefined reference to `cublas")
}

func TestGPUChoiceAndRefusals(t *testing.T) {
	p := newGPUProject(t)
	p.set("mig", 1, 1)
	contains(t, "the list", p.run(0, "gpu").Stdout, "GPU-5741d1-3", "sm_89", "free", "MIG")
	contains(t, "stderr", p.run(3, "run", ".", "fast.cu", "--gpus", "1").Stderr, "MIG")
	contains(t, "stderr", p.run(3, "run", ".", "fast.cu", "--gpus", "7").Stderr, "names 0 of this host's 4 GPUs")
	contains(t, "stderr", p.run(3, "run", ".", "fast.cu", "--gpus", "0", "--runtime", "runsc").Stderr, "runsc", "--runtime runc")
	p.env = append(p.env, "CUDA_VISIBLE_DEVICES=2,GPU-5741d1-3")
	p.set("foreign", 2, os.Getpid()) // so the other one is the one to take
	if r := p.judge([]string{"fast.cu"})[0]; r.GPU.UUID != "GPU-5741d1-3" {
		t.Error(r.GPU)
	}
}

func TestTroubleOnAGPU(t *testing.T) {
	p := newGPUProject(t)
	run := p.start("run", ".", "-", "--gpus", "0,1", "--format", "jsonl")
	var seen []string
	// next evaluates a candidate, and causes trouble once in each attempt.
	next := func(reason report.Reason, gpu int, phrase string, troubles ...func()) {
		t.Helper()
		lines := strings.Count(run.stdout.String(), "\n")
		run.send("pauses.cu")
		for _, trouble := range troubles {
			seen = append(seen, run.awaitHang(seen...))
			trouble()
		}
		run.await("a record", func() bool { return strings.Count(run.stdout.String(), "\n") > lines })
		r := parse(t, run.stdout.String())[lines]
		expect(t, r, reason, phrase)
		if r.GPU.UUID != fmt.Sprint("GPU-5741d1-", gpu) {
			t.Errorf("%s ran on %s", r.Reason, r.GPU.UUID)
		}
		if left := slices.Concat(host.Tasks("reference"), host.Tasks("candidate")); len(left) > 0 {
			t.Errorf("contexts outlive the lease: %v", left)
		}
	}
	briefly := func(what string, value int) func() {
		return func() {
			p.set(what, 0, value)
			time.Sleep(350 * time.Millisecond)
			p.set(what, 0, 0)
		}
	}
	next(report.Faster, 0, "", briefly("foreign", os.Getpid()), briefly("throttle", 0x40), func() {
		contains(t, "the list", p.run(0, "gpu").Stdout, fmt.Sprint("leased to process ", run.cmd.Process.Pid))
	})
	next(report.Crashed, 0, "XID 31", func() { p.set("xid", 0, 31) })
	next(report.GPUFailed, 0, "XID 79", func() { p.set("xid", 0, 79) })
	next(report.GPUFailed, 1, "lost", func() { p.set("lost", 1, 1) })
	must(t, run.stdin.Close())
	contains(t, "stderr", run.wait().Stderr, "was used by process", "was throttled")
}

func TestEightProcessesOnFourGPUs(t *testing.T) {
	inFull(t)
	p := newGPUProject(t)
	p.run(0, "build", ".", "fast.cu")
	var runs []*background
	for i := range 8 {
		runs = append(runs, p.start("run", ".", "fast.cu", "--format", "jsonl", "--require", "nothing", "--gpus", fmt.Sprint(i%4)))
	}
	random, killed, holders := rand.New(rand.NewPCG(1, 2)), map[int]bool{}, map[string]bool{}
	session := regexp.MustCompile(`kbench-[0-9a-f]+`)
	runs[0].await("every run to end", func() bool {
		users := map[string]string{}
		for _, pid := range slices.Concat(host.Tasks("reference"), host.Tasks("candidate")) {
			environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
			groups, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
			gpu, user := regexp.MustCompile(`GPU-5741d1-\d`).FindString(string(environment)), session.FindString(string(groups))
			if gpu == "" || user == "" {
				continue
			}
			if users[gpu] != "" && users[gpu] != user {
				t.Errorf("%s and %s are both on %s", users[gpu], user, gpu)
			}
			users[gpu], holders[user] = user, true
		}
		if len(users) > 0 && len(killed) < 3 && random.IntN(12) == 0 {
			var holder int
			if _, after, _ := strings.Cut(p.run(0, "gpu").Stdout, "leased to process "); after != "" {
				_, _ = fmt.Sscan(after, &holder)
			}
			if slices.ContainsFunc(runs, func(r *background) bool { return r.cmd.Process.Pid == holder }) {
				killed[holder] = syscall.Kill(holder, syscall.SIGKILL) == nil
			}
		}
		return !slices.ContainsFunc(runs, func(r *background) bool { return !killed[r.cmd.Process.Pid] && r.stdout.String() == "" })
	})
	for _, run := range runs {
		// This test's own polling takes the timed CPUs, so the speed that they measure means little.
		if result := run.wait(); !killed[run.cmd.Process.Pid] && (result.Status != 0 || !strings.Contains(result.Stdout, `"correct":true`)) {
			t.Error(result)
		}
	}
	if len(killed) == 0 || len(holders) < 5 {
		t.Errorf("killed %d, and saw %d holders", len(killed), len(holders))
	}
}
