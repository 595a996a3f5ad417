package formats

import (
	"os"
	"path/filepath"

	"github.com/kbench-dev/kbench/internal/formats/sol"
	"github.com/kbench-dev/kbench/internal/language/builtin"
	"github.com/kbench-dev/kbench/internal/spec"
	"github.com/kbench-dev/kbench/internal/yamlfile"
)

// IsDefinition reports whether the SPEC at path is read as one of SOL-ExecBench or FlashInfer-Bench.
// A spec of kbench's own may be written in JSON too.
func IsDefinition(path string) bool {
	if info, err := os.Stat(path); !sol.IsJSON(path) || err != nil || info.IsDir() {
		return false
	}
	text, err := yamlfile.Read(path)
	if err != nil {
		return true
	}
	root, err := yamlfile.Parse(path, text)
	return err != nil || !root.IsMap() || !root.Map().Get("language").Present() || root.Map().Get("axes").Present()
}

// definitionIn returns the definition that a folder stands for if it has no spec, and otherwise path.
func definitionIn(path string) string {
	_, noSpec := os.Lstat(filepath.Join(path, spec.FileName))
	if _, err := os.Stat(filepath.Join(path, sol.FileName)); err == nil && noSpec != nil {
		return filepath.Join(path, sol.FileName)
	}
	return path
}

// openDefinition reads a problem of SOL-ExecBench or FlashInfer-Bench.
func openDefinition(path string, o Options) (l Loaded, err error) {
	where := sol.Options{Workloads: o.Workloads, Root: o.Root}
	if o.Root == "" { // a server's own files are not for its callers
		where.Blobs = os.Getenv("FLASHINFER_TRACE_DIR")
	}
	if l.Definition, err = sol.Read(path, where); err != nil {
		return Loaded{}, err
	}
	if l.Draft, err = l.Definition.Draft(); err != nil {
		return Loaded{}, err
	}
	if l.Spec, err = l.Draft.Parse(path, builtin.Languages); err != nil {
		return Loaded{}, err
	}
	if l.Spec, err = l.Spec.With(o.Device, o.Cases); err != nil {
		return Loaded{}, err
	}
	if err := l.Definition.Settle(l.Draft, l.Spec); err != nil {
		return Loaded{}, err
	}
	return l, nil
}
