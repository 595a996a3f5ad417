// Package policy reads policy files. A policy chooses the runtime, the limits and what
// untimed tasks may reach. The rest of the isolation is fixed, in package sandbox.
package policy

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/yamlfile"
	"github.com/kbench-dev/kbench/policies"
)

// Default names the policy used when none is chosen.
const Default = "default"

// The runtimes.
const (
	Runc  = "runc"
	Runsc = "runsc"
)

// Policy is a parsed policy file.
type Policy struct {
	Name        string   `json:"name"`
	Description string   `json:"description"`
	Runtime     string   `json:"runtime"`
	Limits      Stages   `json:"limits"`
	Network     Network  `json:"network,omitzero"`
	Secrets     []Secret `json:"secrets,omitempty"`
	Text        []byte   `json:"-"` // the file as written
}

// Names lists the built-in policies.
func Names() []string {
	names, _ := fs.Glob(policies.Files, "*.yaml") // the pattern is valid
	for i, name := range names {
		names[i] = strings.TrimSuffix(name, ".yaml")
	}
	return names
}

// IsFile reports whether ref is the path of a file rather than a built-in name.
func IsFile(ref string) bool { return strings.ContainsRune(ref, '/') || filepath.Ext(ref) != "" }

// Load returns the built-in policy or the policy file that ref names. What a
// file leaves out comes from the default policy.
func Load(ref string) (Policy, error) {
	read := yamlfile.Read
	if !IsFile(ref) {
		if !slices.Contains(Names(), ref) {
			return Policy{}, fault.Usage(yamlfile.Suggest(ref, Names())+", or a path such as ./policy.yaml", "unknown policy %q", ref)
		}
		read = func(name string) ([]byte, error) { return policies.Files.ReadFile(name + ".yaml") }
	}
	text, err := read(ref)
	if err != nil {
		return Policy{}, err
	}
	var base Policy
	if ref != Default {
		if base, err = Load(Default); err != nil {
			return Policy{}, err
		}
	}
	root, err := yamlfile.Parse(ref, text)
	if err != nil {
		return Policy{}, err
	}
	m := root.Fields("version", "description", "runtime", "limits", "network", "secrets")
	m.Get("version").OneOf("1", "1")
	network := parseNetwork(m.Get("network"))
	return Policy{
		Name:        ref,
		Description: m.Get("description").Text(""),
		Runtime:     m.Get("runtime").OneOf(base.Runtime, Runc, Runsc),
		Limits:      base.Limits.With(ParseStages(m.Get("limits"))),
		Network:     network,
		Secrets:     parseSecrets(m.Get("secrets"), network, filepath.Dir(ref)),
		Text:        text,
	}, root.Err()
}
