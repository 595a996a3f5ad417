package run

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/sandbox"
	"github.com/kbench-dev/kbench/internal/verifier"
)

// Where the user's verifier finds the spec's folder, and the call to rule on.
const (
	judgeSpecDir = "/kbench/spec"
	judgeCallDir = "/kbench/call"
	maxRuling    = 1 << 20
)

// judgeLoop runs the command once for each line, and ends its output with its status.
const judgeLoop = `cd ` + judgeSpecDir + ` && while read -r _; do "$@" ` + judgeCallDir + ` </dev/null; printf '\0%d\0' $?; done`

// userVerifier is the task in which the spec's own verifier runs. It can write nothing.
type userVerifier struct {
	task    *sandbox.Task
	limits  policy.Limits
	ask     *io.PipeWriter
	arrived chan struct{}

	mu             sync.Mutex
	stdout, stderr []byte
}

// tail collects one of the task's streams, up to a bound.
type tail struct {
	*userVerifier
	data *[]byte
}

func (t tail) Write(p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	*t.data = append(*t.data, p...)
	*t.data = (*t.data)[max(0, len(*t.data)-maxRuling):]
	select {
	case t.arrived <- struct{}{}:
	default:
	}
	return len(p), nil
}

// startUserVerifier uses the workers' CPUs, which are frozen whenever it is asked anything.
func (b *bench) startUserVerifier(ctx context.Context, exchange string) error {
	folder, err := b.session.NewDir(b.specFolder)
	b.undo.add(func() { _ = os.RemoveAll(folder) })
	if err != nil {
		return err
	}
	asked, ask := io.Pipe()
	u := &userVerifier{limits: b.policy.Limits.Run.AtLeast(b.base.Run), ask: ask, arrived: make(chan struct{}, 1)}
	u.limits.Log = 1 << 50 // each ruling is bounded instead
	u.task, err = b.session.Start(ctx, sandbox.TaskSpec{
		Role: policy.Checker, Runtime: b.policy.Runtime, Limits: u.limits, CPUs: b.timed.Workers, Root: b.judgeRoot,
		Mounts: []specs.Mount{sandbox.ReadOnly(folder, judgeSpecDir), sandbox.ReadOnly(exchange, judgeCallDir)},
		Args:   append([]string{"/bin/sh", "-c", judgeLoop, "kbench"}, b.spec.Checker.Command...), Env: b.spec.Env,
		Stdin: asked, Stdout: tail{u, &u.stdout}, Stderr: tail{u, &u.stderr},
	})
	if err != nil {
		return err
	}
	b.user = u
	b.undo.add(func() {
		_ = ask.Close()
		u.task.Close()
	})
	return nil
}

// rulingFailed is a user's verifier that gave no ruling.
type rulingFailed struct{ cause, log string }

func (r *rulingFailed) Error() string { return "the spec's verifier " + r.cause }

func (u *userVerifier) rule(ctx context.Context) (verifier.Ruling, error) {
	go func() { _, _ = u.ask.Write([]byte("\n")) }() // which blocks if the task is gone
	timeout := time.NewTimer(u.limits.Timeout)
	defer timeout.Stop()
	for {
		if output, status, done := u.take(); done {
			return u.parse(output, status)
		}
		select {
		case <-u.arrived:
		case <-timeout.C:
			return verifier.Ruling{}, u.failed("gave no answer within %s (limits.run.timeout)", u.limits.Timeout)
		case <-u.task.Done():
			o := u.task.Stop()
			return verifier.Ruling{}, cmp.Or(o.Err, u.failed("%s", describeExit(o.Status)))
		case <-ctx.Done():
			return verifier.Ruling{}, context.Cause(ctx)
		}
	}
}

func (u *userVerifier) take() (output []byte, status int, done bool) {
	u.mu.Lock()
	defer u.mu.Unlock()
	rest, ended := bytes.CutSuffix(u.stdout, []byte{0})
	at := bytes.LastIndexByte(rest, 0)
	if !ended || at < 0 {
		return nil, 0, false
	}
	status, err := strconv.Atoi(string(rest[at+1:]))
	if err == nil {
		u.stdout = nil
	}
	return rest[:at], status, err == nil
}

func (u *userVerifier) parse(output []byte, status int) (verifier.Ruling, error) {
	var answer struct {
		Correct *bool  `json:"correct"`
		Message string `json:"message"`
	}
	if status != 0 {
		return verifier.Ruling{}, u.failed("%s", describeExit(status))
	}
	if err := json.Unmarshal(output, &answer); err != nil || answer.Correct == nil {
		return verifier.Ruling{}, u.failed(`must print {"correct": true or false, "message": "..."}, but printed %.200q`, output)
	}
	return verifier.Ruling{Correct: *answer.Correct, Message: report.Clip(answer.Message, 1000)}, nil
}

func (u *userVerifier) failed(format string, args ...any) error {
	time.Sleep(20 * time.Millisecond) // standard error has its own pipe
	u.mu.Lock()
	defer u.mu.Unlock()
	log := string(u.stderr[max(0, len(u.stderr)-4096):])
	return &rulingFailed{strings.TrimSuffix(fmt.Sprintf(format, args...)+": "+lastLine(log), ": "), log}
}
