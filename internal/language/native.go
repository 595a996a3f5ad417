package language

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/spec"
)

const library = "kernel.so"

// dialect is a language that a compiler's driver builds into a shared library.
type dialect struct {
	extensions []string
	name       string   // for -x
	variable   string   // in the spec's env, chooses the compiler
	compilers  []string // patterns, in order of preference
	packaged   string   // the Debian package that has one
}

var dialects = map[string]dialect{
	spec.C:    {[]string{".c"}, "c", "CC", []string{"cc", "gcc", "clang", "*-linux-gnu-gcc"}, "gcc libc6-dev"},
	spec.CPP:  {[]string{".cpp", ".cc", ".cxx"}, "c++", "CXX", []string{"c++", "g++", "clang++", "*-linux-gnu-g++"}, "g++"},
	spec.CUDA: {[]string{".cu"}, "cuda", "CUDACXX", []string{"nvcc"}, "nvidia-cuda-toolkit"},
}

// FindCompiler returns the command that compiles a language in a task.
func FindCompiler(language string, s *spec.Spec, tools Toolbox) ([]string, error) {
	d := dialects[language]
	for _, entry := range s.Env {
		value, isChoice := strings.CutPrefix(entry, d.variable+"=")
		if command := strings.Fields(value); isChoice && len(command) > 0 {
			if !path.IsAbs(command[0]) && tools.Lookup(command[0]) == "" {
				return nil, fault.Host("install it, or list its folder under `toolchains`", "%s is %q, which tasks do not have", d.variable, value)
			}
			return command, nil
		}
	}
	if compiler := tools.Lookup(d.compilers...); compiler != "" {
		return []string{compiler}, nil
	}
	if _, err := os.Stat(usualNvcc); err == nil && language == spec.CUDA && s.Image == "" {
		return []string{usualNvcc}, nil
	}
	return nil, fault.Host("run `sudo apt-get install "+d.packaged+"`, or name a folder that has one with --toolchain",
		"no %s compiler was found in /usr or in a toolchain", strings.ToUpper(d.name))
}

func (b *Builder) forLibrary(h Host) error {
	compiler, err := FindCompiler(b.spec.Language, b.spec, h.Tools)
	if err != nil {
		return err
	}
	output := problem.OutDir + "/" + library
	b.Compiler, b.base.Product, b.base.Env = compiler[0], library, append(b.base.Env, "KBENCH_OUTPUT="+output)
	b.WorkerArgs[2] += "/" + library
	// Calls within the library must be as direct as in a program, and never reach libc's
	// namesakes. A missing function is a failed build, not a failed load.
	linker := []string{"-Bsymbolic", "-zdefs", "--require-defined=" + b.spec.Entry}
	if b.reference && b.spec.Prepare != "" {
		linker = append(linker, "--require-defined="+b.spec.Prepare)
	}
	var before, after, runner string
	if b.spec.Language == spec.CUDA {
		if before, runner, err = b.nvcc(compiler, linker, h.Archs); err != nil {
			return err
		}
	} else {
		b.base.Machine = machine(b.build)
		before = shell(append(slices.Clone(compiler), "-O3", "-march="+cmp.Or(b.build.Arch, "native"), "-shared", "-fPIC", "-pthread",
			"-fno-semantic-interposition", "-Wl,"+strings.Join(linker, ","), "-fdiagnostics-color=never", "-x", dialects[b.spec.Language].name)...)
		after, runner = "-x none", cRunner(compiler, "library.c")
	}
	compile := func(sources ...string) string {
		for i, source := range sources {
			if strings.ContainsAny(source[:1], "-@") { // or it would be an option
				sources[i] = "./" + source
			}
		}
		return strings.Join([]string{before, shell(sources...), after, "-o", output, shell(b.build.Flags...), "-lm"}, " ")
	}
	if b.reference {
		b.support("*.[ch]")
		b.base.Support["call.h"] = files.File{Data: []byte(callHeader(b.spec))}
	}
	b.script = func(sources files.Set) string {
		script := compile(b.spec.Source)
		if helpers := b.helpers(sources); len(helpers) > 0 {
			// They may be parts of the kernel, or tests that include it. Only the linker can tell.
			script += " 2>/dev/null || " + compile(append([]string{b.spec.Source}, helpers...)...)
		}
		if len(b.build.Command) > 0 {
			script = shell(b.build.Command...)
		}
		if b.reference {
			return withRunner(runner, script)
		}
		return script
	}
	return nil
}

func cRunner(compiler []string, source string) string {
	return shell(append(slices.Clone(compiler), "-O2", "-x", "c", path.Join(SupportDir, source), "-o", sharedOutput+Runner, "-Wl,--as-needed", "-ldl")...)
}

func (b *Builder) helpers(sources files.Set) []string {
	return slices.DeleteFunc(sources.Names(), func(name string) bool {
		return name == b.spec.Source || !slices.Contains(dialects[b.spec.Language].extensions, path.Ext(name))
	})
}

func (b *Builder) includeDirs() []string {
	dirs := []string{problem.WorkDir}
	for i := range b.build.Include {
		dirs = append(dirs, fmt.Sprintf("%s/include%d", SupportDir, i))
	}
	return dirs
}

// machine identifies the processors that a build's output can run on.
func machine(build spec.Build) string {
	if build.Arch != "" && !strings.Contains(build.Arch+strings.Join(build.Flags, " "), "native") {
		return runtime.GOARCH
	}
	text, _ := os.ReadFile("/proc/cpuinfo") // if absent, so is anything to tell hosts apart by
	first, _, _ := strings.Cut(string(text), "\n\n")
	identity := runtime.GOARCH
	for line := range strings.Lines(first) {
		key, _, _ := strings.Cut(line, ":")
		if slices.Contains([]string{"vendor_id", "cpu family", "model", "model name", "flags", "Features", "CPU implementer", "CPU part"},
			strings.TrimSpace(key)) {
			identity += line
		}
	}
	return identity
}
