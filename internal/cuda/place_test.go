//go:build cgo

package cuda

import (
	"bytes"
	"encoding/hex"
	"math"
	"slices"
	"testing"

	"github.com/kbench-dev/kbench/internal/tensor"
	"github.com/kbench-dev/kbench/test/harness"
)

const poison = 0xee

func poisonOf(size int) []byte { return bytes.Repeat([]byte{poison}, size) }

// place returns the content of a run's slots.
func (d device) place(r Run, secret byte) []byte {
	d.t.Helper()
	span := d.allocate(r.Count * r.Stride)
	r.To = span.Address
	must(d.t, d.Place([]Run{r}, poison, [32]byte{secret}))
	data := d.download(span)
	must(d.t, d.Free(span))
	return data
}

var rawStream = tensor.Fill{Kind: tensor.Integers, Span: math.MaxUint64}

// The vectors are TC1 to TC3 of draft-strombergson-chacha-test-vectors, for 8 rounds and 256-bit keys.
func TestChaCha8MatchesPublishedVectors(t *testing.T) {
	d := open(t)
	for _, vector := range []struct {
		key    [32]byte
		nonce  int
		stream string
	}{
		{[32]byte{}, 0, "3e00ef2f895f40d67f5bb8e81f09a5a12c840ec3ce9a7f3b181be188ef711a1e984ce172b9216f419f445367456d5619314a42a3da86b001387bfdb80e0cfe42" +
			"d2aefa0deaa5c151bf0adb6c01f2a5adc0fd581259f9a2aadcf20f8fd566a26b"},
		{[32]byte{1}, 0, "cf5ee9a0494aa9613e05d5ed725b804b12f4a465ee635acc3a311de8740489ea"},
		{[32]byte{}, 1, "2b8f4bb3798306ca5130d47c4f8d4ed13aa0edccc1be6942090faeeca0d7599b"},
	} {
		draw := &Draw{vector.key, tensor.Uint64, rawStream}
		size := len(vector.stream) / 2
		onDevice := d.place(Run{Stride: 256, Bytes: size, Count: 1, Picks: []int{vector.nonce}, Draw: draw}, 0)[:size]
		for where, stream := range map[string][]byte{"device": onDevice, "host": draw.onHost(vector.nonce, size)} {
			if got := hex.EncodeToString(stream); got != vector.stream {
				t.Errorf("on the %s, got %s, want %s", where, got, vector.stream)
			}
		}
	}
}

// checkDrawn draws two slots, and compares them with Go's.
func (d device) checkDrawn(draw *Draw, elements int) {
	d.t.Helper()
	size := elements * draw.Type.Size()
	r := Run{Stride: roundUp(size+1, slotAlignment), Bytes: size, Count: 2, Picks: []int{70000, 0}, Draw: draw}
	for slot, data := range slices.Collect(slices.Chunk(d.place(r, draw.Key[0]), r.Stride)) {
		got, want := data[:size], draw.onHost(r.Picks[slot], size)
		if i := tensor.FirstMismatch(got, want, draw.Type, draw.leeway()); i >= 0 {
			d.t.Errorf("%s %+v: element %d is %s, want %s", draw.Type, draw.Fill, i, draw.Type.Format(got, i), draw.Type.Format(want, i))
		}
		// One real number in 256 is in a tail.
		if inexact, _ := tensor.Survey(got, want, draw.Type, tensor.Tolerance{}); inexact > 10+size/draw.Type.Part().Size()/128 {
			d.t.Errorf("%s %+v: %d of %d elements are not exact", draw.Type, draw.Fill, inexact, elements)
		}
		if !bytes.Equal(data[size:], poisonOf(r.Stride-size)) {
			d.t.Errorf("%s: the padding after %d bytes is %x", draw.Type, size, data[size:])
		}
	}
}

func TestDrawsMatchGo(t *testing.T) {
	d := open(t)
	for _, element := range tensor.Types {
		for _, fill := range checkedFills(element) {
			for _, elements := range []int{0, 1, 13, 5003} {
				d.checkDrawn(&Draw{[32]byte{byte(elements)}, element, fill}, elements)
			}
		}
	}
	// These reach subnormal numbers and infinities.
	for _, scale := range []float64{1e-40, 1e-6, 1e-4, 0.1, 1e3, 2e5, 1e39} {
		for _, element := range []tensor.Type{tensor.Float16, tensor.BFloat16, tensor.Float32, tensor.Float8E4M3, tensor.Float8E5M2} {
			d.checkDrawn(&Draw{Type: element, Fill: tensor.Fill{Kind: tensor.Uniform, Offset: -scale / 2, Scale: scale}}, 2000)
		}
	}
}

