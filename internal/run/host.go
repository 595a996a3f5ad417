// Package run is the pipeline: it builds candidates, has the verifier judge them,
// adds what only the host can see, and writes the records. It is the only package
// that knows all the others.
package run

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"sync/atomic"

	"github.com/kbench-dev/kbench/internal/events"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/image"
	"github.com/kbench-dev/kbench/internal/lease"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/sandbox"
	"github.com/kbench-dev/kbench/internal/spec"
)

// Isolation is a choice of policy and runtime. Either may be "".
type Isolation struct{ Policy, Runtime string }

// Options is what the user chose outside the spec.
type Options struct {
	Sandbox    sandbox.Config
	Chosen     Isolation // outranks the spec
	Configured Isolation // ranks below it
	Toolchains []string  // come before the spec's
	CacheDir   string
	CacheSize  int64
	Jobs       int      // builds at once; 0 for one per CPU
	Private    []string // paths that no task may see, besides the spec's own
	GPUs       []string // indices or UUIDs; nil for all
	OutDir     string   // the run's folder, or ""
	Version    string
	Progress   *report.Progress
}

// host is a session with the view and the limits that a spec asks for.
type host struct {
	Options
	spec    *spec.Spec
	policy  policy.Policy // with the spec's limits and the chosen runtime
	base    policy.Stages // the limits before the spec's
	session *sandbox.Session
	images  *image.Store
	view    *image.View
	events  *events.Log // nil without an OutDir
	refused refusals
	relay   relay
	cores   []lease.Core
	untimed []int // CPUs for builds
	pinned  bool  // kbench and its helpers stay on those
	load    cpuLoad
	leases  atomic.Int64
}

// newHost checks all that can be checked without root.
func newHost(s *spec.Spec, o Options) (_ *host, err error) {
	h := &host{Options: o, spec: s}
	if h.policy, err = policy.Load(cmp.Or(o.Chosen.Policy, s.Policy, o.Configured.Policy, policy.Default)); err != nil {
		return nil, err
	}
	for _, runtime := range []string{o.Chosen.Runtime, o.Configured.Runtime} {
		if !slices.Contains([]string{"", policy.Runc, policy.Runsc}, runtime) {
			return nil, fault.Usage("use runc or runsc", "unknown runtime %q", runtime)
		}
	}
	// A config file may add gVisor to a policy, but not take it away.
	if o.Configured.Runtime == policy.Runsc {
		h.policy.Runtime = policy.Runsc
	}
	if o.Chosen.Runtime == policy.Runc && h.policy.Runtime == policy.Runsc {
		o.Progress.Note("warning: running under runc as asked, without the gVisor that the policy or the config file wants")
	}
	h.policy.Runtime = cmp.Or(o.Chosen.Runtime, h.policy.Runtime)
	h.base, h.policy.Limits = h.policy.Limits, h.policy.Limits.With(s.Limits)

	if s.Image != "" {
		if err := image.CheckName(s.Image); err != nil {
			return nil, err
		}
	}
	if s.Path != "" { // a missing secret is better found now than in every candidate's build
		if _, err := h.credentials(h.policy.Network.Build); err != nil {
			return nil, err
		}
	}
	h.Toolchains = slices.Concat(o.Toolchains, s.Toolchains)
	for _, toolchain := range h.Toolchains {
		if err := image.CheckToolchain(toolchain); err != nil {
			return nil, err
		}
	}
	h.cores, err = lease.Cores()
	h.untimed = lease.Threads(h.cores)
	return h, err
}

// open starts the session. If it succeeds, the caller must call close.
func (h *host) open(ctx context.Context) (err error) {
	if _, err := sandbox.FindRuntime(h.policy.Runtime); err != nil {
		return err
	}
	if h.session, err = sandbox.Open(ctx, h.Sandbox); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			h.close()
		}
	}()
	h.pin()
	if h.events, err = events.Open(h.OutDir); err != nil {
		return err
	}
	h.session.Events, h.images = h.events, image.NewStore(h.session, h.Progress.Status, h.Progress.Note)
	dirs := h.session.Dirs()
	h.Private = slices.Concat(h.Private, h.spec.Private(), []string{h.OutDir, h.CacheDir, dirs.Run, dirs.Data}, h.policy.SecretFiles())
	for _, name := range []string{h.spec.Image, h.spec.Checker.Image} {
		if filepath.IsAbs(name) { // an archive is no part of the spec's folder, when that is copied
			h.Private = append(h.Private, name)
		}
	}
	h.Private = slices.DeleteFunc(h.Private, func(path string) bool { return path == "" })
	if err := h.openView(ctx); err != nil {
		return err
	}
	if err := h.setUp(ctx); err != nil {
		return err
	}
	return h.view.Index(ctx)
}

func (h *host) openView(ctx context.Context) (err error) {
	if h.spec.Image == "" {
		h.view, err = image.NewHost(h.session, h.Toolchains)
		return err
	}
	base, err := h.images.Get(ctx, h.spec.Image)
	if err == nil {
		h.view, err = image.NewView(h.session, base, h.Toolchains)
	}
	return err
}

func (h *host) close() {
	h.Progress.Clear()
	if err := h.session.Close(); err != nil {
		// The verdicts stand, so this is no reason to fail the run.
		h.Progress.Note("warning: clean-up is incomplete, and `kbench gc` or the next run will finish it: %v", err)
	}
	h.unpin()
	if h.view != nil {
		h.view.Close()
	}
	if err := h.events.Close(); err != nil {
		h.Progress.Note("warning: the audit log is incomplete: %v", err)
	}
}

// task describes a task in the spec's view. private adds to the paths masked.
func (h *host) task(role policy.Role, limits policy.Limits, cpus []int, private ...string) (sandbox.TaskSpec, error) {
	root, err := h.view.Root(slices.Concat(h.Private, private))
	return sandbox.TaskSpec{Role: role, Runtime: h.policy.Runtime, Limits: limits, CPUs: cpus, Root: root, Env: h.spec.Env}, err
}

// rootOf returns a read-only root for a registry reference or the absolute path of
// an archive, or for the spec's own view if name is "".
func (h *host) rootOf(ctx context.Context, name string) (sandbox.Root, error) {
	if name == "" || name == spec.HostImage && h.spec.Image == "" {
		return h.view.Root(h.Private)
	}
	if name == spec.HostImage {
		view, err := image.NewHost(h.session, h.Toolchains) // its mounts go with the session
		if err != nil {
			return sandbox.Root{}, err
		}
		return view.Root(h.Private)
	}
	other, err := h.images.Get(ctx, name)
	if err != nil {
		return sandbox.Root{}, err
	}
	return other.Root(), nil
}

// run runs an untimed task to its end. Only the setup and builds get the policy's network here.
func (h *host) run(ctx context.Context, task sandbox.TaskSpec) (problem.Outcome, error) {
	switch task.Role {
	case policy.Setup:
		return h.runOnline(ctx, task, "setup", h.policy.Network.Setup)
	case policy.Build:
		return h.runOnline(ctx, task, "build", h.policy.Network.Build)
	}
	return h.session.Run(ctx, task)
}
