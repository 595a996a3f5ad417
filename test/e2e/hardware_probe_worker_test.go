package e2e

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// probeMailbox mirrors struct mailbox of testdata/probe/worker.c, which explains the commands.
type probeMailbox struct {
	posted, answered atomic.Uint64
	argument         uint64
	exported         uint64
	command          [16]byte
}

// probeWorker is a process of testdata/probe/worker.c. Its methods end the test on an error.
type probeWorker struct {
	t         *testing.T
	process   *os.Process
	mailbox   *probeMailbox
	arenaSize int

	ended  chan struct{}
	ending string // its status and its errors, once ended is closed
}

// startProbeWorker returns once the worker has a context and has run a kernel. It has no arena yet.
func startProbeWorker(t *testing.T, arenaSize int) *probeWorker {
	mailbox, file := newProbeMailbox(t)
	defer file.Close()
	var stderr strings.Builder
	cmd := exec.Command(os.Getenv(probeWorkerVariable), "../../internal/cuda/runner.ptx", strconv.Itoa(arenaSize))
	cmd.ExtraFiles = []*os.File{file}
	cmd.Stderr = &stderr
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	must(t, cmd.Start())

	w := &probeWorker{t: t, process: cmd.Process, mailbox: mailbox, arenaSize: arenaSize, ended: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // ProcessState says the same
		w.ending = strings.TrimSpace(cmd.ProcessState.String() + " " + stderr.String())
		close(w.ended)
	}()
	t.Cleanup(w.kill)
	w.do("call", 0)
	return w
}

func newProbeMailbox(t *testing.T) (*probeMailbox, *os.File) {
	const size = int(unsafe.Sizeof(probeMailbox{}))
	descriptor, err := unix.MemfdCreate("mailbox", unix.MFD_CLOEXEC)
	must(t, err)
	must(t, unix.Ftruncate(descriptor, int64(size)))
	memory, err := unix.Mmap(descriptor, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	must(t, err)
	t.Cleanup(func() { must(t, unix.Munmap(memory)) })
	return (*probeMailbox)(unsafe.Pointer(&memory[0])), os.NewFile(uintptr(descriptor), "mailbox")
}

// post must not be called until the last command has been answered.
func (w *probeWorker) post(command string, argument int) {
	clear(w.mailbox.command[:])
	copy(w.mailbox.command[:], command)
	w.mailbox.argument = uint64(argument)
	w.mailbox.posted.Add(1)
}

// await polls, as the verifier does.
func (w *probeWorker) await() {
	for w.mailbox.answered.Load() != w.mailbox.posted.Load() {
		select {
		case <-w.ended:
			w.t.Fatalf("the worker ended: %s", w.ending)
		default:
			// The stand-in's threads may need this CPU.
			_, _, _ = unix.RawSyscall(unix.SYS_SCHED_YIELD, 0, 0, 0)
		}
	}
}

func (w *probeWorker) do(command string, argument int) {
	w.post(command, argument)
	w.await()
}

// export has the worker make its arena, and takes the descriptor as kbench does. The caller closes it.
func (w *probeWorker) export() *os.File {
	w.do("export", 0)
	process, err := unix.PidfdOpen(w.process.Pid, 0)
	must(w.t, os.NewSyscallError("pidfd_open", err))
	defer unix.Close(process) //nolint:errcheck // it holds no data
	descriptor, err := unix.PidfdGetfd(process, int(w.mailbox.exported), 0)
	must(w.t, os.NewSyscallError("pidfd_getfd", err))
	return os.NewFile(uintptr(descriptor), "arena")
}

func (w *probeWorker) startFreezing() { must(w.t, w.process.Signal(syscall.SIGSTOP)) }

// awaitFrozen leaves the process's state to be collected, or it would hide an exit from os/exec.
func (w *probeWorker) awaitFrozen() {
	var info unix.Siginfo
	must(w.t, unix.Waitid(unix.P_PID, w.process.Pid, &info, unix.WSTOPPED|unix.WEXITED|unix.WNOWAIT, nil))
}

func (w *probeWorker) freeze() {
	w.startFreezing()
	w.awaitFrozen()
}

func (w *probeWorker) thaw() { must(w.t, w.process.Signal(syscall.SIGCONT)) }

// leaveQueued freezes a worker whose queued work must go on. The stand-in's
// work stops with its process, so there the worker stays thawed.
func (w *probeWorker) leaveQueued() {
	if onHardware() {
		w.freeze()
	}
}

// awaitEnd returns the worker's status and errors.
func (w *probeWorker) awaitEnd() string {
	select {
	case <-w.ended:
	case <-time.After(10 * time.Second):
		w.t.Fatal("the worker has not ended after 10s")
	}
	return w.ending
}

// kill may be repeated.
func (w *probeWorker) kill() {
	_ = w.process.Kill() // it may have ended already
	w.awaitEnd()
}
