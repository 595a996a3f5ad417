package cuda

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
)

const (
	stagingSize = 8 << 20
	// maxSize is beyond any GPU's memory, and far from overflowing.
	maxSize = 1 << 44
)

// Span is a range of device memory.
type Span struct {
	Address uint64
	Size    int
}

// Slice returns a part of s. Like slicing in Go, it panics if that is out of range.
func (s Span) Slice(offset, size int) Span {
	if offset < 0 || size < 0 || size > s.Size-offset {
		panic(fmt.Sprintf("cuda: %d bytes at %d are outside a span of %d", size, offset, s.Size))
	}
	return Span{s.Address + uint64(offset), size}
}

type ownedSpan struct {
	Span
	imported bool
}

var errWatching = errors.New("device memory cannot be mapped, allocated or freed during a watch")

// Import maps memory that a worker made with cuMemCreate and exported as f. The size is that of
// the allocation, before or after it was rounded up to the driver's granularity. The caller
// still closes f, and may do so at once.
func (c *Context) Import(f *os.File, size int) (Span, error) {
	if c.watch.running {
		return Span{}, errWatching
	}
	if size <= 0 || size > maxSize {
		return Span{}, fmt.Errorf("cannot import %d bytes of device memory", size)
	}
	address, err := c.driver.mapShared(f.Fd(), size)
	runtime.KeepAlive(f)
	if err != nil {
		return Span{}, err
	}
	c.spans = append(c.spans, ownedSpan{Span{address, size}, true})
	return Span{address, size}, nil
}

// Allocate returns memory that no other process can map, aligned to 256 bytes. It is not cleared.
func (c *Context) Allocate(size int) (Span, error) {
	if c.watch.running {
		return Span{}, errWatching
	}
	if size < 0 || size > maxSize {
		return Span{}, fmt.Errorf("cannot allocate %d bytes of device memory", size)
	}
	// Place reads whole chunks, and the driver refuses a size of 0.
	address, err := c.driver.allocate(roundUp(max(size, 1), chunkSize))
	if err != nil {
		return Span{}, err
	}
	c.spans = append(c.spans, ownedSpan{Span{address, size}, false})
	return Span{address, size}, nil
}

// Free gives up a span that Import or Allocate returned.
func (c *Context) Free(s Span) error {
	if c.watch.running {
		return errWatching
	}
	i := slices.IndexFunc(c.spans, func(owned ownedSpan) bool { return owned.Span == s })
	if i < 0 {
		return fmt.Errorf("the %d bytes at %#x were neither imported nor allocated", s.Size, s.Address)
	}
	// Unmapping does not wait for the kernels that still use the memory.
	if err := c.driver.synchronize(workStream); err != nil {
		return err
	}
	owned := c.spans[i]
	c.spans = slices.Delete(c.spans, i, i+1)
	return c.release(owned)
}

func (c *Context) release(s ownedSpan) error {
	if s.imported {
		return c.driver.unmapShared(s.Address, s.Size)
	}
	return c.driver.free(s.Address)
}

// checkRange requires a range to lie in one span. A kernel that strayed would break the context for good.
func (c *Context) checkRange(address uint64, size int) error {
	if size == 0 {
		return nil
	}
	for _, s := range c.spans {
		if size <= s.Size && address >= s.Address && address-s.Address <= uint64(s.Size-size) {
			return nil
		}
	}
	return fmt.Errorf("the %d bytes at %#x are not in device memory that was imported or allocated", size, address)
}

// Read copies from the device.
func (c *Context) Read(to []byte, address uint64) error {
	if err := c.checkRange(address, len(to)); err != nil {
		return err
	}
	return c.read(to, address)
}

func (c *Context) read(to []byte, address uint64) error {
	for part := range slices.Chunk(to, stagingSize) {
		if err := c.driver.download(c.staging[:len(part)], address); err != nil {
			return err
		}
		if err := c.driver.synchronize(workStream); err != nil {
			return err
		}
		copy(part, c.staging)
		address += uint64(len(part))
	}
	return nil
}

// Write copies to the device. When it returns, other processes can see the data.
func (c *Context) Write(address uint64, from []byte) error {
	if err := c.checkRange(address, len(from)); err != nil {
		return err
	}
	if err := c.write(address, from); err != nil {
		return err
	}
	return c.driver.synchronize(workStream)
}

// write may return before the data is on the device, but it has finished with from.
func (c *Context) write(address uint64, from []byte) error {
	for part := range slices.Chunk(from, stagingSize) {
		// An earlier copy may still be reading the staging memory.
		if err := c.driver.synchronize(workStream); err != nil {
			return err
		}
		copy(c.staging, part)
		if err := c.driver.upload(address, c.staging[:len(part)]); err != nil {
			return err
		}
		address += uint64(len(part))
	}
	return nil
}
