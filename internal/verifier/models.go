package verifier

import (
	"slices"
	"time"

	"github.com/kbench-dev/kbench/internal/arena"
	"github.com/kbench-dev/kbench/internal/cuda"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/stats"
	"github.com/kbench-dev/kbench/internal/tensor"
)

// constructModels has each side make its models from one seed, and gives the candidate
// the reference's weights. The reference must come first. It allows the warm-up's time,
// since importing a model may compile it.
func (s *server) constructModels(seed problem.Seed, sides ...problem.Side) error {
	s.stage = report.StageLoad
	if !s.inputs.traits().hasModels {
		return nil
	}
	for _, c := range s.cases {
		if c.spec.IsVariant() { // it uses another case's model
			continue
		}
		request := s.request(arena.Construct)
		request.Case, request.Seed = c.index, seed.Derive("weights", c.index)
		for _, side := range sides {
			if side == problem.Candidate {
				weights := s.arenas[problem.Reference].Data[arena.HeaderSize:][:c.spec.StateBytes]
				copy(s.arenas[side].Data[arena.HeaderSize:], weights)
			}
			if _, err := s.drivers[side].run(request, s.warmUpLimit); err != nil {
				return err
			}
		}
	}
	return nil
}

// learnStrides lets a case's outputs have the strides that the reference's model gives
// them. Any other view must be made contiguous, on the clock.
func (s *server) learnStrides(c *testCase) error {
	var dimensions int
	for _, arg := range c.outputs {
		dimensions += len(arg.binding.Shape)
	}
	if !s.inputs.traits().hasModels || dimensions > arena.MaxStrides {
		return nil
	}
	reported := s.cases[c.spec.Model].strides
	if !c.spec.IsVariant() {
		w, err := s.draw(c, selfTestSeed.Derive(c.index, "strides"), 1)
		if err != nil {
			return err
		}
		if err := w.untimed(arena.ReportStrides, first(1), s.warmUpLimit); err != nil {
			return err
		}
		reported = make([]int, dimensions)
		for i := range reported {
			reported[i] = int(s.arenas[problem.Reference].Reply(i))
		}
	}
	c.strides = nil
	for _, arg := range c.outputs {
		shape := arg.binding.Shape
		strides := reported[len(c.strides):][:len(shape)]
		contiguous := tensor.Contiguous(shape).Strides
		fits := !slices.ContainsFunc(strides, func(stride int) bool { return stride < 0 || stride > s.sizes.Slots+s.sizes.Heap })
		if !fits || len(shape) > cuda.MaxDimensions {
			strides = contiguous
		}
		if !slices.Equal(strides, contiguous) {
			arg.layout = tensor.Layout{Shape: shape, Strides: strides}
		}
		c.strides = append(c.strides, strides...)
	}
	return nil
}

// measureRunner finds what a model's runner itself spends on each call. A candidate could
// replace that code with something leaner, so the reference alone is asked.
func (e *evaluation) measureRunner(c *timedCase) error {
	const rehearsals = 5
	s, n := e.server, c.calls[problem.Reference]
	if !s.inputs.traits().hasModels || !s.has(guardRunner) {
		return nil
	}
	w, err := s.draw(c.testCase, e.seed.Derive("runner", c.testCase.index), n)
	if err != nil {
		return err
	}
	if _, err := w.run(problem.Reference, first(n), s.windowLimit); err != nil {
		return err
	}
	var costs []float64
	for range rehearsals {
		var took [2]time.Duration
		for i, calls := range []int{0, n} {
			if took[i], err = s.drivers[problem.Reference].run(w.request(arena.Rehearse, calls), s.windowLimit); err != nil {
				return err
			}
		}
		costs = append(costs, float64(took[1]-took[0])/float64(n))
	}
	c.runnerNs = max(stats.Median(costs), 0)
	return nil
}
