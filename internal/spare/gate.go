package spare

import (
	"context"
	"errors"
	"os"
	"time"

	"github.com/kbench-dev/kbench/internal/problem"
)

// gatePatience bounds a runner's way to its gate, which involves no code under test.
const gatePatience = 5 * time.Minute

// ErrNoGate means that a runner ended, or took too long, before it reached its gate.
var ErrNoGate = errors.New("the runner did not reach its gate")

// Workspace gives the host's path of what a task can write.
type Workspace interface{ Path(part string) string }

// AwaitGate returns once a running task has made problem.GateReached.
func AwaitGate(ctx context.Context, w Workspace, ended func() bool) error {
	root, err := rootOf(w)
	if err != nil {
		return err
	}
	defer root.Close() //nolint:errcheck // it is only a handle of the folder
	for deadline := time.Now().Add(gatePatience); ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
		if _, err := root.Lstat("." + problem.GateReached); err == nil {
			return nil
		}
		if ended() || time.Now().After(deadline) {
			return ErrNoGate
		}
	}
	return context.Cause(ctx)
}

// OpenGate lets a task go on, whether or not it has reached its gate yet.
func OpenGate(w Workspace) error {
	root, err := rootOf(w)
	if err != nil {
		return err
	}
	defer root.Close() //nolint:errcheck // it is only a handle of the folder
	return root.Mkdir("."+problem.GateOpen, 0o755)
}

// rootOf keeps the host from following a link that the task has left. A spec's `env` can make a
// runner do anything before its gate, and a server's specs come from anyone.
func rootOf(w Workspace) (*os.Root, error) { return os.OpenRoot(w.Path("/")) }
