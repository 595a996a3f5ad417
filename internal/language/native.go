package language

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/sandbox"
	"github.com/kbench-dev/kbench/internal/spec"
	"github.com/kbench-dev/kbench/internal/tensor"
)

// dialect is a language that a C compiler's driver builds into a shared library.
type dialect struct {
	extensions []string
	name       string   // for -x
	variable   string   // in the spec's env, chooses the compiler
	compilers  []string // patterns, in order of preference
	packaged   string   // the Debian package that has one
}

var dialects = map[string]dialect{
	"c":   {[]string{".c"}, "c", "CC", []string{"cc", "gcc", "clang", "*-linux-gnu-gcc"}, "gcc libc6-dev"},
	"cpp": {[]string{".cpp", ".cc", ".cxx"}, "c++", "CXX", []string{"c++", "g++", "clang++", "*-linux-gnu-g++"}, "g++"},
}

// Builder writes the recipes for one side of a spec: its candidates, or its reference.
type Builder struct {
	spec        *spec.Spec
	build       spec.Build
	compiler    []string
	support     files.Set
	supportHash func() string
	machine     string
	reference   bool
}

// ForCandidates returns the builder of the spec's candidates. private lists files
// and folders that must not reach them, even if build.include covers them.
func ForCandidates(s *spec.Spec, tools Toolbox, private []string) (*Builder, error) {
	return newBuilder(s, s.Build, tools, private)
}

// ForReference returns the builder of the reference, whose build also makes the runner.
func ForReference(s *spec.Spec, tools Toolbox) (*Builder, error) {
	b, err := newBuilder(s, s.ReferenceBuild, tools, nil)
	if err != nil {
		return nil, err
	}
	b.reference = true
	source, err := runners.ReadFile("runner/runner.c")
	maps.Copy(b.support, files.Set{"runner.c": {Data: source}, "call.h": {Data: []byte(callHeader(s))}})
	return b, err
}

func newBuilder(s *spec.Spec, build spec.Build, tools Toolbox, private []string) (_ *Builder, err error) {
	b := &Builder{spec: s, build: build, machine: runtime.GOARCH}
	if b.compiler, err = FindCompiler(s.Language, s.Env, tools); err != nil {
		return nil, err
	}
	if build.Arch == "" || strings.Contains(build.Arch+strings.Join(build.Flags, " "), "native") {
		b.machine += thisProcessor()
	}
	b.support, err = readIncludes(build.Include, private)
	b.supportHash = sync.OnceValue(b.support.Hash)
	return b, err
}

