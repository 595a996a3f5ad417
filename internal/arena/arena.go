// Package arena is the shared-memory protocol between the verifier and one worker.
//
// An arena starts with a header, which the verifier rewrites in full for every
// request. The worker answers by copying the request's token to one word, and may
// fill a small reply. Nothing that it writes is ever read as more than data. The runners in
// package language hold the other side of this layout.
package arena

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// HeaderSize is where array data may start.
	HeaderSize = 4096
	// Alignment of every array, in bytes.
	Alignment = 256
	// Started is the token with which a runner announces itself, before it loads any code.
	Started = 1

	// MaxChunks bounds the parts of arrays that one request can name.
	MaxChunks = 16
	// ChunkSize bounds each of those, in bytes.
	ChunkSize = 64
)

// The header's fields, by their offsets in bytes.
const (
	tokenAt      = 0
	opAt         = 8
	callsAt      = 16
	caseAt       = 24
	stagedAt     = 32
	mirrorAt     = 40
	poisonAt     = 48
	chunkCountAt = 56
	seedAt       = 64
	doneAt       = 128 // on a cache line of its own
	noteAt       = 136 // the length of a complaint in the reply
	slotsAt      = 256
	chunksAt     = 1280
	patchesAt    = 1536
	usesAt       = 2560
	replyAt      = 3072
)

// Op is what a request asks for.
type Op uint64

// The operations.
const (
	Load            Op = 1 // load the code under test
	Call            Op = 2 // call the entry
	Prepare         Op = 3 // have the reference reshape, or make, the inputs
	CopyIn          Op = 4 // stage the inputs in the worker's own memory, and poison the rest
	Probe           Op = 5 // reply with the staged chunks
	CopyOut         Op = 6 // copy the staged outputs back
	Construct       Op = 7 // make a case's model; the reference writes its weights, and a candidate reads them
	ComputeExpected Op = 8 // untimed: compute the expected outputs, staging them if need be
)

// Use says which way an argument's data goes. Scalars have none.
type Use byte

// The uses, which combine.
const (
	Read    Use = 1
	Written Use = 2
)

// Slot places an argument: call i finds it at Offset + i*Stride. For a scalar,
// Offset is the value.
type Slot struct {
	Offset, Stride uint64
	Use            Use
}

// Chunk is a few bytes of an array, at their offset in the arena.
type Chunk struct {
	Offset int
	Data   []byte // with Call, the staged bytes are first patched to these; with Probe, only its length counts
}

// Request is one unit of work.
type Request struct {
	Op    Op
	Calls int
	Slots []Slot
	Case  int
	Seed  [32]byte // only ever sent to a candidate for its weights
	// With Staged, calls work on a copy: on the GPU, or else at Mirror in the arena.
	Staged bool
	Mirror int
	Poison byte
	Chunks []Chunk
}

// Arena is the verifier's mapping. A worker that shrinks the file makes any access
// fault, so callers use debug.SetPanicOnFault and Contains.
type Arena struct {
	Data   []byte
	header [HeaderSize]byte // as last posted
	token  uint64
}

// Map maps the whole of f.
func Map(f *os.File) (*Arena, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	}
	data, err := unix.Mmap(int(f.Fd()), 0, int(info.Size()), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("map an arena: %w", err)
	}
	return &Arena{Data: data, token: Started}, nil
}

// Close unmaps the arena.
func (a *Arena) Close() { _ = unix.Munmap(a.Data) }

// Interleave allocates the pages of new arenas together, in random order. Allocated
// one after the other, one arena can suit the caches so much better that identical
// code looks up to a fifth faster in it.
func Interleave(arenas ...*Arena) {
	page := os.Getpagesize()
	for _, p := range rand.Perm(len(arenas) * (len(arenas[0].Data) / page)) {
		arenas[p%len(arenas)].Data[p/len(arenas)*page] = 0
	}
}

// Wipe erases all that the last worker saw or left.
func (a *Arena) Wipe() {
	clear(a.Data)
	clear(a.header[:])
	a.token = Started
}

func (a *Arena) word(at int) *atomic.Uint64 { return (*atomic.Uint64)(unsafe.Pointer(&a.Data[at])) }

// Post writes a request. The worker must be frozen or waiting.
func (a *Arena) Post(r Request) {
	var staged uint64
	if r.Staged {
		staged = 1
	}
	a.put(opAt, uint64(r.Op))
	a.put(callsAt, uint64(r.Calls))
	a.put(caseAt, uint64(r.Case))
	a.put(stagedAt, staged)
	a.put(mirrorAt, uint64(r.Mirror))
	a.put(poisonAt, uint64(r.Poison))
	a.put(chunkCountAt, uint64(len(r.Chunks)))
	copy(a.header[seedAt:], r.Seed[:])
	for i, slot := range r.Slots {
		a.put(slotsAt+16*i, slot.Offset)
		a.put(slotsAt+16*i+8, slot.Stride)
		a.header[usesAt+i] = byte(slot.Use)
	}
	for i, chunk := range r.Chunks {
		a.put(chunksAt+16*i, uint64(chunk.Offset))
		a.put(chunksAt+16*i+8, uint64(len(chunk.Data)))
		copy(a.header[patchesAt+ChunkSize*i:][:ChunkSize], chunk.Data)
	}
	copy(a.Data[opAt:], a.header[opAt:replyAt])
	a.token++
	a.put(tokenAt, a.token)
	a.word(tokenAt).Store(a.token)
}

func (a *Arena) put(at int, v uint64) { binary.NativeEndian.PutUint64(a.header[at:], v) }

// Probed returns a copy of the reply to a Probe: chunk i starts at i*ChunkSize.
func (a *Arena) Probed() (reply [MaxChunks * ChunkSize]byte) {
	copy(reply[:], a.Data[replyAt:])
	return reply
}

// Note returns the worker's complaint about the last request, or "".
func (a *Arena) Note() string {
	return string(a.Data[replyAt:][:min(a.word(noteAt).Load(), HeaderSize-replyAt)])
}

// Answered reports whether the worker has signalled, rightly or not.
func (a *Arena) Answered() bool { return a.word(doneAt).Load() != 0 }

// Intact reports whether the header holds the right answer, and no change outside the reply.
func (a *Arena) Intact() bool {
	return a.word(doneAt).Load() == a.token &&
		string(a.Data[:doneAt]) == string(a.header[:doneAt]) &&
		string(a.Data[noteAt+8:replyAt]) == string(a.header[noteAt+8:replyAt])
}

// Contains reports whether address lies in the mapping.
func (a *Arena) Contains(address uintptr) bool {
	return address-uintptr(unsafe.Pointer(unsafe.SliceData(a.Data))) < uintptr(len(a.Data))
}
