package verifier

import (
	"bytes"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/kbench-dev/kbench/internal/arena"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/stats"
)

// audited is the level for data that must be copied to a device, which freezing does
// not stop. A window has phases: copy in, call, probe, copy out. Only the call is billed.
// Patches and probes keep work out of the other phases, and their times are compared with
// the reference's. The reference is timed alone too, in case the candidate slows it.
type audited struct {
	// usual is the reference's nanoseconds per call, when it was last timed with no candidate alive.
	usual map[*testCase]float64
}

func newAudited() *audited { return &audited{usual: map[*testCase]float64{}} }

func (*audited) guards() Guards { return Guards{Recheck: true, SharesDevice: true} }
func (*audited) staged() bool   { return true }

// A CPU worker stages its data in the arena too, so that neither side gets luckier pages.
func (*audited) mirror(p *problem.Problem) int {
	if p.GPU {
		return 0
	}
	return SharedBytes(p)
}

// The phases that are not billed.
const (
	copyInPhase = iota
	probePhase
	copyOutPhase
	unbilledPhases
)

type phaseTimes [unbilledPhases]time.Duration

func (*audited) run(w *window, side problem.Side, n int, l limit) (t timing, err error) {
	// Both sides copy every slot, however many calls they make, so that their copies compare.
	copied, probes := w.n, probesPerWindow
	if n == 0 {
		copied, probes = 0, 0
	}
	call := w.request(arena.Call, n)
	call.Chunks = spoilInputs(w, side, n)
	probe := w.request(arena.Probe, n)
	probe.Chunks = chooseProbes(w, probes, n)

	d := w.server.drivers[side]
	t.unbilled[copyInPhase], err = d.firstPhase(w.request(arena.CopyIn, copied), l)
	if err != nil {
		return t, err
	}
	t.billed, err = d.nextPhase(call, l)
	if err != nil {
		return t, err
	}
	t.unbilled[probePhase], err = d.nextPhase(probe, l)
	if err != nil {
		return t, err
	}
	probed := d.arena.Probed()
	t.unbilled[copyOutPhase], err = d.lastPhase(w.request(arena.CopyOut, copied), l)
	if err != nil {
		return t, err
	}

	for i, chunk := range probe.Chunks {
		size := len(chunk.Data)
		if !bytes.Equal(probed[i*arena.ChunkSize:][:size], d.arena.Data[chunk.Offset:][:size]) {
			return t, &Fault{Side: side, Reason: report.Tampered,
				Message: "its outputs were still changing after it said that it was done, in case " + w.testCase.spec.Name}
		}
	}
	return t, nil
}

// Patches are applied on the clock, so there are fewer of them than of probes.
const (
	patchesPerWindow = 8
	probesPerWindow  = arena.MaxChunks
)

// secretPart is a few bytes of an argument, at a place that no worker can predict.
type secretPart struct {
	arg          *argument
	offset, size int // in an arena
}

// secretParts yields count parts of the first n slots, taking the arguments in turn.
func secretParts(w *window, args []*argument, count, n int) iter.Seq[secretPart] {
	args = slices.DeleteFunc(slices.Clone(args), func(a *argument) bool { return a.binding.Bytes == 0 })
	return func(yield func(secretPart) bool) {
		firstTurn := w.random.IntN(1 << 16)
		if len(args) == 0 {
			return
		}
		for i := range count {
			arg := args[(firstTurn+i)%len(args)]
			start := w.random.IntN(arg.binding.Bytes) / arena.ChunkSize * arena.ChunkSize
			slot := w.random.IntN(max(n, 1))
			size := min(arena.ChunkSize, arg.binding.Bytes-start)
			if !yield(secretPart{arg: arg, offset: w.arenaLayout.offset(arg, slot) + start, size: size}) {
				return
			}
		}
	}
}

// spoilInputs makes secret parts of the placed inputs wrong, and returns the patches that
// mend them. The wrong values come from elsewhere in the inputs, so nothing marks them out.
func spoilInputs(w *window, side problem.Side, n int) (patches []arena.Chunk) {
	memory := w.server.arenas[side].Data
	var decoys [][]byte
	for part := range secretParts(w, w.testCase.inputs, patchesPerWindow, n) {
		patches = append(patches, arena.Chunk{Offset: part.offset, Data: slices.Clone(memory[part.offset:][:part.size])})
		source := w.input(part.arg, w.random.IntN(w.n))
		elementSize := part.arg.elementType.Size()
		start := elementSize * w.random.IntN((len(source)-part.size)/elementSize+1)
		decoys = append(decoys, source[start:][:part.size])
	}
	// Patches may overlap, so nothing is spoiled until all of them have been read.
	for i, patch := range patches {
		copy(memory[patch.Offset:], decoys[i])
	}
	return patches
}

