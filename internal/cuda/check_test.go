//go:build cgo

package cuda

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/kbench-dev/kbench/internal/tensor"
)

func (d device) checkAgainstGo(t tensor.Type, got, want []byte, tolerance tensor.Tolerance) {
	d.t.Helper()
	if _, err := d.checkPair(Pair{d.upload(t, got), d.upload(t, want), tolerance}, got, want); err != nil {
		d.t.Errorf("at %+v: %v", tolerance, err)
	}
}

func encode(t tensor.Type, values ...float64) (data []byte) {
	for _, v := range values {
		data = append(data, binary.LittleEndian.AppendUint64(nil, t.Bits(v))[:t.Size()]...)
	}
	return data
}

var tolerances = []tensor.Tolerance{{}, {Rtol: 0.01}, {Atol: 0.5}, {Rtol: 1e-4, Atol: 1e-3}, {Rtol: 0.1, Atol: 0.1, Either: true}}

func TestComparisonMatchesGo(t *testing.T) {
	d := open(t)
	random := rand.New(rand.NewPCG(1, 2))
	for _, element := range tensor.Types {
		for _, elements := range []int{0, 1, 7, 2500, 17000} {
			fills := checkedFills(element)
			want := (&Draw{Type: element, Fill: fills[len(fills)-1]}).onHost(0, elements*element.Size())
			got := slices.Clone(want)
			for range min(elements, 5) {
				got[random.IntN(len(got))] ^= 1 << random.IntN(8)
			}
			d.checkAgainstGo(element, got, want, tolerances[random.IntN(len(tolerances))])
		}
	}
}

func TestComparisonOfSpecialValuesMatchesGo(t *testing.T) {
	d := open(t)
	values := []float64{0, math.Copysign(0, -1), 1, 1.5, 6e-8, math.MaxFloat64, -math.MaxFloat64, math.Inf(1), math.Inf(-1), math.NaN(), -math.NaN()}
	for i, element := range []tensor.Type{tensor.Float64, tensor.Float32, tensor.Float16, tensor.BFloat16, tensor.Float8E5M2} {
		for j, got := range values {
			for _, want := range values {
				d.checkAgainstGo(element, encode(element, got), encode(element, want), tolerances[(i+j)%len(tolerances)])
			}
		}
	}
}

func FuzzCompare(f *testing.F) {
	for element := range uint8(len(tensor.Types)) {
		f.Add(element, randomBytes(element, 100), []byte{0, 1, 0, 0x80}, 1e-3, 1e-5)
	}
	f.Fuzz(func(t *testing.T, element uint8, want, flips []byte, rtol, atol float64) {
		if !(rtol >= 0 && rtol < 1e9 && atol >= 0 && atol < 1e9) {
			t.Skip()
		}
		chosen := tensor.Types[int(element)%len(tensor.Types)]
		want = slices.Clone(want[:len(want)-len(want)%chosen.Size()])
		got := slices.Clone(want)
		for i := range min(len(got), len(flips)) {
			got[i] ^= flips[i]
		}
		open(t).checkAgainstGo(chosen, got, want, tensor.Tolerance{Rtol: rtol, Atol: atol})
	})
}

// gatherOnHost returns a contiguous copy of the array that starts at data.
func gatherOnHost(data []byte, size int, shape, strides []int) (dense []byte) {
	if len(shape) == 0 {
		return data[:size]
	}
	for i := range shape[0] {
		dense = append(dense, gatherOnHost(data[i*strides[0]*size:], size, shape[1:], strides[1:])...)
	}
	return dense
}

