package gpumode

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"

	"github.com/kbench-dev/kbench/internal/yamlfile"
)

// reserved is the keys of a case that a spec keeps for itself. They get an underscore, which the adapter takes off again.
var reserved = []string{"name", "weight", "fill", "tolerance"}

// writeCases returns a list of tests or benchmarks as a key of a spec.
func writeCases(key string, list yamlfile.Node) string {
	var text strings.Builder
	for _, item := range list.List() {
		arguments := item.Map()
		var pairs []string
		for _, name := range arguments.Keys {
			value := writeValue(arguments.Get(name))
			if slices.Contains(reserved, name) {
				name += "_"
			}
			if !plainName.MatchString(name) {
				name = quoted(name)
			}
			pairs = append(pairs, name+": "+value)
		}
		text.WriteString("  - {" + strings.Join(pairs, ", ") + "}\n")
	}
	if text.Len() == 0 {
		return ""
	}
	return key + ":\n" + text.String()
}

var (
	plainName       = regexp.MustCompile(`^\w+$`)
	numberOrBoolean = regexp.MustCompile(`^(-?\d[\d_]*(\.\d+)?([eE][-+]?\d+)?|(?i:true|false))$`)
)

// writeValue quotes all other text, as a spec would work out what looks like arithmetic.
func writeValue(n yamlfile.Node) string {
	if n.IsList() {
		var items []string
		for _, item := range n.List() {
			items = append(items, writeValue(item))
		}
		return "[" + strings.Join(items, ", ") + "]"
	}
	text := n.Text("")
	if n.Quoted() || !numberOrBoolean.MatchString(text) {
		return quoted(text)
	}
	return strings.ReplaceAll(text, "_", "")
}

// quoted writes text as JSON, which YAML reads too.
func quoted(text string) string {
	data, _ := json.Marshal(text) // any string can be marshalled
	return string(data)
}
