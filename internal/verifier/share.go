package verifier

import (
	"bytes"
	"errors"
	"fmt"
	"os"

	"github.com/kbench-dev/kbench/internal/arena"
	"github.com/kbench-dev/kbench/internal/cuda"
	"github.com/kbench-dev/kbench/internal/problem"
)

// shareDeviceArena has a new runner make its arena on the GPU, and maps that. No code under
// test is loaded yet, so the runner is still kbench's own.
func (s *server) shareDeviceArena(side problem.Side) error {
	if err := s.openDevice(); err != nil {
		return cannotSeal("opening the GPU in the verifier", err)
	}
	if err := s.onDevice.free(arenaOf(side)); err != nil {
		return err
	}
	request := s.request(arena.Share)
	request.Size, request.Seed = s.sizes.DeviceArena, problem.NewSeed()
	if _, err := s.drivers[side].run(request, startLimit); err != nil {
		return cannotSeal("exporting a worker's memory", err)
	}
	number, size := int(s.arenas[side].Reply(0)), int(s.arenas[side].Reply(1))
	if size < request.Size {
		return cannotSeal("exporting a worker's memory", fmt.Errorf("it has %d bytes for %d", size, request.Size))
	}
	files, err := s.askForDescriptors(number)
	defer closeFiles(files)
	if err != nil {
		return cannotSeal("taking a worker's descriptor", err)
	}
	for _, f := range files {
		if s.onDevice.regions[side], err = importMarked(s.onDevice.device, f, size, request.Seed); err == nil {
			return nil
		}
	}
	return cannotSeal("mapping a worker's memory", err)
}

// importMarked maps memory that must start with a mark.
func importMarked(d device, f *os.File, size int, mark problem.Seed) (cuda.Span, error) {
	span, err := d.Import(f, size)
	if err != nil {
		return cuda.Span{}, err
	}
	found := make([]byte, len(mark))
	err = d.Read(found, span.Address)
	if err == nil && !bytes.Equal(found, mark[:]) {
		err = errors.New("it does not hold what the worker wrote")
	}
	if err != nil {
		return cuda.Span{}, errors.Join(err, d.Free(span))
	}
	return span, nil
}

// askForDescriptors returns at least one file that may be the worker's descriptor of that number.
func (s *server) askForDescriptors(number int) ([]*os.File, error) {
	if err := send(s.host, response{AsksDescriptor: &number}); err != nil {
		return nil, err
	}
	var answer request
	files, err := receive(s.host, &answer)
	if err == nil && len(files) == 0 {
		err = errors.New(answer.Failure)
	}
	return files, err
}

// openDevice makes the verifier's context, unless it has one.
func (s *server) openDevice() error {
	if s.onDevice != nil {
		return nil
	}
	d, err := s.machine.openDevice()
	if err != nil {
		return err
	}
	m, err := newDeviceMemory(d, s.sizes)
	if err != nil {
		return errors.Join(err, d.Close())
	}
	s.onDevice, s.memory = m, m
	return nil
}

// closeDevice leaves nothing of the verifier on the GPU.
func (s *server) closeDevice() error {
	if s.onDevice == nil {
		return nil
	}
	d := s.onDevice.device
	s.onDevice, s.memory = nil, nil
	return d.Close()
}
