package language

import (
	"path"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/kbench-dev/kbench/internal/fault"
)

// usualNvcc is where NVIDIA's installers put it, which is not on the PATH.
const usualNvcc = "/usr/local/cuda/bin/nvcc"

var archSyntax = regexp.MustCompile(`^(?:sm_|compute_)?(\d{1,2})\.?(\d[af]?)$`)

// gpuArchs returns the architectures to compile for, each as its major and minor parts.
func (b *Builder) gpuArchs(found []string) (archs [][2]string, err error) {
	if b.build.Arch != "" {
		found = strings.FieldsFunc(b.build.Arch, func(r rune) bool { return strings.ContainsRune(", ;", r) })
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(found))) {
		m := archSyntax.FindStringSubmatch(name)
		if m == nil {
			return nil, fault.Usage("write one such as sm_90, or several with commas", "%s: build.arch %q is not a GPU architecture", b.spec.Path, name)
		}
		archs = append(archs, [2]string{m[1], m[2]})
	}
	if len(archs) == 0 {
		return nil, fault.Host("set build.arch in the spec, as in `build: {arch: sm_90}`", "there is no GPU here to take the architecture from")
	}
	return archs, nil
}

// nvcc returns the start of the command that builds a library, and the whole of the runner's.
func (b *Builder) nvcc(compiler, linker, found []string) (library, runner string, err error) {
	archs, err := b.gpuArchs(found)
	b.base.Machine = runtime.GOARCH
	// The runtime is shared with the runner, and found where the compiler is, in each layout that toolkits have.
	root := path.Dir(path.Dir(compiler[0]))
	common := append(slices.Clone(compiler), "-cudart", "shared", "-Xlinker", "--enable-new-dtags", "-Xlinker", "-rpath="+root+"/lib64:"+root+"/lib")
	args := append(slices.Clone(common), "-O3", "-shared", "-Xcompiler", "-fPIC,-fno-semantic-interposition", "-Xlinker", strings.Join(linker, ","))
	for _, arch := range archs {
		args = append(args, "-gencode", "arch=compute_"+arch[0]+arch[1]+",code=sm_"+arch[0]+arch[1])
	}
	if path.Ext(b.spec.Source) != ".cu" {
		args = append(args, "-x", "cu")
	}
	runner = shell(append(common, "-O2", "-DKBENCH_CUDA", "--no-device-link", SupportDir+"/library.c", "-o", sharedOutput+Runner, "-ldl")...)
	return shell(args...), b.exchanger() + runner, err
}

// exchanger returns the step of the reference's build that gives both workers exchange.ptx.
func (b *Builder) exchanger() string {
	const name = "exchange.ptx"
	if !b.reference || !b.spec.Problem.GPU {
		return ""
	}
	b.support(name)
	return shell("cp", path.Join(SupportDir, name), sharedOutput) + " && "
}
