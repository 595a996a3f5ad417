package verifier

import (
	"fmt"
	"slices"
	"time"

	"github.com/kbench-dev/kbench/internal/arena"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
)

// A model allocates its own outputs. So that honest code pays for no copy, it takes them
// from a heap in its arena, and the runner lists where they lie.

// extent is some bytes of an arena.
type extent struct{ offset, size int }

// addExtent joins e to the last extent if it follows at once, as a GPU poisons few extents faster than many.
func addExtent(extents []extent, e extent) []extent {
	if last := len(extents) - 1; last >= 0 && extents[last].offset+extents[last].size == e.offset {
		extents[last].size += e.size
		return extents
	}
	return append(extents, e)
}

// hasList reports whether workers list their outputs.
func (s *server) hasList() bool { return s.sizes.Heap > 0 }

// arrange lets a model's runner get ready for n calls, and returns how long that took.
// It must come before their inputs are placed.
func (w *window) arrange(side problem.Side, n int, l limit) (time.Duration, error) {
	if !w.server.hasList() {
		return 0, nil
	}
	took, err := w.server.drivers[side].run(w.request(arena.Arrange, n), l)
	if err != nil {
		return 0, err
	}
	// The parts of an output that no input changes would otherwise need writing only once. The
	// rest of the heap is left alone, as an honest model may keep a tensor there.
	if w.server.has(guardLeftovers) {
		w.leftovers[side] = w.server.inHeap[side]
	}
	w.server.inHeap[side] = nil
	outputs, list := w.testCase.outputs, w.list(side, n)
	for i := range list {
		list[i] = arena.Contiguous(w.slot(side, outputs[i%len(outputs)], i/len(outputs)).offset)
	}
	return took, nil
}

// takeLeftovers returns them only once, as the next outputs will lie in the same places.
func (w *window) takeLeftovers(side problem.Side) []extent {
	leftovers := w.leftovers[side]
	w.leftovers[side] = nil
	return leftovers
}

// list returns the entries for a side's first n slots, where the worker can still change them.
func (w *window) list(side problem.Side, n int) []arena.Listed {
	if !w.server.hasList() {
		return nil
	}
	return w.server.arenas[side].List(w.server.sizes.Table, n*len(w.testCase.outputs))
}

// acceptList takes a list as the place of a side's outputs. The worker must have had no
// chance to change it since its clock stopped, since choosing among answers is work too.
func (w *window) acceptList(side problem.Side, list []arena.Listed) error {
	if !w.server.hasList() {
		return nil
	}
	outputs := w.testCase.outputs
	w.listed[side] = make([]location, len(list))
	for i := range list {
		arg := outputs[i%len(outputs)]
		at, err := w.locateInList(side, arg, i/len(outputs), list)
		if err != nil {
			return err
		}
		w.listed[side][i] = at
		if at.offset >= w.server.sizes.Slots {
			w.server.inHeap[side] = addExtent(w.server.inHeap[side], extent{at.offset, arg.spanAt(at)})
		}
	}
	return nil
}

// locateInList allows an output in its own slot, in the heap, or in place of a whole input.
// Any other part of the inputs would be a view that stands for a copy.
func (w *window) locateInList(side problem.Side, arg *argument, slot int, list []arena.Listed) (location, error) {
	own := w.slot(side, arg, slot)
	if !w.server.hasList() {
		return own, nil
	}
	entry := list[slot*len(w.testCase.outputs)+arg.outputIndex]
	if entry == arena.Contiguous(own.offset) || arg.binding.Bytes == 0 {
		return own, nil
	}
	at := location{region: own.region, offset: entry.Offset(), strided: entry.Strided() && arg.layout.Strides != nil}
	span := arg.spanAt(at)
	sizes := w.server.sizes
	inArena := at.offset%arg.elementType.Size() == 0 && at.offset <= sizes.Slots+sizes.Heap-span
	inHeap := at.offset >= sizes.Slots
	inPlace := slices.ContainsFunc(w.testCase.inputs, func(input *argument) bool {
		return at.offset == w.slot(side, input, slot).offset && span == input.binding.Bytes
	})
	if inArena && (inHeap || inPlace || !w.server.has(guardList)) {
		return at, nil
	}
	return at, &Fault{Side: side, Reason: report.Tampered, Message: fmt.Sprintf("listed %s at a place where no output may lie", arg.name)}
}

// spanAt returns the bytes from an output's first element to the end of its last.
func (a *argument) spanAt(at location) int {
	return a.byteOf(at, a.elements()-1) + a.elementType.Size()
}

// copiedBytes returns how much of a side's first call was copied to its slots by its runner.
func (w *window) copiedBytes(side problem.Side) (total int) {
	if len(w.listed[side]) == 0 {
		return 0
	}
	for _, arg := range w.testCase.outputs {
		if w.output(side, arg, 0) == w.slot(side, arg, 0) {
			total += arg.binding.Bytes
		}
	}
	return total
}
