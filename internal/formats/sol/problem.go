// Package sol reads the problems and solutions of SOL-ExecBench and FlashInfer-Bench, which are two
// dialects of one format, and writes their traces. It runs none of their code.
package sol

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/formats/draft"
)

// FileName is what SOL-ExecBench calls a definition, in a folder of its own.
const FileName = "definition.json"

// The other names that the suites give their files and folders.
const (
	workloadFile   = "workload.jsonl" // beside a definition of SOL-ExecBench's
	definitionsDir = "definitions"
	workloadsDir   = "workloads"
	solutionsDir   = "solutions"
)

// Options say where a definition's other files are. All may be "".
type Options struct {
	Workloads string // a file, in place of those that the suite has
	Blobs     string // one more folder in which to look for safetensors files
	Root      string // a folder that the suite's cannot be larger than
}

// Problem is a definition with its workloads.
type Problem struct {
	definition
	path      string
	text      []byte
	folder    draft.Folder // the suite's
	blobs     draft.Folder
	workloads []workload
	cases     []judgedCase // once Settle has run
}

// IsJSON reports whether a file is named as a definition or a solution is.
func IsJSON(path string) bool { return strings.EqualFold(filepath.Ext(path), ".json") }

// Read reads a definition and its workloads, and refuses a kind of problem that kbench cannot judge.
func Read(path string, o Options) (*Problem, error) {
	p := &Problem{path: path, folder: folderOf(path, o.Root), blobs: draft.Folder(o.Blobs)}
	var err error
	if p.text, err = readNamed(path); err != nil {
		return nil, fault.Usage("check the path", "no spec at %q: %w", path, err)
	}
	if p.definition, err = parseDefinition(p.text); err != nil {
		return nil, fault.Usage("a definition of SOL-ExecBench or FlashInfer-Bench is a JSON object with name, axes, inputs, outputs and reference", "%s: %w", path, err)
	}
	if err := p.refuseOwnEvaluator(); err != nil {
		return nil, err
	}
	if p.workloads, err = p.findWorkloads(o.Workloads); err != nil {
		return nil, fault.Usage("mend it, or name another file with --workloads", "%w", err)
	}
	if len(p.workloads) == 0 && o.Workloads != "" {
		return nil, fault.Usage("check that it is the file for this definition", "%s has no workloads for %q", o.Workloads, p.Name)
	}
	if len(p.workloads) == 0 {
		return nil, fault.Usage("name their file with --workloads", "%s: no workloads for %q are in a %s beside it, or under %s",
			path, p.Name, workloadFile, filepath.Join(string(p.folder), workloadsDir))
	}
	taken := map[string]bool{}
	for i, w := range p.workloads {
		p.workloads[i].key = unique(w.UUID, taken)
	}
	return p, nil
}

// readNamed reads a file that the user named, which may be anywhere, or a pipe.
func readNamed(path string) ([]byte, error) {
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a FIFO with no writer must not hang the open
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(file, maxDocument+1))
	if len(text) > maxDocument {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", maxDocument>>20)
	}
	return text, err
}

// folderOf returns the suite's folder: the one that has a definition in its `definitions`, or else the definition's own.
func folderOf(definitionPath, root string) draft.Folder {
	own := filepath.Dir(definitionPath)
	if _, err := os.Lstat(filepath.Join(own, workloadFile)); err == nil {
		return draft.Folder(own)
	}
	absolute, _ := filepath.Abs(own) // "" has no such parent
	for dir := own; absolute != filepath.Dir(absolute); absolute = filepath.Dir(absolute) {
		dir = filepath.Join(dir, "..")
		if filepath.Base(absolute) == definitionsDir && (root == "" || draft.Folder(root).Holds(dir)) {
			return draft.Folder(dir)
		}
	}
	return draft.Folder(own)
}

// refuseOwnEvaluator refuses the problems that FlashInfer-Bench does not judge by comparing outputs.
func (p *Problem) refuseOwnEvaluator() error {
	const hint = "write it as a function whose `check` accepts any valid answer"
	switch {
	case p.OpType == "sampling":
		return fault.Usage(hint, "%s: kbench cannot judge sampling, whose answers are right only as a distribution", p.path)
	case strings.HasPrefix(p.Name, "dsa_topk_indexer"):
		return fault.Usage(hint, "%s: kbench cannot judge this top-k indexer, whose indices may come in any order", p.path)
	}
	return nil
}

func (p *Problem) findWorkloads(named string) (found []workload, err error) {
	if named != "" {
		text, err := readNamed(named)
		if err != nil {
			return nil, fmt.Errorf("cannot read the workloads %q: %w", named, err)
		}
		return p.parseWorkloads(named, text)
	}
	text, err := p.folder.Read(workloadFile, maxDocument)
	if err == nil {
		return p.parseWorkloads(filepath.Join(string(p.folder), workloadFile), text)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for _, name := range filesUnder(p.folder, workloadsDir, ".jsonl") {
		text, err := p.folder.Read(name, maxDocument)
		var more []workload
		isNamesake := path.Base(name) == p.Name+".jsonl"
		if err == nil && (isNamesake || bytes.Contains(text, jsonOf(p.Name))) {
			more, err = p.parseWorkloads(filepath.Join(string(p.folder), name), text)
		} else if !isNamesake { // a fault in another definition's file is not this one's
			continue
		}
		if err != nil {
			return nil, err
		}
		found = append(found, more...)
	}
	return found, nil
}

// filesUnder lists the names in a suite's folder, under one of its subfolders, that have an extension. It enters no link.
func filesUnder(folder draft.Folder, dir, extension string) (names []string) {
	root, err := os.OpenRoot(string(folder))
	if err != nil {
		return nil
	}
	defer root.Close() //nolint:errcheck // nothing was written
	// What cannot be listed holds nothing that could be read.
	_ = fs.WalkDir(root.FS(), dir, func(name string, entry fs.DirEntry, err error) error {
		isHidden := name != "." && strings.HasPrefix(path.Base(name), ".")
		switch {
		case err == nil && isHidden && entry.IsDir():
			return fs.SkipDir
		case err == nil && !isHidden && !entry.IsDir() && path.Ext(name) == extension:
			names = append(names, name)
		}
		return nil
	})
	return names
}
