package tensor

import (
	"crypto/aes"
	"crypto/cipher"
	"math"
	"math/bits"
	"sync"
)

// The distributions that a Fill can name.
const (
	Normal   = "normal"
	Uniform  = "uniform"
	Integers = "integers"
)

// Fill is the distribution of an input's elements.
type Fill struct {
	Kind string
	// Normal draws Offset + Scale*N(0, 1), and Uniform draws Offset + Scale*U[0, 1).
	Offset, Scale float64
	// Integers draws Low + [0, Span]. Low is in two's complement.
	Low, Span uint64
}

// chunk is the number of elements drawn at a time. Their random bits stay in the L1 cache.
const chunk = 2048

var zeros [8 * chunk]byte

// Generator fills arrays from an AES-256-CTR stream, so that no amount of its
// output predicts the rest. It is not safe for concurrent use.
type Generator struct {
	stream cipher.Stream
	random []byte
}

// NewGenerator returns the generator that key determines.
func NewGenerator(key [32]byte) *Generator {
	block, err := aes.NewCipher(key[:])
	if err != nil {
		panic(err) // 32 bytes is a valid key size
	}
	return NewGeneratorFrom(cipher.NewCTR(block, zeros[:aes.BlockSize]))
}

// NewGeneratorFrom returns a generator that takes its random bits from another cipher.
func NewGeneratorFrom(stream cipher.Stream) *Generator {
	return &Generator{stream, make([]byte, len(zeros))}
}

// Fill overwrites array with the next elements of the stream. Each part of a complex element is drawn on its own.
func (g *Generator) Fill(array []byte, t Type, f Fill) {
	t = t.Part()
	for len(array) > 0 {
		part := array[:min(len(array), chunk*t.Size())]
		array = array[len(part):]
		n := len(part) / t.Size()
		switch {
		case f.Kind == Integers:
			storeIntegers(part, t, view[uint64](g.next(8*n)), f)
		case t == Float64:
			fill64(view[float64](part), view[uint64](g.next(8*n)), f)
		case t == Float32:
			fill32(view[float32](part), view[uint32](g.next(4*n)), f)
		default:
			random := g.next(4 * n)
			fill32(view[float32](random), view[uint32](random), f)
			storeRounded(part, t, view[float32](random))
		}
	}
}

func (g *Generator) next(size int) []byte {
	g.stream.XORKeyStream(g.random[:size], zeros[:size])
	return g.random[:size]
}

// Normal variates come from the inverse distribution function, drawn as straight
// segments between exact points and computed in full in the tails. Every random
// bit moves the value, so a candidate cannot tabulate the inputs it may get.
const (
	segmentBits  = 10
	segments     = 1 << segmentBits
	tailSegments = 2
)

type segment struct{ start, rise float32 }

var normalSegments = sync.OnceValue(func() *[segments]segment {
	var table [segments]segment
	for i := tailSegments; i < segments-tailSegments; i++ {
		start := quantile(float64(i) / segments)
		table[i] = segment{float32(start), float32(quantile(float64(i+1)/segments) - start)}
	}
	return &table
})

func quantile(p float64) float64 { return math.Sqrt2 * math.Erfinv(2*p-1) }

// fill32 may be given the same memory twice. Its conversions forbid fused multiply-adds,
// so that a seed gives the same inputs with and without the vector routines.
func fill32(dst []float32, random []uint32, f Fill) {
	dst = dst[:len(random)]
	if f.Kind == Uniform {
		step := f.Scale * 0x1p-32
		inBlocks(len(dst), func(from int) int { return uniformBlocks(dst[from:], random[from:], f.Offset, step) }, func(from, to int) bool {
			for i := from; i < to; i++ {
				dst[i] = float32(f.Offset + float64(step*float64(random[i])))
			}
			return true
		})
		return
	}
	table, offset, scale := normalSegments(), float32(f.Offset), float32(f.Scale)
	inBlocks(len(dst), func(from int) int { return normalBlocks(dst[from:], random[from:], table, offset, scale) }, func(from, to int) bool {
		normal32(dst[from:to], random[from:to], table, offset, scale)
		return true
	})
}

func normal32(dst []float32, random []uint32, table *[segments]segment, offset, scale float32) {
	const fractions = 1 << (32 - segmentBits)
	dst = dst[:len(random)]
	for i, r := range random {
		index := r >> (32 - segmentBits)
		s := table[index]
		z := s.start + float32(s.rise*(float32(int32(r%fractions))*(1.0/fractions)))
		if index-tailSegments >= segments-2*tailSegments {
			z = float32(quantile((float64(r) + 0.5) * 0x1p-32))
		}
		dst[i] = offset + float32(scale*z)
	}
}

func fill64(dst []float64, random []uint64, f Fill) {
	dst = dst[:len(random)]
	if f.Kind == Uniform {
		for i, r := range random {
			dst[i] = f.Offset + f.Scale*(0x1p-53*float64(int64(r>>11)))
		}
		return
	}
	const fractions = 1 << (64 - segmentBits)
	table := normalSegments()
	for i, r := range random {
		index := r >> (64 - segmentBits)
		s := table[index]
		z := float64(s.start) + float64(s.rise)*(float64(int64(r%fractions))*(1.0/fractions))
		if index-tailSegments >= segments-2*tailSegments {
			z = quantile((float64(r>>12) + 0.5) * 0x1p-52)
		}
		dst[i] = f.Offset + f.Scale*z
	}
}

// storeRounded is for the float types that are narrower than float32.
func storeRounded(dst []byte, t Type, values []float32) {
	switch t {
	case Float16:
		halves := view[uint16](dst)
		for i, v := range values {
			halves[i] = toFloat16(v)
		}
	case BFloat16:
		halves := view[uint16](dst)
		for i, v := range values {
			halves[i] = toBFloat16(v)
		}
	default:
		f := t.float8()
		for i, v := range values {
			dst[i] = f.encode(v)
		}
	}
}

func storeIntegers(dst []byte, t Type, random []uint64, f Fill) {
	for i, r := range random {
		if f.Span != math.MaxUint64 {
			r, _ = bits.Mul64(r, f.Span+1)
		}
		random[i] = f.Low + r
	}
	if t.IsFloat() {
		for i, r := range random {
			random[i] = t.Bits(float64(int64(r)))
		}
	}
	switch t.Size() {
	case 8:
		narrow[uint64](dst, random)
	case 4:
		narrow[uint32](dst, random)
	case 2:
		narrow[uint16](dst, random)
	default:
		narrow[uint8](dst, random)
	}
}

func narrow[T uint8 | uint16 | uint32 | uint64](dst []byte, values []uint64) {
	elements := view[T](dst)[:len(values)]
	for i, v := range values {
		elements[i] = T(v)
	}
}
