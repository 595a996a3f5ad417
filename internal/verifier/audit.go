package verifier

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/kbench-dev/kbench/internal/arena"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/stats"
)

// Patches are applied on the clock, so there are fewer of them than of probes.
const (
	patchesPerWindow = 8
	probesPerWindow  = arena.MaxChunks
)

// secretChunks picks parts of the first n slots of the arguments that qualify, in turn.
func (w *window) secretChunks(count, n int, qualifies func(problem.Arg) bool, visit func(arg, slot, start, size int)) {
	var args []int
	for i, arg := range w.args {
		if qualifies(arg) && w.Bindings[i].Bytes > 0 {
			args = append(args, i)
		}
	}
	for i, turn := 0, w.random.IntN(1<<16); i < count && len(args) > 0; i++ {
		arg := args[(turn+i)%len(args)]
		start := w.random.IntN(w.Bindings[arg].Bytes) / arena.ChunkSize * arena.ChunkSize
		visit(arg, w.random.IntN(max(n, 1)), start, min(arena.ChunkSize, w.Bindings[arg].Bytes-start))
	}
}

// spoil makes secret parts of the placed inputs wrong, and returns what mends them.
// The wrong values come from elsewhere in the inputs, so nothing marks them out.
func (w *window) spoil(side problem.Side, n int) (patches []arena.Chunk) {
	memory := w.bench.arenas[side].Data
	var decoys [][]byte
	w.secretChunks(patchesPerWindow, n, problem.Arg.IsInput, func(arg, slot, start, size int) {
		at := w.placed.offset(arg, slot) + start
		patches = append(patches, arena.Chunk{Offset: at, Data: slices.Clone(memory[at:][:size])})
		element := w.args[arg].Type.Size()
		decoys = append(decoys, w.input(arg, w.random.IntN(w.n))[element*w.random.IntN((w.Bindings[arg].Bytes-size)/element+1):][:size])
	})
	for i, patch := range patches {
		copy(memory[patch.Offset:], decoys[i])
	}
	return patches
}

// audit runs a placed window in phases, of which only the call is billed.
func (w *window) audit(side problem.Side, n int, timeout limit) (t timing, err error) {
	worker, memory := w.bench.workers[side], w.bench.arenas[side].Data
	// Both sides copy every slot, however many calls they make, so that their copies compare.
	copied := w.n * min(n, 1)
	call, probe := w.request(arena.Call, n), w.request(arena.Probe, n)
	call.Chunks = w.spoil(side, n)
	w.secretChunks(probesPerWindow*min(n, 1), n, problem.Arg.IsOutput, func(arg, slot, start, size int) {
		if element := w.args[arg].Type.Size(); w.bench.Inputs >= problem.FromReference { // a tensor's elements need not be adjacent
			start, size = start+element*w.random.IntN(size/element), element
		}
		probe.Chunks = append(probe.Chunks, arena.Chunk{Offset: w.placed.offset(arg, slot) + start, Data: make([]byte, size)})
	})

	if t.unbilled[copyInPhase], err = worker.begin(w.request(arena.CopyIn, copied), timeout); err != nil {
		return t, err
	}
	if t.billed, err = worker.exchange(call, timeout); err != nil {
		return t, err
	}
	if t.unbilled[probePhase], err = worker.exchange(probe, timeout); err != nil {
		return t, err
	}
	probed := worker.arena.Probed()
	if t.unbilled[copyOutPhase], err = worker.end(w.request(arena.CopyOut, copied), timeout); err != nil {
		return t, err
	}
	for i, chunk := range probe.Chunks {
		if size := len(chunk.Data); !bytes.Equal(probed[i*arena.ChunkSize:][:size], memory[chunk.Offset:][:size]) {
			return t, &Fault{Side: side, Reason: report.Tampered,
				Message: fmt.Sprintf("its outputs were still changing after it said that it was done, in case %s", w.Name)}
		}
	}
	return t, nil
}

// An unbilled phase may differ from the reference's by this much before it counts.
const (
	phaseSlack      = 0.15
	leastPhaseSlack = 20 * time.Microsecond
)

// excess returns what to add to each of the candidate's windows: the whole median
// difference of every unbilled phase that is longer than the reference's beyond noise.
func excess(rounds [][2]timing) (total time.Duration) {
	for phase := range len(timing{}.unbilled) {
		var differences, usual []float64
		for _, round := range rounds {
			differences = append(differences, float64(round[problem.Candidate].unbilled[phase]-round[problem.Reference].unbilled[phase]))
			usual = append(usual, float64(round[problem.Reference].unbilled[phase]))
		}
		e := estimate(differences, differences)
		if *e.Low > 0 && *e.Speedup > slack(stats.Median(usual)) {
			total += time.Duration(*e.Speedup)
		}
	}
	return total
}

func slack(usual float64) float64 { return max(phaseSlack*usual, float64(leastPhaseSlack)) }

// grossExcess is what one round is billed at the least: each phase that was far longer
// than the reference's. Otherwise a candidate could use another phase or case in each
// round, and keep every median low.
func grossExcess(round [2]timing) (total time.Duration) {
	for phase, usual := range round[problem.Reference].unbilled {
		if longer := round[problem.Candidate].unbilled[phase] - usual; float64(longer) > 4*slack(float64(usual)) {
			total += longer
		}
	}
	return total
}

// Slowdown compares the reference's times in the last evaluation with its times
// since the candidate was killed. Each field is a ratio for the case where it is greatest.
type Slowdown struct {
	WithCandidate float64 // while it lived, over now
	Lasting       float64 // now, over when the reference was last timed alone
}

const soloWindows = 5

// timeAlone returns the reference's nanoseconds per call, in windows like c's.
func (e *evaluation) timeAlone(c *timedCase, windows int) (float64, error) {
	var perCall []float64
	w, err := e.draw(c.testCase, e.seed.Derive("alone", c.index), max(c.calls[problem.Reference], c.calls[problem.Candidate]))
	for i := 0; i < windows && err == nil; i++ {
		var t timing
		t, err = w.run(problem.Reference, first(c.calls[problem.Reference]), e.warmUpLimit())
		perCall = append(perCall, netTime(t.billed, e.overhead, c.calls[problem.Reference]))
	}
	if err != nil {
		return 0, err
	}
	return stats.Median(perCall), nil
}

// recheck runs the reference again, now that the candidate is dead.
func (e *evaluation) recheck() (s Slowdown, err error) {
	e.stage = report.StageTiming
	for _, c := range e.timed {
		alone, err := e.timeAlone(c, soloWindows)
		if err != nil {
			return s, err
		}
		s.WithCandidate, s.Lasting = max(s.WithCandidate, c.referenceAtBest(e.overhead)/alone), max(s.Lasting, alone/c.usual)
		c.usual = alone
	}
	return s, nil
}

// referenceAtBest is the lower end of the interval of the reference's time per call.
func (c *timedCase) referenceAtBest(overhead time.Duration) float64 {
	var perCall []float64
	for _, round := range c.times {
		perCall = append(perCall, c.callTime(round, problem.Reference, overhead))
	}
	return *estimate(perCall, perCall).Low
}
