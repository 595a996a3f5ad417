package cuda

import (
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/kbench-dev/kbench/internal/tensor"
)

// Draw says how an input is drawn: from ChaCha8 in counter mode, with the call's number as
// the nonce. So a call's data depends on nothing else.
type Draw struct {
	Key  [32]byte
	Type tensor.Type
	Fill tensor.Fill
}

// drawEntry mirrors struct draw.
type drawEntry struct {
	key                  [32]byte
	offset, scale        float64
	low, span            uint64
	normal               uint64
	distribution, format uint32
	size, blocks         uint32
}

// distributions is in the order of the kernels' numbers for them.
var distributions = []string{tensor.Normal, tensor.Uniform, tensor.Integers}

func canDraw(t tensor.Type, distribution string) bool {
	return slices.Contains(tensor.Types, t) && slices.Contains(distributions, distribution) && (t.IsFloat() || distribution == tensor.Integers)
}

func (c *Context) describeDraw(d *Draw) (drawEntry, error) {
	if !canDraw(d.Type, d.Fill.Kind) {
		return drawEntry{}, fmt.Errorf("cannot draw the type %q from the distribution %q", d.Type, d.Fill.Kind)
	}
	part := d.Type.Part() // the parts of a complex element are drawn as two real ones
	randomBytes := 4
	if d.Fill.Kind == tensor.Integers || part == tensor.Float64 {
		randomBytes = 8
	}
	return drawEntry{
		key:    d.Key,
		offset: d.Fill.Offset, scale: d.Fill.Scale,
		low: d.Fill.Low, span: d.Fill.Span,
		normal:       c.normal,
		distribution: uint32(slices.Index(distributions, d.Fill.Kind)),
		format:       formatOf(part),
		size:         uint32(part.Size()),
		blocks:       uint32(randomBytes / part.Size()),
	}, nil
}

// segment mirrors struct segment.
type segment struct{ start, rise float32 }

// normalSegments returns the content of a struct normal_table.
var normalSegments = sync.OnceValue(func() []segment {
	const body, octaves, perOctave = 1024, 44, 32
	var table []segment
	for i := range body {
		table = append(table, segmentBetween(float64(i)/body, float64(i+1)/body))
	}
	for octave := range octaves {
		width := math.Ldexp(1, octave-53) / perOctave
		for i := range perOctave {
			table = append(table, segmentBetween(width*float64(perOctave+i), width*float64(perOctave+i+1)))
		}
	}
	return table
})

func segmentBetween(from, to float64) segment {
	// The conversions forbid fusing these with the subtraction.
	start := float64(math.Sqrt2 * math.Erfinv(2*from-1))
	end := float64(math.Sqrt2 * math.Erfinv(2*to-1))
	return segment{float32(start), float32(end - start)}
}
