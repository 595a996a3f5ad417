package cuda

import (
	"fmt"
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
	Tolerance tensor.Tolerance
}

// Comparison is the tensor.Findings of a Pair, with a digest.
type Comparison struct {
	First                    int // a logical index
	Wrong, OverCap, Unusable int
	Enough                   *tensor.Tolerance
	Largest                  tensor.Largest
	Digest                   uint64 // of Got, as Digest gives it, from the very loads that were compared
}

func newComparison(f tensor.Findings, digest uint64) Comparison {
	return Comparison{First: f.First, Wrong: f.Wrong, OverCap: f.OverCap, Unusable: f.Unusable, Enough: f.Enough, Digest: digest}
}

// Findings leaves out the digest.
func (r Comparison) Findings() tensor.Findings {
	return tensor.Findings{First: r.First, Wrong: r.Wrong, OverCap: r.OverCap, Unusable: r.Unusable, Enough: r.Enough}
}

// expectation mirrors struct expectation.
type expectation struct {
	array              arrayEntry
	rtol, atol         float64
	unitRtol, unitAtol float64
	cap                float64
	signBit            uint64
	oneStep, isBool    uint32
	either             uint64
}

func (e *expectation) setRules(t tensor.Type, tolerance tensor.Tolerance) {
	tolerance = tolerance.For(t)
	e.rtol, e.atol, e.cap = tolerance.Rtol, tolerance.Atol, tolerance.Cap
	e.unitRtol, e.unitAtol = tolerance.Unit().Rtol, tolerance.Unit().Atol
	if t.IsInteger() {
		lowest, _ := t.Range()
		e.signBit = -uint64(lowest)
	}
	if tolerance.OneStep {
		e.oneStep = 1
	}
	if tolerance.Either {
		e.either = 1
	}
	if t == tensor.Bool {
		e.isBool = 1
	}
}

// count mirrors struct count.
type count struct{ n, notFirst uint64 }

func (c count) onHost() tensor.Count { return tensor.Count{N: int(c.n), First: int(^c.notFirst)} }

// finding mirrors struct comparison.
type finding struct {
	digest                            uint64
	wrong, overCap, unusable, suspect count
	excess                            float64
	largest                           tensor.Largest
}

func (f finding) tally(elements int) tensor.Tally {
	return tensor.Tally{
		Elements: elements, Excess: f.excess,
		Wrong: f.wrong.onHost(), OverCap: f.overCap.onHost(), Unusable: f.unusable.onHost(), Suspect: f.suspect.onHost(),
	}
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
			results[i] = newComparison(f.tally(int(got[i].count)).Conclude(batch[i].Got.Type, batch[i].Tolerance), f.digest)
			results[i].Largest = f.largest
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
		want[i].setRules(p.Got.Type, p.Tolerance)
	}
	return got, want, nil
}