// chooseProbes returns secret parts of the outputs, to be demanded the moment that the call ends.
func chooseProbes(w *window, count, n int) (probes []arena.Chunk) {
	for part := range secretParts(w, w.testCase.outputs, count, n) {
		// The elements of a tensor that a model returns need not be adjacent.
		if !w.server.inputs.traits().callsUseSlots {
			elementSize := part.arg.elementType.Size()
			part.offset += elementSize * w.random.IntN(part.size/elementSize)
			part.size = elementSize
		}
		probes = append(probes, arena.Chunk{Offset: part.offset, Data: make([]byte, part.size)})
	}
	return probes
}

// phaseSlack is by how many nanoseconds an unbilled phase may exceed the reference's before it counts.
func phaseSlack(referenceNs float64) float64 {
	return max(0.15*referenceNs, float64(20*time.Microsecond))
}

// steadyExtra is the whole median difference of every unbilled phase that is longer
// than the reference's beyond noise.
func (*audited) steadyExtra(rounds []round) (total time.Duration) {
	for phase := range unbilledPhases {
		var differences, references []float64
		for _, r := range rounds {
			reference := r[problem.Reference].unbilled[phase]
			differences = append(differences, float64(r[problem.Candidate].unbilled[phase]-reference))
			references = append(references, float64(reference))
		}
		longer := stats.Estimate(differences)
		if longer.Low > 0 && longer.Median > phaseSlack(stats.Median(references)) {
			total += time.Duration(longer.Median)
		}
	}
	return total
}

// roundExtra is the difference of each phase that was far longer than the reference's.
// Without it, a candidate could use another phase or case in each round, and keep every median low.
func (*audited) roundExtra(r round) (total time.Duration) {
	for phase, reference := range r[problem.Reference].unbilled {
		longer := r[problem.Candidate].unbilled[phase] - reference
		if float64(longer) > 4*phaseSlack(float64(reference)) {
			total += longer
		}
	}
	return total
}

// doubtful is the probe, since kernels that the candidate did not wait for would finish there.
func (*audited) doubtful(r round) time.Duration { return r[problem.Candidate].unbilled[probePhase] }

func (a *audited) review(c *timedCase) (warnings []string, suspect bool) {
	if float64(c.steadyExtra) > 0.05*c.candidateWindowNs() {
		warnings = append(warnings, fmt.Sprintf(
			"in case %s its copies took longer than the reference's, and the difference was billed", c.testCase.spec.Name))
	}
	return warnings, referenceAtBest(c) > 1.5*a.usual[c.testCase]
}

// referenceAtBest is the lower end of the interval of the reference's nanoseconds per call.
func referenceAtBest(c *timedCase) float64 { return stats.Estimate(c.callTimes(problem.Reference)).Low }

// afterSelfTest learns the reference's usual speed. Windows of one call size the windows that measure it.
func (a *audited) afterSelfTest(s *server) error {
	const windows = 3
	for _, c := range s.timedCases() {
		alone := &timedCase{testCase: c, level: a, calls: [2]int{1, 1}}
		for range 2 {
			ns, err := timeAlone(s, alone, selfTestSeed, windows)
			if err != nil {
				return err
			}
			a.usual[c] = ns
			alone.resize([2]float64{ns, ns})
		}
	}
	return nil
}

// recheck times the reference again, now that the candidate is dead.
func (a *audited) recheck(e *evaluation) (slowdown Slowdown, err error) {
	const windows = 5
	for _, c := range e.timed {
		ns, err := timeAlone(e.server, c, e.seed, windows)
		if err != nil {
			return Slowdown{}, err
		}
		slowdown.WithCandidate = max(slowdown.WithCandidate, referenceAtBest(c)/ns)
		slowdown.Lasting = max(slowdown.Lasting, ns/a.usual[c.testCase])
		a.usual[c.testCase] = ns
	}
	return slowdown, nil
}

// timeAlone returns the reference's median nanoseconds per call, in windows like c's.
func timeAlone(s *server, c *timedCase, seed problem.Seed, windows int) (float64, error) {
	w, err := s.draw(c.testCase, seed.Derive("alone", c.testCase.index), slices.Max(c.calls[:]))
	if err != nil {
		return 0, err
	}
	n := c.calls[problem.Reference]
	var perCall []float64
	for range windows {
		t, err := w.run(problem.Reference, first(n), s.warmUpLimit)
		if err != nil {
			return 0, err
		}
		perCall = append(perCall, netTime(t.billed, c.overhead, n))
	}
	return stats.Median(perCall), nil
}
