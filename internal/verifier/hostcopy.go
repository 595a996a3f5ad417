package verifier

import (
	"errors"
	"slices"

	"github.com/kbench-dev/kbench/internal/cuda"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/tensor"
)

// The rare work that needs two answers at once is done on copies in the verifier's own memory, whatever the device.

const (
	// copyBytes bounds the copies that are taken at once from one answer.
	copyBytes = 16 << 20
	// batchBytes bounds the answers to several calls that are copied together. That fits in the verifier's spare memory.
	batchBytes = 2 << 20
	// copiesAtOnce bounds how many such copies are alive, with their garbage.
	copiesAtOnce = 24
)

// roomForCopies is the host memory that a problem's copies may take.
func roomForCopies(p *problem.Problem) int64 {
	return copiesAtOnce * int64(min(largestWindow(p, 0).outputs, copyBytes))
}

// part returns some elements of a contiguous array as an argument of their own.
func (a *argument) part(elements int) *argument {
	part := *a
	part.binding.Shape, part.binding.Bytes = []int{elements}, elements*a.elementType.Size()
	part.codec = codecOf(problem.Arg{Name: a.name, Kind: a.kind, Type: a.elementType}, part.binding)
	return &part
}

// readStart copies as much of a contiguous array as may be copied.
func (s *server) readStart(arg *argument, at location) ([]byte, error) {
	return s.memory.read(arg.part(min(arg.elements(), copyBytes/arg.elementType.Size())), at)
}

func (m *hostMemory) read(arg *argument, at location) ([]byte, error) {
	return slices.Clone(m.bytes(arg, at)), nil
}

func (m *hostMemory) scale(arg *argument, at location, factor float64) error {
	tensor.Scale(m.bytes(arg, at), arg.elementType, factor)
	return nil
}

// read takes a private copy first, so that a candidate's kernel cannot change the data between its digest and its reading.
func (m *deviceMemory) read(arg *argument, at location) (data []byte, err error) {
	data = make([]byte, arg.binding.Bytes)
	if len(data) == 0 {
		return data, nil
	}
	span, err := m.device.Allocate(len(data))
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, m.device.Free(span)) }()
	if err := m.device.Copy(span.Address, m.array(arg, at)); err != nil {
		return nil, err
	}
	if want, taken := m.digests[output{arg, at}]; taken {
		got, err := m.device.Digest([]cuda.Array{{Address: span.Address, Type: arg.elementType, Shape: arg.binding.Shape}}, m.digestKey)
		if err != nil {
			return nil, err
		}
		if got[0] != want {
			return nil, &Fault{Side: problem.Candidate, Reason: report.Tampered, Message: stillChanging}
		}
	}
	return data, m.device.Read(data, span.Address)
}

func (m *deviceMemory) scale(arg *argument, at location, factor float64) error {
	block := make([]byte, min(arg.binding.Bytes, copyBytes))
	for done := 0; done < arg.binding.Bytes; done += len(block) {
		address := m.address(at) + uint64(done)
		block = block[:min(len(block), arg.binding.Bytes-done)]
		if err := m.device.Read(block, address); err != nil {
			return err
		}
		tensor.Scale(block, arg.elementType, factor)
		if err := m.device.Write(address, block); err != nil {
			return err
		}
	}
	return nil
}
