package language

import (
	"encoding/json"
	"fmt"
	"path"
	"runtime"
	"strings"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/spec"
)

// SignatureFile is where the build of a torch reference leaves what spec.Bind reads.
const SignatureFile = Shared + "signature.json"

// LateBuild is in the log of a worker that had to compile an extension.
const LateBuild = "is compiling in the warm-up"

// A gated runner makes the first of these folders, and goes on once the second exists.
const (
	GateReached = problem.OutDir + "/reached"
	GateOpen    = problem.OutDir + "/open"
)

func (b *Builder) forTorch(h Host) error {
	if b.Compiler = h.Tools.Lookup("python3", "python"); b.Compiler == "" {
		return fault.Host("name an environment that has PyTorch with --toolchain", "no Python was found in /usr or in a toolchain")
	}
	env, err := b.torchEnv(h)
	if err != nil {
		return err
	}
	b.base.Machine, b.base.Env = runtime.GOARCH, append(b.base.Env, env...)
	// Without these, every large tensor is mapped afresh, and page faults drown the kernel's own time.
	b.WorkerEnv = append(env, "MALLOC_MMAP_THRESHOLD_=33554432", "MALLOC_TRIM_THRESHOLD_=4294967296", "CPATH="+path.Join(SupportDir, Artifact, "source"))
	b.WorkerEnv, b.Gated = append(b.WorkerEnv, "KBENCH_GATE="+GateReached+":"+GateOpen), true
	b.support("python/*.py")
	if b.base.Support["config.json"], err = torchConfig(b.spec); err != nil {
		return err
	}
	script := shell(b.Compiler, SupportDir+"/build.py", b.spec.Source, problem.OutDir)
	if b.reference {
		launcher := fmt.Sprintf(launcherScript, SupportDir, shell(b.Compiler))
		b.base.Support[Runner], b.base.Product = files.File{Data: []byte(launcher), Executable: true}, SignatureFile
		script = fmt.Sprintf("mkdir %[1]s && cp %[2]s/*.py %[2]s/%[3]s %[1]s && ", sharedOutput, SupportDir, Runner) +
			b.exchanger() + b.allocator(h) + shell(b.Compiler, SupportDir+"/describe.py", b.spec.Source, sharedOutput)
	} else {
		reference, err := ReadReference(b.spec)
		if err != nil {
			return err
		}
		b.UsesHeaders = true
		b.support(plugin)
		b.base.Support["reference.py"], b.WorkerArgs = reference.Files[b.spec.Source], append(b.WorkerArgs, b.spec.Source)
	}
	b.script = func(files.Set) string { return script }
	return nil
}

const launcherScript = `#!/bin/sh
[ ! -e %[1]s/allocator.so ] || export LD_PRELOAD="${LD_PRELOAD:-%[1]s/allocator.so}"
exec %[2]s -u %[1]s/worker.py "$@"
`

// allocator returns the step that builds allocator.c. Workers do without it where there is no C compiler, or no glibc.
func (b *Builder) allocator(h Host) string {
	compiler, err := FindCompiler(spec.C, b.spec, h.Tools)
	if err != nil || b.spec.Problem.GPU {
		return ""
	}
	b.support("allocator.c")
	return shell(append(compiler, "-O2", "-shared", "-fPIC", "-Wl,-zdefs", SupportDir+"/allocator.c", "-o", sharedOutput+"allocator.so")...) + " 2>/dev/null; "
}

func (b *Builder) torchEnv(h Host) ([]string, error) {
	env := []string{"PYTHONDONTWRITEBYTECODE=1", "PYTHONHASHSEED=0", "TORCHINDUCTOR_COMPILE_THREADS=1", "MAX_JOBS=2",
		"KMP_AFFINITY=disabled"} // OpenMP's probing of the CPUs fails under older gVisor
	if !b.spec.Problem.GPU {
		return append(env, "TRITON_INTERPRET=1"), nil
	}
	archs, err := b.gpuArchs(h.Archs)
	var list []string
	for _, arch := range archs {
		list = append(list, arch[0]+"."+arch[1])
	}
	if nvcc, err := FindCompiler(spec.CUDA, b.spec, h.Tools); err == nil {
		env = append(env, "CUDA_HOME="+path.Dir(path.Dir(nvcc[0])))
	}
	return append(env, "TORCH_CUDA_ARCH_LIST="+strings.Join(list, ";")), err
}

func torchConfig(s *spec.Spec) (files.File, error) {
	var cases []map[string]json.RawMessage
	timed := 0
	for _, c := range s.Problem.Cases {
		if cases = append(cases, c.Vars); c.Timed {
			timed++
		}
	}
	text, err := json.Marshal(map[string]any{
		"cases": cases, "timed": timed, "gpu": s.Problem.GPU, "shrink": s.Torch.ShrinkTo,
		"precision": s.Torch.Precision, "oracle": s.Torch.Oracle, "compile": s.Torch.Compile,
	})
	return files.File{Data: text}, err
}
