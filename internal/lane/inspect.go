package lane

import (
	"bytes"
	"context"
	"time"

	"github.com/kbench-dev/kbench/internal/image"
	"github.com/kbench-dev/kbench/internal/lease"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/sandbox"
)

var inspectionLimits = policy.Limits{Memory: 1 << 30, Pids: 64, Log: 4 << 20, Timeout: 30 * time.Second}

// Inspect runs one of kbench's hidden commands on bytes that the host should not parse. Like the verifier,
// the task sees only kbench's own image. The output is nil if the command failed or reached a limit.
func Inspect(ctx context.Context, in Sandbox, leases *lease.Broker, args []string, input []byte) (output []byte, err error) {
	root, err := in.VerifierRoot(ctx)
	if err != nil {
		return nil, err
	}
	cpus, release, err := leases.Share(ctx, 1, "reading a reference's debug information")
	if err != nil {
		return nil, err
	}
	defer release()
	var stdout bytes.Buffer
	task, err := in.Create(ctx, sandbox.TaskSpec{
		Role: policy.Verifier, Runtime: policy.Runc, Limits: inspectionLimits, CPUs: cpus, Root: root,
		Args: append([]string{image.VerifierBinary}, args...), Stdin: bytes.NewReader(input), Stdout: &stdout,
	})
	if err != nil {
		return nil, err
	}
	outcome := runToEnd(ctx, task, cpus, inspectionLimits.Timeout)
	task.Close() // which waits for the last of the output
	if outcome.Err != nil || outcome.Status != 0 || outcome.Exceeded != "" {
		return nil, outcome.Err
	}
	return stdout.Bytes(), nil
}