func FuzzDraw(f *testing.F) {
	f.Add(uint8(0), uint8(0), uint16(3000), float32(0), float32(1), uint64(0), uint64(0))
	f.Add(uint8(2), uint8(1), uint16(77), float32(-1), float32(1e-5), uint64(0), uint64(0))
	f.Add(uint8(5), uint8(2), uint16(4097), float32(0), float32(0), uint64(math.MaxUint64), uint64(9))
	f.Fuzz(func(t *testing.T, element, kind uint8, elements uint16, offset, scale float32, low, span uint64) {
		fill := tensor.Fill{Kind: distributions[int(kind)%len(distributions)], Offset: float64(offset), Scale: float64(scale), Low: low, Span: span}
		draw := &Draw{[32]byte{kind, element}, tensor.Types[int(element)%len(tensor.Types)], fill}
		reach := math.Abs(fill.Offset) + 10*math.Abs(fill.Scale)
		// At the ends of a type's range, the leeway in a tail does not cover one step of rounding.
		isExtreme := math.IsNaN(reach) || !draw.Type.Holds(reach) || math.Abs(fill.Scale) < 1e-3
		if !canDraw(draw.Type, fill.Kind) || fill.Kind == tensor.Normal && isExtreme {
			t.Skip()
		}
		open(t).checkDrawn(draw, int(elements))
	})
}

func TestPlaceSetsOutEveryRun(t *testing.T) {
	d := open(t)
	const stride, size = 3 * 4096 / 2, 4096 + 37
	source := randomBytes(1, 3*stride)
	from := d.upload(tensor.Uint8, source).Address
	draw := &Draw{Type: tensor.Uint8, Fill: rawStream}
	runs := []Run{
		{Stride: stride, Bytes: size, Count: 4, Picks: []int{2, 0, 2, 1}, From: from},
		{Stride: 256, Bytes: 100, Count: 3},
		{Stride: 256, Count: 0, Draw: draw},
		{Stride: 256, Bytes: 0, Count: 1, From: from},
		{Stride: stride, Bytes: stride, Count: 3, From: from},
		{Stride: 512, Bytes: 257, Count: 300, Draw: draw},
	}
	var want []byte
	arena := d.allocate(1 << 18)
	must(t, d.Write(arena.Address, make([]byte, arena.Size)))
	for i, r := range runs {
		runs[i].To = arena.Address + uint64(len(want))
		for call := range r.Count {
			if r.Picks != nil {
				call = r.Picks[call]
			}
			slot := poisonOf(r.Stride)
			if r.From != 0 {
				copy(slot[:r.Bytes], source[call*r.Stride:])
			} else if r.Draw != nil {
				copy(slot, draw.onHost(call, r.Bytes))
			}
			want = append(want, slot...)
		}
		want = append(want, make([]byte, 256)...) // which must be left alone
	}
	must(t, d.Place(runs, poison, [32]byte{5}))
	if i := tensor.FirstMismatch(d.download(arena.Slice(0, len(want))), want, tensor.Uint8, tensor.Tolerance{}); i >= 0 {
		t.Errorf("byte %d is wrong", i)
	}
}

// lateSectors returns the offsets of the sectors that the first kernel leaves wrong, and what it leaves.
func (d device) lateSectors(r Run, secret byte) (offsets []int, decoys []byte) {
	final := d.place(r, secret)
	span := d.allocate(len(final))
	r.To = span.Address
	args, err := d.sendRuns([]Run{r}, poison, [32]byte{secret})
	must(d.t, err)
	must(d.t, launch(d.Context, placeEarlyKernel, int(args.order.count), args))
	early := d.download(span)
	for offset := 0; offset < len(final); offset += 32 {
		if !bytes.Equal(early[offset:offset+32], final[offset:offset+32]) {
			offsets = append(offsets, offset)
			decoys = append(decoys, early[offset:offset+32]...)
		}
	}
	return offsets, decoys
}

