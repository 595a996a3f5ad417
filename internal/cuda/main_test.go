//go:build cgo

package cuda

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"github.com/kbench-dev/kbench/internal/tensor"
	"github.com/kbench-dev/kbench/test/harness"
)

var (
	standIn    harness.StandIn
	standInDir string
)

func TestMain(m *testing.M) {
	if err := loadStandIn(); err != nil {
		log.Fatal(err)
	}
	m.Run()
	os.RemoveAll(standInDir)
}

// loadStandIn gives each test process a GPU of its own, even the fuzzer's.
func loadStandIn() (err error) {
	const sources = "../../testdata/standin"
	if standInDir, err = os.MkdirTemp("", "standin"); err != nil {
		return err
	}
	if standIn, err = harness.NewStandInDriver(standInDir, sources); err != nil {
		return err
	}
	libraryName = standInDir + "/driver/libcuda.so.1"
	gcc := exec.Command("gcc", "-Wall", "-Wextra", "-Werror", "-I.", "-I", sources, "testdata/worker.c",
		libraryName, "-Wl,-rpath,"+standInDir+"/driver", "-o", standInDir+"/worker")
	if out, err := gcc.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, out)
	}
	if err := os.WriteFile(standInDir+"/runner.ptx", RunnerPTX, 0o600); err != nil {
		return err
	}
	return os.Setenv("STANDIN_DEV", standInDir+"/dev")
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, phrase string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), phrase) {
		t.Errorf("got the error %v, want one with %q", err, phrase)
	}
}

// configure changes the GPU until the test ends.
func configure(t testing.TB, settings harness.GPUSettings) {
	must(t, standIn.Configure(0, settings))
	t.Cleanup(func() { must(t, standIn.Configure(0, harness.GPUSettings{})) })
}

// device is a context whose helpers end the test on an error.
type device struct {
	*Context
	t testing.TB
}

func open(t testing.TB) device {
	runtime.LockOSThread()
	c, err := Open()
	must(t, err)
	t.Cleanup(func() {
		must(t, c.Close())
		runtime.UnlockOSThread()
	})
	return device{c, t}
}

func (d device) allocate(size int) Span {
	d.t.Helper()
	span, err := d.Allocate(size)
	must(d.t, err)
	return span
}

// upload returns a copy of data on the device, as a vector.
func (d device) upload(t tensor.Type, data []byte) Array {
	d.t.Helper()
	span := d.allocate(len(data))
	must(d.t, d.Write(span.Address, data))
	return Array{Address: span.Address, Type: t, Shape: []int{len(data) / t.Size()}}
}

func (d device) download(s Span) []byte {
	d.t.Helper()
	data := make([]byte, s.Size)
	must(d.t, d.Read(data, s.Address))
	return data
}

func (d device) digest(a Array, key byte) uint64 {
	d.t.Helper()
	digests, err := d.Digest([]Array{a}, [32]byte{key})
	must(d.t, err)
	return digests[0]
}

func randomBytes(seed byte, size int) []byte {
	data := make([]byte, size)
	newChaCha8([32]byte{seed}, 0).XORKeyStream(data, data)
	return data
}

const workerArena = 2 << 20

// worker is a process of testdata/worker.c.
type worker struct {
	t       testing.TB
	process *os.Process
	in      io.Writer
	out     *bufio.Reader
}

func startWorker(t testing.TB) worker {
	cmd := exec.Command(standInDir+"/worker", standInDir+"/runner.ptx")
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	must(t, err)
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	w := worker{t, cmd.Process, in, bufio.NewReader(out)}
	w.do("nothing", 0)
	return w
}

// do returns the number of the worker's descriptor for its arena.
func (w worker) do(command string, number int) (descriptor int) {
	w.t.Helper()
	_, err := fmt.Fprintln(w.in, command, number)
	must(w.t, err)
	_, err = fmt.Fscanln(w.out, &descriptor)
	must(w.t, err)
	return descriptor
}

func (w worker) export() *os.File {
	f, err := os.OpenFile(fmt.Sprintf("/proc/%d/fd/%d", w.process.Pid, w.do("nothing", 0)), os.O_RDWR, 0)
	must(w.t, err)
	w.t.Cleanup(func() { f.Close() })
	return f
}

func (d device) importArena(w worker) Span {
	d.t.Helper()
	span, err := d.Import(w.export(), workerArena)
	must(d.t, err)
	return span
}
