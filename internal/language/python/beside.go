package python

import (
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kbench-dev/kbench/internal/candidate"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/spec"
)

var (
	importStatement = regexp.MustCompile(`(?m)(?:^|[;:\x{FEFF}])[ \t]*(?:from[ \t]+(\w+)|import[ \t]+([\w., \t]+))`)
	quotedFileName  = regexp.MustCompile(`["']([\w./ -]+\.\w+)["']`)
)

// withFilesBeside adds to a reference that is a single file the modules beside it that it imports, and
// the files that it names. Candidates see all of these, and the rest of the folder may hold other candidates.
func withFilesBeside(s *spec.Spec, reference candidate.Source) (candidate.Source, error) {
	if reference.Main != reference.Path {
		return reference, nil
	}
	n := neighbours{
		dir: filepath.Dir(reference.Path), found: reference.Files, tried: map[string]bool{},
		reader: &files.Reader{MaxBytes: candidate.MaxBytes, MaxEntries: candidate.MaxFiles, Skip: isNoPartOfAPackage},
	}
	n.candidates, _ = os.Stat(s.Candidates) // there may be none
	if err := n.addNamedIn(reference.Files[s.Source].Data); err != nil {
		return reference, fault.Usage("keep large data in the `image` or a toolchain",
			"%s: cannot use what the reference %q needs beside it: %w", s.Path, s.Reference, err)
	}
	return reference, nil
}

func isNoPartOfAPackage(name string, _ bool) bool {
	return strings.HasPrefix(path.Base(name), ".") || path.Base(name) == "__pycache__"
}

// neighbours gathers files from the reference's folder.
type neighbours struct {
	dir        string
	candidates os.FileInfo
	reader     *files.Reader
	found      files.Set
	tried      map[string]bool // modules, so that the work grows with the source and not with its square
}

func (n neighbours) addNamedIn(source []byte) error {
	for _, module := range importedBy(source) {
		if n.tried[module] {
			continue
		}
		n.tried[module] = true
		if err := n.addFile(module + ".py"); err != nil {
			return err
		}
		if err := n.addPackage(module); err != nil {
			return err
		}
	}
	for _, match := range quotedFileName.FindAllSubmatch(source, -1) {
		if name := path.Clean(string(match[1])); filepath.IsLocal(name) && path.Ext(name) != ".py" {
			if err := n.addFile(name); err != nil {
				return err
			}
		}
	}
	return nil
}

// importedBy lists the top-level modules that some source imports.
func importedBy(source []byte) (modules []string) {
	for _, match := range importStatement.FindAllSubmatch(source, -1) {
		for clause := range strings.SplitSeq(string(match[1])+string(match[2]), ",") {
			if words := strings.Fields(strings.ReplaceAll(clause, ".", " ")); len(words) > 0 {
				modules = append(modules, words[0])
			}
		}
	}
	return modules
}

// isPlain reports whether name is a file or a folder that is reached through no link, hidden folder or folder of candidates.
func (n neighbours) isPlain(name string, kind os.FileMode) bool {
	info, err := os.Lstat(filepath.Join(n.dir, name))
	if err != nil || info.Mode().Type() != kind || isNoPartOfAPackage(name, false) || os.SameFile(info, n.candidates) {
		return false
	}
	return path.Dir(name) == "." || n.isPlain(path.Dir(name), os.ModeDir)
}

func (n neighbours) addFile(name string) error {
	if _, has := n.found[name]; has || !n.isPlain(name, 0) {
		return nil
	}
	file, err := n.reader.File(filepath.Join(n.dir, name))
	if err != nil {
		return err
	}
	return n.add(name, file)
}

func (n neighbours) addPackage(name string) error {
	isInside := func(found string) bool { return strings.HasPrefix(found, name+"/") && path.Ext(found) == ".py" }
	if !n.isPlain(name, os.ModeDir) || slices.ContainsFunc(n.found.Names(), isInside) {
		return nil
	}
	// A folder that only shares its name with an installed module, as a virtual environment may, has no modules of its own.
	if modules, _ := filepath.Glob(filepath.Join(n.dir, name, "*.py")); len(modules) == 0 {
		return nil
	}
	tree, err := n.reader.Tree(filepath.Join(n.dir, name))
	if err != nil {
		return err
	}
	for _, inside := range tree.Names() {
		n.found[path.Join(name, inside)] = tree[inside]
	}
	for _, inside := range tree.Names() {
		if err := n.add(path.Join(name, inside), tree[inside]); err != nil {
			return err
		}
	}
	return nil
}

func (n neighbours) add(name string, file files.File) error {
	n.found[name] = file
	if path.Ext(name) != ".py" {
		return nil
	}
	return n.addNamedIn(file.Data)
}
