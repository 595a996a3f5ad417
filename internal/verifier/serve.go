package verifier

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"runtime"
	"runtime/debug"
	"time"

	"github.com/kbench-dev/kbench/internal/arena"
	"github.com/kbench-dev/kbench/internal/problem"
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
	mirror  int
	last    *evaluation
	host    *net.UnixConn
	machine machine

	// What is going on, for a fault's report.
	stage   string
	current *testCase
}

// Serve answers the host at socket until it hangs up.
func Serve(socket string) error {
	runtime.LockOSThread()
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
	if err != nil {
		return err
	}
	defer conn.Close()
	return newServer(conn, machine{clock: monotonicClock{time.Now()}, newPeer: newCgroupPeer, exchangeDir: ExchangeDir}).serve()
}

// machine is what a server uses of its task, besides the socket and the arenas.
type machine struct {
	clock       clock
	newPeer     func(Worker) (peer, error)
	exchangeDir string
}

func newServer(host *net.UnixConn, m machine) *bench { return &bench{host: host, machine: m} }

func (b *bench) serve() error {
	debug.SetPanicOnFault(true)
	conn := b.host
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
	var answer response
	err := b.handle(r, files, &answer)
	if err == nil {
		return answer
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

func (b *bench) handle(r request, files []*os.File, answer *response) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = b.blameFault(cause)
		}
	}()
	if r.Op != opAttach {
		defer closeFiles(files)
	}
	switch r.Op {
	case opOpen:
		return b.open(*r.Setup, files)
	case opAttach:
		if old := b.workers[problem.Reference]; old != nil {
			old.files.Close()
		}
		return b.attach(problem.Reference, files)
	case opSelfTest:
		return b.selfTest()
	case opEvaluate:
		if err = b.attach(problem.Candidate, files); err == nil {
			answer.Result, err = b.evaluate(r.Seed)
		}
	case opRecheck:
		answer.Slowdown, err = b.last.recheck()
	case opWipe:
		b.arenas[r.Side].Wipe()
	}
	return err
}

// ask has the host run the user's verifier on ExchangeDir.
func (b *bench) ask() (Ruling, error) {
	var r request
	err := send(b.host, response{AsksRuling: true})
	if err == nil {
		_, err = receive(b.host, &r)
	}
	return r.Ruling, err
}

// blameFault turns a memory fault inside an arena into its worker's fault.
func (b *bench) blameFault(cause any) error {
	if access, ok := cause.(interface{ Addr() uintptr }); ok && b.workers[problem.Reference] != nil {
		for side, a := range b.arenas {
			if a.Contains(access.Addr()) {
				return &Fault{Side: problem.Side(side), Reason: report.Tampered, Message: "truncated its arena"}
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
	b.inputs, b.mirror = make([]byte, SharedBytes(&b.Problem)), mirror(&b.Problem)
	for i := range setup.Cases {
		b.cases = append(b.cases, newTestCase(&setup.Problem, i))
	}
	return nil
}

// attach waits for a new worker's runner, freezes it, and has it load its code.
func (b *bench) attach(side problem.Side, files []*os.File) error {
	handle := Worker{files[0], files[1], files[2]}
	p, err := b.machine.newPeer(handle)
	if err != nil {
		return err
	}
	w := &worker{side: side, arena: b.arenas[side], peer: p, time: b.machine.clock, files: handle}
	b.workers[side] = w
	start := b.machine.clock.Now()
	if err := w.await(start, startTimeout); err != nil {
		return err
	}
	if err := w.freeze(start, startTimeout); err != nil {
		return err
	}
	b.stage = report.StageLoad
	_, err = w.run(arena.Request{Op: arena.Load}, b.windowLimit())
	return err
}

// construct has each side make its models from one seed, and gives the candidate
// the reference's weights. It is warm-up, since importing a model may compile it.
func (b *bench) construct(seed problem.Seed, sides ...problem.Side) error {
	b.stage = report.StageLoad
	for _, c := range b.cases {
		if !(b.Inputs >= problem.FromReference) || hasStreams(&b.Problem) || c.IsVariant() {
			continue
		}
		request := arena.Request{Op: arena.Construct, Case: c.index, Seed: seed.Derive("weights", c.index)}
		for _, side := range sides {
			if side == problem.Candidate {
				copy(b.arenas[side].Data[arena.HeaderSize:], b.arenas[problem.Reference].Data[arena.HeaderSize:][:c.StateBytes])
			}
			if _, err := b.workers[side].run(request, b.warmUpLimit()); err != nil {
				return err
			}
		}
	}
	return nil
}
