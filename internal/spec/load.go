package spec

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/yamlfile"
)

// FileName is the spec that a directory stands for.
const FileName = "kbench.yaml"

var identifier = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// Load reads the spec at path, which may be a directory that holds FileName.
func Load(path string) (*Spec, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		path = filepath.Join(path, FileName)
	}
	text, err := yamlfile.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fault.Usage("check the path, or write an example with `kbench init`", "no spec at %q", path)
	}
	if err != nil {
		return nil, err
	}
	return Parse(path, text)
}

// Parse reads a spec from text. Its paths are relative to path's directory, and
// those that it needs must exist.
func Parse(path string, text []byte) (*Spec, error) {
	root, err := yamlfile.Parse(path, text)
	if err != nil {
		return nil, err
	}
	if !root.IsMap() {
		root.Failf("the spec comes first, as in `kbench run kbench.yaml candidates/`", "not a spec: expected keys such as version and language")
	}
	// Another version or language may have other keys, so these two come first.
	root.Map().Get("version").OneOf("1", "1")
	language := available(root.Map().Get("language"), []string{"c", "cpp"}, "cuda", "torch", "program")
	m := root.Fields("version", "language", "reference", "entry", "args", "cases", "edge_cases", "name", "device",
		"candidates", "source", "min_speedup", "gate", "rounds", "tolerance", "allow_trivial", "prepare", "build",
		"image", "toolchains", "env", "setup", "policy", "limits", "timing", "verifier")
	m.Need("version", "1")
	m.Need("language", "c")
	available(m.Get("device"), []string{"cpu"}, "gpu")
	available(m.Get("timing"), []string{"sealed"}, "audited")
	unavailable(m, "verifier")

	dir := folder(filepath.Dir(path))
	absolute, err := filepath.Abs(string(dir))
	if err != nil {
		return nil, err
	}
	s := &Spec{
		Path:       path,
		Text:       text,
		Name:       m.Get("name").Text(filepath.Base(absolute)),
		Language:   language,
		Candidates: dir.join(m.Get("candidates").Text("candidates")),
		Source:     parseSource(m.Get("source"), "kernel."+language),
		Entry:      parseIdentifier(m.Need("entry", "softmax")),
		Build:      dir.parseBuild(m.Get("build")),
		Image:      dir.parseImage(m.Get("image")),
		Setup:      parseSetup(m.Get("setup")),
		Env:        parseEnv(m.Get("env")),
		Policy:     dir.parsePolicy(m.Get("policy")),
		Limits:     policy.ParseStages(m.Get("limits")),
		Problem: Problem{
			Prepare:      parseIdentifier(m.Get("prepare")),
			MinSpeedup:   m.Get("min_speedup").NonNegative(1.05),
			GateEach:     m.Get("gate").OneOf("mean", "mean", "each") == "each",
			Rounds:       m.Get("rounds").Int(0, MinRounds, MaxRounds),
			AllowTrivial: m.Get("allow_trivial").Bool(false),
		},
	}
	s.Args, s.Cases = parseCases(m)
	for _, n := range m.Get("toolchains").List() {
		s.Toolchains = append(s.Toolchains, dir.existing(n, fs.FileMode.IsDir, "a directory"))
	}
	reference := m.Need("reference", "reference."+language)
	s.ReferenceBuild = s.Build
	if reference.IsMap() {
		fields := reference.Fields("path", "build", "run")
		unavailable(fields, "run")
		if build := fields.Get("build"); build.Present() {
			s.ReferenceBuild = dir.parseBuild(build)
		}
		reference = fields.Need("path", "reference."+language)
	}
	s.Reference = dir.existing(reference, isFileOrDir, "a file or a directory")
	if err := root.Err(); err != nil {
		return nil, err
	}
	return s, nil
}

// available reads a choice, telling values that are planned from those that are unknown.
func available(n yamlfile.Node, working []string, planned ...string) string {
	if text := n.Text(""); slices.Contains(planned, text) {
		n.Failf("use "+strings.Join(working, " or "), "%q is not supported yet", text)
	}
	return n.OneOf(working[0], working...)
}

