package verifier

import (
	"math/rand/v2"
	"time"

	"github.com/kbench-dev/kbench/internal/arena"
	"github.com/kbench-dev/kbench/internal/spec"
	"github.com/kbench-dev/kbench/internal/tensor"
)

// As floats these bytes are NaN, huge, and huge and negative. With only one of them,
// code that reads its output before writing it could pass.
var poisons = [...]byte{0xff, 0x7a, 0xfa}

// window is a set of fresh inputs, drawn into the verifier's own memory.
type window struct {
	*testCase
	bench  *bench
	random *rand.Rand
	staged layout // in bench.inputs
	placed layout // in either arena
	poison byte
}

// draw makes the inputs of n calls. A call's inputs depend on the seed and its
// position alone, so a replay meets them again even if it picks another n.
func (b *bench) draw(c *testCase, seed Seed, n int) (*window, error) {
	b.current = c
	w := &window{testCase: c, bench: b, random: rand.New(rand.NewChaCha8(seed.derive("choices"))), staged: c.layout(arena.HeaderSize, n)}
	w.poison, b.poisons = poisons[b.poisons%len(poisons)], b.poisons+1
	// Moving about the arena turns the luck of its pages into noise between rounds.
	spare := (len(b.inputs) - arena.HeaderSize - n*c.callBytes) / arena.HeaderSize
	w.placed = c.layout(arena.HeaderSize*(1+w.random.IntN(spare+1)), n)

	for i, arg := range c.args {
		if !arg.IsInput() {
			continue
		}
		generator := tensor.NewGenerator(seed.derive("input", i))
		for call := range n {
			slot := w.staged.span(b.inputs, i, call, 1)
			generator.Fill(slot[:c.Bindings[i].Bytes], arg.Type, c.Bindings[i].Fill)
			fill(slot[c.Bindings[i].Bytes:], w.poison)
		}
	}
	if b.Prepare == "" {
		return w, nil
	}
	return w, w.prepare(n)
}

func (w *window) prepare(n int) error {
	w.place(Reference, first(n))
	// Untimed, and it may be far slower than the entry.
	timeout := w.bench.warmUpLimit()
	if _, err := w.bench.workers[Reference].run(arena.Request{Op: arena.Prepare, Calls: n, Slots: w.placed}, timeout); err != nil {
		return err
	}
	for i, arg := range w.args {
		for call := 0; call < n && arg.IsInput(); call++ {
			copy(w.input(i, call), w.array(Reference, i, call))
		}
	}
	return nil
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
func (w *window) place(side Side, selected calls) {
	memory := w.bench.arenas[side].Data
	for i, arg := range w.args {
		switch {
		case arg.Kind == spec.Scalar:
		case !arg.IsInput():
			fill(w.placed.span(memory, i, 0, selected.n), w.poison)
		case selected.picks == nil:
			copy(w.placed.span(memory, i, 0, selected.n), w.staged.span(w.bench.inputs, i, 0, selected.n))
		default:
			for slot, call := range selected.picks {
				copy(w.placed.span(memory, i, slot, 1), w.staged.span(w.bench.inputs, i, call, 1))
			}
		}
	}
}

// run has one side make the selected calls, and times them.
func (w *window) run(side Side, selected calls, timeout limit) (time.Duration, error) {
	w.place(side, selected)
	return w.bench.workers[side].run(arena.Request{Op: arena.Call, Calls: selected.n, Slots: w.placed}, timeout)
}

// input returns an argument as it was drawn.
func (w *window) input(arg, call int) []byte {
	return w.staged.span(w.bench.inputs, arg, call, 1)[:w.Bindings[arg].Bytes]
}

// array returns an argument as a side left it.
func (w *window) array(side Side, arg, slot int) []byte {
	return w.placed.span(w.bench.arenas[side].Data, arg, slot, 1)[:w.Bindings[arg].Bytes]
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