func TestStridedArraysReadAsTheirCopies(t *testing.T) {
	d := open(t)
	data := randomBytes(1, 1<<19)
	base := d.upload(tensor.Uint8, data).Address
	for _, element := range []tensor.Type{tensor.Uint8, tensor.Float16, tensor.Int32, tensor.Float64, tensor.Complex64, tensor.Complex128} {
		for offset, layout := range [][2][]int{
			{{90, 64}, {80, 1}},
			{{20000}, {1}},
			{{70, 50}, {1, 70}},
			{{3, 1, 5, 4}, {20, 999, 4, 1}},
			{{5, 6, 7}, {0, 3, 0}},
			{{2, 3, 2, 3, 2, 3, 2, 3}, {1, 700, 5, 11, 301, 2, 97, 40}},
			{{}, {}},
			{{4, 0}, {1, 1}},
		} {
			size := element.Size()
			strided := Array{base + uint64(offset*size), element, layout[0], layout[1]}
			want := gatherOnHost(data[offset*size:], size, strided.Shape, strided.Strides)
			copied := d.upload(tensor.Uint8, make([]byte, len(want)+offset+1)).Address
			must(t, d.Copy(copied+uint64(offset), strided))
			if !bytes.Equal(d.download(Span{copied + uint64(offset), len(want) + 1}), slices.Concat(want, []byte{0})) {
				t.Errorf("%+v: the copy is wrong", strided)
			}
			if d.digest(strided, 1) != d.digest(d.upload(element, want), 1) {
				t.Errorf("%+v: its copy has another digest", strided)
			}
			other := slices.Clone(want)
			if len(other) > 0 {
				other[len(other)*2/3] ^= 0x10
			}
			if _, err := d.checkPair(Pair{Got: strided, Want: d.upload(element, other)}, want, other); err != nil {
				t.Errorf("%+v: %v", strided, err)
			}
		}
	}
}

func TestDigestsDependOnEveryElementAndItsPlace(t *testing.T) {
	d := open(t)
	data := randomBytes(1, 2*arrayTile+21)
	a := d.upload(tensor.Uint8, data)
	seen := map[uint64]bool{d.digest(a, 1): true, d.digest(a, 2): true}
	if len(seen) != 2 {
		t.Error("the key makes no difference")
	}
	isNew := func(changed []byte) bool {
		must(t, d.Write(a.Address, changed))
		digest := d.digest(a, 1)
		defer func() { seen[digest] = true }()
		return !seen[digest]
	}
	for i := len(data) - 1; i >= 0; i -= 1 + (len(data)-i)/30 {
		changed := slices.Clone(data)
		changed[i] ^= 0x80
		if !isNew(changed) {
			t.Errorf("byte %d makes no difference", i)
		}
	}
	for _, width := range []int{1, 8, chunkSize, warpSize * chunkSize, arrayTile} {
		if !isNew(slices.Concat(data[width:2*width], data[:width], data[2*width:])) {
			t.Errorf("swapping runs of %d bytes makes no difference", width)
		}
	}
}

func TestManyArraysAtOnce(t *testing.T) {
	d := open(t)
	base := d.upload(tensor.Uint8, randomBytes(1, 1<<17)).Address
	var pairs []Pair
	var arrays []Array
	for i := range arraysPerLaunch + 10 {
		a := Array{Address: base + uint64(4*i), Type: tensor.Int32, Shape: []int{[]int{1, 0, 3}[i%3]}}
		if i%5000 == 0 {
			a.Shape = []int{9000}
		}
		other := a
		other.Address += uint64(i % 2 * 4)
		arrays = append(arrays, a)
		pairs = append(pairs, Pair{Got: a, Want: other})
	}
	digests, err := d.Digest(arrays, [32]byte{1})
	must(t, err)
	results, err := d.Compare(pairs, [32]byte{1})
	must(t, err)
	for i, a := range arrays {
		if results[i].Digest != digests[i] || results[i].Wrong != i%2*a.Shape[0] || i%500 == 0 && digests[i] != d.digest(a, 1) {
			t.Fatalf("array %d has the digest %d, and the comparison %+v", i, digests[i], results[i])
		}
	}
}

