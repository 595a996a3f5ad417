package formats

import (
	"github.com/kbench-dev/kbench/internal/formats/gpumode"
	"github.com/kbench-dev/kbench/internal/language/builtin"
)

// openTask reads a GPU MODE problem.
func openTask(path string, o Options) (Loaded, error) {
	d, err := gpumode.Read(path, o.Root)
	if err != nil {
		return Loaded{}, err
	}
	s, err := d.Parse(path, builtin.Languages)
	if err != nil {
		return Loaded{}, err
	}
	s, err = s.With(o.Device, o.Cases)
	return Loaded{Spec: s, Draft: d}, err
}
