package intake

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/kbench-dev/kbench/internal/api"
	"github.com/kbench-dev/kbench/internal/spec"
)

// usualTorchJob sets nothing that would give it sandboxes of a kind of its own. Its reference is never run.
var usualTorchJob = api.Request{Mode: api.Describe, Files: api.Files{
	spec.FileName:  {Data: []byte("version: 1\nlanguage: torch\nreference: reference.py\n")},
	"reference.py": {Data: []byte("import torch\n")},
}}

// anticipateTorch has torch imported before the first job comes. If that fails, such a job meets the cause and explains it.
func (in *Intake) anticipateTorch() {
	in.judging.RLock()
	defer in.judging.RUnlock()
	if in.closing.Err() == nil && slices.ContainsFunc(in.offer.toolchains, hasTorch) {
		_ = in.anticipate(in.closing, usualTorchJob)
	}
}

func (in *Intake) anticipate(ctx context.Context, like api.Request) error {
	j, err := newJob("", like)
	if err != nil {
		return err
	}
	root, err := in.folders.write(ctx, j.files)
	defer os.RemoveAll(root)
	if err != nil {
		return err
	}
	evalSpec, err := in.readSpec(j, root)
	if err != nil {
		return err
	}
	sender, err := in.offer.admit(evalSpec, j.options)
	if err != nil {
		return err
	}
	sender.Notes, sender.Root = in.offer.environment.Progress, root // which discards them
	return in.service.Anticipate(ctx, sender, evalSpec)
}

func hasTorch(toolchain string) bool {
	found, _ := filepath.Glob(filepath.Join(toolchain, "lib*/python3*/site-packages/torch")) // an odd name only costs the first job some time
	return len(found) > 0
}
