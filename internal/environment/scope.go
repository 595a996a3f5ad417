package environment

import (
	"context"
	"slices"

	"github.com/kbench-dev/kbench/internal/image"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/sandbox"
)

// Scope starts one spec's tasks. It owns nothing, and is safe for concurrent use.
type Scope struct {
	host    *Host
	terms   Terms
	view    *image.View
	private []string // the request's and kbench's own
}

// Enter gets the image, and runs the setup unless its result is stored.
func (h *Host) Enter(ctx context.Context, t Terms) (*Scope, error) {
	if _, err := sandbox.FindRuntime(t.Policy.Runtime); err != nil {
		return nil, err
	}
	if err := h.start(ctx); err != nil {
		return nil, err
	}
	if err := h.warnOfStack(t.Policy); err != nil {
		return nil, err
	}
	dirs := h.session.Dirs()
	private := slices.Concat(t.Request.Private, h.options.Private, []string{h.options.OutDir, dirs.Run, dirs.Data}, t.Policy.SecretFiles())
	s := &Scope{host: h, terms: t, private: slices.DeleteFunc(private, func(path string) bool { return path == "" })}
	setup, err := s.planSetup(ctx)
	if err != nil {
		return nil, err
	}
	s.view, err = h.viewOf(ctx, contents{t.Request.Image, t.Toolchains, setup.Inputs}, func(view *image.View) error {
		s.view = view // the setup's own tasks start from it
		return h.images.SetUp(ctx, view, setup)
	})
	return s, err
}

func (h *Host) warnOfStack(p policy.Policy) error {
	usual, err := policy.Load(policy.Default)
	if err != nil {
		return err
	}
	stack := p.Limits.Run.Stack
	if warning := sandbox.StackShortfall(p.Runtime, stack, stack != usual.Limits.Run.Stack); warning != "" {
		h.options.Progress.Note("warning: %s", warning)
	}
	return nil
}

// Private returns the paths that no task sees.
func (s *Scope) Private() []string { return s.private }

// View returns what tasks see.
func (s *Scope) View() *image.View { return s.view }

// Session returns the host's session.
func (s *Scope) Session() *sandbox.Session { return s.host.session }

// CollectDead removes the tasks of kbench processes that have died, as far as it can.
func (s *Scope) CollectDead(ctx context.Context) { _, _ = sandbox.Collect(ctx, s.host.options.Sandbox) }

// Task describes a task in the scope. private adds to the paths masked.
func (s *Scope) Task(role policy.Role, limits policy.Limits, cpus []int, private ...string) (sandbox.TaskSpec, error) {
	root, err := s.view.Root(slices.Concat(s.private, private))
	return sandbox.TaskSpec{Role: role, Runtime: s.terms.Policy.Runtime, Limits: limits, CPUs: cpus, Root: root, Env: s.terms.Request.Vars}, err
}

// RootOf returns a read-only root for a registry reference, the absolute path of an
// archive, or problem.HostImage. For "" it returns the scope's own.
func (s *Scope) RootOf(ctx context.Context, name string) (sandbox.Root, error) {
	switch {
	case name == "", name == problem.HostImage && s.terms.Request.Image == "":
		return s.view.Root(s.private)
	case name == problem.HostImage:
		view, err := s.host.viewOf(ctx, contents{toolchains: s.terms.Toolchains}, nil)
		if err != nil {
			return sandbox.Root{}, err
		}
		return view.Root(s.private)
	}
	other, err := s.host.images.Get(ctx, name)
	if err != nil {
		return sandbox.Root{}, err
	}
	return other.Root(), nil
}
