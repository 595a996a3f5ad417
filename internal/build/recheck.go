package build

import (
	"context"
	"fmt"
	"os"

	"github.com/kbench-dev/kbench/internal/blame"
	"github.com/kbench-dev/kbench/internal/candidate"
	"github.com/kbench-dev/kbench/internal/problem"
)

// CheckToolchain builds the reference anew, and returns nil if that works. Nothing of any
// candidate is in that task, so none can make it fail.
func (b *Builder) CheckToolchain(ctx context.Context, reference candidate.Source) *blame.Setback {
	b.running.RLock()
	defer b.running.RUnlock()
	j := b.newJob(problem.Reference, reference)
	j.key = ""
	if failed := b.run(ctx, j).Setback; failed != nil {
		return blame.ToolchainBroken(failed)
	}
	return nil
}

// stamp changes when a program on the host does. It is "" for one that is not there, such as an image's.
func stamp(program string) string {
	info, err := os.Stat(program)
	if err != nil {
		return ""
	}
	return fmt.Sprint(info.Size(), info.Mode(), info.ModTime().UnixNano())
}
