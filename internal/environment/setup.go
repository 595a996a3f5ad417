package environment

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kbench-dev/kbench/internal/blame"
	"github.com/kbench-dev/kbench/internal/cache"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/image"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/sandbox"
)

// Bounds on the files of the spec's folder that a setup gets.
const (
	maxSetupBytes = 1 << 30
	maxSetupFiles = 1 << 14
)

// planSetup returns the zero Setup for a spec that has none.
func (s *Scope) planSetup(ctx context.Context) (image.Setup, error) {
	r := s.terms.Request
	if len(r.Setup) == 0 {
		return image.Setup{}, nil
	}
	inputs, err := s.setupInputs()
	if err != nil {
		return image.Setup{}, fault.Usage("give the setup regular files, of 1GiB in all at most", "%s: setup: %w", r.Path, err)
	}
	source, err := filepath.Abs(r.Path)
	return image.Setup{
		Inputs: cache.Key(r.Setup, r.Vars, inputs.Hash()), Source: report.Valid(source),
		Run: func(draft image.Draft) error { return s.runSetup(ctx, draft, inputs) },
	}, err
}

var shellWord = regexp.MustCompile(`[^\s"'=;&|<>()]+`)

// setupInputs reads what the commands name in the spec's folder: files, and folders
// written as ./NAME. Every task sees the result, so what is private is left out.
func (s *Scope) setupInputs() (files.Set, error) {
	isPrivate := among(s.private)
	words := slices.Concat(s.terms.Request.Setup...)
	words = append(words, shellWord.FindAllString(strings.Join(words, " "), -1)...)
	slices.Sort(words)
	dir, inputs, reader := filepath.Dir(s.terms.Request.Path), files.Set{}, files.Reader{MaxBytes: maxSetupBytes, MaxEntries: maxSetupFiles}
	for _, word := range slices.Compact(words) {
		name := filepath.Clean(word)
		usable := filepath.IsLocal(word) && name != "."
		for part := name; usable && part != "."; part = filepath.Dir(part) {
			usable = !isPrivate(filepath.Join(dir, part))
		}
		path, err := filepath.EvalSymlinks(filepath.Join(dir, name))
		info, absent := os.Stat(path)
		switch {
		case !usable || err != nil || absent != nil:
		case !info.IsDir():
			if inputs[name], err = reader.File(path); err != nil {
				return nil, err
			}
		case strings.HasPrefix(word, "./"):
			reader.Skip = func(inner string, _ bool) bool { return isPrivate(filepath.Join(path, inner)) }
			tree, err := reader.Tree(path)
			if err != nil {
				return nil, err
			}
			for inner, file := range tree {
				inputs[filepath.Join(name, inner)] = file
			}
		}
	}
	return inputs, nil
}

// runSetup runs each command in a task of its own. They share one workspace.
func (s *Scope) runSetup(ctx context.Context, draft image.Draft, inputs files.Set) error {
	limits := s.terms.Policy.Limits.Setup
	cpus, release, err := s.host.leases.Share(ctx, limits.CPUs, "running the setup of "+s.terms.Request.Name)
	if err != nil {
		return err
	}
	defer release()
	task, err := s.Task(policy.Setup, limits, cpus)
	if err != nil {
		return err
	}
	draft.Open(&task)
	if task.Workspace, err = s.host.session.NewWorkspace(policy.Setup, limits.Disk); err != nil {
		return err
	}
	defer task.Workspace.Close()
	if err := inputs.Write(task.Workspace.Path(problem.WorkDir), task.UID()); err != nil {
		return fault.Usage("raise limits.setup.disk", "cannot give the setup its files: %w", err)
	}
	for i, command := range s.terms.Request.Setup {
		step := fmt.Sprintf("setup %d of %d (%s)", i+1, len(s.terms.Request.Setup), showCommand(command))
		s.host.options.Progress.Status("running %s", step)
		task.Args = command
		outcome, err := s.runWithinDisk(ctx, task, draft)
		log := strings.TrimRight("\n"+outcome.Log, "\n")
		switch {
		case err != nil:
			return fault.Host(cmp.Or(fault.Hint(err), "check that the image or the host has that program"), "%s: %w", step, err)
		case outcome.Exceeded != "":
			why := blame.Limit(outcome.Exceeded, "setup", limits)
			return fault.Host(why.Hint, "%s reached a limit, and nothing was cached: %s%s", step, why.Message, log)
		case outcome.Status != 0:
			return fault.Host(s.setupHint(), "%s %s, and nothing was cached%s", step, blame.DescribeExit(outcome.Status), log)
		}
	}
	return nil
}

func showCommand(command []string) string {
	if len(command) == 3 && command[0] == "sh" && command[1] == "-c" {
		command = command[2:]
	}
	return report.Clip(strings.Join(strings.Fields(strings.Join(command, " ")), " "), 80)
}

func (s *Scope) setupHint() string {
	hint := "mend the command"
	if s.terms.Request.Image == "" {
		hint += "; with `image: host` it can install only into " + image.Prefix
	}
	if len(s.terms.Policy.Network.Setup) == 0 {
		hint += "; it has no network unless the policy lists hosts under network.setup"
	}
	return hint
}

var errDraftFull = errors.New("the setup's result is too large")

// runWithinDisk measures the draft as the task runs, since no quota works on every
// file system. The task can overshoot by what it writes between two looks.
func (s *Scope) runWithinDisk(ctx context.Context, task sandbox.TaskSpec, draft image.Draft) (problem.Outcome, error) {
	running, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	full := func() bool { return draft.Size() > int64(task.Limits.Disk) }
	go func() {
		for pause := 250 * time.Millisecond; ; {
			select {
			case <-running.Done():
				return
			case <-time.After(pause):
			}
			start := time.Now()
			if full() {
				stop(errDraftFull)
			}
			pause = max(250*time.Millisecond, 4*time.Since(start))
		}
	}()
	outcome, err := s.runOnline(running, task, "setup", s.terms.Policy.Network.Setup)
	if errors.Is(err, errDraftFull) || err == nil && full() {
		outcome.Exceeded, err = problem.LimitDisk, nil
	}
	return outcome, err
}