// FindCompiler returns the command that compiles a language in a task.
func FindCompiler(language string, env []string, tools Toolbox) ([]string, error) {
	d := dialects[language]
	for _, entry := range env {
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
	return nil, fault.Host("run `sudo apt-get install "+d.packaged+"`, or name a folder that has one with --toolchain",
		"no %s compiler was found in /usr or in a toolchain", strings.ToUpper(d.name))
}

// Compiler returns the compiler's path or name.
func (b *Builder) Compiler() string { return b.compiler[0] }

// Headers returns a hash of all that the builds get besides their sources.
func (b *Builder) Headers() string { return b.supportHash() }

// Recipe returns the build of sources.
func (b *Builder) Recipe(sources files.Set) Recipe {
	output := sandbox.OutDir + "/" + Library
	script := b.compile(output, b.spec.Source)
	if helpers := b.helpers(sources); len(helpers) > 0 {
		// They may be parts of the kernel, or tests that include it. Only the linker can tell.
		script = "{ " + script + " 2>/dev/null || " + b.compile(output, append([]string{b.spec.Source}, helpers...)...) + "; }"
	}
	if len(b.build.Command) > 0 {
		script = shell(b.build.Command...)
	}
	if b.reference {
		runner := shell(slices.Concat(b.compiler, []string{"-O2", "-x", "c", SupportDir + "/runner.c",
			"-o", sandbox.OutDir + "/" + Runner, "-Wl,--as-needed", "-ldl"})...)
		script = fmt.Sprintf("%s & %s && wait $!", runner, script)
	}
	return Recipe{
		Args:    []string{"/bin/sh", "-c", script},
		Env:     []string{"KBENCH_SOURCE=" + b.spec.Source, "KBENCH_OUTPUT=" + output, "CPATH=" + strings.Join(b.includeDirs(), ":")},
		Support: b.support,
		Machine: b.machine,
	}
}

func (b *Builder) helpers(sources files.Set) []string {
	return slices.DeleteFunc(sources.Names(), func(name string) bool {
		return name == b.spec.Source || !slices.Contains(dialects[b.spec.Language].extensions, path.Ext(name))
	})
}

func (b *Builder) includeDirs() []string {
	dirs := []string{sandbox.WorkDir}
	for i := range b.build.Include {
		dirs = append(dirs, fmt.Sprintf("%s/include%d", SupportDir, i))
	}
	return dirs
}

func (b *Builder) compile(output string, sources ...string) string {
	args := append(slices.Clone(b.compiler), "-O3", "-march="+cmp.Or(b.build.Arch, "native"), "-shared", "-fPIC", "-pthread",
		// Calls within the library must be as direct as in a program, and never reach libc's namesakes.
		"-fno-semantic-interposition", "-Wl,-Bsymbolic",
		// A missing function is a failed build, not a failed load.
		"-Wl,-z,defs", "-Wl,--require-defined="+b.spec.Entry,
		"-fdiagnostics-color=never", "-o", output, "-x", dialects[b.spec.Language].name)
	if b.reference && b.spec.Prepare != "" {
		args = append(args, "-Wl,--require-defined="+b.spec.Prepare)
	}
	for _, source := range sources {
		if strings.ContainsAny(source[:1], "-@") { // or it would be an option
			source = "./" + source
		}
		args = append(args, source)
	}
	return shell(slices.Concat(args, []string{"-x", "none"}, b.build.Flags, []string{"-lm"})...)
}

// callHeader tells the runner the entry's signature.
func callHeader(s *spec.Spec) string {
	var parameters, arguments []string
	for i, arg := range s.Args {
		if arg.Kind == spec.Scalar {
			parameters = append(parameters, cType(arg.Type))
			arguments = append(arguments, fmt.Sprintf("SCALAR(%s, %d)", cType(arg.Type), i))
		} else {
			parameters = append(parameters, "void *")
			arguments = append(arguments, fmt.Sprintf("ARRAY(%d)", i))
		}
	}
	return fmt.Sprintf("#define ENTRY %q\n#define PREPARE %q\n#define PARAMETERS %s\n#define ARGUMENTS %s\n",
		s.Entry, s.Prepare, strings.Join(parameters, ", "), strings.Join(arguments, ", "))
}

func cType(t tensor.Type) string {
	return cmp.Or(map[tensor.Type]string{
		tensor.Float64: "double", tensor.Float32: "float", tensor.Float16: "_Float16", tensor.BFloat16: "uint16_t", tensor.Bool: "_Bool",
	}[t], string(t)+"_t")
}

// Signature returns the entry's declaration, for messages.
func Signature(s *spec.Spec) string {
	var parameters []string
	for _, arg := range s.Args {
		format := map[spec.Kind]string{spec.Scalar: "%s %s", spec.In: "const %s *%s"}[arg.Kind]
		parameters = append(parameters, fmt.Sprintf(cmp.Or(format, "%s *%s"), strings.Replace(cType(arg.Type), "_Bool", "bool", 1), arg.Name))
	}
	signature := fmt.Sprintf("void %s(%s)", s.Entry, strings.Join(parameters, ", "))
	if s.Language != "c" {
		return `extern "C" ` + signature
	}
	return signature
}
