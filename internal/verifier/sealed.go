package verifier

import (
	"errors"
	"time"

	"github.com/kbench-dev/kbench/internal/arena"
	"github.com/kbench-dev/kbench/internal/problem"
)

// sealed is the level at which a worker is frozen whenever its clock is not running.
// No work can happen off that clock, so there is nothing more to bill or to suspect.
type sealed struct{}

func (sealed) run(w *window, side problem.Side, n int, l limit) (timing, error) {
	elapsed, err := w.server.drivers[side].run(w.request(arena.Call, n), l)
	return timing{billed: elapsed}, err
}

func (sealed) guards() Guards              { return Guards{} }
func (sealed) staged() bool                { return false }
func (sealed) mirror(*problem.Problem) int { return 0 }
func (sealed) afterSelfTest(*server) error { return nil }

func (sealed) roundExtra(round) time.Duration    { return 0 }
func (sealed) steadyExtra([]round) time.Duration { return 0 }
func (sealed) doubtful(round) time.Duration      { return 0 }

func (sealed) review(*timedCase) (warnings []string, suspect bool) { return nil, false }

func (sealed) recheck(*evaluation) (Slowdown, error) {
	return Slowdown{}, errors.New("the sealed level has no recheck")
}
