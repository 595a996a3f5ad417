// Package arena is the shared-memory protocol between the verifier and one worker.
//
// An arena starts with a header, which the verifier rewrites in full for every
// request. The worker answers by copying the request's token to one word. Nothing
// else that it writes is ever read as more than array data. The runners in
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

	tokenAt = 0
	opAt    = 8
	callsAt = 16
	doneAt  = 128 // on a cache line of its own
	slotsAt = 256
)

// Op is what a request asks for.
type Op uint64

// The operations.
const (
	Load    Op = 1 // load the code under test
	Call    Op = 2 // call the entry
	Prepare Op = 3 // call the reference's prepare function
)

// Slot places an argument: call i finds it at Offset + i*Stride. For a scalar,
// Offset is the value.
type Slot struct{ Offset, Stride uint64 }

// Request is one unit of work.
type Request struct {
	Op    Op
	Calls int
	Slots []Slot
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
	binary.NativeEndian.PutUint64(a.header[opAt:], uint64(r.Op))
	binary.NativeEndian.PutUint64(a.header[callsAt:], uint64(r.Calls))
	for i, slot := range r.Slots {
		binary.NativeEndian.PutUint64(a.header[slotsAt+16*i:], slot.Offset)
		binary.NativeEndian.PutUint64(a.header[slotsAt+16*i+8:], slot.Stride)
	}
	copy(a.Data[opAt:], a.header[opAt:])
	a.token++
	binary.NativeEndian.PutUint64(a.header[tokenAt:], a.token)
	a.word(tokenAt).Store(a.token)
}

// Answered reports whether the worker has signalled, rightly or not.
func (a *Arena) Answered() bool { return a.word(doneAt).Load() != 0 }

// Intact reports whether the header holds the right answer and no other change.
func (a *Arena) Intact() bool {
	return a.word(doneAt).Load() == a.token &&
		string(a.Data[:doneAt]) == string(a.header[:doneAt]) &&
		string(a.Data[doneAt+8:HeaderSize]) == string(a.header[doneAt+8:])
}

// Contains reports whether address lies in the mapping.
func (a *Arena) Contains(address uintptr) bool {
	return address-uintptr(unsafe.Pointer(unsafe.SliceData(a.Data))) < uintptr(len(a.Data))
}
