package cuda

import (
	"errors"
	"fmt"
	"sync/atomic"
	"time"
	"unsafe"
)

// Beat is what the heartbeat saw between Watch and EndWatch.
type Beat struct {
	// Start and End are its first and last readings of the GPU's timer, which all contexts share.
	Start, End time.Duration
	// Stolen is the sum of the jumps of over 10 us between readings: time in which another context had the GPU.
	Stolen time.Duration
}

// startPatience is far longer than other contexts can keep the GPU, as each has it for a slice at a time.
const startPatience = time.Minute

// beatRecord mirrors struct beat.
type beatRecord struct{ begun, start, end, stolen, expired atomic.Uint64 }

// heartbeatArgs mirrors struct heartbeat_args.
type heartbeatArgs struct {
	beat, ended, number uint64
	limit               time.Duration
}

// endHeartbeatArgs mirrors struct end_heartbeat_args.
type endHeartbeatArgs struct{ ended, number uint64 }

// watch is the state of the heartbeat. Watches are numbered, so that no flag needs clearing between them.
type watch struct {
	running       bool
	number        uint64
	limit         time.Duration // on a heartbeat's own time on the GPU
	record        *beatRecord   // pinned
	recordAddress uint64
	ended         uint64 // the address of the number of the last watch to have been ended
}

func (c *Context) prepareWatch() error {
	memory, address, err := c.driver.pin(int(unsafe.Sizeof(beatRecord{})))
	if err != nil {
		return err
	}
	clear(memory)
	c.watch.record = (*beatRecord)(unsafe.Pointer(&memory[0]))
	c.watch.recordAddress = address
	c.watch.ended, err = c.driver.allocate(8)
	return err
}

// Watch starts the heartbeat, and returns once it has taken its first reading. So nothing that is
// queued afterwards runs before that. Until EndWatch, Import, Allocate and Free are refused:
// they may wait for the GPU to be idle.
func (c *Context) Watch() error {
	if c.watch.running {
		return errors.New("a watch has already begun")
	}
	c.watch.number++
	if err := c.startHeartbeat(); err != nil {
		return err
	}
	c.watch.running = true
	if err := c.awaitFirstReading(); err != nil {
		return errors.Join(err, c.abandonWatch())
	}
	return nil
}

func (c *Context) startHeartbeat() error {
	args := heartbeatArgs{c.watch.recordAddress, c.watch.ended, c.watch.number, c.watch.limit}
	return c.driver.launch(heartbeatStream, heartbeatKernel, 1, 1, unsafe.Pointer(&args))
}

func (c *Context) awaitFirstReading() error {
	deadline := time.Now().Add(startPatience)
	for {
		// Asking makes the driver submit the launch, and brings out a fault.
		idle, err := c.driver.isIdle(heartbeatStream)
		switch {
		case err != nil:
			return err
		case c.watch.record.begun.Load() == c.watch.number:
			return nil
		case idle:
			return errors.New("the heartbeat ended without a reading")
		case time.Now().After(deadline):
			return fmt.Errorf("the heartbeat did not start within %v", startPatience)
		}
	}
}

// EndWatch has the heartbeat take its last reading once all that was queued is done. It returns
// as soon as it can after that, with the context idle. It fails if the heartbeat had stopped by
// itself, which it does after 20 seconds of its own on the GPU.
func (c *Context) EndWatch() (Beat, error) {
	if !c.watch.running {
		return Beat{}, errors.New("no watch has begun")
	}
	if err := c.stopHeartbeat(); err != nil {
		return Beat{}, errors.Join(err, c.abandonWatch())
	}
	c.watch.running = false
	record := c.watch.record
	if record.expired.Load() != 0 {
		return Beat{}, fmt.Errorf("the verifier's work on the GPU took over %v", c.watch.limit)
	}
	return Beat{time.Duration(record.start.Load()), time.Duration(record.end.Load()), time.Duration(record.stolen.Load())}, nil
}

func (c *Context) stopHeartbeat() error {
	if err := c.queueEnd(); err != nil {
		return err
	}
	// The work ends first, so waiting for it first adds nothing after the last reading.
	if err := c.driver.synchronize(workStream); err != nil {
		return err
	}
	return c.driver.synchronize(heartbeatStream)
}

// queueEnd leaves it to the GPU to end the heartbeat, so that no delay on the host can come
// between the last of the work and the last reading.
func (c *Context) queueEnd() error {
	args := endHeartbeatArgs{c.watch.ended, c.watch.number}
	return c.driver.launch(workStream, endHeartbeatKernel, 1, 1, unsafe.Pointer(&args))
}

// abandonWatch stops a heartbeat by a copy, which may work where a launch has failed.
func (c *Context) abandonWatch() error {
	if !c.watch.running {
		return nil
	}
	c.watch.running = false
	// The staging memory may be in use, and waiting for it may be what failed.
	c.watch.record.begun.Store(c.watch.number)
	number := unsafe.Slice((*byte)(unsafe.Pointer(&c.watch.record.begun)), 8)
	if err := c.driver.upload(c.watch.ended, number); err != nil {
		return errors.Join(err, c.queueEnd())
	}
	return c.driver.synchronize(heartbeatStream)
}
