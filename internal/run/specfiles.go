package run

import (
	"bytes"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kbench-dev/kbench/internal/events"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/store"
)

// sortSpecFiles picks from the spec's folder what its own commands may depend on. They can read
// all of it, but it often holds candidates, logs and reports too, which come and go between runs.
// named is the files that the commands or the reference mention, directly or through each other.
// others is the rest, less what looks like a candidate or like output.
func (p *Problem) sortSpecFiles(folder files.Set) (named, others files.Set) {
	named, others = files.Set{}, files.Set{}
	if len(folder) == 0 {
		return named, others
	}
	unnamed := p.withoutResults(folder)
	said := mentions{}
	said.add([]byte(strings.Join(slices.Concat(p.spec.Checker.Command, p.plan.Workers[problem.Reference].Args), "\n")))
	for _, file := range p.reference.Files {
		said.add(file.Data)
	}
	for grew := true; grew; {
		before := len(named)
		unnamed = slices.DeleteFunc(unnamed, func(name string) bool {
			if !said.cover(name) {
				return false
			}
			named[name] = folder[name]
			said.add(folder[name].Data)
			return true
		})
		grew = len(named) > before
	}
	extensions := language.Of(p.spec).Layout(p.spec).Extensions
	for _, name := range unnamed {
		isCandidate := slices.Contains(extensions, path.Ext(name)) || liesBeside(folder, name, p.spec.Source)
		if !isCandidate && !looksLikeOutput(name) {
			others[name] = folder[name]
		}
	}
	return named, others
}

// withoutResults lists a folder's files, but for those in any run's folder, and in the one that leads to this run's.
func (p *Problem) withoutResults(folder files.Set) []string {
	specDir, _ := filepath.Abs(filepath.Dir(p.spec.Path)) // if either fails, nothing more is left out
	outDir, _ := filepath.Abs(p.service.options.OutDir)
	inside, _ := filepath.Rel(specDir, outDir)
	top, _, _ := strings.Cut(inside, "/")
	own := []string{store.ResultsFile, store.RunFile, store.ShardFile, events.FileName}
	return slices.DeleteFunc(folder.Names(), func(name string) bool {
		return p.service.options.OutDir != "" && strings.HasPrefix(name, top+"/") && looksLikeOutput(path.Base(name)) ||
			slices.Contains(own, name) || liesBeside(folder, name, own...) || strings.Contains("/"+name, "/__pycache__/")
	})
}

// liesBeside reports whether name is under a subfolder that holds one of markers.
func liesBeside(folder files.Set, name string, markers ...string) bool {
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		for _, marker := range markers {
			if _, ok := folder[path.Join(dir, marker)]; ok {
				return true
			}
		}
	}
	return false
}

// looksLikeOutput takes such files in a subfolder for a test's data, unless they are logs.
func looksLikeOutput(name string) bool {
	reports := []string{".txt", ".out", ".err", ".json", ".jsonl", ".html", ".xml", ".md", ".csv"}
	return path.Ext(name) == ".log" || path.Dir(name) == "." && slices.Contains(reports, path.Ext(name))
}

// mentions is the words of some scripts that may be the names of files, or patterns such as "*.txt".
type mentions map[string]bool

var (
	fileWord = regexp.MustCompile(`[\pL\pN_*][\pL\pN_.+-]*`)
	// Python names a module without its extension.
	importLine = regexp.MustCompile(`(?m)^\s*(?:import|from|-m)\s+(.*)$`)
	moduleWord = regexp.MustCompile(`[\pL\pN_]+`)
)

// maxScript is the size above which a file is taken for data, which mentions no other.
const maxScript = 1 << 20

func (m mentions) add(script []byte) {
	if len(script) > maxScript || bytes.IndexByte(script, 0) >= 0 {
		return
	}
	for _, word := range fileWord.FindAll(script, -1) {
		m[string(word)] = true
	}
	for _, line := range importLine.FindAllSubmatch(script, -1) {
		for _, module := range moduleWord.FindAll(line[1], -1) {
			m[string(module)+".py"] = true
		}
	}
}

func (m mentions) cover(name string) bool {
	base := path.Base(name)
	if base == "__init__.py" || base == "__main__.py" {
		base = path.Base(path.Dir(name)) + ".py"
	}
	return path.Ext(base) != "" && m["*"+path.Ext(base)] || !slices.ContainsFunc(fileWord.FindAllString(base, -1), func(word string) bool { return !m[word] })
}
