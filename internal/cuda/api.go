// Package cuda does the verifier's work on a GPU.
package cuda

import (
	"errors"
	"os"
	"time"

	"github.com/kbench-dev/kbench/internal/tensor"
)

var errUnbuilt = errors.New("cuda: not built yet")

// MaxDimensions bounds the dimensions of an Array that has strides.
const MaxDimensions = 8

// RunnerPTX holds the workers' kernels.
var RunnerPTX []byte

// Context is a CUDA context.
type Context struct{}

// Span is a range of device memory.
type Span struct {
	Address uint64
	Size    int
}

// Slice returns a part of s.
func (s Span) Slice(offset, size int) Span { return Span{s.Address + uint64(offset), size} }

// Run is one argument's slots.
type Run struct {
	To                   uint64
	Stride, Bytes, Count int
	Picks                []int
	From                 uint64
	Draw                 *Draw
}

// Draw is how an input is drawn.
type Draw struct {
	Key  [32]byte
	Type tensor.Type
	Fill tensor.Fill
}

// Array is an array in device memory.
type Array struct {
	Address        uint64
	Type           tensor.Type
	Shape, Strides []int
}

// Pair is two arrays to compare.
type Pair struct {
	Got, Want Array
	Tolerance tensor.Tolerance
}

// Comparison is the result for a Pair.
type Comparison struct {
	First  int
	Wrong  int
	Enough *tensor.Tolerance
	Digest uint64
}

// Beat is what a heartbeat saw.
type Beat struct{ Start, End, Stolen time.Duration }

func Open() (*Context, error)                                               { return nil, errUnbuilt }
func (c *Context) Close() error                                             { return errUnbuilt }
func (c *Context) Import(f *os.File, size int) (Span, error)                { return Span{}, errUnbuilt }
func (c *Context) Allocate(size int) (Span, error)                          { return Span{}, errUnbuilt }
func (c *Context) Free(Span) error                                          { return errUnbuilt }
func (c *Context) Read(to []byte, address uint64) error                     { return errUnbuilt }
func (c *Context) Write(address uint64, from []byte) error                  { return errUnbuilt }
func (c *Context) Place(runs []Run, poison byte, secret [32]byte) error     { return errUnbuilt }
func (c *Context) Digest(arrays []Array, key [32]byte) ([]uint64, error)    { return nil, errUnbuilt }
func (c *Context) Compare(pairs []Pair, key [32]byte) ([]Comparison, error) { return nil, errUnbuilt }
func (c *Context) IsFilled(a Array, value byte) (bool, error)               { return false, errUnbuilt }
func (c *Context) Copy(to uint64, from Array) error                         { return errUnbuilt }
func (c *Context) Sample(a Array) (sample []byte, allFinite bool, err error) {
	return nil, false, errUnbuilt
}
func (c *Context) Watch() error            { return errUnbuilt }
func (c *Context) EndWatch() (Beat, error) { return Beat{}, errUnbuilt }
func (c *Context) SelfCheck() error        { return errUnbuilt }
