package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/kbench-dev/kbench/internal/api"
	"github.com/kbench-dev/kbench/internal/client"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/test/harness"
)

// server is a real `kbench serve` with an empty cache.
type server struct {
	*harness.Server
	client *client.Client
}

func (b *bench) serve(flags ...string) server {
	dir := b.project(nil)
	args := append([]string{"serve", "--listen", "unix:" + dir + "/socket", "--cache", dir + "/cache"}, flags...)
	started, err := harness.StartServer(b.Command(dir, args...), time.Minute)
	must(err)
	c, err := client.New(client.Config{Address: started.Addresses[0]})
	must(err)
	return server{started, c}
}

func (s server) stop() {
	s.client.Close()
	s.Stop(syscall.SIGTERM)
}

// judge returns the seconds from a request to its answer, which must be that the candidate is correct.
func (s server) judge(request api.Request) (float64, report.Record) {
	start := time.Now()
	outcome, err := s.client.Do(context.Background(), request)
	must(err)
	if r := outcome.Record; r.Correct == nil || !*r.Correct {
		panic(fmt.Sprintf("%s: %s\n%s", r.Reason, r.Message, s.Log()))
	}
	return time.Since(start).Seconds(), *outcome.Record
}

// unseen returns a request whose candidate no cache has seen. comment is a format for a comment in its language.
func unseen(spec, referenceName, reference, candidate, comment string) api.Request {
	return api.Request{
		Files:     api.Files{"kbench.yaml": {Data: []byte(spec)}, referenceName: {Data: []byte(reference)}},
		Candidate: &api.Candidate{Source: &api.File{Data: []byte(candidate + fmt.Sprintf(comment, rand.Text()))}},
	}
}

func torchRequest(reference, candidate string) api.Request {
	return unseen(harness.TorchSpec, "reference.py", reference, candidate, "\n# %s\n")
}

func chainRequest(problem int) api.Request {
	return unseen(harness.ChainSpec, "reference.c", harness.Chain(12, fmt.Sprintf("/* %d */", problem)), harness.Chain(6, ""), "/* %s */")
}

func python(args ...string) *exec.Cmd {
	cmd := exec.Command(built("torch/bin/python"), args...)
	cmd.Env = []string{"PATH=/usr/bin:/bin", "OMP_NUM_THREADS=1"}
	return cmd
}

// together runs work for each number below n, on some goroutines.
func together(goroutines, n int, work func(i int)) {
	var all sync.WaitGroup
	var next atomic.Int64
	var failure atomic.Pointer[any]
	for range goroutines {
		all.Go(func() {
			defer func() {
				if cause := recover(); cause != nil {
					failure.CompareAndSwap(nil, &cause)
				}
			}()
			for i := int(next.Add(1)) - 1; i < n && failure.Load() == nil; i = int(next.Add(1)) - 1 {
				work(i)
			}
		})
	}
	all.Wait()
	if cause := failure.Load(); cause != nil {
		panic(*cause)
	}
}

// stages gives the medians of some records' stages.
func stages(records []report.Record) string {
	of := func(stage func(report.Stages) *int64) float64 {
		var all []float64
		for _, r := range records {
			all = append(all, float64(*stage(r.Stages))/1e9)
		}
		return median(all)
	}
	return fmt.Sprintf("build %.3f s, start %.3f s, wait %.3f s, evaluate %.3f s",
		of(func(s report.Stages) *int64 { return s.Build }), of(func(s report.Stages) *int64 { return s.Start }),
		of(func(s report.Stages) *int64 { return s.Wait }), of(func(s report.Stages) *int64 { return s.Evaluate }))
}

// series is the verdicts of one kind.
type series struct {
	seconds []float64
	records []report.Record
}

func (s *series) add(seconds float64, r report.Record) {
	s.seconds, s.records = append(s.seconds, seconds), append(s.records, r)
}

func (b *bench) seriesAtMost(what string, target float64, s series, baseline float64) {
	b.atMost(what, target, median(s.seconds), baseline)
	fmt.Printf("%8s(%s)\n", "", stages(s.records))
}

// serveIdle lets the server become idle before each verdict and each baseline.
func (b *bench) serveIdle() {
	const settle = 5 * time.Second // for it to replace the three workers that a new problem takes
	s := b.withTorch().serve()
	defer s.stop()
	s.judge(torchRequest(harness.Squares, "ModelNew = Model"))
	var imports []float64
	var known, fresh series
	for i := range 9 {
		time.Sleep(settle)
		imports = append(imports, seconds(python("-c", "import torch")))
		known.add(s.judge(torchRequest(harness.Squares, "ModelNew = Model")))
		time.Sleep(settle)
		fresh.add(s.judge(torchRequest(strings.Replace(harness.Squares, "+ 1", fmt.Sprint("+ ", i+2), 1), "ModelNew = Model")))
	}
	b.seriesAtMost("a torch verdict, known problem / import torch", 0.3, known, median(imports))
	b.seriesAtMost("a torch verdict, new problem / import torch", 1, fresh, median(imports))
}

