// Package language says how each language is built and run: a recipe for the build
// task, and a runner for the workers. It starts nothing itself.
package language

import (
	"embed"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/kbench-dev/kbench/internal/candidate"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/spec"
)

//go:embed runner
var runners embed.FS

// What kbench puts in builds and workers.
const (
	// SupportDir holds Recipe.Support in a build, and Arena, Runner and Artifact in a worker.
	SupportDir = "/kbench"
	Arena      = "arena"
	Artifact   = "artifact" // a directory: what the worker's own build wrote
)

// Names in an artifact.
const (
	Library = "kernel.so"
	Runner  = "runner" // only in the reference's, as no candidate's build is trusted to make it
)

// Toolbox finds programs on a task's PATH.
type Toolbox interface {
	Lookup(patterns ...string) string
}

// Recipe is a build task. It starts in a writable copy of the sources and leaves
// the artifact in sandbox.OutDir.
type Recipe struct {
	Args    []string
	Env     []string
	Support files.Set
	Machine string // what the artifact assumes of this host's processor, for the cache's key
}

// Layout says what the spec's candidates look like on disk.
func Layout(s *spec.Spec) candidate.Layout {
	return candidate.Layout{Source: s.Source, Extensions: dialects[s.Language].extensions}
}

// WorkerArgs is the command of a worker.
func WorkerArgs() []string {
	return []string{path.Join(SupportDir, Runner), path.Join(SupportDir, Arena), path.Join(SupportDir, Artifact, Library)}
}

// thisProcessor identifies what -march=native means here.
func thisProcessor() string {
	text, _ := os.ReadFile("/proc/cpuinfo") // if absent, so is anything to tell hosts apart by
	first, _, _ := strings.Cut(string(text), "\n\n")
	var identity strings.Builder
	for line := range strings.Lines(first) {
		key, _, _ := strings.Cut(line, ":")
		if slices.Contains([]string{"vendor_id", "cpu family", "model", "model name", "flags", "Features", "CPU implementer", "CPU part"},
			strings.TrimSpace(key)) {
			identity.WriteString(line)
		}
	}
	return identity.String()
}

// shell quotes a command for sh.
func shell(args ...string) string {
	quoted := make([]string, len(args))
	for i, arg := range args {
		quoted[i] = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}
