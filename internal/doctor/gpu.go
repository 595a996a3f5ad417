package doctor

import (
	"context"
	"embed"
	"fmt"

	"github.com/kbench-dev/kbench/internal/environment"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/run"
	"github.com/kbench-dev/kbench/internal/spec"
)

//go:embed problems
var problems embed.FS

// checkGPUs has the verifier prove that it can seal each GPU. No problem here stops a run,
// which may need no GPU, or fall back.
func (d *doctor) checkGPUs(ctx context.Context, scope *environment.Scope, runtime string) {
	gpus, err := run.GPUs(d.options)
	if err != nil {
		d.found(Finding{Check: runtime + ": GPUs", Detail: err.Error()})
		return
	}
	for _, g := range gpus {
		o := d.options
		o.GPUs = []string{g.Names.UUID}
		figures, err := withProblem(scope, o, runtime, gpuProblem(scope), func(service *run.Service, s *spec.Spec) (string, error) {
			return service.ProveSeal(ctx, s)
		})
		if ctx.Err() != nil {
			return
		}
		if err != nil && fault.Hint(err) == "" {
			err = fault.Host("the test needs nvcc, or else a Python that has torch for CUDA; name either with --toolchain", "%w", err)
		}
		d.found(Finding{Check: fmt.Sprintf("%s: sealed GPU %d", runtime, g.Index), Detail: figures, Problem: err, Optional: true})
	}
}

// gpuProblem returns one in CUDA if there is a compiler for that, and else one in torch.
func gpuProblem(scope *environment.Scope) files.Set {
	dir := "problems/cuda"
	if _, err := language.NVCC.Find(&spec.Spec{}, scope.View()); err != nil {
		dir = "problems/torch"
	}
	set, _ := files.Embedded(problems, dir) // both are there
	return set
}