func TestOneSecretSectorOfEachTileIsLate(t *testing.T) {
	d := open(t)
	const tiles = 32
	fill := tensor.Fill{Kind: tensor.Uniform, Offset: 5, Scale: 1}
	for _, element := range []tensor.Type{tensor.Float32, tensor.Float16, tensor.Float64} {
		draw := &Draw{Type: element, Fill: fill}
		from := d.upload(element, draw.onHost(0, tiles*placeTile)).Address
		for name, r := range map[string]Run{"drawn": {Draw: draw}, "copied": {From: from}} {
			r.Stride, r.Bytes, r.Count = tiles*placeTile, tiles*placeTile, 1
			offsets, decoys := d.lateSectors(r, 1)
			others, _ := d.lateSectors(r, 2)
			if len(offsets) != tiles || len(others) != tiles {
				t.Fatalf("%s %s: the late sectors are at %v and %v", name, element, offsets, others)
			}
			places, repeats := map[int]bool{}, 0
			for tile, offset := range offsets {
				if offset/placeTile != tile {
					t.Errorf("%s %s: tile %d has no late sector", name, element, tile)
				}
				places[offset%placeTile] = true
				if offset == others[tile] {
					repeats++
				}
			}
			if len(places) < tiles*2/3 || repeats > 3 {
				t.Errorf("%s %s: the late sectors can be foreseen: %v and %v", name, element, offsets, others)
			}
			values := map[float64]bool{}
			for i := range len(decoys) / element.Size() {
				values[element.Float(decoys, i)] = true
				if v := element.Float(decoys, i); v < 5 || v > 6 {
					t.Fatalf("%s %s: a decoy holds %v, which no input does", name, element, v)
				}
			}
			if len(values) < 100 {
				t.Errorf("%s %s: the decoys have only %d values", name, element, len(values))
			}
		}
	}
}

func TestEvenTheSmallestSlotHasALateSector(t *testing.T) {
	d := open(t)
	from := d.upload(tensor.Uint8, randomBytes(1, 3*256)).Address
	for _, r := range []Run{{From: from}, {Draw: &Draw{Type: tensor.Uint32, Fill: rawStream}}} {
		r.Stride, r.Bytes, r.Count = 256, 4, 3
		if offsets, _ := d.lateSectors(r, 1); !slices.Equal(offsets, []int{0, 256, 512}) {
			t.Errorf("the late sectors are at %v", offsets)
		}
	}
}

// All runs write the same slot, so the one that is left shows which tile came last.
func TestTheOrderOfTilesDependsOnTheSecret(t *testing.T) {
	d := open(t)
	slot := d.allocate(256)
	var runs []Run
	for call := range 100 {
		runs = append(runs, Run{To: slot.Address, Stride: 256, Bytes: 8, Count: 1, Picks: []int{call}, Draw: &Draw{Type: tensor.Uint64, Fill: rawStream}})
	}
	last := map[string]bool{}
	for secret := range byte(20) {
		must(t, d.Place(runs, poison, [32]byte{secret}))
		last[string(d.download(slot))] = true
	}
	if len(last) < 14 {
		t.Errorf("20 secrets put only %d different tiles last", len(last))
	}
}

func TestBadRunsAreRefused(t *testing.T) {
	d := open(t)
	at := d.allocate(1024).Address
	for phrase, r := range map[string]Run{
		"slots of 100 bytes":      {To: at, Stride: 100, Count: 1},
		"with 257 of data":        {To: at, Stride: 256, Bytes: 257, Count: 1},
		"there cannot be":         {To: at, Stride: 256, Count: math.MaxInt},
		"multiples of 16":         {To: at + 8, Stride: 256, Count: 1},
		"the 1280 bytes":          {To: at, Stride: 256, Count: 5},
		"the 1025 bytes":          {To: at, Stride: 256, Bytes: 1, Count: 1, Picks: []int{4}, From: at},
		"1 picks for 2":           {To: at, Stride: 256, Count: 2, Picks: []int{0}},
		"picks call -1":           {To: at, Stride: 256, Count: 1, Picks: []int{-1}},
		"both copied and drawn":   {To: at, Stride: 256, Count: 1, From: at, Draw: &Draw{}},
		`draw the type "int8" fr`: {To: at, Stride: 256, Count: 1, Draw: &Draw{Type: tensor.Int8, Fill: tensor.Fill{Kind: tensor.Normal}}},
	} {
		wantError(t, d.Place([]Run{r}, poison, [32]byte{}), phrase)
	}
}

func TestSelfCheck(t *testing.T) {
	d := open(t)
	must(t, d.SelfCheck())
	configure(t, harness.GPUSettings{CorruptGenerator: true})
	wantError(t, d.SelfCheck(), "generator disagrees with the host's on integers float32")
}
