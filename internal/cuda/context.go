// Package cuda does the verifier's work on a GPU: it maps the workers' device memory, sets
// out inputs, checks outputs, and reads the GPU's own clock. What to run, and what a result
// means, is left to the verifier.
//
// It loads NVIDIA's driver at run time, and needs no part of CUDA to build. Its kernels are in
// kernels/, and scripts/generate-ptx makes the embedded PTX of them. A Go type whose comment
// begins "mirrors" has the layout of a struct there.
package cuda

import (
	_ "embed"
	"errors"
	"slices"
	"time"
	"unsafe"
)

//go:embed verifier.ptx
var verifierPTX []byte

// RunnerPTX holds the workers' kernels, spin and exchange: see kernels/runner.c. It has no final NUL.
//
//go:embed runner.ptx
var RunnerPTX []byte

const (
	warpSize  = 32
	blockSize = 256
)

// Context is a CUDA context on the one GPU that the process can see. All calls must come from
// the OS thread that opened it, which the caller keeps locked. They take effect in order.
type Context struct {
	driver driver
	spans  []ownedSpan

	// The context's own memory is all allocated by Open, as allocating may wait for a heartbeat.
	staging []byte // pinned: every copy goes through it
	scratch uint64 // on the device, and as large as staging: holds one launch's table
	normal  uint64 // a struct normal_table
	filler  sweepArgs
	table   table

	watch watch
}

// Open makes a context. The caller must close it.
func Open() (*Context, error) {
	d, err := openDriver()
	if err != nil {
		return nil, err
	}
	c := &Context{driver: d, watch: watch{limit: 20 * time.Second}}
	for _, step := range []func() error{c.loadKernels, c.allocateOwnMemory, c.prepareWatch, c.warmUp} {
		if err := step(); err != nil {
			return nil, errors.Join(err, c.Close())
		}
	}
	return c, nil
}

func (c *Context) loadKernels() error { return c.driver.loadKernels(verifierPTX) }

func (c *Context) allocateOwnMemory() (err error) {
	if c.staging, _, err = c.driver.pin(stagingSize); err != nil {
		return err
	}
	if c.scratch, err = c.driver.allocate(stagingSize); err != nil {
		return err
	}
	fillerSize := roundUp(2*c.driver.cacheSize()+1, placeTile)
	c.filler.chunks = uint64(fillerSize / chunkSize)
	if c.filler.address, err = c.driver.allocate(fillerSize); err != nil {
		return err
	}
	table := bytesOf(normalSegments())
	if c.normal, err = c.driver.allocate(len(table)); err != nil {
		return err
	}
	return c.write(c.normal, table)
}

// warmUp runs every kernel once. The driver may put off loading a kernel until its first launch,
// and then wait for the GPU to be idle, which it never is beside a heartbeat.
func (c *Context) warmUp() error {
	// With arguments that are all zeros, these have nothing to do.
	var nothing [64]uint64
	for _, k := range []kernel{placeEarlyKernel, placeLateKernel, sweepKernel, digestKernel, compareKernel, countOthersKernel, gatherKernel, sampleKernel} {
		if err := launch(c, k, 1, &nothing); err != nil {
			return err
		}
	}
	// This ends the watch of number 0, so that its heartbeat stops by itself.
	if err := c.queueEnd(); err != nil {
		return err
	}
	if err := c.driver.synchronize(workStream); err != nil {
		return err
	}
	if err := c.startHeartbeat(); err != nil {
		return err
	}
	return c.driver.synchronize(heartbeatStream)
}

// Close ends any watch, frees and unmaps everything, and destroys the context. Open may follow.
func (c *Context) Close() error {
	if c.driver == nil {
		return nil
	}
	steps := []func() error{c.unmapAll, c.driver.destroy}
	watchErr := c.abandonWatch()
	workErr := c.driver.synchronize(workStream)
	if workErr != nil {
		// Kernels may still be running, and would fault if their memory went first.
		slices.Reverse(steps)
	}
	errs := []error{watchErr, workErr}
	for _, step := range steps {
		errs = append(errs, step())
	}
	*c = Context{}
	return errors.Join(errs...)
}

// unmapAll gives up the imported memory, which unlike the rest would outlive the context.
func (c *Context) unmapAll() error {
	var errs []error
	for _, s := range c.spans {
		if s.imported {
			errs = append(errs, c.release(s))
		}
	}
	return errors.Join(errs...)
}

// launch queues a kernel on the work stream, with at least that many warps.
func launch[Args any](c *Context, k kernel, warps int, args *Args) error {
	if warps == 0 {
		return nil
	}
	return c.driver.launch(workStream, k, divideUp(warps*warpSize, blockSize), blockSize, unsafe.Pointer(args))
}

func divideUp(n, unit int) int { return (n + unit - 1) / unit }

func roundUp(n, unit int) int { return divideUp(n, unit) * unit }

func bytesOf[T any](values []T) []byte {
	var value T
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(value)))
}