func unavailable(m yamlfile.Map, keys ...string) {
	for _, key := range keys {
		if n := m.Get(key); n.Present() {
			n.Failf("remove the key", "not supported yet")
		}
	}
}

func parseIdentifier(n yamlfile.Node) string {
	name := n.Text("")
	if n.Present() && !identifier.MatchString(name) {
		n.Failf("use ASCII letters, digits and underscores, and no digit first", "%q is not an identifier", name)
	}
	return name
}

func parseSource(n yamlfile.Node, fallback string) string {
	name := n.Text(fallback)
	if !filepath.IsLocal(name) || filepath.Clean(name) == "." {
		n.Failf("write a name such as "+fallback, "%q is not a file inside a candidate's directory", name)
	}
	return filepath.Clean(name)
}

func parseEnv(n yamlfile.Node) []string {
	var env []string
	m := n.Map()
	for _, name := range m.Keys {
		if !identifier.MatchString(name) {
			m.Get(name).Failf("use ASCII letters, digits and underscores", "not a variable's name")
		}
		env = append(env, name+"="+m.Get(name).Text(""))
	}
	return env
}

// parseCommand reads a list of arguments, or a line for the shell.
func parseCommand(n yamlfile.Node) []string {
	if !n.Present() {
		return nil
	}
	if !n.IsList() {
		return []string{"sh", "-c", n.Text("")}
	}
	command := n.Strings()
	if len(command) == 0 {
		n.Failf("write the program and its arguments, as in [python3, gen.py]", "the command is empty")
	}
	return command
}

func parseSetup(n yamlfile.Node) (commands [][]string) {
	if n.Present() && !n.IsList() {
		return [][]string{parseCommand(n)}
	}
	for _, item := range n.List() {
		commands = append(commands, parseCommand(item))
	}
	return commands
}

// folder is the directory that a spec's paths are relative to.
type folder string

func (f folder) join(path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(string(f), path)
}

func isFileOrDir(mode fs.FileMode) bool { return mode.IsRegular() || mode.IsDir() }

func (f folder) existing(n yamlfile.Node, suits func(fs.FileMode) bool, what string) string {
	text := n.Text("")
	path := f.join(text)
	info, err := os.Stat(path)
	switch {
	case err != nil:
		n.Failf("paths are relative to the spec", "cannot use %q: %v", path, errors.Unwrap(err))
	case text == "" || !suits(info.Mode()):
		n.Failf("name "+what, "%q is not %s", text, what)
	}
	return path
}

func (f folder) parseBuild(n yamlfile.Node) Build {
	m := n.Fields("flags", "include", "arch", "command")
	b := Build{Flags: m.Get("flags").Strings(), Arch: m.Get("arch").Text("")}
	for _, item := range m.Get("include").List() {
		b.Include = append(b.Include, f.existing(item, isFileOrDir, "a header or a directory"))
	}
	b.Command = parseCommand(m.Get("command"))
	if len(b.Command) > 0 && (len(b.Flags) > 0 || b.Arch != "") {
		m.Get("command").Failf("move them into the command", "replaces the compiler call, so flags and arch would be ignored")
	}
	return b
}

var archivePath = regexp.MustCompile(`^\.{0,2}/|\.(tar|tar\.gz|tgz|tar\.zst)$`)

func (f folder) parseImage(n yamlfile.Node) string {
	switch name := n.Text("host"); {
	case name == "host":
		return ""
	case name == "":
		n.Failf("write host, a registry reference or the path of an archive", "is empty")
	case !archivePath.MatchString(name):
		return name
	}
	path, _ := filepath.Abs(f.existing(n, fs.FileMode.IsRegular, "an image archive")) // Parse has used Abs already
	return path
}

func (f folder) parsePolicy(n yamlfile.Node) string {
	if !policy.IsFile(n.Text("")) {
		return n.OneOf("", policy.Names()...)
	}
	return f.existing(n, fs.FileMode.IsRegular, "a file")
}

// Private lists the spec's files and folders that no task may see.
func (s *Spec) Private() []string {
	if s.Path == "" {
		return nil
	}
	return []string{filepath.Dir(s.Path), s.Path, s.Reference, s.Candidates}
}
