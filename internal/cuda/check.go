package cuda

import (
	"fmt"
	"math"
	"slices"

	"github.com/kbench-dev/kbench/internal/tensor"
)

// arraysPerLaunch keeps a table within the staging memory, even for pairs with every dimension.
const arraysPerLaunch = 1 << 14

// digestArgs mirrors struct digest_args.
type digestArgs struct {
	arrays, digests, count uint64
	key                    [4]uint64
	order                  order
}

// Digest returns a keyed digest of each array, which it reads in a secret order. A digest
// depends on the key and on the bytes of the elements in their logical order, and not on strides.
func (c *Context) Digest(arrays []Array, key [32]byte) ([]uint64, error) {
	return inBatches(arrays, func(batch []Array, digests []uint64) error {
		t := c.newTable()
		entries := make([]arrayEntry, len(batch))
		for i, a := range batch {
			var err error
			if entries[i], err = c.describeArray(t, a); err != nil {
				return err
			}
		}
		tiles, err := numberTiles(entries)
		if err != nil {
			return err
		}
		args := digestArgs{add(t, entries), add(t, digests), uint64(len(batch)), subkey(key, "digest"), newOrder(tiles, key)}
		if err := c.send(t); err != nil {
			return err
		}
		if err := launch(c, digestKernel, tiles, &args); err != nil {
			return err
		}
		return c.read(bytesOf(digests), args.digests)
	})
}

// inBatches has do fill in the results for as many items as one launch takes, until all have one.
func inBatches[Item, Result any](items []Item, do func([]Item, []Result) error) ([]Result, error) {
	results := make([]Result, len(items))
	rest := results
	for batch := range slices.Chunk(items, arraysPerLaunch) {
		if err := do(batch, rest[:len(batch)]); err != nil {
			return nil, err
		}
		rest = rest[len(batch):]
	}
	return results, nil
}

// numberTiles gives each array its place among the tiles of a launch, and returns their count.
func numberTiles(entries []arrayEntry) (int, error) {
	tiles := 0
	for i := range entries {
		entries[i].firstTile = uint32(tiles)
		tiles += entries[i].tiles()
	}
	if tiles > maxTiles {
		return 0, errTooLarge
	}
	return tiles, nil
}

// Pair is two arrays of one type and one number of elements.
type Pair struct {
	Got, Want Array
	Tolerance tensor.Tolerance // for floats; integers must be equal
}

// Comparison is what tensor.FirstMismatch and tensor.Survey say of a Pair.
type Comparison struct {
	First  int // the logical index of the first element that fails, or -1
	Wrong  int
	Enough *tensor.Tolerance
	Digest uint64 // of Got, as Digest gives it, from the very loads that were compared
}

// expectation mirrors struct expectation.
type expectation struct {
	array           arrayEntry
	tolerance, unit tensor.Tolerance
}

// finding mirrors struct comparison.
type finding struct {
	digest, wrong, notFirst uint64
	excess                  float64
}

// compareArgs mirrors struct compare_args.
type compareArgs struct {
	got, want, results, count uint64
	key                       [4]uint64
	order                     order
}

// Compare compares every element of each pair.
func (c *Context) Compare(pairs []Pair, key [32]byte) ([]Comparison, error) {
	return inBatches(pairs, func(batch []Pair, results []Comparison) error {
		t := c.newTable()
		got, want, err := c.describePairs(t, batch)
		if err != nil {
			return err
		}
		tiles, err := numberTiles(got)
		if err != nil {
			return err
		}
		findings := make([]finding, len(batch))
		args := compareArgs{add(t, got), add(t, want), add(t, findings), uint64(len(batch)), subkey(key, "digest"), newOrder(tiles, key)}
		if err := c.send(t); err != nil {
			return err
		}
		if err := launch(c, compareKernel, tiles, &args); err != nil {
			return err
		}
		if err := c.read(bytesOf(findings), args.results); err != nil {
			return err
		}
		for i, f := range findings {
			results[i] = Comparison{First: int(^f.notFirst), Wrong: int(f.wrong), Digest: f.digest}
			if batch[i].Got.Type.IsFloat() {
				results[i].Enough = enough(want[i].unit, f.excess)
			}
		}
		return nil
	})
}

func (c *Context) describePairs(t *table, pairs []Pair) (got []arrayEntry, want []expectation, err error) {
	got = make([]arrayEntry, len(pairs))
	want = make([]expectation, len(pairs))
	for i, p := range pairs {
		if got[i], err = c.describeArray(t, p.Got); err != nil {
			return nil, nil, err
		}
		if want[i].array, err = c.describeArray(t, p.Want); err != nil {
			return nil, nil, err
		}
		if p.Got.Type != p.Want.Type || got[i].count != want[i].array.count {
			return nil, nil, fmt.Errorf("cannot compare %s%v with %s%v", p.Got.Type, p.Got.Shape, p.Want.Type, p.Want.Shape)
		}
		want[i].tolerance = p.Tolerance
		want[i].unit = p.Tolerance
		if p.Tolerance.Atol == 0 {
			want[i].unit = tensor.Tolerance{Atol: 1}
		}
	}
	return got, want, nil
}

// enough finishes as tensor.Survey does, from the greatest error in units of a tolerance.
func enough(unit tensor.Tolerance, excess float64) *tensor.Tolerance {
	factor := excess * 1.01
	least := tensor.Tolerance{Rtol: unit.Rtol * factor, Atol: unit.Atol * factor}
	if greatest := max(least.Rtol, least.Atol); math.IsNaN(greatest) || math.IsInf(greatest, 0) {
		return nil
	}
	return &least
}
