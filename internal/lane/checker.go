package lane

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/kbench-dev/kbench/internal/blame"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/sandbox"
	"github.com/kbench-dev/kbench/internal/verifier"
)

// Where the checker finds the spec's folder, and the call to rule on.
const (
	checkerSpecDir = "/kbench/spec"
	checkerCallDir = "/kbench/call"
	maxRuling      = 1 << 20
)

// checkerLoop runs the command once for each line, and ends its output with its status.
const checkerLoop = `cd ` + checkerSpecDir + ` && while read -r _; do "$@" ` + checkerCallDir + ` </dev/null; printf '\0%d\0' $?; done`

// CheckerSpec describes the task of a spec's own `verifier` command.
type CheckerSpec struct {
	Task   sandbox.TaskSpec // whose Args are that command
	Folder files.Set        // the spec's, in which it starts
}

// checker is the task in which that command runs. It can write nothing. It is frozen between rulings, as it is
// on the timed CPUs and outlives the lease, so a process that it left running would slow everyone's timings.
type checker struct {
	task    *sandbox.Task
	folder  string
	timeout time.Duration // of one ruling
	ask     *io.PipeWriter
	arrived chan struct{}

	mu             sync.Mutex
	stdout, stderr []byte
}

// tail collects one of the task's streams, up to a bound.
type tail struct {
	of   *checker
	data *[]byte
}

func (t tail) Write(p []byte) (int, error) {
	t.of.mu.Lock()
	defer t.of.mu.Unlock()
	*t.data = append(*t.data, p...)
	*t.data = (*t.data)[max(0, len(*t.data)-maxRuling):]
	select {
	case t.of.arrived <- struct{}{}:
	default:
	}
	return len(p), nil
}

func startChecker(ctx context.Context, session *sandbox.Session, spec CheckerSpec, exchange string) (*checker, error) {
	folder, err := session.NewDir(spec.Folder)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(folder))
	}
	asked, ask := io.Pipe()
	c := &checker{folder: folder, timeout: spec.Task.Limits.Timeout, ask: ask, arrived: make(chan struct{}, 1)}
	task := spec.Task
	task.Limits.Log = 1 << 50 // each ruling is bounded instead
	task.Mounts = []specs.Mount{sandbox.ReadOnly(folder, checkerSpecDir), sandbox.ReadOnly(exchange, checkerCallDir)}
	task.Args = append([]string{"/bin/sh", "-c", checkerLoop, "kbench"}, task.Args...)
	task.Stdin, task.Stdout, task.Stderr = asked, tail{c, &c.stdout}, tail{c, &c.stderr}
	if c.task, err = session.Start(ctx, task); err != nil {
		return nil, errors.Join(err, os.RemoveAll(folder))
	}
	if err := c.unlessEnded(c.task.Pause()); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

// unlessEnded drops an error of the freezer if the cgroup went with the task, whose end the next ruling explains.
func (c *checker) unlessEnded(err error) error {
	if err == nil {
		return nil
	}
	select {
	case <-c.task.Done():
		return nil
	case <-time.After(time.Second):
		return err
	}
}

func (c *checker) close() {
	_ = c.ask.Close()
	c.task.Close()
	_ = os.RemoveAll(c.folder)
}

// rule may leave the task running after an error, as the checker must then be closed.
func (c *checker) rule(ctx context.Context) (ruling verifier.Ruling, err error) {
	if err := c.unlessEnded(c.task.Resume()); err != nil {
		return ruling, err
	}
	if ruling, err = c.await(ctx); err != nil {
		return ruling, err
	}
	return ruling, c.unlessEnded(c.task.Pause())
}

func (c *checker) await(ctx context.Context) (verifier.Ruling, error) {
	go func() { _, _ = c.ask.Write([]byte("\n")) }() // which blocks if the task is gone
	timeout := time.NewTimer(c.timeout)
	defer timeout.Stop()
	for {
		if output, status, done := c.take(); done {
			return c.parse(output, status)
		}
		select {
		case <-c.arrived:
		case <-timeout.C:
			return verifier.Ruling{}, c.failed("gave no answer within %s (limits.run.timeout)", c.timeout)
		case <-c.task.Done():
			o := c.task.Stop()
			if o.Err != nil {
				return verifier.Ruling{}, o.Err
			}
			return verifier.Ruling{}, c.failed("%s", blame.DescribeExit(o.Status))
		case <-ctx.Done():
			return verifier.Ruling{}, context.Cause(ctx)
		}
	}
}

func (c *checker) take() (output []byte, status int, done bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	rest, ended := bytes.CutSuffix(c.stdout, []byte{0})
	at := bytes.LastIndexByte(rest, 0)
	if !ended || at < 0 {
		return nil, 0, false
	}
	status, err := strconv.Atoi(string(rest[at+1:]))
	if err == nil {
		c.stdout = nil
	}
	return rest[:at], status, err == nil
}

func (c *checker) parse(output []byte, status int) (verifier.Ruling, error) {
	var answer struct {
		Correct *bool  `json:"correct"`
		Message string `json:"message"`
	}
	if status != 0 {
		return verifier.Ruling{}, c.failed("%s", blame.DescribeExit(status))
	}
	if err := json.Unmarshal(output, &answer); err != nil || answer.Correct == nil {
		return verifier.Ruling{}, c.failed(`must print {"correct": true or false, "message": "..."}, but printed %.200q`, output)
	}
	return verifier.Ruling{Correct: *answer.Correct, Message: report.Clip(answer.Message, 1000)}, nil
}

func (c *checker) failed(format string, args ...any) error {
	time.Sleep(20 * time.Millisecond) // standard error has its own pipe
	c.mu.Lock()
	defer c.mu.Unlock()
	log := string(c.stderr[max(0, len(c.stderr)-4096):])
	return &blame.CheckerFailed{Cause: strings.TrimSuffix(fmt.Sprintf(format, args...)+": "+blame.LastLine(log), ": "), Log: log}
}
