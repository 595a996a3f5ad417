package verifier

import (
	"time"

	"github.com/kbench-dev/kbench/internal/problem"
)

// level is a way of timing a window, with the guards that this way needs. Its value
// lives as long as the server. docs/timing.md describes each level.
type level interface {
	guards() Guards
	// staged reports whether calls work on a copy of the data, from which only outputs come back.
	staged() bool
	// mirror returns the offset in an arena at which that copy lies, or 0 if it lies in no
	// arena. The copy is as large as all that comes before it.
	mirror(*problem.Problem) int

	// afterSelfTest lets the level learn about a reference that has passed. No candidate is alive.
	afterSelfTest(*server) error
	// run has a side make the calls in its first n slots, whose inputs are in place.
	run(w *window, side problem.Side, n int, l limit) (timing, error)

	// roundExtra returns what to add to the candidate's window, going by that round alone.
	roundExtra(round) time.Duration
	// steadyExtra returns what to add to each of the candidate's windows, going by all
	// of a case's rounds. A window is billed the greater of the two extras.
	steadyExtra([]round) time.Duration
	// doubtful returns time outside the candidate's window in which it may still have
	// been working. That counts only against the lower bound of its speedup.
	doubtful(round) time.Duration

	// review returns the level's warnings about a case, and whether the reference's times in it are suspect.
	review(*timedCase) (warnings []string, suspect bool)
	// recheck follows an evaluation whose candidate is now dead, if the guards ask for that.
	recheck(*evaluation) (Slowdown, error)
}

func levelOf(p *problem.Problem) level {
	if p.Level == problem.Audited {
		return newAudited()
	}
	return sealed{}
}

// Guards is what a timing level needs from the host.
type Guards struct {
	// Recheck means that a keep, or a Suspect result, must be followed by Client.Recheck.
	Recheck bool
	// SharesDevice means that a living candidate can reach the reference, so the
	// reference's failure may be its doing.
	SharesDevice bool
}

// GuardsOf returns the guards of the problem's timing level.
func GuardsOf(p *problem.Problem) Guards { return levelOf(p).guards() }

// timing is how long one window took.
type timing struct {
	billed   time.Duration
	unbilled phaseTimes // all zero at a level that bills the whole window
}

// round is a window of each side, on the same inputs.
type round [2]timing