// layer is a small problem that does its work twice, with a size and a constant of its own.
const layer = `import torch
class Model(torch.nn.Module):
    def __init__(self, n):
        super().__init__()
        self.linear = torch.nn.Linear(n, n)
    def forward(self, x):
        return (torch.relu(self.linear(x)) + torch.relu(self.linear(x))) * %d
def get_inputs(): return [torch.rand(32, %[2]d)]
def get_init_inputs(): return [%[2]d]
`

const fasterLayer = `class ModelNew(Model):
    def forward(self, x):
        return torch.relu(self.linear(x)) * %d
`

// checkInProcess is the least that a trainer's own script does. It times nothing, and has no sandbox.
const checkInProcess = `import sys, torch
names = {}
exec(sys.argv[1], names)
exec(sys.argv[2], names)
models = []
for name in "Model", "ModelNew":
    torch.manual_seed(0)
    models.append(names[name](*names["get_init_inputs"]()))
with torch.no_grad():
    for _ in range(5):
        inputs = names["get_inputs"]()
        assert torch.allclose(models[0](*inputs), models[1](*inputs), atol=1e-4, rtol=1e-4)
`

// serveMany sends each problem's samples one after another, as a trainer sends a prompt's. All are correct, so all are timed.
func (b *bench) serveMany() {
	const callers, problems, samples = 32, 20, 200
	sample := func(i int) (reference, candidate string) {
		problem := i * problems / samples
		reference, candidate = fmt.Sprintf(layer, problem+1, 64+4*problem), "ModelNew = Model"
		if i%2 == 0 {
			candidate = fmt.Sprintf(fasterLayer, 2*(problem+1))
		}
		return reference, candidate
	}
	// Half of the baseline comes before the servers and half after, so that all meet the same noise.
	var plain time.Duration
	halfOfPlain := func(first int) {
		start := time.Now()
		together(runtime.NumCPU(), samples/2, func(i int) {
			reference, candidate := sample(first + i)
			seconds(python("-c", checkInProcess, reference, candidate))
		})
		plain += time.Since(start)
	}
	halfOfPlain(0)
	type served struct {
		seconds float64
		records []report.Record
	}
	under := map[string]served{}
	for _, name := range harness.Runtimes {
		func() {
			s := b.withTorch().withCurrentRunsc().serve("--runtime", name)
			defer s.stop()
			start, records := time.Now(), make([]report.Record, samples)
			together(callers, samples, func(i int) { _, records[i] = s.judge(torchRequest(sample(i))) })
			under[name] = served{time.Since(start).Seconds(), records}
		}()
	}
	halfOfPlain(samples / 2)
	for _, name := range harness.Runtimes {
		b.atMost("200 torch samples, "+name+" / one Python for each", 1.2, under[name].seconds, plain.Seconds())
		fmt.Printf("%8s(%s)\n", "", stages(under[name].records))
	}
}

// serveStream sends each candidate after a pause, as an agent does. It also shows a caller that makes none.
func (b *bench) serveStream() {
	const pause = 500 * time.Millisecond
	noOp, stop := b.nerdctl()
	defer stop()
	s := b.serve()
	defer s.stop()
	s.judge(chainRequest(0))
	var plain []float64
	var paused, pressed series
	for range 31 {
		time.Sleep(pause)
		plain = append(plain, noOp())
		paused.add(s.judge(chainRequest(0)))
	}
	for range 31 {
		pressed.add(s.judge(chainRequest(0)))
	}
	b.seriesAtMost("a C verdict in a stream / three nerdctl runs", 0.4, paused, 3*median(plain))
	fmt.Printf("%8swith no pauses: %.2fx (%s)\n", "", median(pressed.seconds)/(3*median(plain)), stages(pressed.records))
}

// serveMemory passes a new problem with every tenth job. Only that one is timed, which keeps the section short.
func (b *bench) serveMemory() {
	const callers, few, many, sampled = 8, 500, 5000, 100
	s := b.serve()
	defer s.stop()
	var mu sync.Mutex
	var early, late []float64
	together(callers, many, func(i int) {
		request := chainRequest(i / 10)
		request.Options.CheckOnly = i%10 != 0
		s.judge(request)
		resident, _ := harness.Footprint(s.Cmd.Process.Pid)
		mu.Lock()
		defer mu.Unlock()
		switch mebibytes := float64(resident) / (1 << 20); {
		case i >= many-sampled:
			late = append(late, mebibytes)
		case i >= few-sampled && i < few:
			early = append(early, mebibytes)
		}
	})
	b.report("the server's memory, 5,000 jobs / 500", "at most 1.2x", median(late) <= 1.2*median(early),
		"%.2fx (%.1f MiB against %.1f MiB)", median(late)/median(early), median(late), median(early))
}