func TestIsFilled(t *testing.T) {
	d := open(t)
	const slots, stride, size = 200, 256, 13
	data := bytes.Repeat(slices.Concat(make([]byte, size), poisonOf(stride-size)), slots)
	base := d.upload(tensor.Uint8, data).Address
	padding := Array{base + size, tensor.Uint8, []int{slots, stride - size}, []int{stride, 1}}
	for at, want := range map[int]bool{size - 1: true, size: false, 77 * stride: true, 77*stride - 1: false, len(data) - 1: false} {
		must(t, d.Write(base+uint64(at), []byte{1}))
		if filled, err := d.IsFilled(padding, poison); err != nil || filled != want {
			t.Errorf("with byte %d changed, got %v and %v", at, filled, err)
		}
		must(t, d.Write(base, data))
	}
}

func TestSampleFindsSparseElements(t *testing.T) {
	d := open(t)
	for _, element := range []tensor.Type{tensor.Float16, tensor.BFloat16, tensor.Float32, tensor.Float64, tensor.Float8E5M2} {
		zeros := make([]byte, 30000*element.Size())
		data := slices.Concat(encode(element, 3), zeros, encode(element, math.Copysign(0, -1), -2), zeros, encode(element, 5))
		for _, last := range []float64{0, math.NaN(), math.Inf(-1)} {
			sample, allFinite, err := d.Sample(d.upload(element, slices.Concat(data, encode(element, last))))
			if err != nil || allFinite != (last == 0) || !bytes.Equal(sample, encode(element, 3, -2, 5)) {
				t.Errorf("%s ending in %v: got %x, %v and %v", element, last, sample, allFinite, err)
			}
		}
	}
}

func TestSampleIsFairAndRepeatable(t *testing.T) {
	d := open(t)
	// Rows of 1, 1, 1, 2 have as many usable elements as the long, sparse stretch of 3s.
	data := slices.Concat(bytes.Repeat(encode(tensor.Float32, 1, 1, 1, 2), 10000), bytes.Repeat(encode(tensor.Float32, 0, 0, 0, 3), 40000))
	a := d.upload(tensor.Float32, data)
	sample, _, err := d.Sample(a)
	must(t, err)
	counts := map[float64]float64{}
	for i := range len(sample) / 4 {
		counts[tensor.Float32.Float(sample, i)]++
	}
	for value, share := range map[float64]float64{1: 3. / 8, 2: 1. / 8, 3: 1. / 2} {
		if math.Abs(counts[value]/(share*meanSample)-1) > 0.1 {
			t.Errorf("the sample has %v", counts)
		}
	}
	if again, _, _ := d.Sample(a); !bytes.Equal(again, sample) {
		t.Error("a second sample differs")
	}
}

func TestBadArraysAreRefused(t *testing.T) {
	d := open(t)
	at := d.allocate(64).Address
	nine := slices.Repeat([]int{1}, MaxDimensions+1)
	for phrase, a := range map[string]Array{
		"no element type":  {at, "complex", nil, nil},
		"the 68 bytes":     {at, tensor.Int32, []int{17}, nil},
		"the 72 bytes":     {at, tensor.Int32, []int{2, 2}, []int{16, 1}},
		"the 1 bytes":      {math.MaxUint64, tensor.Int8, nil, nil},
		"cannot be at":     {at + 2, tensor.Int32, nil, nil},
		"negative":         {at, tensor.Int32, []int{2}, []int{-1}},
		"1 strides for 2":  {at, tensor.Int32, []int{2, 2}, []int{1}},
		"has 9 dimensions": {at, tensor.Int32, nine, nine},
		"larger than any":  {at, tensor.Int32, []int{1 << 32, 1 << 32}, []int{0, 0}},
		"GPU's memory":     {at, tensor.Int32, []int{5}, []int{1 << 62}},
	} {
		_, err := d.Digest([]Array{a}, [32]byte{})
		wantError(t, err, phrase)
	}
	_, err := d.Compare([]Pair{{Got: Array{at, tensor.Int8, nine, nil}, Want: Array{at, tensor.Int8, []int{2}, nil}}}, [32]byte{})
	wantError(t, err, "cannot compare")
}
