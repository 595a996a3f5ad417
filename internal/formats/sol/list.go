package sol

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/formats/draft"
)

// Listed is a problem in a suite's folder. Its paths are usable from the working directory.
type Listed struct {
	Name      string // the definition's, which two in one folder may share
	Path      string // a SPEC
	Solutions []string
}

// glance is enough of a JSON file to tell what it is.
type glance struct {
	Name, Definition               string
	Axes, Reference, Sources, Spec json.RawMessage

	path string
}

func (g glance) isDefinition() bool { return g.Axes != nil && g.Reference != nil }
func (g glance) isSolution() bool   { return g.Sources != nil && g.Spec != nil }

// isFor is false for a definition too broken to have a name.
func (g glance) isFor(definition string) bool { return definition != "" && g.Definition == definition }

func glanceAt(folder draft.Folder, name string) (g glance, err error) {
	g.path = filepath.Join(string(folder), name)
	text, err := folder.Read(name, maxDocument)
	if err != nil {
		return g, err
	}
	return g, decode(text, &g)
}

// glanceUnder keeps the files that cannot be read, with nothing but their paths.
func glanceUnder(folder draft.Folder, dir string) (found []glance) {
	for _, name := range filesUnder(folder, dir, ".json") {
		g, _ := glanceAt(folder, name)
		found = append(found, g)
	}
	return found
}

// List returns the definitions under dir in the order of their paths, whether or not they can be loaded.
// It returns none for a folder of some other suite.
func List(dir string) (problems []Listed, err error) {
	if _, err := os.ReadDir(dir); err != nil {
		return nil, fault.Usage("name the folder of a suite", "%w", err)
	}
	all := glanceUnder(draft.Folder(dir), ".")
	index := solutionIndex{}
	for _, g := range all {
		folder := folderOf(g.path, "")
		isInDefinitions := string(folder) != filepath.Dir(g.path)
		if g.isDefinition() || !g.isSolution() && (isInDefinitions || filepath.Base(g.path) == FileName) {
			problems = append(problems, Listed{Name: g.Name, Path: g.path, Solutions: index.solutionsOf(g.path, g.Name, folder, draft.Folder(dir))})
		}
	}
	for i, p := range problems {
		if p.Name == "" { // it is broken, and loading it will say how
			problems[i].Name = p.Path
		}
	}
	return problems, nil
}

// Solutions returns the problem's own, which a command judges if it names none.
func (p *Problem) Solutions() []string { return solutionIndex{}.solutionsOf(p.path, p.Name, p.folder) }

// solutionIndex remembers what is in the `solutions` of some folders.
type solutionIndex map[draft.Folder][]glance

// solutionsOf returns those beside a definition, and those in the folders' `solutions` that name it.
func (index solutionIndex) solutionsOf(definitionPath, name string, folders ...draft.Folder) (paths []string) {
	dir := filepath.Dir(definitionPath)
	isAlone := filepath.Base(definitionPath) == FileName // in a folder of its own
	entries, _ := os.ReadDir(dir)                        // one that cannot be listed has none
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if filepath.Base(definitionPath) == entry.Name() || !(solutions{}).Counts(path) {
			continue
		}
		if g, _ := glanceAt(draft.Folder(dir), entry.Name()); isAlone || g.isFor(name) {
			paths = append(paths, path)
		}
	}
	for _, folder := range folders {
		if _, ok := index[folder]; !ok {
			index[folder] = glanceUnder(folder, solutionsDir)
		}
		for _, g := range index[folder] {
			if g.isSolution() && g.isFor(name) && !slices.Contains(paths, g.path) {
				paths = append(paths, g.path)
			}
		}
	}
	return paths
}
