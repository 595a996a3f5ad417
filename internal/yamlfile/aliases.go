package yamlfile

import "gopkg.in/yaml.v3"

// maxExpanded bounds the text of a document with its aliases written out, in bytes.
const maxExpanded = 8 * MaxSize

// checkExpansion refuses a document in which aliases repeat long values, before any is copied.
// Many short ones are caught as they are visited.
func (n Node) checkExpansion() {
	if n.Size() > maxExpanded {
		n.Failf("write the values out instead of nesting aliases, or make them shorter", "aliases expand to more than %d MiB", maxExpanded>>20)
	}
}

// Size returns the bytes of all keys and values in n, with its aliases written out. It stops counting just past maxExpanded.
func (n Node) Size() int {
	if n.raw == nil {
		return 0
	}
	sizes := map[*yaml.Node]int{}
	var size func(*yaml.Node) int
	size = func(raw *yaml.Node) int {
		if raw.Kind == yaml.AliasNode {
			raw = raw.Alias
		}
		if known, ok := sizes[raw]; ok {
			return known
		}
		sizes[raw] = 0 // an alias may lie inside its own anchor
		total := len(raw.Value)
		for _, child := range raw.Content {
			total = min(total+size(child), maxExpanded+1)
		}
		sizes[raw] = total
		return total
	}
	return size(n.raw)
}
