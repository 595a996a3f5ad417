package environment

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/owner"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/sandbox"
)

// resultsDir is where, in its --out, a command's workspace is copied.
const resultsDir = "workspace"

// plan checks what is to be copied in and out, before anything runs.
func (c *Command) plan(out string) error {
	if c.Workspace != "" {
		real, err := filepath.EvalSymlinks(c.Workspace)
		if info, absent := os.Stat(real); err != nil || absent != nil || !info.IsDir() {
			return fault.Usage("give --workspace the folder to copy", "%q is not a directory", c.Workspace)
		}
		c.Workspace = real
	}
	c.Collect = slices.Clone(c.Collect)
	for i, path := range c.Collect {
		if out == "" {
			return fault.Usage("add --out with the folder to copy it to", "--collect needs --out")
		}
		if !filepath.IsLocal(path) {
			return fault.Usage("write it relative to the workspace, without ..", "--collect %q is outside the workspace", path)
		}
		c.Collect[i] = filepath.Clean(path)
	}
	if out == "" {
		return nil
	}
	c.results = filepath.Join(out, resultsDir)
	if _, err := os.Lstat(c.results); err == nil {
		return fault.Usage("remove it, or choose another --out", "%q exists already", c.results)
	}
	return nil
}

func (s *Scope) copyIn(c Command, task sandbox.TaskSpec) error {
	if c.Workspace == "" {
		return nil
	}
	target, err := os.OpenRoot(task.Workspace.Path(problem.WorkDir))
	if err != nil {
		return err
	}
	defer func() { _ = target.Close() }()
	withheld := among(append(s.terms.Policy.SecretFiles(), s.host.options.OutDir))
	copier := files.Copier{
		MaxBytes: int64(task.Limits.Disk), Links: true, // inside the sandbox, a link leads only to what the task can see anyway
		Own:  func(f *os.File) error { return f.Chown(task.UID(), task.UID()) },
		Skip: func(name string, _ bool) bool { return withheld(filepath.Join(c.Workspace, name)) },
	}
	err = copier.Copy(c.Workspace, target)
	if errors.Is(err, files.ErrTooLarge) || errors.Is(err, syscall.ENOSPC) {
		return fault.Usage("raise limits.run.disk, or copy a smaller folder", "%q does not fit in a workspace of %s", c.Workspace, task.Limits.Disk)
	} else if err != nil {
		return fault.Usage("check the folder's permissions", "cannot copy %q into the workspace: %w", c.Workspace, err)
	}
	s.noteOmitted("into", copier.Omitted)
	return nil
}

// among returns a test for whether a path leads to one of paths, by any name.
func among(paths []string) func(path string) bool {
	var known []os.FileInfo
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			known = append(known, info)
		}
	}
	return func(path string) bool {
		info, err := os.Stat(path)
		return err == nil && slices.ContainsFunc(known, func(other os.FileInfo) bool { return os.SameFile(info, other) })
	}
}

// copyOut needs the task to have ended. It copies regular files and folders only.
func (s *Scope) copyOut(c Command, task sandbox.TaskSpec) error {
	if c.results == "" {
		return nil
	}
	wanted := func(name string) bool {
		return len(c.Collect) == 0 || slices.ContainsFunc(c.Collect, func(path string) bool {
			return path == "." || strings.HasPrefix(name+"/", path+"/") || strings.HasPrefix(path, name+"/")
		})
	}
	copier := files.Copier{
		MaxBytes: int64(task.Limits.Disk),
		Own:      func(f *os.File) error { owner.Give(f); return nil },
		Skip:     func(name string, _ bool) bool { return !wanted(name) },
	}
	target, err := newResults(c.results)
	if err == nil {
		defer func() { _ = target.Close() }()
		err = copier.Copy(task.Workspace.Path(problem.WorkDir), target)
	}
	if err != nil {
		return fault.Host("check the room in --out, and name less with --collect", "the copy of the workspace in %q is incomplete: %w", c.results, err)
	}
	s.noteOmitted("out of", copier.Omitted)
	for _, path := range c.Collect {
		if _, err := target.Lstat(path); err != nil && !slices.Contains(copier.Omitted, path) {
			s.host.options.Progress.Note("kbench: the command left no %q to collect", path)
		}
	}
	return nil
}

// newResults makes dir itself, so that nothing already there can redirect the copy.
func newResults(dir string) (*os.Root, error) {
	parent, err := os.OpenRoot(filepath.Dir(dir))
	if err != nil {
		return nil, err
	}
	defer func() { _ = parent.Close() }()
	if err := parent.Mkdir(resultsDir, 0o755); err != nil {
		return nil, err
	}
	if f, err := parent.Open(resultsDir); err == nil {
		owner.Give(f)
		_ = f.Close()
	}
	return parent.OpenRoot(resultsDir)
}

func (s *Scope) noteOmitted(direction string, names []string) {
	if len(names) > 0 {
		s.host.options.Progress.Note("kbench: not copied %s the workspace, as they are not regular files: %s", direction,
			report.Plain(report.Clip(strings.Join(names, ", "), 200)))
	}
}
