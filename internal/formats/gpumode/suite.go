package gpumode

import (
	"bytes"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/formats/draft"
	"github.com/kbench-dev/kbench/internal/yamlfile"
)

// usualRoot is the suite's folder in GPU MODE's repository: problems/COMPETITION/PROBLEM/task.yml.
const usualRoot = "problems"

// sharedExtensions is what a task may take from outside its own folder. Nothing marks a suite's
// folder for certain, and candidates see every file, so a task gets no neighbour's keys or data.
var sharedExtensions = []string{".py", ".h", ".hpp", ".cuh", ".c", ".cpp", ".cu"}

// suite is the folder that a task's paths must stay in. All its paths are absolute, and have no links.
type suite struct {
	root     draft.Folder
	dir      string // the task's own
	taskFile string
	// names is the last folders of dir, up to two, as far as they may be shown.
	names []string
}

// openSuite also returns the task file's text.
func openSuite(taskFile, within string) (s suite, text []byte, err error) {
	if s.taskFile, err = realPath(taskFile); err != nil {
		return s, nil, fault.Usage("check the path and its permissions", "%w", err)
	}
	s.dir = filepath.Dir(s.taskFile)
	top := string(filepath.Separator)
	if within != "" {
		if top, err = realPath(within); err != nil {
			return s, nil, err
		}
	}
	inTop, isInside := draft.Folder(top).NameOf(s.dir)
	if !isInside {
		return s, nil, fault.Usage("put the file itself there", "%q leads outside its folder through a link", taskFile)
	}
	if inTop != "." {
		s.names = strings.Split(inTop, "/")
		s.names = s.names[max(len(s.names)-2, 0):]
	}
	s.root = draft.Folder(s.findRoot(top))
	text, err = yamlfile.Read(s.taskFile)
	return s, text, err
}

func realPath(name string) (string, error) {
	absolute, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(absolute)
}

// findRoot returns the folder above the task's, or the one above that if it plainly holds competitions. It goes no higher than top.
func (s suite) findRoot(top string) string {
	parent := filepath.Dir(s.dir)
	if s.dir == top || parent == "/" {
		return s.dir
	}
	above := filepath.Dir(parent)
	if parent != top && (filepath.Base(above) == usualRoot || listsProblem(above, path.Join(s.names...))) {
		return above
	}
	return parent
}

// listsProblem reports whether a folder has a competition's file that names this directory.
func listsProblem(folder, directory string) bool {
	entries, _ := os.ReadDir(folder) // one that cannot be read lists nothing
	for _, entry := range entries {
		if !isYAML(entry.Name()) {
			continue
		}
		text, err := draft.Folder(folder).Read(entry.Name(), yamlfile.MaxSize)
		if err != nil {
			continue
		}
		root, err := yamlfile.Parse(entry.Name(), text)
		isIt := func(item yamlfile.Node) bool { return path.Clean(item.Map().Get("directory").Text("")) == directory }
		if err == nil && slices.ContainsFunc(root.Map().Get("problems").List(), isIt) {
			return true
		}
	}
	return false
}

// name is the problem's, as in pmpp_v2/sort_py.
func (s suite) name() string {
	if len(s.names) == 0 {
		return "task"
	}
	return path.Join(s.names...)
}

// sourceName places a file among a draft's Sources, which have the layout of GPU MODE's repository.
func (s suite) sourceName(file string) string {
	relative, _ := filepath.Rel(s.dir, file) // both are absolute
	name := path.Join(path.Join(s.names...), relative)
	if len(s.names) < 2 {
		return name
	}
	return path.Join(usualRoot, name)
}

// locate returns the path that a `source` spells, without looking at the disk.
func (s suite) locate(source string) (string, error) {
	file := filepath.Join(s.dir, source)
	if filepath.IsAbs(source) || !s.root.Holds(file) {
		return "", fault.Usage("keep a task's files in its own folder, or in the one above it", "%q is outside the suite's folder", source)
	}
	return file, nil
}

// read returns a `source` of at most limit bytes, with the path that it spells.
func (s suite) read(source string, limit int64) (file string, data []byte, err error) {
	if file, err = s.locate(source); err != nil {
		return "", nil, err
	}
	target, err := filepath.EvalSymlinks(file)
	if err != nil {
		if cause := errors.Unwrap(err); cause != nil {
			err = cause
		}
		return "", nil, fault.Usage("paths are relative to the task's folder", "cannot read %q: %w", source, err)
	}
	name, isInside := s.root.NameOf(target)
	if !isInside {
		return "", nil, fault.Usage("put the file itself there", "%q leads outside the suite's folder through a link", source)
	}
	if !draft.Folder(s.dir).Holds(target) && (!slices.Contains(sharedExtensions, path.Ext(name)) || strings.Contains("/"+name, "/.")) {
		return "", nil, fault.Usage("move it into the task's folder", "%q is outside the task's own folder, from where only source code that is not hidden is taken", source)
	}
	if data, err = s.root.Read(name, limit); err != nil {
		return "", nil, fault.Usage("name a regular file, and keep large data in the `image` or a toolchain", "%w", err)
	}
	if bytes.HasPrefix(data, []byte("version https://git-lfs.")) {
		return "", nil, fault.Usage("fetch the data with `git lfs pull`", "%q is a Git LFS pointer, and not the data", source)
	}
	return file, data, nil
}
