package verifier

import (
	"bytes"
	"errors"
	"hash/crc64"
	"os"
	"slices"
	"time"

	"github.com/kbench-dev/kbench/internal/cuda"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/tensor"
)

// fakeGPU is a device whose kernels are Go's own routines, and take no time.
type fakeGPU struct {
	clock    *fakeClock
	blocks   map[uint64][]byte // by the upper half of their addresses
	serial   uint64
	exported []byte // by the worker that is being attached
	open     bool
	beat     cuda.Beat

	switchCost time.Duration // for a worker's kernels to get the GPU and to give it back
	// intrude runs before each heartbeat ends, and returns for how long it took the GPU.
	intrude func(filling bool) time.Duration
	filling bool
	busy    bool // with a Place that nobody has waited for

	// The ways in which a test can break it.
	failing   string // a method
	timerRate float64
	parallel  bool // contexts run side by side
}

var errDriver = errors.New("CUDA_ERROR_NOT_SUPPORTED")

func (g *fakeGPU) fails(method string) error {
	if g.failing == method {
		return errDriver
	}
	return nil
}

func (g *fakeGPU) openContext() (device, error) {
	if err := g.fails("Open"); err != nil {
		return nil, err
	}
	g.open, g.blocks = true, map[uint64][]byte{}
	return g, nil
}

func (g *fakeGPU) Close() error {
	g.open, g.blocks = false, nil
	return nil
}

func (g *fakeGPU) SelfCheck() error { return g.fails("SelfCheck") }

func (g *fakeGPU) add(block []byte) cuda.Span {
	g.serial++
	g.blocks[g.serial] = block
	return cuda.Span{Address: g.serial << 32, Size: len(block)}
}

func (g *fakeGPU) Import(*os.File, int) (cuda.Span, error) {
	if g.failing == "Import of other memory" {
		return g.add(make([]byte, len(g.exported))), nil
	}
	return g.add(g.exported), g.fails("Import")
}

func (g *fakeGPU) Allocate(size int) (cuda.Span, error) { return g.add(make([]byte, size)), nil }

func (g *fakeGPU) Free(s cuda.Span) error {
	delete(g.blocks, s.Address>>32)
	return nil
}

func (g *fakeGPU) at(address uint64) []byte { return g.blocks[address>>32][uint32(address):] }

func (g *fakeGPU) Read(to []byte, address uint64) error {
	copy(to, g.at(address))
	return nil
}

func (g *fakeGPU) Write(address uint64, from []byte) error {
	copy(g.at(address), from)
	return nil
}

func (g *fakeGPU) Place(runs []cuda.Run, poison byte, _ [32]byte) error {
	g.filling, g.busy = true, true
	for _, r := range runs {
		for slot := range r.Count {
			call := selection{picks: r.Picks}.call(slot)
			to := g.at(r.To)[slot*r.Stride:][:r.Stride]
			fill(to, poison)
			if r.From != 0 {
				copy(to[:r.Bytes], g.at(r.From)[call*r.Stride:])
			} else if r.Draw != nil {
				tensor.NewGenerator(problem.Seed(r.Draw.Key).Derive(call)).Fill(to[:r.Bytes], r.Draw.Type, r.Draw.Fill)
			}
		}
	}
	return g.fails("Place")
}

func (g *fakeGPU) Wait() error {
	g.busy = false
	return nil
}

func (g *fakeGPU) gather(a cuda.Array) []byte {
	size := a.Type.Size()
	for _, extent := range a.Shape {
		size *= extent
	}
	if a.Strides == nil {
		return g.at(a.Address)[:size]
	}
	data := make([]byte, size)
	tensor.Layout{Shape: a.Shape, Strides: a.Strides}.Gather(data, g.at(a.Address), a.Type)
	return data
}

func (g *fakeGPU) Copy(to uint64, from cuda.Array) error { return g.Write(to, g.gather(from)) }

var digestTable = crc64.MakeTable(crc64.ISO)

func (g *fakeGPU) digest(a cuda.Array, key [32]byte) uint64 {
	return crc64.Checksum(slices.Concat(key[:], g.gather(a)), digestTable)
}

func (g *fakeGPU) Digest(arrays []cuda.Array, key [32]byte) (digests []uint64, _ error) {
	for _, a := range arrays {
		digests = append(digests, g.digest(a, key))
	}
	return digests, nil
}

func (g *fakeGPU) Compare(pairs []cuda.Pair, key [32]byte) (all []cuda.Comparison, _ error) {
	for _, p := range pairs {
		got, want := g.gather(p.Got), g.gather(p.Want)
		c := cuda.Comparison{First: tensor.FirstMismatch(got, want, p.Got.Type, p.Tolerance), Digest: g.digest(p.Got, key)}
		c.Largest = tensor.LargestErrors(got, want, p.Got.Type, p.Tolerance)
		if c.First >= 0 {
			found := tensor.Examine(got, want, p.Got.Type, p.Tolerance)
			c.Wrong, c.OverCap, c.Unusable, c.Enough = found.Wrong, found.OverCap, found.Unusable, found.Enough
		}
		all = append(all, c)
	}
	return all, g.fails("Compare")
}

func (g *fakeGPU) IsFilled(a cuda.Array, value byte) (bool, error) {
	return isFilled(g.gather(a), value), nil
}

func (g *fakeGPU) Sample(a cuda.Array) ([]byte, bool, error) {
	data := bytes.Clone(g.gather(a))
	return data, tensor.AllFinite(data, a.Type), nil
}

func (g *fakeGPU) timer() time.Duration { return time.Duration(float64(g.clock.now) * g.timerRate) }

func (g *fakeGPU) Watch() error {
	g.beat, g.filling = cuda.Beat{Start: g.timer()}, false
	return nil
}

func (g *fakeGPU) EndWatch() (cuda.Beat, error) {
	if g.intrude != nil {
		g.hold(g.intrude(g.filling))
	}
	g.clock.advance(0) // the verifier is not waiting in vain
	g.beat.End = g.timer()
	return g.beat, g.Wait()
}

// hold gives the GPU to another context for a time.
func (g *fakeGPU) hold(d time.Duration) {
	g.clock.advance(d)
	if !g.parallel {
		g.beat.Stolen += d
	}
}
