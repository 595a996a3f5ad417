package cabi

import (
	"cmp"
	"embed"
	"path"
	"slices"
	"strings"

	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/spec"
)

//go:embed runner
var runner embed.FS

const (
	libraryFile = "kernel.so"
	output      = problem.OutDir + "/" + libraryFile
)

func (l Library) Plan(s *spec.Spec, h language.Host) (language.Plan, error) {
	plan := language.Plan{
		Diagnose:       func(log string) string { return l.diagnose(s, log) },
		CheckReference: func(library []byte) ([]string, error) { return l.checkReference(s, h, library) },
	}
	for _, side := range language.Sides {
		recipe, err := language.NewRecipe(s, side, h)
		if err != nil {
			return plan, err
		}
		compiler, err := l.compiler.Find(s, h.Tools)
		if err != nil {
			return plan, err
		}
		err = l.complete(compiling{
			spec: s, side: side, host: h, recipe: &recipe, compiler: compiler, language: l.compiler.Language, linker: l.linkerFlags(side),
		})
		if err != nil {
			return plan, err
		}
		plan.Compiler, plan.Recipes[side] = compiler[0], recipe
		plan.Workers[side] = language.Worker{Args: language.WorkerArgs(libraryFile), Warnings: map[string]string{
			language.SlowPatches: language.SlowPatchesWarning,
		}}
	}
	return plan, nil
}

// linkerFlags makes calls within the library as direct as in a program, so that they never
// reach libc's namesakes. A missing function is a failed build, not a failed load.
func (l Library) linkerFlags(side problem.Side) string {
	flags := "-Bsymbolic,-zdefs,--require-defined=" + l.entry
	if side == problem.Reference && l.prepare != "" {
		flags += ",--require-defined=" + l.prepare
	}
	return flags
}

// compiling is one side's recipe in the making.
type compiling struct {
	spec     *spec.Spec
	side     problem.Side
	host     language.Host
	recipe   *language.Recipe
	compiler []string
	language string // for -x
	linker   string // flags, with commas
}

// commands is the compiler's calls, quoted for the shell.
type commands struct {
	beforeSources, afterSources string // of the library's
	pruning                     string // more flags, which leave out what the entry does not reach
	runner                      string
}

func gccCommands(c compiling) (commands, error) {
	build := language.BuildOf(c.spec, c.side)
	c.recipe.Machine = language.Machine(build)
	flags := []string{"-O3", "-march=" + cmp.Or(build.Arch, "native"), "-shared", "-fPIC", "-pthread",
		"-fno-semantic-interposition", "-Wl," + c.linker, "-fdiagnostics-color=never", "-x", c.language}
	if c.side == problem.Reference {
		flags = append(flags, "-g")
	}
	pruning := append(strings.Split(pruningCompilerFlags, ","), "-Wl,"+pruningLinkerFlags, "-include", weakMainPath)
	return commands{
		pruning:       language.Quote(pruning...),
		beforeSources: language.Quote(slices.Concat(c.compiler, flags)...),
		afterSources:  "-x none",
		runner:        language.CompileRunner(c.compiler, "library.c"),
	}, nil
}

func (l Library) complete(c compiling) error {
	calls, err := l.commands(c)
	if err != nil {
		return err
	}
	r, build := c.recipe, language.BuildOf(c.spec, c.side)
	r.Product = libraryFile
	r.Env = append(r.Env, "KBENCH_OUTPUT="+output)
	if c.side == problem.Reference {
		r.AddCRunner(runner)
		r.Support["call.h"] = files.File{Data: []byte(l.callHeader(c.spec))}
	}
	var ownCommand string
	switch {
	case len(build.Command) == 0:
		l.addPruningSupport(r, c.side)
	case c.side == problem.Reference:
		ownCommand = c.withDebugInfo(build.Command)
	default:
		ownCommand = language.Quote(build.Command...)
	}
	r.Command = func(sources files.Set) []string {
		script := ownCommand
		if script == "" {
			script = l.tryInTurn(calls, build, sources, c.spec.Source)
		}
		if c.side == problem.Reference {
			script = language.WithRunner(calls.runner, script)
		}
		return language.InShell(script)
	}
	return nil
}

// tryInTurn returns a script that stops at the first way to build that works, and shows the errors of the last.
func (l Library) tryInTurn(plain commands, build spec.Build, sources files.Set, main string) string {
	ways := []commands{plain}
	if hasMain(sources) {
		pruned := plain
		pruned.beforeSources += " " + plain.pruning
		ways = append(ways, pruned)
	}
	var tries []string
	for _, way := range ways {
		tries = append(tries, way.compile(build, main))
		if helpers := l.helpers(sources, main); len(helpers) > 0 {
			// They may be parts of the kernel, or tests that include it. Only the linker can tell.
			tries = append(tries, way.compile(build, append([]string{main}, helpers...)...))
		}
	}
	return strings.Join(tries, " 2>/dev/null || ")
}

func (c commands) compile(build spec.Build, sources ...string) string {
	for i, source := range sources {
		if strings.ContainsAny(source[:1], "-@") { // or it would be an option
			sources[i] = "./" + source
		}
	}
	return strings.Join([]string{c.beforeSources, language.Quote(sources...), c.afterSources, "-o", output, language.Quote(build.Flags...), "-lm"}, " ")
}

// helpers lists the source files other than main.
func (l Library) helpers(sources files.Set, main string) []string {
	return slices.DeleteFunc(sources.Names(), func(name string) bool {
		return name == main || !slices.Contains(l.extensions, path.Ext(name))
	})
}

func (l Library) diagnose(s *spec.Spec, log string) string {
	lacks := func(function string) bool { return strings.Contains(log, "required symbol `"+function+"' not defined") }
	switch {
	case lacks(l.entry):
		return "the entry is not defined; it must be " + l.signature(s) + ", and not static"
	case lacks(l.prepare):
		return "the prepare function " + l.prepare + " is not defined"
	}
	return language.FirstError(log)
}
