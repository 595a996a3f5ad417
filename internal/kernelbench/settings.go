package kernelbench

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/language/python"
	"github.com/kbench-dev/kbench/internal/spec"
)

// Settings is what every problem's spec gets. The zero value sets nothing.
type Settings struct {
	ShrinkTo int64 // the bytes for one call and its weights; 0 leaves the sizes alone
	keys     mapping
}

// mapping holds a spec's keys. Each value is a mapping, or a string of YAML in flow style.
type mapping map[string]any

// fixedKeys come from the checkout and the run directory.
var fixedKeys = []string{"version", "language", "name", "reference", "candidates"}

// SetText gives a key a value that is text, whatever YAML would make of it.
func (s *Settings) SetText(key, text string) {
	if s.keys == nil {
		s.keys = mapping{}
	}
	s.keys[key] = quoted(text)
}

// Set applies one --set, such as tolerance.rtol=0.01, and returns the spec's key that it is under.
// It replaces an earlier value. Problem.Spec finds out whether a spec may have it.
func (s *Settings) Set(assignment string) (key string, err error) {
	name, text, hasValue := strings.Cut(assignment, "=")
	path := strings.Split(strings.TrimSpace(name), ".")
	if !hasValue || slices.Contains(path, "") {
		return "", fault.Usage("write it as precision=bfloat16 or tolerance.rtol=0.01", "--set %q is not KEY=VALUE", assignment)
	}
	if slices.Contains(fixedKeys, path[0]) {
		return "", fault.Usage("remove it, or write a spec and use `kbench run`", "--set %q: each problem has its own `%s`", assignment, path[0])
	}
	value, err := parseValue(text, len(path) == 1)
	if err != nil {
		return "", fault.Usage("write one YAML value, such as 0.01, [a, b] or '\"some: text\"'", "--set %q: %w", assignment, err)
	}
	if s.keys == nil {
		s.keys = mapping{}
	}
	parent := s.keys
	for i, step := range path[:len(path)-1] {
		if parent[step] == nil {
			parent[step] = mapping{}
		}
		inner, isMapping := parent[step].(mapping)
		if !isMapping {
			return "", fault.Usage("set it as a whole", "--set %q: %s is %s, which has no keys", assignment, strings.Join(path[:i+1], "."), parent[step])
		}
		parent = inner
	}
	parent[path[len(path)-1]] = value
	return path[0], nil
}

func parseValue(text string, isTopLevel bool) (any, error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	var document, second yaml.Node
	if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
		return nil, errors.New("the value is empty")
	} else if err != nil {
		return nil, err
	}
	if err := decoder.Decode(&second); !errors.Is(err, io.EOF) {
		return nil, errors.New("there is more than one value")
	}
	node := document.Content[0]
	if isTopLevel && node.Kind == yaml.ScalarNode && node.Tag == "!!str" {
		return quoted(node.Value), nil // as SetText writes it, so that a flag and its --set give one hash
	}
	return valueOf(node)
}

func valueOf(node *yaml.Node) (any, error) {
	if node.Kind != yaml.MappingNode {
		return flow(node)
	}
	m := mapping{}
	for pair := range slices.Chunk(node.Content, 2) {
		key := pair[0].Value
		if m[key] != nil {
			return nil, fmt.Errorf("key %q is set twice", key)
		}
		value, err := valueOf(pair[1])
		if err != nil {
			return nil, err
		}
		m[key] = value
	}
	return m, nil
}

// flow writes a node so that it can stand between braces. Scalars stay as they were
// written, since a spec tells 1.0 from 1, and "2*64" from 2*64.
func flow(node *yaml.Node) (string, error) {
	if err := makePlain(node); err != nil {
		return "", err
	}
	text, err := yaml.Marshal(&yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle, Content: []*yaml.Node{node}})
	if err != nil {
		return "", err
	}
	text = bytes.TrimSpace(text)
	return string(text[1 : len(text)-1]), nil
}

// makePlain drops comments. It refuses aliases, as sorting the keys could put one before its anchor.
func makePlain(node *yaml.Node) error {
	if node.Kind == yaml.AliasNode {
		return fmt.Errorf("the alias *%s must be written out", node.Value)
	}
	node.HeadComment, node.LineComment, node.FootComment = "", "", ""
	if node.Tag == "!!null" {
		node.Value = "null"
	}
	for _, child := range node.Content {
		if err := makePlain(child); err != nil {
			return err
		}
	}
	return nil
}

// String sorts the keys, so that the order of the flags is no part of the spec's hash.
func (m mapping) String() string {
	var entries []string
	for _, key := range slices.Sorted(maps.Keys(m)) {
		entries = append(entries, fmt.Sprintf("%s:%s", quoted(key), m[key]))
	}
	return "{" + strings.Join(entries, ",") + "}"
}

// quoted writes text as JSON, which YAML reads too.
func quoted(text string) string {
	data, _ := json.Marshal(text) // any string can be marshalled
	return string(data)
}

// Spec returns the problem's spec, as if it lay beside the problem file.
func (p Problem) Spec(settings Settings) (*spec.Spec, error) {
	torch := python.Torch{ShrinkTo: settings.ShrinkTo}
	keys := mapping{"version": "1", "language": quoted(torch.Syntax().Name), "name": quoted(p.Name), "reference": quoted(filepath.Base(p.File))}
	maps.Copy(keys, settings.keys)
	// The comment makes the size part of the spec's hash.
	text := fmt.Appendf(nil, "%s # shrunk to %d", keys, settings.ShrinkTo)
	s, err := spec.Parse(p.File, text, spec.Languages{torch})
	if err == nil && keys["device"] == quoted(spec.CPU) {
		return s.With(spec.CPU, "") // so that samples may name "cuda"
	}
	if err == nil {
		return s, nil
	}
	// The fault is in a flag, and not on a line of the problem file.
	cause := regexp.MustCompile(`^`+regexp.QuoteMeta(p.File)+`:\d+: `).ReplaceAllString(err.Error(), "")
	hint := strings.Replace(fault.Hint(err), "relative to the spec", "relative to the problem's folder, so write an absolute one", 1)
	return nil, fault.Usage(hint, "the spec's keys: %s", cause)
}
