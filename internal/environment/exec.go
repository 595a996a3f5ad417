package environment

import (
	"cmp"
	"context"
	"io"
	"slices"

	"github.com/kbench-dev/kbench/internal/blame"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/proxy"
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

// Exec runs a command under the limits of a worker, and returns its exit status. If a
// limit ended the command, Exec says which.
func Exec(ctx context.Context, r Request, o Options, c Command) (int, error) {
	terms, err := Vet(r, o)
	if err != nil {
		return 0, err
	}
	if err := c.plan(o.OutDir); err != nil {
		return 0, err
	}
	c.allow = terms.Policy.Network.Exec
	if _, err := terms.credentials(c.allow); err != nil {
		return 0, err
	}
	host, err := NewHost(o)
	if err != nil {
		return 0, err
	}
	defer host.Close()
	scope, err := host.Enter(ctx, terms)
	if err != nil {
		return 0, err
	}
	limits := terms.Policy.Limits.Run
	outcome, err := scope.Run(ctx, limits, c)
	if err != nil || outcome.Exceeded == "" {
		return outcome.Status, err
	}
	why := blame.Limit(outcome.Exceeded, "run", limits)
	o.Progress.Note("kbench: the command reached a limit: %s; %s", why.Message, why.Hint)
	if outcome.Exceeded == problem.LimitTimeout {
		return statusTimedOut, nil
	}
	return cmp.Or(outcome.Status, statusKilled), nil
}

// Run runs a command as a candidate's user, to its end.
func (s *Scope) Run(ctx context.Context, limits policy.Limits, c Command) (problem.Outcome, error) {
	cpus, release, err := s.host.leases.Share(ctx, limits.CPUs, "running a command")
	if err != nil {
		return problem.Outcome{}, err
	}
	defer release()
	s.host.options.Progress.Clear()
	task, err := s.Task(policy.Candidate, limits, cpus)
	if err != nil {
		return problem.Outcome{}, err
	}
	if task.Workspace, err = s.host.session.NewWorkspace(policy.Candidate, limits.Disk); err != nil {
		return problem.Outcome{}, err
	}
	defer task.Workspace.Close()
	if err := s.copyIn(c, task); err != nil {
		return problem.Outcome{}, err
	}
	task.Args = c.Args
	if s.view.HasShell() {
		// A shell is the first process, which ignores signals that the command must not.
		// It also reports a missing command in the usual way.
		task.Args = append([]string{"/bin/sh", "-c", `(exec "$@"); exit $?`, "kbench"}, c.Args...)
	}
	task.Env = slices.Concat(task.Env, c.Env)
	task.Stdin, task.Stdout, task.Stderr = c.Stdin, c.Stdout, c.Stderr
	outcome, err := s.runOnline(ctx, task, "exec", c.allow)
	if err != nil {
		return outcome, err
	}
	return outcome, s.copyOut(c, task)
}
