package cuda

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/kbench-dev/kbench/internal/tensor"
)

const (
	// checkedBytes spans two of Place's tiles, and ends inside a chunk.
	checkedBytes = placeTile + 1000
	checkedSlot  = 2 * placeTile
	checkPoison  = 0xa5
)

// SelfCheck requires the device's generator and comparison to agree with Go's, for every type and
// distribution. The driver compiles the kernels anew for each GPU, so no test elsewhere can show that.
func (c *Context) SelfCheck() (err error) {
	memory, err := c.Allocate(2 * checkedSlot)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Free(memory)) }()
	for _, t := range tensor.Types {
		var data []byte
		for _, fill := range checkedFills(t) {
			draw := &Draw{Type: t, Fill: fill}
			copy(draw.Key[:], "the key of the "+fill.Kind+" "+string(t))
			if data, err = c.checkDraw(memory, draw); err != nil {
				return err
			}
		}
		if err := c.checkComparison(memory, t, data); err != nil {
			return err
		}
	}
	return nil
}

func checkedFills(t tensor.Type) []tensor.Fill {
	if !t.IsFloat() {
		low, high := t.Range()
		return []tensor.Fill{{Kind: tensor.Integers, Low: uint64(low), Span: high - uint64(low)}}
	}
	return []tensor.Fill{
		{Kind: tensor.Integers, Low: math.MaxUint64 - 2999, Span: 6000},
		{Kind: tensor.Uniform, Offset: -0.001, Scale: 0.003},
		{Kind: tensor.Normal, Offset: 0.1, Scale: 3},
	}
}

// onHost returns the data of a call as Go draws it.
func (d *Draw) onHost(call, size int) []byte {
	data := make([]byte, size)
	tensor.NewGeneratorFrom(newChaCha8(d.Key, uint64(call))).Fill(data, d.Type, d.Fill)
	return data
}

// leeway is how far the device may be from onHost. Only the tails of a normal distribution
// differ, as the device reads them from a table. That may also tip the rounding to 16 or 8 bits.
func (d *Draw) leeway() tensor.Tolerance {
	if d.Fill.Kind != tensor.Normal {
		return tensor.Tolerance{}
	}
	return tensor.Tolerance{Rtol: d.Type.DefaultRtol() / 3, Atol: 1e-4 * math.Abs(d.Fill.Scale), OneStep: d.Type.IsFloat8()}
}

// checkDraw returns the data that was drawn.
func (c *Context) checkDraw(memory Span, d *Draw) ([]byte, error) {
	const call = 7
	size := checkedBytes - checkedBytes%d.Type.Size()
	run := Run{To: memory.Address, Stride: checkedSlot, Bytes: size, Count: 1, Picks: []int{call}, Draw: d}
	if err := c.Place([]Run{run}, checkPoison, d.Key); err != nil {
		return nil, err
	}
	slot := make([]byte, checkedSlot)
	if err := c.Read(slot, memory.Address); err != nil {
		return nil, err
	}
	got, padding := slot[:size], slot[size:]
	want := d.onHost(call, size)
	if i := tensor.FirstMismatch(got, want, d.Type, d.leeway()); i >= 0 {
		return nil, fmt.Errorf("the GPU's generator disagrees with the host's on %s %s: element %d is %s, and should be %s",
			d.Fill.Kind, d.Type, i, d.Type.Format(got, i), d.Type.Format(want, i))
	}
	if bytes.Count(padding, []byte{checkPoison}) != len(padding) {
		return nil, fmt.Errorf("the GPU's generator does not poison the padding after %s %s", d.Fill.Kind, d.Type)
	}
	return got, nil
}

func (c *Context) checkComparison(memory Span, t tensor.Type, want []byte) error {
	// The lowest bit of a float is within the tolerance, and its top byte is far beyond.
	near := slices.Clone(want)
	near[100*t.Size()] ^= 1
	far := slices.Clone(near)
	far[201*t.Size()-1] ^= 0x81
	far[len(far)-1] ^= 0x80
	notANumber := slices.Clone(far)
	copy(notANumber[304*t.Size():], bytes.Repeat([]byte{0xff}, t.Size()))
	unwritten := slices.Clone(far)
	copy(unwritten[250*t.Size():], bytes.Repeat([]byte{tensor.Poisons[1]}, 20*t.Size()))

	plain := tensor.Tolerance{Rtol: t.DefaultRtol(), Atol: t.DefaultRtol()}
	excusing := tensor.Tolerance{Rtol: t.DefaultRtol(), Atol: 1, OneStep: true, Matched: 0.9}
	capped := tensor.Tolerance{Atol: 2, Matched: 0.9, Cap: 1}
	wanted := Array{Address: memory.Address, Type: t, Shape: []int{len(want) / t.Size()}}
	if err := c.Write(wanted.Address, want); err != nil {
		return err
	}
	pair := Pair{Got: wanted, Want: wanted}
	pair.Got.Address += checkedSlot
	var digests []uint64
	for _, check := range []struct {
		got       []byte
		tolerance tensor.Tolerance
	}{{near, plain}, {far, plain}, {notANumber, capped}, {unwritten, excusing}} {
		pair.Tolerance = check.tolerance
		if err := c.Write(pair.Got.Address, check.got); err != nil {
			return err
		}
		digest, err := c.checkPair(pair, check.got, want)
		if err != nil {
			return err
		}
		if slices.Contains(digests, digest) {
			return fmt.Errorf("the GPU gives different arrays of %s the same digest", t)
		}
		digests = append(digests, digest)
	}
	return nil
}

// checkPair is given the content of the pair's arrays, and returns the digest of the first.
func (c *Context) checkPair(pair Pair, got, want []byte) (uint64, error) {
	t := pair.Got.Type
	key := [32]byte{1}
	results, err := c.Compare([]Pair{pair}, key)
	if err != nil {
		return 0, err
	}
	digests, err := c.Digest([]Array{pair.Got}, key)
	if err != nil {
		return 0, err
	}
	onHost := newComparison(tensor.Examine(got, want, t, pair.Tolerance), digests[0])
	if !results[0].agreesWith(onHost) {
		return 0, fmt.Errorf("the GPU's comparison of %s disagrees with the host's: it finds %s, and should find %s", t, results[0].describe(), onHost.describe())
	}
	if largest := tensor.LargestErrors(got, want, t, pair.Tolerance); results[0].Largest != largest {
		return 0, fmt.Errorf("the GPU finds %v as the largest errors of %s, and should find %v", results[0].Largest, t, largest)
	}
	return digests[0], nil
}

func (r Comparison) agreesWith(other Comparison) bool {
	if r.First != other.First || r.Wrong != other.Wrong || r.OverCap != other.OverCap || r.Unusable != other.Unusable || r.Digest != other.Digest {
		return false
	}
	if r.Enough == nil || other.Enough == nil {
		return r.Enough == other.Enough
	}
	// On some CPUs Go fuses a multiplication with an addition, which moves the last bits.
	isClose := func(a, b float64) bool { return math.Abs(a-b) <= 1e-14*b }
	return isClose(r.Enough.Rtol, other.Enough.Rtol) && isClose(r.Enough.Atol, other.Enough.Atol)
}

func (r Comparison) describe() string {
	return fmt.Sprintf("%d wrong (%d over the cap, %d unusable) from element %d on, a sufficient tolerance of %v and the digest %016x",
		r.Wrong, r.OverCap, r.Unusable, r.First, r.Enough, r.Digest)
}
