// Package gpumode reads a GPU MODE problem, a task.yml with the files that it lists, as a spec.
// The problem's own generate_input, ref_kernel and check_implementation are used, and its eval.py is not.
package gpumode

import (
	"bytes"
	_ "embed"
	"fmt"
	"path"
	"path/filepath"

	"github.com/kbench-dev/kbench/internal/candidate"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/formats/draft"
	"github.com/kbench-dev/kbench/internal/yamlfile"
)

//go:embed kbench_gpumode.py
var adapter []byte

const (
	adapterFile   = "kbench_gpumode.py"
	referenceFile = "reference.py"
	// submissionMark is the `source` of the file that is the candidate.
	submissionMark = "@SUBMISSION@"
)

// A candidate starts with copies of the names in the reference's main file, so that has no others.
const mainFile = "from kbench_gpumode import check_output, make_inputs\nfrom reference import ref_kernel\n"

// The suite's generators make inputs of particular kinds, such as positive definite ones, so they are not varied.
// One problem's answer is its input, so a trivial answer is a warning.
const fixedKeys = `version: 1
language: torch
device: gpu
entry: {reference: ref_kernel, candidate: custom_kernel}
inputs: make_inputs
check: check_output
vary_inputs: false
allow_trivial: true
`

// overall has the spec's word for each `ranking_by`.
var overall = map[string]string{"last": "last", "mean": "total", "geom": "geomean"}

// Read returns the problem whose task file is at path. If within is not "", nothing outside that folder is read.
func Read(path, within string) (*draft.Draft, error) {
	s, text, err := openSuite(path, within)
	if err != nil {
		return nil, err
	}
	root, err := yamlfile.Parse(path, text)
	if err != nil {
		return nil, err
	}
	task := root.Map()
	refuseUnsupported(task)
	d := &draft.Draft{Main: s.sourceName(s.taskFile), Reference: files.Set{}}
	d.Sources = files.Set{d.Main: {Data: text}}
	submission := s.gather(task, d)
	ranking := task.Get("ranking_by").OneOf("last", "last", "mean", "geom")
	benchmarks := task.Need("benchmarks", "[{size: 1024, seed: 1}]")
	if len(benchmarks.List()) == 0 {
		benchmarks.Failf("add one, as in `- {size: 1024, seed: 1}`", "there is no benchmark to time")
	}
	cases := writeCases("cases", benchmarks) + writeCases("edge_cases", task.Get("tests"))
	if err := root.Err(); err != nil {
		return nil, err
	}
	if err := checkInterface(path, d.Reference); err != nil {
		return nil, err
	}
	d.Reference[adapterFile], d.Reference[submission] = files.File{Data: adapter}, files.File{Data: []byte(mainFile)}
	d.Keys = fmt.Appendf(nil, "%sname: %s\nsource: %s\ncandidates: %[3]s\noverall: %s\n%s",
		fixedKeys, quoted(s.name()), quoted(submission), overall[ranking], cases)
	return d, nil
}

func refuseUnsupported(task yamlfile.Map) {
	if n := task.Get("multi_gpu"); n.Bool(false) {
		n.Failf("use GPU MODE's own runner for this problem", "kbench cannot judge a problem that needs several GPUs")
	}
	if n := task.Get("lang"); n.OneOf("py", "py", "cu") == "cu" {
		n.Failf("write a spec with `language: cuda`, or use the Python form, in which CUDA goes through load_inline",
			"kbench reads only GPU MODE's Python form, and not its CUDA form")
	}
}

// gather adds the task's `files` to a draft, and returns the name that the candidate has among them.
func (s suite) gather(task yamlfile.Map, d *draft.Draft) (submission string) {
	harness := task.Get("config").Map().Get("main").Text("eval.py")
	listed := task.Need("files", `[{name: submission.py, source: "@SUBMISSION@"}]`)
	seen, room := map[string]bool{adapterFile: true}, int64(candidate.MaxBytes)
	for _, item := range listed.List() {
		nameNode, sourceNode := item.Map().Need("name", "utils.py"), item.Map().Need("source", "../utils.py")
		name, source := nameNode.Text(""), sourceNode.Text("")
		switch {
		case !filepath.IsLocal(name) || name != path.Base(name) || name == ".":
			nameNode.Failf("write a name such as utils.py", "%q is not the plain name of a file", name)
		case seen[name]:
			nameNode.Failf("rename it", "the name %q is taken", name)
		case source == submissionMark && (submission != "" || path.Ext(name) != ".py"):
			nameNode.Failf("give "+submissionMark+" to one file, such as submission.py", "the candidate must be one Python file")
		case source == submissionMark:
			submission = name
		case name == harness: // kbench takes its place, so it need not be there
			if _, err := s.locate(source); err != nil {
				sourceNode.Failf(fault.Hint(err), "%v", err)
			}
		default:
			place, data, err := s.read(source, room)
			if err != nil {
				sourceNode.Failf(fault.Hint(err), "%v", err)
			}
			d.Reference[name], d.Sources[s.sourceName(place)] = files.File{Data: data}, files.File{Data: data}
			room -= int64(len(data))
		}
		if task.Err() != nil {
			return ""
		}
		seen[name] = true
	}
	if submission == "" {
		listed.Failf(`add {name: submission.py, source: "@SUBMISSION@"}`, "no file is the candidate")
	}
	return submission
}

// checkInterface only looks for names, to refuse early. The reference's build finds out whether they are defined.
func checkInterface(path string, reference files.Set) error {
	const hint = "kbench needs a " + referenceFile + " with generate_input, ref_kernel and check_implementation; for another interface, write a spec"
	file, has := reference[referenceFile]
	if !has {
		return fault.Usage(hint, "%s: `files` has no %s", path, referenceFile)
	}
	for _, name := range []string{"generate_input", "ref_kernel", "check_implementation"} {
		if !bytes.Contains(file.Data, []byte(name)) && !bytes.Contains(file.Data, []byte("import *")) {
			return fault.Usage(hint, "%s: kbench cannot judge this problem, as its %s does not define %s", path, referenceFile, name)
		}
	}
	return nil
}
