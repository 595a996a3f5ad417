package environment

import (
	"context"
	"errors"
	"os"
	"slices"
	"syscall"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/sandbox"
)

// Build is a build task. It has the policy's network for builds.
type Build struct {
	Args       []string
	Env        []string // under the spec's
	Limits     policy.Limits
	CPUs       []int
	Sources    files.Set // its writable working directory
	Support    files.Set // read-only, in SupportDir
	SupportDir string
	Mounts     []specs.Mount
	Private    []string // adds to the paths masked
}

// ErrSourcesTooLarge means that a build's sources do not fit in its workspace.
var ErrSourcesTooLarge = errors.New("the sources do not fit")

// RunBuild runs b to its end. Unless there is an error, the caller must Close the workspace.
func (s *Scope) RunBuild(ctx context.Context, b Build) (problem.Outcome, *sandbox.Workspace, error) {
	workspace, err := s.host.session.NewWorkspace(policy.Build, b.Limits.Disk)
	if err != nil {
		return problem.Outcome{}, nil, err
	}
	outcome, err := s.buildIn(ctx, workspace, b)
	if err != nil {
		workspace.Close()
		return outcome, nil, err
	}
	return outcome, workspace, nil
}

func (s *Scope) buildIn(ctx context.Context, workspace *sandbox.Workspace, b Build) (none problem.Outcome, err error) {
	err = b.Sources.Write(workspace.Path(problem.WorkDir), policy.Build.UID())
	if errors.Is(err, syscall.ENOSPC) {
		return none, ErrSourcesTooLarge
	}
	if err != nil {
		return none, err
	}
	task, err := s.Task(policy.Build, b.Limits, b.CPUs, b.Private...)
	if err != nil {
		return none, err
	}
	support, err := s.host.session.NewDir(b.Support)
	defer os.RemoveAll(support)
	if err != nil {
		return none, err
	}
	task.Workspace, task.Args = workspace, b.Args
	task.Env = slices.Concat(b.Env, task.Env)
	task.Mounts = slices.Concat(b.Mounts, []specs.Mount{sandbox.ReadOnly(support, b.SupportDir)})
	return s.runOnline(ctx, task, "build", s.terms.Policy.Network.Build)
}

// NewScratch makes a directory on disk, which goes with the session at the latest.
func (s *Scope) NewScratch() (string, error) { return s.host.session.NewScratch() }

// Prerequisites returns the folder of the stored precompiled headers.
func (s *Scope) Prerequisites() (string, error) { return s.host.images.Headers() }

// AddPrerequisite stores what fill puts in a folder, unless there is one of that name by now.
func (s *Scope) AddPrerequisite(ctx context.Context, name string, fill func(dir string) error) error {
	return s.host.images.AddHeader(ctx, name, fill)
}
