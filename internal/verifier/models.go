package verifier

import (
	"github.com/kbench-dev/kbench/internal/arena"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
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
		request := arena.Request{Op: arena.Construct, Case: c.index, Seed: seed.Derive("weights", c.index)}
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
