package verifier

import (
	"encoding/binary"
	"encoding/json"
	"math/rand/v2"
	"time"

	"github.com/kbench-dev/kbench/internal/arena"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/tensor"
)

// As floats these bytes are NaN, huge, and huge and negative. With only one of them,
// code that reads its output before writing it could pass.
var poisons = [...]byte{0xff, 0x7a, 0xfa}

// lengthBytes is the size of a stream's length.
const lengthBytes = 8

// window is a set of fresh inputs, drawn into the verifier's own memory.
type window struct {
	*testCase
	bench  *bench
	n      int // calls drawn
	random *rand.Rand
	staged layout // in bench.inputs
	placed layout // in either arena
	poison byte
}

// draw makes the inputs of n calls. A call's inputs depend on the seed and its
// position alone, so a replay meets them again even if it picks another n.
func (b *bench) draw(c *testCase, seed problem.Seed, n int) (*window, error) {
	w := b.newWindow(c, seed, n)
	if b.Inputs >= problem.FromReference {
		return w, w.generate(seed)
	}
	for i, arg := range c.args {
		if !arg.IsInput() {
			continue
		}
		generator := tensor.NewGenerator(seed.Derive("input", i))
		for call := range n {
			generator.Fill(w.input(i, call), arg.Type, c.Bindings[i].Fill)
			fill(w.staged.span(b.inputs, i, call, 1)[c.Bindings[i].Bytes:], w.poison)
		}
	}
	if b.Inputs == problem.Drawn {
		return w, nil
	}
	w.place(problem.Reference, first(n))
	return w, w.prepare(problem.Seed{}, func(arg int) int { return arg })
}

func (b *bench) newWindow(c *testCase, seed problem.Seed, n int) *window {
	b.current = c
	w := &window{testCase: c, bench: b, n: n, random: rand.New(rand.NewChaCha8(seed.Derive("choices")))}
	w.poison, b.poisons = poisons[b.poisons%len(poisons)], b.poisons+1
	var end int
	w.staged, end = c.layout(arena.HeaderSize, n)
	// Moving about the arena turns the luck of its pages into noise between rounds.
	w.placed, _ = c.layout(arena.HeaderSize*(1+w.random.IntN((len(b.inputs)-end)/arena.HeaderSize+1)), n)
	return w
}

// generate has the reference's worker make the inputs: with get_inputs, or with
// a program that reads a request as its own input and prints a call's.
func (w *window) generate(seed problem.Seed) error {
	if !w.args[0].Stream {
		return w.prepare(seed.Derive("inputs"), func(arg int) int { return arg })
	}
	for call := range w.n {
		callSeed := seed.Derive("inputs", call)
		// 53 bits stay exact in languages whose only numbers are doubles.
		request, err := json.Marshal(map[string]any{"seed": binary.BigEndian.Uint64(callSeed[:]) >> 11, "case": w.Vars})
		if err != nil {
			return err
		}
		w.store(w.staged.span(w.bench.inputs, 0, call, 1), 0, append(request, '\n'))
	}
	w.place(problem.Reference, first(w.n))
	return w.prepare(problem.Seed{}, func(int) int { return 1 })
}

// prepare runs the reference's Prepare, and takes each input from the argument that from names.
func (w *window) prepare(seed problem.Seed, from func(arg int) int) error {
	request := w.request(arena.Prepare, w.n)
	request.Seed = seed
	// Untimed, and it may be far slower than the entry.
	if _, err := w.bench.workers[problem.Reference].run(request, w.bench.warmUpLimit()); err != nil {
		return err
	}
	for i, arg := range w.args {
		for call := 0; call < w.n && arg.IsInput(); call++ {
			w.store(w.staged.span(w.bench.inputs, i, call, 1), i, w.array(problem.Reference, from(i), call))
		}
	}
	return nil
}

// store writes an argument's data into a slot.
func (w *window) store(slot []byte, arg int, data []byte) {
	if w.args[arg].Stream {
		binary.NativeEndian.PutUint64(slot, uint64(copy(slot[lengthBytes:], data)))
	} else {
		fill(slot[copy(slot, data):], w.poison)
	}
}

// load returns an argument's data from a slot. A stream's length is never trusted to fit.
func (w *window) load(slot []byte, arg int) []byte {
	if w.args[arg].Stream {
		return slot[lengthBytes:][:min(binary.NativeEndian.Uint64(slot), uint64(len(slot)-lengthBytes))]
	}
	return slot[:w.Bindings[arg].Bytes]
}

// input returns an argument as it was drawn.
func (w *window) input(arg, call int) []byte {
	return w.load(w.staged.span(w.bench.inputs, arg, call, 1), arg)
}

// array returns an argument as a side left it.
func (w *window) array(side problem.Side, arg, slot int) []byte {
	return w.load(w.placed.span(w.bench.arenas[side].Data, arg, slot, 1), arg)
}

// calls selects some of a window's calls: those in picks, or else the first n.
type calls struct {
	n     int
	picks []int
}

func first(n int) calls      { return calls{n: n} }
func pick(picks []int) calls { return calls{len(picks), picks} }

func (c calls) at(i int) int {
	if c.picks == nil {
		return i
	}
	return c.picks[i]
}

// place copies the selected inputs to the first slots of an arena, and poisons the rest of those slots.
func (w *window) place(side problem.Side, selected calls) {
	memory := w.bench.arenas[side].Data
	for i, arg := range w.args {
		switch {
		case arg.Kind == problem.Scalar:
		case !arg.IsInput() && !arg.Stream:
			fill(w.placed.span(memory, i, 0, selected.n), w.poison)
		case selected.picks == nil && !arg.Stream:
			copy(w.placed.span(memory, i, 0, selected.n), w.staged.span(w.bench.inputs, i, 0, selected.n))
		default:
			for slot := range selected.n {
				var data []byte
				if arg.IsInput() {
					data = w.input(i, selected.at(slot))
				}
				w.store(w.placed.span(memory, i, slot, 1), i, data)
			}
		}
	}
}

func (w *window) request(op arena.Op, n int) arena.Request {
	return arena.Request{Op: op, Calls: n, Slots: w.placed, Case: w.index, Staged: (w.bench.Level == problem.Audited), Mirror: w.bench.mirror, Poison: w.poison}
}

// timing is how long a window took.
type timing struct {
	billed   time.Duration
	unbilled [3]time.Duration // at the audited level, by phase
}

const (
	copyInPhase = iota
	probePhase
	copyOutPhase
)

// run has one side make the selected calls, and times them.
func (w *window) run(side problem.Side, selected calls, timeout limit) (t timing, err error) {
	w.place(side, selected)
	if w.bench.Level == problem.Audited {
		return w.audit(side, selected.n, timeout)
	}
	t.billed, err = w.bench.workers[side].run(w.request(arena.Call, selected.n), timeout)
	return t, err
}

// believe has the reference compute the selected calls' true outputs, off the clock.
func (w *window) believe(selected calls, timeout limit) error {
	w.place(problem.Reference, selected)
	timeout.Duration *= time.Duration(min(selected.n, leastChecked))
	_, err := w.bench.workers[problem.Reference].run(w.request(arena.ComputeExpected, selected.n), timeout)
	return err
}

func fill(memory []byte, value byte) {
	if len(memory) == 0 {
		return
	}
	memory[0] = value
	for done := 1; done < len(memory); {
		done += copy(memory[done:], memory[:min(done, 16<<10)])
	}
}
