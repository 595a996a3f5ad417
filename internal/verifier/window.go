package verifier

import (
	"math/rand/v2"
	"time"

	"github.com/kbench-dev/kbench/internal/arena"
	"github.com/kbench-dev/kbench/internal/problem"
)

// window is a set of fresh inputs, drawn into the server's private memory. Calls count
// from its first input, and slots from its start in an arena: a side that makes only
// some of the calls has them in its first slots.
type window struct {
	server   *server
	testCase *testCase
	n        int        // calls drawn
	random   *rand.Rand // for the window's secret choices; a seed replays them only if their order stays
	poison   byte

	privateLayout layout
	arenaLayout   layout // the same in both arenas
}

// draw returns a window with the inputs of n calls.
func (s *server) draw(c *testCase, seed problem.Seed, n int) (*window, error) {
	w := s.newWindow(c, seed, n)
	if err := s.inputs.draw(w, seed); err != nil {
		return nil, err
	}
	return w, nil
}

// newWindow returns a window with room for n calls. It takes the place of the last one.
func (s *server) newWindow(c *testCase, seed problem.Seed, n int) *window {
	s.current = c
	w := &window{
		server: s, testCase: c, n: n,
		random: rand.New(rand.NewChaCha8(seed.Derive("choices"))),
		poison: poisons[s.windows%len(poisons)],
	}
	s.windows++

	var end int
	w.privateLayout, end = newLayout(c, arena.HeaderSize, n)
	// Moving about the arena turns the luck of its pages into noise between rounds.
	const step = 4096
	shift := step * w.random.IntN((len(s.private)-end)/step+1)
	w.arenaLayout, _ = newLayout(c, arena.HeaderSize+shift, n)
	return w
}

func (w *window) privateSlots(arg *argument) slots {
	return w.privateLayout.slots(w.server.private, arg)
}

func (w *window) arenaSlots(side problem.Side, arg *argument) slots {
	return w.arenaLayout.slots(w.server.arenas[side].Data, arg)
}

// input returns an argument as it was drawn.
func (w *window) input(arg *argument, call int) []byte {
	return arg.codec.load(w.privateSlots(arg).at(call))
}

func (w *window) setInput(arg *argument, call int, data []byte) {
	arg.codec.store(w.privateSlots(arg).at(call), data, w.poison)
}

// data returns an argument as a side left it.
func (w *window) data(side problem.Side, arg *argument, slot int) []byte {
	return arg.codec.load(w.arenaSlots(side, arg).at(slot))
}

// outputs gives the outputs of one call.
type outputs func(*argument) []byte

// outputsOf returns the outputs that a side left in a slot.
func (w *window) outputsOf(side problem.Side, slot int) outputs {
	return func(arg *argument) []byte { return w.data(side, arg, slot) }
}

// selection is some of a window's calls: those in picks, or else the first n.
type selection struct {
	n     int
	picks []int
}

func first(n int) selection      { return selection{n: n} }
func pick(picks []int) selection { return selection{n: len(picks), picks: picks} }

// call returns the call that goes in a slot.
func (s selection) call(slot int) int {
	if s.picks == nil {
		return slot
	}
	return s.picks[slot]
}

// place copies the selected calls' inputs to the first slots of an arena, and blanks their other arguments.
func (w *window) place(side problem.Side, selected selection) {
	for _, arg := range w.testCase.buffers {
		to := w.arenaSlots(side, arg)
		switch {
		case !arg.isInput:
			arg.codec.blank(to, selected.n, w.poison)
		case selected.picks == nil:
			arg.codec.copyFirst(to, w.privateSlots(arg), selected.n)
		default:
			for slot, call := range selected.picks {
				arg.codec.store(to.at(slot), w.input(arg, call), w.poison)
			}
		}
	}
}

func (w *window) request(op arena.Op, calls int) arena.Request {
	return arena.Request{
		Op: op, Calls: calls, Slots: w.arenaLayout, Case: w.testCase.index,
		Staged: w.server.level.staged(), Mirror: w.server.mirror, Poison: w.poison,
	}
}

// run has one side make the selected calls, and times them.
func (w *window) run(side problem.Side, selected selection, l limit) (timing, error) {
	w.place(side, selected)
	return w.server.level.run(w, side, selected.n, l)
}

// computeExpected has the reference compute the selected calls' true outputs, off the clock.
// The limit is for each call, since there may be more of them than in the reference's own windows.
func (w *window) computeExpected(selected selection, l limit) error {
	w.place(problem.Reference, selected)
	l.timeout *= time.Duration(min(selected.n, leastChecked))
	_, err := w.server.drivers[problem.Reference].run(w.request(arena.ComputeExpected, selected.n), l)
	return err
}
