package yamlfile

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"
)

// Text returns a scalar as written, or fallback if n is absent.
func (n Node) Text(fallback string) string {
	switch {
	case !n.Present():
		return fallback
	case n.isNull():
		n.Failf("give it a value or remove it", "has no value")
	case n.raw.Kind != yaml.ScalarNode:
		n.Failf("write one value, without brackets", "expected a single value, found %s", n.found())
	case strings.ContainsRune(n.raw.Value, 0):
		n.Failf("remove it", "holds a NUL character")
	default:
		return n.raw.Value
	}
	return fallback
}

// OneOf returns a scalar that must be among choices, or fallback if n is absent.
func (n Node) OneOf(fallback string, choices ...string) string {
	text := n.Text(fallback)
	if n.Present() && !slices.Contains(choices, text) {
		n.Failf(Suggest(text, choices), "unknown value %q", text)
		return fallback
	}
	return text
}

// Bool returns true or false, or fallback if n is absent.
func (n Node) Bool(fallback bool) bool {
	text := n.Text("")
	if n.Present() && n.raw.Decode(&fallback) != nil {
		n.Failf("write true or false", "%q is not a boolean", text)
	}
	return fallback
}

// Int returns a whole number in [lo, hi], or fallback if n is absent.
func (n Node) Int(fallback, lo, hi int) int {
	text := n.Text("")
	if !n.Present() {
		return fallback
	}
	v, err := strconv.Atoi(text)
	if err != nil || v < lo || v > hi {
		n.Failf(fmt.Sprintf("write a whole number from %d to %d", lo, hi), "%q is out of range", text)
		return fallback
	}
	return v
}

// NonNegative returns a finite number of at least zero, or fallback if n is absent.
func (n Node) NonNegative(fallback float64) float64 {
	text := n.Text("")
	if !n.Present() {
		return fallback
	}
	v, err := strconv.ParseFloat(text, 64)
	if err != nil || v < 0 || math.IsNaN(v) || math.IsInf(v, 0) {
		n.Failf("write a number such as 1.05 or 1e-4", "%q is not a finite number of at least 0", text)
		return fallback
	}
	return v
}

// List returns the items of a sequence. An absent or empty value has none.
func (n Node) List() []Node {
	if !n.Present() || n.isNull() {
		return nil
	}
	if !n.IsList() {
		n.Failf("write it as [a, b], or one `- item` per line", "expected a list, found %s", n.found())
		return nil
	}
	items := make([]Node, len(n.raw.Content))
	for i, item := range n.raw.Content {
		items[i] = n.doc.wrap(item, fmt.Sprintf("%s[%d]", n.path, i))
	}
	return items
}

// Strings returns a list of scalars.
func (n Node) Strings() []string {
	var texts []string
	for _, item := range n.List() {
		texts = append(texts, item.Text(""))
	}
	return texts
}

// Map is a mapping with its keys in the order written.
type Map struct {
	Node
	Keys   []string
	values map[string]Node
}

// Map returns a mapping with any keys. An absent or empty value has none.
func (n Node) Map() Map {
	m := Map{Node: n, values: map[string]Node{}}
	m.add(n, 0)
	return m
}

// add copies from's entries. Those that come through a merge key never override.
func (m *Map) add(from Node, depth int) {
	if !from.Present() || from.isNull() {
		return
	}
	if !from.IsMap() {
		from.Failf("write it as {key: value}, or one `key: value` per line", "expected keys and values, found %s", from.found())
		return
	}
	if depth > 16 {
		from.Failf("write the values out", "merge keys nest too deeply")
		return
	}
	var merged []Node
	for i := 0; i+1 < len(from.raw.Content); i += 2 {
		key := m.doc.wrap(from.raw.Content[i], m.path)
		name := key.Text("")
		value := m.doc.wrap(from.raw.Content[i+1], m.child(name))
		value.line = key.line
		earlier, repeated := m.values[name]
		switch {
		case key.raw.Tag == "!!merge" && value.IsList():
			merged = append(merged, value.List()...)
		case key.raw.Tag == "!!merge":
			merged = append(merged, value)
		case !repeated:
			m.Keys, m.values[name] = append(m.Keys, name), value
		case depth == 0:
			key.Failf("keep one of them", "key %q is already set on line %d", name, earlier.line)
		}
	}
	for _, next := range merged {
		m.add(next, depth+1)
	}
}

// Fields returns a mapping whose keys must be among known.
func (n Node) Fields(known ...string) Map {
	m := n.Map()
	for _, key := range m.Keys {
		if !slices.Contains(known, key) {
			at := m.values[key]
			at.path = n.path
			at.Failf(Suggest(key, known), "unknown key %q", key)
		}
	}
	return m
}

// Get returns the value of key, which may be absent.
func (m Map) Get(key string) Node {
	if n, ok := m.values[key]; ok {
		return n
	}
	return Node{doc: m.doc, path: m.child(key), line: m.line}
}

// Need returns the value of a required key. example shows how to write it.
func (m Map) Need(key, example string) Node {
	n := m.Get(key)
	if n.raw == nil {
		m.Failf(fmt.Sprintf("add, for example, `%s: %s`", key, example), "missing key %q", key)
	}
	return n
}

func (m Map) child(key string) string {
	if m.path == "" {
		return key
	}
	return m.path + "." + key
}

func (n Node) found() string {
	switch {
	case n.IsMap():
		return "keys and values"
	case n.IsList():
		return "a list"
	}
	return fmt.Sprintf("%.40q", n.raw.Value)
}
