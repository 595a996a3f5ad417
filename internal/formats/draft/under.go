package draft

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/kbench-dev/kbench/internal/spec"
)

// Under returns a copy with the flags --device and --cases written into its keys. The spec was parsed from d, and has them applied.
func (d *Draft) Under(s *spec.Spec, cases string) (*Draft, error) {
	var document yaml.Node
	if err := yaml.Unmarshal(d.Keys, &document); err != nil {
		return nil, err
	}
	root := document.Content[0]
	valueOf := func(key string) *yaml.Node {
		for pair := range slices.Chunk(root.Content, 2) {
			if pair[0].Value == key {
				return pair[1]
			}
		}
		root.Content = append(root.Content, &yaml.Node{Kind: yaml.ScalarNode, Value: key}, &yaml.Node{})
		return root.Content[len(root.Content)-1]
	}
	valueOf("device").SetString(spec.CPU)
	if s.Problem.GPU {
		valueOf("device").SetString(spec.GPU)
	} else if s.Problem.Overrides.CUDAOnCPU {
		*valueOf("cuda_on_cpu") = yaml.Node{Kind: yaml.ScalarNode, Value: "true"}
	}
	if cases != "" {
		firstText, lastText, _ := strings.Cut(cases, "-")
		first, _ := strconv.Atoi(firstText) // the spec has accepted them
		last, _ := strconv.Atoi(cmp.Or(lastText, firstText))
		if list := valueOf("cases"); last <= len(list.Content) {
			list.Content = list.Content[first-1 : last]
		}
	}
	changed := *d
	changed.Keys = YAML(root)
	return &changed, nil
}
