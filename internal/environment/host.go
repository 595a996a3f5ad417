// Package environment decides what tasks see and reach: their root, the result of a
// setup, and the network. It knows no spec and no language.
//
// A Host lasts as long as the process. It keeps an Env for each image, set of
// toolchains and setup. A Scope is one spec's use of an Env.
package environment

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"

	"github.com/kbench-dev/kbench/internal/cgroup"
	"github.com/kbench-dev/kbench/internal/events"
	"github.com/kbench-dev/kbench/internal/image"
	"github.com/kbench-dev/kbench/internal/lease"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/sandbox"
	"github.com/kbench-dev/kbench/internal/spare"
)

// Isolation is a choice of policy and runtime. Either may be "".
type Isolation struct{ Policy, Runtime string }

// Options is what the user chose outside any spec.
type Options struct {
	Sandbox    sandbox.Config
	Chosen     Isolation // outranks a spec
	Configured Isolation // ranks below it
	Toolchains []string  // come before a spec's
	OutDir     string    // the run's folder, or ""
	Private    []string  // more paths that no task may see
	Progress   *report.Progress
}

// Host owns the session with containerd. It needs root only from the first Enter or
// Images on, so that bad input is explained first. It is safe for concurrent use.
type Host struct {
	options Options
	leases  *lease.Broker
	cpus    []int // all that the process started with
	refused refusals
	relay   relay
	spares  *spare.Stock // nil unless UseSpares

	mu      sync.Mutex
	session *sandbox.Session // nil until it is needed
	images  *image.Store
	events  *events.Log // nil without an OutDir
	pinned  []int       // the CPUs that this process and its helpers stay on; nil for any
	envs    map[string]*Env
}

// NewHost starts nothing. The caller must Close the host.
func NewHost(o Options) (*Host, error) {
	cores, err := lease.Cores()
	if err != nil {
		return nil, err
	}
	cpus := lease.Threads(cores)
	return &Host{options: o, cpus: cpus, leases: lease.NewBroker(lease.Host, cpus, o.Progress.Status), envs: map[string]*Env{}}, nil
}

// Leases returns the broker of the process's leases.
func (h *Host) Leases() *lease.Broker { return h.leases }

// UseSpares has builds take their tasks from a stock where they can. It comes before the first Enter.
func (h *Host) UseSpares(stock *spare.Stock) { h.spares = stock }

// start opens the session, unless it is open.
func (h *Host) start(ctx context.Context) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.session != nil {
		return nil
	}
	session, err := sandbox.Open(ctx, h.options.Sandbox)
	if err != nil {
		return err
	}
	if h.events, err = events.Open(h.options.OutDir); err != nil {
		_ = session.Close() // it has nothing yet, and the next run removes what stays
		return err
	}
	session.Events, h.leases.Events = h.events, h.events
	h.session = session
	h.images = image.NewStore(session, h.options.Progress.Status, h.options.Progress.Note)
	h.pin()
	return nil
}

// Images returns the stored images.
func (h *Host) Images(ctx context.Context) (*image.Store, error) {
	if err := h.start(ctx); err != nil {
		return nil, err
	}
	return h.images, nil
}

// Recover restarts the built-in containerd if it has died, or gives another a moment to come back. It follows an Enter.
func (h *Host) Recover(ctx context.Context) error { return h.session.Recover(ctx) }

// DaemonVersion returns containerd's. It follows an Enter.
func (h *Host) DaemonVersion(ctx context.Context) (string, error) {
	version, err := h.session.Client().Version(ctx)
	return version.Version, err
}

// KeepOn moves all untimed work to cpus, with this process and containerd's helpers.
func (h *Host) KeepOn(cpus []int) {
	h.leases.SetUntimed(cpus)
	h.mu.Lock()
	defer h.mu.Unlock()
	staysFree := h.pinned == nil && len(cpus) == len(h.cpus)
	if staysFree || slices.Equal(cpus, h.pinned) {
		return
	}
	h.pinned = cpus
	h.pin()
}

func (h *Host) pin() {
	if h.pinned == nil || h.session == nil {
		return
	}
	if err := errors.Join(cgroup.Pin(os.Getpid(), h.pinned), h.session.KeepHelpersOn(h.pinned)); err != nil {
		h.options.Progress.Note("warning: containerd's helpers may run on the timed CPUs, which adds noise: %v", err)
	}
}

// Close removes all that the host's tasks left. None may be running.
func (h *Host) Close() {
	if h.session == nil {
		return
	}
	progress := h.options.Progress
	progress.Clear()
	if err := h.session.Close(); err != nil {
		// The verdicts stand, so this is no reason to fail the run.
		progress.Note("warning: clean-up is incomplete, and `kbench gc` or the next run will finish it: %v", err)
	}
	if h.pinned != nil {
		_ = cgroup.Pin(os.Getpid(), h.cpus) // if it fails, the process merely has fewer CPUs
	}
	for _, env := range h.envs {
		env.close()
	}
	if err := h.events.Close(); err != nil {
		progress.Note("warning: the audit log is incomplete: %v", err)
	}
}
