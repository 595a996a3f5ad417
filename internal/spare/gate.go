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
	for deadline := time.Now().Add(gatePatience); ctx.Err() == nil; time.Sleep(2 * time.Millisecond) {
		if _, err := os.Lstat(w.Path(problem.GateReached)); err == nil {
			return nil
		}
		if ended() || time.Now().After(deadline) {
			return ErrNoGate
		}
	}
	return context.Cause(ctx)
}

// OpenGate lets a task go on, whether or not it has reached its gate yet.
func OpenGate(w Workspace) error { return os.Mkdir(w.Path(problem.GateOpen), 0o755) }
