package verifier

import (
	"errors"
	"fmt"

	"github.com/kbench-dev/kbench/internal/arena"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/tensor"
)

// warnOfBuffers compares what one call does to the models' buffers, where they are not among the outputs.
// A candidate could tell this call from the timed ones, which is why a match proves nothing.
func (e *evaluation) warnOfBuffers(c *testCase) error {
	s, buffers := e.server, c.spec.Buffers
	if buffers == nil {
		return nil
	}
	w, err := s.draw(c, e.seed.Derive("buffers", c.index), 1)
	if err != nil {
		return err
	}
	want, err := w.reportBuffers(problem.Reference)
	if err != nil {
		return err
	}
	got, err := w.reportBuffers(problem.Candidate)
	f, isFault := errors.AsType[*Fault](err)
	hasNone := isFault && f.Reason == report.WrongOutput
	if err != nil && !hasNone {
		return err
	}
	var magnitudes tensor.Magnitudes
	magnitudes.Add(want, buffers.Type)
	rtol := buffers.Type.DefaultRtol()
	if hasNone || tensor.FirstMismatch(got, want, buffers.Type, tensor.Tolerance{Rtol: rtol, Atol: rtol * magnitudes.Median()}) >= 0 {
		e.warn(fmt.Sprintf("it does not update the model's buffers (such as %s) as the reference does; "+
			"add `buffers` to `side_effects` to reject that", buffers.Name))
	}
	return nil
}

// reportBuffers returns a side's buffers after a window's first call. They last until its next request.
func (w *window) reportBuffers(side problem.Side) ([]byte, error) {
	s, buffers := w.server, w.testCase.spec.Buffers
	if err := w.place(side, first(1)); err != nil {
		return nil, err
	}
	_, err := s.drivers[side].run(w.request(arena.ReportBuffers, 1), s.warmUpLimit)
	return s.arenas[side].Data[arena.HeaderSize:][:buffers.Elements*buffers.Type.Size()], err
}
