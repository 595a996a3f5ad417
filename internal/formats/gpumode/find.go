package gpumode

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/spec"
	"github.com/kbench-dev/kbench/internal/yamlfile"
)

// TaskFile is the name of a problem's file in its folder.
const TaskFile = "task.yml"

// Find returns the task file that a SPEC stands for, or "" if it is no GPU MODE problem.
// A folder's kbench.yaml comes first, and a spec is a spec whatever its name.
func Find(path string) string {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		if _, err := os.Lstat(filepath.Join(path, spec.FileName)); err == nil {
			return ""
		}
		path = filepath.Join(path, TaskFile)
	}
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || !isYAML(path) { // a pipe can be read only once
		return ""
	}
	keys := keysOf(path)
	isSpec := slices.Contains(keys, "version") || slices.Contains(keys, "language")
	isTask := filepath.Base(path) == TaskFile || slices.Contains(keys, "files") && slices.Contains(keys, "benchmarks")
	if isSpec || !isTask {
		return ""
	}
	return path
}

func isYAML(name string) bool { return filepath.Ext(name) == ".yml" || filepath.Ext(name) == ".yaml" }

// keysOf returns none for a broken file. Whoever reads it next says what is wrong.
func keysOf(path string) []string {
	text, err := yamlfile.Read(path)
	if err != nil {
		return nil
	}
	root, err := yamlfile.Parse(path, text)
	if err != nil {
		return nil
	}
	return root.Map().Keys
}

// List returns the task files under a folder, in order. It enters no link and no hidden folder.
// Read may still refuse some of them.
func List(folder string) (tasks []string, err error) {
	err = fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case entry.Name() == TaskFile && entry.Type().IsRegular() && Find(filepath.Join(folder, name)) != "":
			tasks = append(tasks, filepath.Join(folder, name))
		}
		return nil
	})
	if err != nil {
		return nil, fault.Usage("name a folder of GPU MODE problems", "cannot list %q: %w", folder, err)
	}
	return tasks, nil
}
