package verifier

import (
	"fmt"
	"slices"
	"time"

	"github.com/kbench-dev/kbench/internal/arena"
	"github.com/kbench-dev/kbench/internal/cuda"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/stats"
)

// sealedGPU is the level at which the verifier holds the GPU too. Its own kernels write a
// window's inputs and read the outputs, and the window is the time between those, by the
// GPU's timer. Freezing stops no kernel, so a heartbeat runs beside them, and a candidate
// is billed for all the time for which it stopped.
type sealedGPU struct{ usualSpeed }

func (g *sealedGPU) run(w *window, side problem.Side, selected selection, l limit) (timing, error) {
	return g.runRequest(w, side, selected, w.request(arena.Call, selected.n), l)
}

func (*sealedGPU) runRequest(w *window, side problem.Side, selected selection, call arena.Request, l limit) (t timing, err error) {
	s, d := w.server, w.server.drivers[side]
	if t.arranging, err = w.arrange(side, selected.n, l); err != nil {
		return t, err
	}
	live := w.list(side, selected.n)
	list := slices.Clone(live)
	d.arena.Write(call)
	before := w.readCPUs(side)
	// The worker stays frozen meanwhile, or it could queue its whole window behind the last input.
	filled, err := watched(s.onDevice.device, func() error { return s.onDevice.startPlacing(w, side, selected) })
	if err != nil {
		return t, err
	}

	if t.awaited, err = d.serveWritten(l); err != nil {
		return t, err
	}
	copy(list, live)

	checked, err := watched(s.onDevice.device, func() error {
		if err := d.startFreezing(); err != nil {
			return err
		}
		if err := w.acceptList(side, list); err != nil {
			return err
		}
		return s.onDevice.digest(w, side, selected.n)
	})
	if _, frozenErr := d.finishFrozen(d.clock.Now(), l); frozenErr != nil {
		return t, frozenErr
	}
	if side == problem.Candidate && s.has(guardHeartbeat) {
		t.stolen = filled.Stolen + checked.Stolen
	}
	t.lost = w.lostSince(before, side, selected.n, t.awaited)
	t.billed = checked.Start - filled.End + t.stolen
	return t, err
}

// watched runs the heartbeat beside some work, and ends it even if that fails.
func watched(d device, work func() error) (cuda.Beat, error) {
	if err := d.Watch(); err != nil {
		return cuda.Beat{}, err
	}
	workErr := work()
	beat, err := d.EndWatch()
	if workErr != nil {
		return beat, workErr
	}
	return beat, err
}

func (*sealedGPU) attached(s *server, side problem.Side) error { return s.shareDeviceArena(side) }

// aroundSelfTest first proves the mechanism, and lends the saved outputs the candidate's share of the GPU.
func (g *sealedGPU) aroundSelfTest(s *server, test func() error) (err error) {
	if s.proof, err = g.prove(s); err != nil {
		return err
	}
	call := largestWindow(s.problem, 0)
	saved := max(call.outputs+call.inputs/redrawnParts+call.slots*slotBytes(0), 1)
	if s.onDevice.regions[inSaved], err = s.onDevice.device.Allocate(saved); err != nil {
		return err
	}
	if err := g.usualSpeed.aroundSelfTest(s, test); err != nil {
		return err
	}
	return s.onDevice.free(inSaved)
}

// subtractable is nearly all, since no kernel runs while the GPU changes hands.
func (*sealedGPU) subtractable(elapsed, overhead time.Duration) time.Duration {
	return min(overhead, elapsed/10*9)
}

func (*sealedGPU) steadyExtra(*timedCase) time.Duration     { return 0 }
func (*sealedGPU) doubtful(*timedCase, round) time.Duration { return 0 }

func (g *sealedGPU) review(c *timedCase) review {
	r := review{suspect: g.seemsSlow(c)}
	var stolen []float64
	for _, round := range c.rounds {
		stolen = append(stolen, float64(round[problem.Candidate].stolen))
	}
	if stats.Median(stolen) > 0.02*c.candidateWindowNs() {
		r.warnings = append(r.warnings, fmt.Sprintf(
			"in case %s the GPU was in use just before or after its windows, by its own kernels or by a desktop, and that time was billed",
			c.testCase.spec.Name))
	}
	return r
}
