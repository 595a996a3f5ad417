package tensor

import "math"

// float8 is the encoding of an 8-bit float type.
type float8 struct {
	mantissaBits, bias uint32
	largest            uint8 // the code of the largest finite value
	overflow           uint8 // the code that larger values get
}

// e4m3 has no infinity. It saturates, so that a wide fill draws no NaN.
var (
	e4m3 = float8{mantissaBits: 3, bias: 7, largest: 0x7e, overflow: 0x7e}
	e5m2 = float8{mantissaBits: 2, bias: 15, largest: 0x7b, overflow: 0x7c}
)

const float8Sign = 0x80

// IsFloat8 reports whether t is one of the 8-bit float types.
func (t Type) IsFloat8() bool { return t == Float8E4M3 || t == Float8E5M2 }

func (t Type) float8() float8 {
	if t == Float8E4M3 {
		return e4m3
	}
	return e5m2
}

// subnormalsInOne is the inverse of the least positive value.
func (f float8) subnormalsInOne() float64 { return float64(int(1) << (f.bias - 1 + f.mantissaBits)) }

// round returns the code of a magnitude, to nearest with ties to even, as if there were no largest.
func (f float8) round(magnitude uint32) uint32 {
	if magnitude < (127+1-f.bias)<<23 {
		return uint32(math.RoundToEven(float64(math.Float32frombits(magnitude)) * f.subnormalsInOne()))
	}
	magnitude -= (127 - f.bias) << 23
	dropped := 23 - f.mantissaBits
	return (magnitude + 1<<(dropped-1) - 1 + magnitude>>dropped&1) >> dropped
}

func (f float8) holds(v float32) bool {
	return f.round(math.Float32bits(v)&0x7fffffff) <= uint32(f.largest)
}

func (f float8) encode(v float32) uint8 {
	bits := math.Float32bits(v)
	sign, magnitude := uint8(bits>>24)&float8Sign, bits&0x7fffffff
	if magnitude > 0x7f800000 {
		return 0x7f
	}
	return sign | uint8(min(f.round(magnitude), uint32(f.overflow)))
}

func (f float8) decode(code uint8) float64 {
	var value float64
	switch magnitude := code &^ float8Sign; {
	case magnitude > f.overflow:
		return math.NaN()
	case magnitude > f.largest:
		value = math.Inf(1)
	case magnitude < 1<<f.mantissaBits:
		value = float64(magnitude) / f.subnormalsInOne()
	default:
		value = float64(math.Float32frombits(uint32(magnitude)<<(23-f.mantissaBits) + (127-f.bias)<<23))
	}
	if code&float8Sign != 0 {
		return -value
	}
	return value
}

// areNeighbours reports whether two codes are finite, and at most one rounding step apart.
func (f float8) areNeighbours(a, b uint8) bool {
	x, y := int(a&^float8Sign), int(b&^float8Sign)
	if max(x, y) > int(f.largest) {
		return false
	}
	if (a^b)&float8Sign != 0 { // the two zeros are one value
		return x+y <= 1
	}
	return max(x, y)-min(x, y) <= 1
}

func firstFloat8Mismatch(got, want []byte, t Type, tol Tolerance) int {
	f := t.float8()
	for i, g := range got {
		if g == want[i] || tol.OneStep && f.areNeighbours(g, want[i]) {
			continue
		}
		if !tol.allows(floatError(f.decode(g), f.decode(want[i]))) {
			return i
		}
	}
	return -1
}
