package cuda

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kbench-dev/kbench/internal/tensor"
)

// countOthersArgs mirrors struct count_others_args.
type countOthersArgs struct {
	array         arrayEntry
	value, others uint64
}

// IsFilled reports whether every element of a, an array of Uint8, is value.
func (c *Context) IsFilled(a Array, value byte) (bool, error) {
	if a.Type != tensor.Uint8 {
		return false, fmt.Errorf("an array of %s cannot be filled with a byte", a.Type)
	}
	t := c.newTable()
	entry, err := c.describeArray(t, a)
	if err != nil {
		return false, err
	}
	others := []uint64{0}
	args := countOthersArgs{entry, uint64(value), add(t, others)}
	if err := c.send(t); err != nil {
		return false, err
	}
	if err := launch(c, countOthersKernel, entry.tiles(), &args); err != nil {
		return false, err
	}
	if err := c.read(bytesOf(others), args.others); err != nil {
		return false, err
	}
	return others[0] == 0, nil
}

// gatherArgs mirrors struct gather_args.
type gatherArgs struct {
	array arrayEntry
	to    uint64
}

// Copy makes a contiguous copy of an array, which it must not overlap. When it returns, other
// processes can see the copy.
func (c *Context) Copy(to uint64, from Array) error {
	t := c.newTable()
	entry, err := c.describeArray(t, from)
	if err != nil {
		return err
	}
	if err := c.checkRange(to, entry.bytes()); err != nil {
		return err
	}
	if err := c.send(t); err != nil {
		return err
	}
	if err := launch(c, gatherKernel, entry.tiles(), &gatherArgs{entry, to}); err != nil {
		return err
	}
	return c.driver.synchronize(workStream)
}

const (
	// maxSample is the most that tensor.Magnitudes takes whole from one array.
	maxSample = 1<<13 - 1
	// meanSample leaves room for over four standard deviations.
	meanSample = 7800
	certain    = 1 << 63
)

// census mirrors struct census.
type census struct{ usable, notFinite, chosen uint64 }

// choice mirrors struct choice.
type choice struct {
	index   uint64
	element [chunkSize]byte
}

// sampleArgs mirrors struct sample_args.
type sampleArgs struct {
	array           arrayEntry
	chance, room    uint64
	census, choices uint64
}

// Sample returns the finite, non-zero elements of a float array, in order, for tensor.Magnitudes.
// If there are 8192 or more it returns about 7800, each as likely as any other, and always
// the same ones for the same data.
func (c *Context) Sample(a Array) (sample []byte, allFinite bool, err error) {
	if !a.Type.IsFloat() {
		return nil, false, fmt.Errorf("an array of %s cannot be sampled", a.Type)
	}
	counts, _, err := c.choose(a, 0)
	if err != nil {
		return nil, false, err
	}
	chance := uint64(certain)
	if counts.usable > maxSample {
		chance = certain / counts.usable * meanSample
	}
	_, choices, err := c.choose(a, chance)
	if err != nil {
		return nil, false, err
	}
	slices.SortFunc(choices, func(a, b choice) int { return cmp.Compare(a.index, b.index) })
	for _, chosen := range choices[:min(len(choices), maxSample)] {
		sample = append(sample, chosen.element[:a.Type.Size()]...)
	}
	return sample, counts.notFinite == 0, nil
}

// choose counts a's elements, and lists each usable one with a chance in units of 2^-63.
func (c *Context) choose(a Array, chance uint64) (census, []choice, error) {
	t := c.newTable()
	entry, err := c.describeArray(t, a)
	if err != nil {
		return census{}, nil, err
	}
	counts := []census{{}}
	args := sampleArgs{array: entry, chance: chance, room: 2 * maxSample, census: add(t, counts)}
	args.choices = t.end()
	if err := c.send(t); err != nil {
		return census{}, nil, err
	}
	if err := launch(c, sampleKernel, entry.tiles(), &args); err != nil {
		return census{}, nil, err
	}
	if err := c.read(bytesOf(counts), args.census); err != nil {
		return census{}, nil, err
	}
	choices := make([]choice, min(counts[0].chosen, args.room))
	return counts[0], choices, c.read(bytesOf(choices), args.choices)
}
