package cuda

import (
	"errors"
	"fmt"
	"math"
)

const (
	placeTile     = 4096
	slotAlignment = 256
)

// Run is one argument's slots: Count slots of Stride bytes, each with Bytes of data and then
// poisoned padding. With neither From nor Draw, the whole of each slot is poisoned.
type Run struct {
	To     uint64 // a multiple of 16
	Stride int    // a multiple of 256
	Bytes  int    // may be 0
	Count  int
	Picks  []int  // the call that each slot gets; nil gives slot i call i
	From   uint64 // if not 0, the data of call k is copied from From + k*Stride
	Draw   *Draw  // if not nil, the data is drawn
}

// The kernels' numbers for the sources of data.
const (
	poisoned = iota
	copied
	drawn
)

// runEntry mirrors struct run.
type runEntry struct {
	to, from, picks         uint64
	stride, bytes           uint64
	firstTile, tilesPerSlot uint32
	source                  uint64
	draw                    drawEntry
}

// placeArgs mirrors struct place_args.
type placeArgs struct {
	runs, runCount uint64
	poison         uint64
	key            [2]uint64
	order          order
}

// sweepArgs mirrors struct sweep_args.
type sweepArgs struct{ address, chunks uint64 }

// Place sets out the runs so that no worker can start on them early. It writes their blocks in
// a secret order, clears L2, and only then writes one secret sector of 32 bytes in every 4 KiB
// of data. Until then that sector holds a decoy, which looks like the rest.
//
// It may return before the work is done.
func (c *Context) Place(runs []Run, poison byte, secret [32]byte) error {
	args, err := c.sendRuns(runs, poison, secret)
	if err != nil {
		return err
	}
	tiles := int(args.order.count)
	if err := launch(c, placeEarlyKernel, tiles, args); err != nil {
		return err
	}
	// The copy keeps the rest of the context, which holds Go pointers, from the driver.
	filler := c.filler
	if err := launch(c, sweepKernel, int(filler.chunks)*chunkSize/placeTile, &filler); err != nil {
		return err
	}
	return launch(c, placeLateKernel, divideUp(tiles, warpSize), args)
}

// Wait returns once all that was queued is done, and other processes can see it.
func (c *Context) Wait() error { return c.driver.synchronize(workStream) }

func (c *Context) sendRuns(runs []Run, poison byte, secret [32]byte) (*placeArgs, error) {
	t := c.newTable()
	var entries []runEntry
	tiles := 0
	for i, r := range runs {
		if err := c.checkRun(r); err != nil {
			return nil, fmt.Errorf("run %d: %w", i, err)
		}
		if r.Count == 0 || r.Stride == 0 {
			continue
		}
		entry, err := c.describeRun(t, r)
		if err != nil {
			return nil, fmt.Errorf("run %d: %w", i, err)
		}
		entry.firstTile = uint32(tiles)
		entries = append(entries, entry)
		tiles += r.Count * int(entry.tilesPerSlot)
	}
	if tiles > maxTiles {
		return nil, errors.New("the runs are too large to place at once")
	}
	key := subkey(secret, "late sectors")
	args := &placeArgs{
		runs:     add(t, entries),
		runCount: uint64(len(entries)),
		poison:   uint64(poison) * 0x0101010101010101,
		key:      [2]uint64(key[:2]),
		order:    newOrder(tiles, secret),
	}
	return args, c.send(t)
}

func (c *Context) checkRun(r Run) error {
	switch {
	case r.Stride%slotAlignment != 0 || r.Bytes < 0 || r.Bytes > r.Stride || r.Count < 0 || r.Count > maxSize/max(r.Stride, 1):
		return fmt.Errorf("there cannot be %d slots of %d bytes with %d of data", r.Count, r.Stride, r.Bytes)
	case r.To%chunkSize != 0 || r.From%chunkSize != 0:
		return fmt.Errorf("its addresses are not multiples of %d", chunkSize)
	case r.From != 0 && r.Draw != nil:
		return errors.New("it is both copied and drawn")
	case r.Picks != nil && len(r.Picks) != r.Count:
		return fmt.Errorf("it has %d picks for %d slots", len(r.Picks), r.Count)
	}
	lastCall := r.Count - 1
	if r.Picks != nil {
		lastCall = -1
	}
	for _, call := range r.Picks {
		if call < 0 || call > math.MaxUint32 {
			return fmt.Errorf("it picks call %d", call)
		}
		lastCall = max(lastCall, call)
	}
	if r.From != 0 && r.Bytes > 0 && lastCall >= 0 {
		if lastCall > maxSize/r.Stride {
			return fmt.Errorf("it picks call %d", lastCall)
		}
		if err := c.checkRange(r.From, lastCall*r.Stride+r.Bytes); err != nil {
			return err
		}
	}
	return c.checkRange(r.To, r.Count*r.Stride)
}

func (c *Context) describeRun(t *table, r Run) (entry runEntry, err error) {
	entry = runEntry{to: r.To, from: r.From, stride: uint64(r.Stride), tilesPerSlot: uint32(divideUp(r.Stride, placeTile))}
	switch {
	case r.Draw != nil:
		entry.source = drawn
		entry.draw, err = c.describeDraw(r.Draw)
	case r.From != 0:
		entry.source = copied
	default:
		entry.source = poisoned
		return entry, nil
	}
	entry.bytes = uint64(r.Bytes)
	if r.Picks != nil {
		picks := make([]uint32, len(r.Picks))
		for i, call := range r.Picks {
			picks[i] = uint32(call)
		}
		entry.picks = add(t, picks)
	}
	return entry, err
}
