package verifier

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/kbench-dev/kbench/internal/arena"
	"github.com/kbench-dev/kbench/internal/report"
)

// Command is the hidden first argument that makes kbench call Serve.
const Command = "__verifier"

// bench is the verifier's state. The reference lives as long as it does.
type bench struct {
	Setup
	cases   []*testCase
	arenas  [2]*arena.Arena
	workers [2]*worker
	inputs  []byte // laid out like an arena, and private
	poisons int    // counts windows, to vary the poison

	// What is going on, for a fault's report.
	stage   string
	current *testCase
}

// Serve answers the host at socket until it hangs up.
func Serve(socket string) error {
	runtime.LockOSThread()
	debug.SetPanicOnFault(true)
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
	if err != nil {
		return err
	}
	defer conn.Close()
	b := &bench{}
	for {
		var r request
		files, err := receive(conn, &r)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := send(conn, b.answer(r, files)); err != nil {
			return err
		}
	}
}

func (b *bench) answer(r request, files []*os.File) response {
	b.stage, b.current = report.StageStart, nil
	result, err := b.handle(r, files)
	if err == nil {
		return response{Result: result}
	}
	fault, ok := errors.AsType[*Fault](err)
	if !ok {
		fault = &Fault{Reason: report.VerifierFailed, Message: err.Error()}
	}
	fault.Failure.Stage = b.stage
	if b.current != nil {
		fault.Failure.Case = &b.current.Name
	}
	return response{Fault: fault}
}

func (b *bench) handle(r request, files []*os.File) (_ *Result, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = b.blameFault(cause)
		}
	}()
	if r.Op != opSelfTest {
		defer closeFiles(files)
	}
	switch r.Op {
	case opOpen:
		return nil, b.open(*r.Setup, files)
	case opSelfTest:
		if err := b.attach(Reference, files); err != nil {
			return nil, err
		}
		return nil, b.selfTest()
	case opEvaluate:
		if err := b.attach(Candidate, files); err != nil {
			return nil, err
		}
		return b.evaluate(r.Seed)
	case opWipe:
		b.arenas[Candidate].Wipe()
	}
	return nil, nil
}

// blameFault turns a memory fault inside an arena into its worker's fault.
func (b *bench) blameFault(cause any) error {
	if access, ok := cause.(interface{ Addr() uintptr }); ok && b.workers[Reference] != nil {
		for side, a := range b.arenas {
			if a.Contains(access.Addr()) {
				return &Fault{Side: Side(side), Reason: report.Tampered, Message: "truncated its arena"}
			}
		}
	}
	return fmt.Errorf("%v\n%s", cause, debug.Stack())
}

func (b *bench) open(setup Setup, files []*os.File) (err error) {
	b.Setup = setup
	for side, f := range files {
		if b.arenas[side], err = arena.Map(f); err != nil {
			return err
		}
	}
	arena.Interleave(b.arenas[:]...)
	size := len(b.arenas[Reference].Data)
	b.inputs = make([]byte, size)
	for i := range setup.Cases {
		b.cases = append(b.cases, newTestCase(&setup.Problem, i, size))
	}
	return nil
}

// attach waits for a new worker's runner, freezes it, and has it load its code.
func (b *bench) attach(side Side, files []*os.File) error {
	w, err := newWorker(side, b.arenas[side], Worker{files[0], files[1], files[2]})
	if err != nil {
		return err
	}
	b.workers[side] = w
	if err := w.settle(startTimeout); err != nil {
		return err
	}
	b.stage = report.StageLoad
	_, err = w.run(arena.Request{Op: arena.Load}, b.windowLimit())
	return err
}
