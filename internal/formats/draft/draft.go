// Package draft has what the readers of other suites' formats share: the spec that each
// one writes, and a way to read a suite's files without leaving its folder.
package draft

import (
	"bytes"
	"fmt"
	"maps"
	"regexp"
	"unicode/utf8"

	"gopkg.in/yaml.v3"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/spec"
	"github.com/kbench-dev/kbench/internal/yamlfile"
)

// Draft is a problem of another suite, as an ordinary spec. All of it is in memory.
type Draft struct {
	// Keys is the spec in YAML's block style, without the key `reference`.
	Keys []byte
	// Reference is the reference's folder, whose main file is named by the spec's `source`.
	Reference files.Set
	// Sources is what the draft was made from. Written to an empty folder, the file Main in it gives
	// the same draft again, with no options. It is what a client sends to a server.
	Sources files.Set
	Main    string
}

// ReferenceDir is where Files puts the reference.
const ReferenceDir = "reference"

// Text returns the spec with the reference's text files written in it, and the files that it has no room for.
func (d *Draft) Text() (text []byte, leftOut files.Set) {
	inline, leftOut := map[string]string{}, files.Set{}
	room := yamlfile.MaxSize / 2
	for _, name := range d.Reference.Names() {
		data := d.Reference[name].Data
		if len(data) > room || !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
			leftOut[name] = d.Reference[name]
			continue
		}
		inline[name] = string(data)
		room -= len(data)
	}
	return append(bytes.Clone(d.Keys), YAML(map[string]any{"reference": map[string]any{"files": inline}})...), leftOut
}

// Files returns the spec as a folder of its own.
func (d *Draft) Files() files.Set {
	set := files.Set{spec.FileName: {Data: fmt.Appendf(nil, "%sreference: %s\n", d.Keys, ReferenceDir)}}
	for name, file := range d.Reference {
		set[ReferenceDir+"/"+name] = file
	}
	return set
}

// Parse returns the spec, as if it were the file at path.
func (d *Draft) Parse(path string, languages spec.Languages) (*spec.Spec, error) {
	text, leftOut := d.Text()
	s, err := spec.Parse(path, text, languages)
	// The lines of the generated text are not those of the user's file.
	if err != nil {
		cause := regexp.MustCompile(`^`+regexp.QuoteMeta(path)+`:\d+: `).ReplaceAllString(err.Error(), "")
		return nil, fault.Usage(fault.Hint(err), "%s: %s", path, cause)
	}
	for i := range s.Problem.Cases {
		s.Problem.Cases[i].Where = path
	}
	maps.Copy(s.ReferenceFiles, leftOut)
	s.Origin = &spec.Origin{Files: d.Sources, Main: d.Main}
	return s, nil
}

// YAML writes plain data, or a yaml.Node, as a spec would have it.
func YAML(value any) []byte {
	var text bytes.Buffer
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	_ = encoder.Encode(value) // plain data can always be written to memory
	_ = encoder.Close()
	return text.Bytes()
}
