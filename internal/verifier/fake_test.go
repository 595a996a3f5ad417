package verifier

import (
	"bytes"
	"encoding/binary"
	"hash"
	"time"
	"unsafe"

	"github.com/kbench-dev/kbench/internal/arena"
)

const (
	us = time.Microsecond
	ms = time.Millisecond

	// An empty window takes 20 us when sealed, and 10 us when audited.
	thawCost    = 5 * us
	requestCost = 10 * us
	freezeCost  = 5 * us
)

// fakeClock moves only when a worker spends time, or while the verifier waits in vain.
// The workers run inside its readings, on the server's goroutine, so no test
// depends on the scheduler.
type fakeClock struct {
	now     time.Duration
	idle    int // readings since anything happened
	workers [2]*fakeWorker
}

func (c *fakeClock) Now() time.Duration {
	for _, w := range c.workers {
		if w != nil {
			w.step()
		}
	}
	c.idle++
	if c.idle > 16 {
		c.now += 400 * us
	}
	return c.now
}

func (c *fakeClock) advance(d time.Duration) {
	c.now += d
	c.idle = 0
}

// header is a runner's view of the start of its arena.
type header struct {
	token, op, calls, testCase, staged, mirror, poison, chunkCount uint64

	seed       [32]byte
	_          [4]uint64
	done, note uint64
	_          [14]uint64
	slots      [64]struct{ offset, stride uint64 }
	chunks     [arena.MaxChunks]struct{ offset, size uint64 }
	patches    [arena.MaxChunks][arena.ChunkSize]byte
	uses       [512]arena.Use
	reply      [arena.MaxChunks * arena.ChunkSize]byte
}

// code is what a fake worker has loaded. Only entry is needed.
type code struct {
	entry   func(*call)
	prepare func(*call)
	// after runs when a request has been served, just before the worker says so.
	after func(*fakeWorker, arena.Op)
}

// fakeWorker is a runner that does what library.c does, and the peer that holds it.
type fakeWorker struct {
	code       code
	clock      *fakeClock
	transcript hash.Hash // of every request, and of the data that each call starts with
	memory     []byte
	gpu        []byte // nil on a CPU
	header     *header

	served   uint64
	calls    int // of the entry
	requests map[arena.Op]int
	frozen   bool

	// The ways in which a test can break it.
	dead, hung, unfreezable       bool
	thawErr, freezeErr, frozenErr error
}

func (w *fakeWorker) Thaw() error {
	w.frozen = false
	w.clock.advance(thawCost)
	return w.thawErr
}

func (w *fakeWorker) Freeze() error {
	if !w.unfreezable {
		w.frozen = true
		w.clock.advance(freezeCost)
	}
	return w.freezeErr
}

func (w *fakeWorker) Frozen() (bool, error)   { return w.frozen, w.frozenErr }
func (w *fakeWorker) Gone(time.Duration) bool { return w.dead }

// step serves the posted request, if there is one and the worker can run.
func (w *fakeWorker) step() {
	if w.frozen || w.dead || w.hung || w.header.token == w.served {
		return
	}
	w.served = w.header.token
	op := arena.Op(w.header.op)
	w.requests[op]++
	w.transcript.Write(w.memory[:unsafe.Offsetof(w.header.reply)])
	w.clock.advance(requestCost)
	w.handle(op)
	if w.code.after != nil {
		w.code.after(w, op)
	}
	if !w.dead && !w.hung {
		w.header.done = w.served
	}
}

func (w *fakeWorker) handle(op arena.Op) {
	switch op {
	case arena.Prepare:
		w.repeat(w.code.prepare, w.memory)
	case arena.CopyIn:
		w.copyIn()
	case arena.Call:
		for i, chunk := range w.header.chunks[:w.header.chunkCount] {
			copy(w.device()[chunk.offset:], w.header.patches[i][:chunk.size])
		}
		w.repeat(w.code.entry, w.device())
	case arena.Probe:
		for i, chunk := range w.header.chunks[:w.header.chunkCount] {
			copy(w.header.reply[i*arena.ChunkSize:], w.device()[chunk.offset:][:chunk.size])
		}
	case arena.CopyOut:
		w.copyOut()
	case arena.ComputeExpected:
		w.copyIn()
		w.repeat(w.code.entry, w.device())
		w.copyOut()
	}
}

// device returns the memory on which calls work.
func (w *fakeWorker) device() []byte {
	if w.gpu != nil {
		return w.gpu
	}
	return w.memory[w.header.mirror:]
}

// slots returns an argument's slots for all of the request's calls.
func (w *fakeWorker) slots(memory []byte, arg int) []byte {
	slot := w.header.slots[arg]
	return memory[slot.offset:][:w.header.calls*slot.stride]
}

func (w *fakeWorker) copyIn() {
	if w.header.staged == 0 {
		return
	}
	for arg, use := range w.header.uses[:len(w.header.slots)] {
		if use&arena.Read != 0 {
			copy(w.slots(w.device(), arg), w.slots(w.memory, arg))
		} else if use != 0 {
			staged := w.slots(w.device(), arg)
			copy(staged, bytes.Repeat([]byte{byte(w.header.poison)}, len(staged)))
		}
	}
}

func (w *fakeWorker) copyOut() {
	if w.header.staged == 0 {
		return
	}
	for arg, use := range w.header.uses[:len(w.header.slots)] {
		if use&arena.Written != 0 {
			copy(w.slots(w.memory, arg), w.slots(w.device(), arg))
		}
	}
}

func (w *fakeWorker) repeat(function func(*call), memory []byte) {
	for position := range int(w.header.calls) {
		c := &call{worker: w, memory: memory, position: position, testCase: int(w.header.testCase)}
		for arg, slot := range w.header.slots[:4] {
			if slot.stride > 0 {
				w.transcript.Write(c.slot(arg)[:min(slot.stride, 512)])
			}
		}
		function(c)
		if arena.Op(w.header.op) != arena.Prepare {
			w.calls++
		}
	}
}

// complain leaves a note, as a runner does about an answer of the wrong form.
func (w *fakeWorker) complain(note string) {
	w.header.note = uint64(copy(w.header.reply[:], note))
}

// call is one call of the code under test.
type call struct {
	worker   *fakeWorker
	memory   []byte
	position int // in its window
	testCase int
}

func (c *call) spend(d time.Duration) { c.worker.clock.advance(d) }
func (c *call) scalar(arg int) uint64 { return c.worker.header.slots[arg].offset }

// slot returns an argument with its padding.
func (c *call) slot(arg int) []byte {
	slot := c.worker.header.slots[arg]
	return c.memory[slot.offset+uint64(c.position)*slot.stride:][:slot.stride]
}

// elements returns an argument with its padding, as the code under test sees it.
func elements[T any](c *call, arg int) []T {
	slot := c.slot(arg)
	return unsafe.Slice((*T)(unsafe.Pointer(&slot[0])), len(slot)/int(unsafe.Sizeof(*new(T))))
}

func (c *call) stdin() string {
	slot := c.slot(0)
	return string(slot[8:][:binary.NativeEndian.Uint64(slot)])
}

func (c *call) print(text string) {
	slot := c.slot(1)
	binary.NativeEndian.PutUint64(slot, uint64(copy(slot[8:], text)))
}
