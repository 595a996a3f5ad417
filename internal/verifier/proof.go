package verifier

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/kbench-dev/kbench/internal/arena"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/stats"
)

const (
	idleFills = 40
	// A desktop takes the GPU for each frame. A few such gaps only widen the interval.
	mostIdleGaps = idleFills / 5

	knownLength    = 2 * time.Millisecond
	knownTolerance = 0.1
	proofWindows   = 15

	// A busy moment can spoil a measurement, while a GPU that cannot be sealed spoils every one.
	measuringTries = 8
)

// Proof is what the verifier measured on a GPU before it relied on sealing it.
type Proof struct {
	IdleGaps int // the fills in which the heartbeat stopped, with nothing else running
	// The least and the median time of a window that has an empty kernel.
	LeastOverhead, Overhead time.Duration
	// A worker's kernel of a known length, by the GPU's timer, by the host's clock, and as a gap in the heartbeat.
	ByTimer, ByClock, AsGap time.Duration
}

func (p Proof) String() string {
	round := func(d time.Duration) time.Duration { return d.Round(time.Microsecond) }
	return fmt.Sprintf("memory is shared, and the generator and comparison agree; gaps in %d of %d idle fills; "+
		"an empty window takes %s (at least %s); a kernel of %s reads %s (%s by the host's clock), and stops the heartbeat for %s",
		p.IdleGaps, idleFills, round(p.Overhead), round(p.LeastOverhead), knownLength, round(p.ByTimer), round(p.ByClock), round(p.AsGap))
}

// cannotSeal returns the fault of a host on which one step of sealing a GPU does not work.
func cannotSeal(step string, cause error) error {
	if f, ok := errors.AsType[*Fault](cause); ok && f.Reason != report.WrongOutput {
		return cause // only the host can tell why a runner has died
	}
	return &Fault{Reason: report.VerifierFailed, CannotSeal: true, Message: fmt.Sprintf("%s failed: %v", step, cause)}
}

// prove tries each thing that the level relies on, with the reference's runner as the other context.
func (g *sealedGPU) prove(s *server) (*Proof, error) {
	p := &prover{level: g, window: s.newWindow(s.cases[0], selfTestSeed, 1)}
	for _, step := range []struct {
		name string
		try  func() error
	}{
		{"checking the GPU's generator and comparison", s.onDevice.device.SelfCheck},
		{"watching an idle GPU", persistently(p.watchIdle)},
		{"timing a kernel of known length", persistently(p.timeKnownKernel)},
		// Noise could only make this one pass, so it gets one try.
		{"seeing another context's kernel", p.seeOtherContext},
	} {
		if err := step.try(); err != nil {
			return nil, cannotSeal(step.name, err)
		}
	}
	return &p.Proof, nil
}

// misreading is a measurement that ran to its end, and gave the wrong figure.
type misreading struct{ error }

// persistently repeats a measurement for as long as it misreads, up to measuringTries times.
func persistently(measure func() error) func() error {
	return func() (err error) {
		for range measuringTries {
			err = measure()
			if _, misread := errors.AsType[misreading](err); !misread {
				break
			}
		}
		return err
	}
}

type prover struct {
	Proof
	level  *sealedGPU
	window *window
}

func (p *prover) watchIdle() error {
	w := p.window
	p.IdleGaps = 0
	for range idleFills {
		beat, err := watched(w.server.onDevice.device, func() error { return w.server.onDevice.startPlacing(w, problem.Reference, first(0)) })
		if err != nil {
			return err
		}
		if beat.Stolen > 0 {
			p.IdleGaps++
		}
	}
	if p.IdleGaps > mostIdleGaps {
		return misreading{fmt.Errorf("the heartbeat stopped in %d of %d fills", p.IdleGaps, idleFills)}
	}
	return nil
}

// spinning asks for one kernel that takes a given time.
func (p *prover) spinning(length time.Duration) arena.Request {
	r := p.window.request(arena.Call, 0)
	r.Size = int(length)
	return r
}

// timeKnownKernel compares the least times, as noise only ever adds to them. The kernel
// goes by the GPU's timer too, so only the host's clock can show that to be wrong.
func (p *prover) timeKnownKernel() error {
	s := p.window.server
	var byTimer, byClock [2][]float64 // empty, then known
	for range proofWindows {
		for i, length := range []time.Duration{0, knownLength} {
			t, err := p.level.runRequest(p.window, problem.Reference, first(0), p.spinning(length), s.warmUpLimit)
			if err != nil {
				return err
			}
			byTimer[i] = append(byTimer[i], float64(t.billed))
			byClock[i] = append(byClock[i], float64(t.awaited))
		}
	}
	p.LeastOverhead, p.Overhead = time.Duration(slices.Min(byTimer[0])), time.Duration(stats.Median(byTimer[0]))
	p.ByTimer = time.Duration(slices.Min(byTimer[1]) - slices.Min(byTimer[0]))
	p.ByClock = time.Duration(slices.Min(byClock[1]) - slices.Min(byClock[0]))
	for _, read := range []time.Duration{p.ByTimer, p.ByClock} {
		if math.Abs(float64(read)/float64(knownLength)-1) > knownTolerance {
			return misreading{fmt.Errorf("%s read as %s by the GPU's timer, and %s by the host's clock", knownLength, p.ByTimer, p.ByClock)}
		}
	}
	return nil
}

// seeOtherContext fails where contexts run side by side, as under MPS. The kernel may
// spend part of its length waiting for its next turn.
func (p *prover) seeOtherContext() error {
	s := p.window.server
	beat, err := watched(s.onDevice.device, func() error {
		_, err := s.drivers[problem.Reference].run(p.spinning(knownLength), s.warmUpLimit)
		return err
	})
	p.AsGap = beat.Stolen
	if err == nil && p.AsGap < knownLength/4 {
		return fmt.Errorf("a kernel of %s stopped the heartbeat for only %s", knownLength, p.AsGap)
	}
	return err
}
