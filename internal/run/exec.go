package run

import (
	"cmp"
	"context"
	"io"
	"slices"

	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/proxy"
	"github.com/kbench-dev/kbench/internal/spec"
)

// Command is a program to run in a candidate's sandbox.
type Command struct {
	Args           []string
	Env            []string // on top of the spec's
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Workspace      string   // a folder that the command starts in a copy of, or ""
	Collect        []string // the paths of the workspace to copy into Options.OutDir; nil for all

	allow   proxy.Allowlist
	results string // where the workspace is copied to, or ""
}

// The statuses of a command that a limit ended, as timeout(1) and a shell give them.
const (
	statusTimedOut = 124
	statusKilled   = 137
)

// Exec runs a command under the limits of a worker, and returns its exit status.
// s may be nil. If a limit ended the command, Exec says which.
func Exec(ctx context.Context, s *spec.Spec, o Options, c Command) (int, error) {
	if s == nil {
		s = &spec.Spec{}
	}
	h, err := newHost(s, o)
	if err != nil {
		return 0, err
	}
	if err := c.plan(o.OutDir); err != nil {
		return 0, err
	}
	c.allow = h.policy.Network.Exec
	if _, err := h.credentials(c.allow); err != nil {
		return 0, err
	}
	if err := h.open(ctx); err != nil {
		return 0, err
	}
	defer h.close()
	limits := h.policy.Limits.Run
	outcome, err := h.exec(ctx, limits, c)
	if err != nil || outcome.Exceeded == "" {
		return outcome.Status, err
	}
	why := exceeded(outcome.Exceeded, "run", limits)
	h.Progress.Note("kbench: the command reached a limit: %s; %s", why.message, why.hint)
	if outcome.Exceeded == problem.LimitTimeout {
		return statusTimedOut, nil
	}
	return cmp.Or(outcome.Status, statusKilled), nil
}

func (h *host) exec(ctx context.Context, limits policy.Limits, c Command) (problem.Outcome, error) {
	cpus, release, err := h.share(ctx, limits.CPUs, "running a command")
	if err != nil {
		return problem.Outcome{}, err
	}
	defer release()
	h.Progress.Clear()
	task, err := h.task(policy.Candidate, limits, cpus)
	if err != nil {
		return problem.Outcome{}, err
	}
	if task.Workspace, err = h.session.NewWorkspace(policy.Candidate, limits.Disk); err != nil {
		return problem.Outcome{}, err
	}
	defer task.Workspace.Close()
	if err := h.copyIn(c, task); err != nil {
		return problem.Outcome{}, err
	}
	if task.Args = c.Args; h.view.HasShell() {
		// A shell is the first process, which ignores signals that the command must not.
		// It also reports a missing command in the usual way.
		task.Args = append([]string{"/bin/sh", "-c", `(exec "$@"); exit $?`, "kbench"}, c.Args...)
	}
	task.Env = slices.Concat(task.Env, c.Env)
	task.Stdin, task.Stdout, task.Stderr = c.Stdin, c.Stdout, c.Stderr
	outcome, err := h.runOnline(ctx, task, "exec", c.allow)
	if err != nil {
		return outcome, err
	}
	return outcome, h.copyOut(c, task)
}
