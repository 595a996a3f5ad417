package language

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/spec"
)

// SpecCopy is the directory, in the reference's artifact, in which `generate` starts.
const SpecCopy = "spec/"

func (b *Builder) forProgram(h Host) error {
	// The build happens in the artifact, so that whatever it leaves is kept.
	const dir = problem.OutDir + "/program"
	script, run := "cp -R . "+dir+" && cd "+dir, b.spec.Program.Run
	if len(b.build.Command) > 0 {
		script, b.Compiler = script+" && "+shell(b.build.Command...), h.Tools.Lookup(b.build.Command[0])
	}
	b.base.Machine = machine(b.build)
	var generate []string
	if b.reference {
		compiler, err := FindCompiler(spec.C, b.spec, h.Tools) // for the runner
		if err != nil {
			return err
		}
		b.support("*.[ch]")
		script, run, generate = withRunner(cRunner(compiler, "program.c"), script), b.spec.Program.ReferenceRun, b.spec.Program.Generate
	}
	b.script = func(files.Set) string { return script }
	b.WorkerArgs = slices.Concat(b.WorkerArgs, []string{strconv.Itoa(len(run))}, run, generate)
	b.WorkerEnv = []string{"PYTHONDONTWRITEBYTECODE=1"}
	return nil
}

// referenceSource returns the file that the reference of a program must have.
func referenceSource(s *spec.Spec, path string) string {
	entries, err := os.ReadDir(path)
	if err != nil {
		return s.Program.ReferenceSource
	}
	// A directory in another language may hold anything.
	i := slices.IndexFunc(entries, func(e os.DirEntry) bool { return e.Type().IsRegular() && e.Name()[0] != '.' })
	if _, err := os.Stat(filepath.Join(path, s.Source)); err != nil && i >= 0 {
		return entries[i].Name()
	}
	return s.Source
}

const maxSpecFolder = 256 << 20

// ReadSpecFolder copies the spec's folder for its trusted commands. It leaves out
// links, hidden entries and the folders in skip.
func ReadSpecFolder(s *spec.Spec, skip []string) (files.Set, error) {
	dir, err := filepath.EvalSymlinks(filepath.Dir(s.Path))
	var set files.Set
	if err == nil {
		skipped := statAll(skip)
		reader := files.Reader{MaxBytes: maxSpecFolder, MaxEntries: maxHeaders, Skip: func(name string, isDir bool) bool {
			info, err := os.Lstat(filepath.Join(dir, name))
			return err != nil || strings.HasPrefix(path.Base(name), ".") || !isDir && !info.Mode().IsRegular() || isDir && skipped.has(info)
		}}
		set, err = reader.Tree(dir)
	}
	if err != nil {
		return nil, fault.Usage("keep the spec and its scripts in a folder of their own", "cannot copy the folder of %s: %w", s.Path, err)
	}
	return set, nil
}
