package cuda

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/kbench-dev/kbench/internal/tensor"
)

// MaxDimensions bounds the dimensions of an Array that has strides.
const MaxDimensions = 8

const (
	chunkSize = 16
	arrayTile = 1024 * chunkSize
)

// Array is an array in device memory. It must lie within one span, aligned to its element size.
type Array struct {
	Address uint64
	Type    tensor.Type
	Shape   []int
	Strides []int // in elements, and may be 0; nil for a contiguous array
}

// axis mirrors struct axis.
type axis struct{ length, stride int }

// arrayEntry mirrors struct array.
type arrayEntry struct {
	address, count, axes  uint64
	dimensions, firstTile uint32
	format, sizeBits      uint32
}

func (e arrayEntry) bytes() int { return int(e.count << e.sizeBits) }

func (e arrayEntry) tiles() int { return divideUp(e.bytes(), arrayTile) }

// formats is in the order of the kernels' numbers for encodings. The first stands for all that are not floats.
var formats = []tensor.Type{
	tensor.Uint8, tensor.Float16, tensor.BFloat16, tensor.Float32, tensor.Float64,
	tensor.Float8E4M3, tensor.Float8E5M2, tensor.Complex64, tensor.Complex128,
}

func formatOf(t tensor.Type) uint32 { return uint32(max(slices.Index(formats, t), 0)) }

var errTooLarge = errors.New("an array is larger than any GPU's memory")

// describeArray checks a, and adds its axes to t.
func (c *Context) describeArray(t *table, a Array) (arrayEntry, error) {
	count, err := a.count()
	if err != nil {
		return arrayEntry{}, err
	}
	size := a.Type.Size()
	entry := arrayEntry{address: a.Address, count: uint64(count), format: formatOf(a.Type), sizeBits: uint32(bits.TrailingZeros(uint(size)))}
	if count == 0 {
		return entry, nil
	}
	if a.Address%uint64(size) != 0 {
		return entry, fmt.Errorf("an array of %s cannot be at %#x", a.Type, a.Address)
	}
	if a.Strides == nil {
		return entry, c.checkRange(a.Address, count*size)
	}
	axes, extent, err := a.axes()
	if err != nil {
		return entry, err
	}
	isContiguous := len(axes) == 0 || len(axes) == 1 && axes[0].stride == 1
	if !isContiguous {
		entry.axes = add(t, axes)
		entry.dimensions = uint32(len(axes))
	}
	return entry, c.checkRange(a.Address, extent*size)
}

func (a Array) count() (int, error) {
	switch {
	case !slices.Contains(tensor.Types, a.Type):
		return 0, fmt.Errorf("%q is no element type", a.Type)
	case a.Strides != nil && len(a.Strides) != len(a.Shape):
		return 0, fmt.Errorf("an array has %d strides for %d dimensions", len(a.Strides), len(a.Shape))
	case len(a.Strides) > MaxDimensions:
		return 0, fmt.Errorf("an array with strides has %d dimensions, and at most %d are allowed", len(a.Strides), MaxDimensions)
	case slices.ContainsFunc(a.Shape, isNegative) || slices.ContainsFunc(a.Strides, isNegative):
		return 0, fmt.Errorf("the shape %v or the strides %v are negative", a.Shape, a.Strides)
	case slices.Contains(a.Shape, 0):
		return 0, nil
	}
	count := 1
	for _, length := range a.Shape {
		if length > maxSize/a.Type.Size()/count {
			return 0, errTooLarge
		}
		count *= length
	}
	return count, nil
}

func isNegative(n int) bool { return n < 0 }

// axes returns the fewest axes that visit the elements in the same order, innermost first, as
// each costs a kernel a division. The extent counts elements from the first to the furthest.
func (a Array) axes() (axes []axis, extent int, err error) {
	extent = 1
	for d, length := range slices.Backward(a.Shape) {
		stride := a.Strides[d]
		if length == 1 {
			continue
		}
		if stride > maxSize/length {
			return nil, 0, errTooLarge
		}
		extent += (length - 1) * stride
		if inner := len(axes) - 1; inner >= 0 && stride == axes[inner].length*axes[inner].stride {
			axes[inner].length *= length
		} else {
			axes = append(axes, axis{length, stride})
		}
	}
	return axes, extent, nil
}
