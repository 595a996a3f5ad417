package tensor

import "slices"

// Layout is how an array's elements lie in memory. Strides count elements, and are not negative.
type Layout struct{ Shape, Strides []int }

// Contiguous returns the layout that has a shape's elements in order.
func Contiguous(shape []int) Layout {
	strides, step := make([]int, len(shape)), 1
	for d, extent := range slices.Backward(shape) {
		strides[d] = step
		step *= extent
	}
	return Layout{Shape: shape, Strides: strides}
}

// Position returns how many elements after the first the one with a flat index lies.
func (l Layout) Position(index int) (position int) {
	for d, extent := range slices.Backward(l.Shape) {
		position += index % extent * l.Strides[d]
		index /= extent
	}
	return position
}

// Gather fills to with the elements of from, in order. The layout needs a dimension.
func (l Layout) Gather(to, from []byte, t Type) {
	switch t.Size() {
	case 16:
		gather(l, view[[2]uint64](to), view[[2]uint64](from))
	case 8:
		gather(l, view[uint64](to), view[uint64](from))
	case 4:
		gather(l, view[uint32](to), view[uint32](from))
	case 2:
		gather(l, view[uint16](to), view[uint16](from))
	default:
		gather(l, to, from)
	}
}

func gather[T any](l Layout, to, from []T) {
	last := len(l.Shape) - 1
	width, step := l.Shape[last], l.Strides[last]
	for start := 0; start < len(to); start += width {
		row := from[l.Position(start):]
		for i := range width {
			to[start+i] = row[i*step]
		}
	}
}
