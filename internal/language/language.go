// Package language says how each language is built and run: a recipe for the build
// task, and a runner for the workers. It starts nothing itself.
package language

import (
	"embed"
	"io/fs"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/kbench-dev/kbench/internal/candidate"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/spec"
)

//go:embed runner/*.c runner/*.cpp runner/*.h runner/*.ptx runner/python/*.py
var runners embed.FS

// What kbench puts in builds and workers.
const (
	// SupportDir holds Recipe.Support in a build. In a worker it holds the three
	// names below, and all that the reference's build left in Shared.
	SupportDir = "/kbench"
	Arena      = "arena"
	Artifact   = "artifact" // a directory: what the worker's own build wrote
	Runner     = "runner"
	// Shared is a directory of the reference's artifact. No candidate's build is trusted to make it.
	Shared = "shared/"
)

const sharedOutput = problem.OutDir + "/" + Shared

// Host is what a recipe may depend on.
type Host struct {
	Tools   Toolbox
	Archs   []string // of the GPUs found, such as "90"
	Private []string // must not reach a candidate, even if build.include covers it
}

// Toolbox finds programs on a task's PATH.
type Toolbox interface {
	Lookup(patterns ...string) string
}

// Recipe is a build task. It starts in a writable copy of the sources and leaves
// the artifact in problem.OutDir.
type Recipe struct {
	Args    []string
	Env     []string
	Support files.Set
	Mounts  []specs.Mount // that speed it up, and change nothing in the artifact
	Machine string        // what the artifact assumes of this host's processor, for the cache's key
	Product string        // a file that the artifact must have, or ""
}

// Builder writes the recipes and the worker's command for one side of a spec.
type Builder struct {
	Compiler    string   // its path or name
	Includes    string   // a hash of what build.include gave
	WorkerArgs  []string // the worker's command
	WorkerEnv   []string // under the spec's
	Gated       bool     // the runner is slow to start, so it may start early and wait at GateReached
	UsesHeaders bool     // its builds can use precompiled headers

	spec      *spec.Spec
	build     spec.Build
	reference bool
	base      Recipe
	script    func(sources files.Set) string
	hash      func() string
}

// ForCandidates returns the builder of the spec's candidates.
func ForCandidates(s *spec.Spec, h Host) (*Builder, error) {
	return (&Builder{spec: s, build: s.Build}).complete(h)
}

// ForReference returns the builder of the reference, whose build also makes the runner.
func ForReference(s *spec.Spec, h Host) (*Builder, error) {
	h.Private = nil
	return (&Builder{spec: s, build: s.ReferenceBuild, reference: true}).complete(h)
}

func (b *Builder) complete(h Host) (_ *Builder, err error) {
	if b.base.Support, err = readIncludes(b.build.Include, h.Private); err != nil {
		return nil, err
	}
	b.Includes = b.base.Support.Hash()
	b.hash = sync.OnceValue(b.base.Support.Hash)
	b.base.Env = []string{"KBENCH_SOURCE=" + b.spec.Source, "CPATH=" + strings.Join(b.includeDirs(), ":")}
	b.WorkerArgs = []string{path.Join(SupportDir, Runner), path.Join(SupportDir, Arena), path.Join(SupportDir, Artifact)}
	switch b.spec.Language {
	case spec.PyTorch:
		return b, b.forTorch(h)
	case spec.Programs:
		return b, b.forProgram(h)
	}
	return b, b.forLibrary(h)
}

// Headers returns a hash of all that the builds get besides their sources.
func (b *Builder) Headers() string { return b.hash() }

// Recipe returns the build of sources.
func (b *Builder) Recipe(sources files.Set) Recipe {
	r := b.base
	r.Args = []string{"/bin/sh", "-c", b.script(sources)}
	return r
}

// support gives the builds the embedded files that match a pattern.
func (b *Builder) support(pattern string) {
	names, _ := fs.Glob(runners, "runner/"+pattern) // the patterns are constant
	for _, name := range names {
		data, _ := runners.ReadFile(name)
		b.base.Support[path.Base(name)] = files.File{Data: data}
	}
}

// withRunner builds the runner beside the reference.
func withRunner(runner, script string) string {
	return "mkdir " + sharedOutput + " && { " + runner + " & { " + script + "; } && wait $!; }"
}

// Layout says what the spec's candidates look like on disk.
func Layout(s *spec.Spec) candidate.Layout {
	extensions := dialects[s.Language].extensions
	if extensions == nil {
		extensions = []string{path.Ext(s.Source)}
	}
	return candidate.Layout{Source: s.Source, Extensions: extensions}
}

// Floor returns the least that a language needs of a built-in policy's limits.
func Floor(s *spec.Spec) policy.Stages {
	switch s.Language {
	case spec.PyTorch:
		return policy.Stages{
			Build: policy.Limits{Memory: 8 << 30, Timeout: 10 * time.Minute},
			Run:   policy.Limits{Memory: 8 << 30, Disk: 1 << 30, Pids: 256, Timeout: time.Minute},
		}
	case spec.CUDA:
		return policy.Stages{Build: policy.Limits{Timeout: 3 * time.Minute}, Run: policy.Limits{Memory: 4 << 30}}
	}
	return policy.Stages{}
}

// shell quotes a command for sh.
func shell(args ...string) string {
	quoted := make([]string, len(args))
	for i, arg := range args {
		quoted[i] = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}
