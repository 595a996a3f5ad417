package e2e

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/kbench-dev/kbench/internal/lease"
	"github.com/kbench-dev/kbench/test/harness"
)

// fullPipe returns the end to write to of a pipe that has no room, and that nobody reads.
func fullPipe(t *testing.T) *os.File {
	r, w, err := os.Pipe()
	must(t, err)
	t.Cleanup(func() { must(t, errors.Join(r.Close(), w.Close())) })
	size, err := unix.FcntlInt(w.Fd(), unix.F_GETPIPE_SZ, 0)
	must(t, err)
	_, err = w.Write(make([]byte, size))
	must(t, err)
	return w
}

func TestUnreadOutputHoldsNoLeaseAndObeysSignals(t *testing.T) {
	for name, c := range map[string]struct {
		args  []string
		block func(cmd *exec.Cmd, pipe *os.File)
		tasks int // of candidates
	}{
		"stdout": {[]string{"run", ".", "fast.c", "again.c", "--out", "out"}, func(cmd *exec.Cmd, pipe *os.File) { cmd.Stdout = pipe }, 2},
		"stderr": {[]string{"run", ".", "fast.c", "again.c", "--out", "out"}, func(cmd *exec.Cmd, pipe *os.File) { cmd.Stderr = pipe }, 2},
		"exec":   {[]string{"exec", "--out", "out", "--", "seq", "50000"}, func(cmd *exec.Cmd, pipe *os.File) { cmd.Stdout = pipe }, 1},
	} {
		t.Run(name, func(t *testing.T) {
			p := quickProject(t, "", files{"again.c": fast("")})
			cmd := p.command(c.args...)
			c.block(cmd, fullPipe(t))
			must(t, cmd.Start())
			defer time.AfterFunc(90*time.Second*slowness, func() { _ = cmd.Process.Kill() }).Stop()
			released := harness.Await(60*time.Second*slowness, func() error {
				log, _ := harness.ReadLog(p.path("out")) // it may not be there yet
				ended := slices.DeleteFunc(log.Kind("task_end"), func(e event) bool { return e["role"] != "candidate" })
				queue, err := lease.Host.List(t.Context())
				if len(ended) < c.tasks || slices.ContainsFunc(queue, func(r lease.Request) bool { return r.PID == cmd.Process.Pid }) {
					return fmt.Errorf("%d candidates have ended, and the leases are %v", len(ended), queue)
				}
				return err
			})
			must(t, cmd.Process.Signal(syscall.SIGTERM))
			if err := cmd.Wait(); released != nil || cmd.ProcessState.ExitCode() != 143 {
				t.Fatalf("%v; after SIGTERM: %v", released, err)
			}
			if name == "stdout" && strings.Count(p.read("out/results.jsonl"), "\n") != 2 {
				t.Errorf("stored:\n%s", p.read("out/results.jsonl"))
			}
		})
	}
}
