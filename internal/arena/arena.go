// Package arena is the shared-memory protocol between the verifier and one worker.
//
// An arena starts with a header, which the verifier rewrites in full for every
// request. The worker answers by copying the request's token to one word, and may
// fill a small reply, or a table that the request names. Nothing that it writes is ever read
// as more than data. The runners in package language hold the other side of this layout.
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

	// MaxStrides bounds the dimensions of all of a call's outputs, where they have strides.
	MaxStrides = 128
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
	firstAt      = 96
	chunksAt     = 104
	listAt       = 112
	sizeAt       = 120
	doneAt       = 128 // on a cache line of its own
	noteAt       = 136 // the length of a complaint in the reply
	heapAt       = 144
	heapSizeAt   = 152
	slotsAt      = 256
	stridesAt    = 1280
	usesAt       = 2560
	replyAt      = 3072
)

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

// Post writes a request, and publishes it. The worker must be frozen or waiting.
func (a *Arena) Post(r Request) {
	a.Write(r)
	a.Publish()
}

// Write is the slow part of Post. A waiting worker goes on waiting.
func (a *Arena) Write(r Request) {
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
	a.put(firstAt, uint64(r.First))
	a.put(chunksAt, uint64(r.ChunksAt))
	a.put(listAt, uint64(r.ListAt))
	a.put(sizeAt, uint64(r.Size))
	a.put(heapAt, uint64(r.HeapAt))
	a.put(heapSizeAt, uint64(r.HeapSize))
	copy(a.header[seedAt:], r.Seed[:])
	for i, slot := range r.Slots {
		a.put(slotsAt+16*i, slot.Offset)
		a.put(slotsAt+16*i+8, slot.Stride)
		a.header[usesAt+i] = byte(slot.Use)
	}
	for i, stride := range r.Strides {
		a.put(stridesAt+8*i, uint64(stride))
	}
	copy(a.Chunks(r.ChunksAt, len(r.Chunks)), r.Chunks)
	copy(a.Data[opAt:], a.header[opAt:replyAt])
}

// Publish lets the worker serve the request that was written last.
func (a *Arena) Publish() {
	a.token++
	a.put(tokenAt, a.token)
	a.word(tokenAt).Store(a.token)
}

func (a *Arena) put(at int, v uint64) { binary.NativeEndian.PutUint64(a.header[at:], v) }

// Reply returns a word of the worker's reply.
func (a *Arena) Reply(i int) uint64 { return a.word(replyAt + 8*i).Load() }

// Chunks returns the table of n chunks at an offset. The worker can change it.
func (a *Arena) Chunks(at, n int) []Chunk { return table[Chunk](a, at, n) }

// List returns the n listed outputs at an offset. The worker can change them.
func (a *Arena) List(at, n int) []Listed { return table[Listed](a, at, n) }

func table[T any](a *Arena, at, n int) []T {
	var entry T
	memory := a.Data[at:][:n*int(unsafe.Sizeof(entry))]
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(memory))), n)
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
