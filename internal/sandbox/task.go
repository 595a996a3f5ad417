package sandbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/containers"
	"github.com/containerd/containerd/v2/pkg/cio"
	"github.com/containerd/containerd/v2/pkg/namespaces"
	"github.com/containerd/containerd/v2/pkg/oci"
	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/kbench-dev/kbench/internal/cgroup"
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/problem"
)

// Root is the file system and environment that a task starts from.
type Root struct {
	Name        string           // for the audit log: an image's digest, or "host"
	Dir         string           // a directory on the host, or else
	Image       containerd.Image // an unpacked image with every mount point in it, or else
	Parent      string           // a committed snapshot; either is seen through a snapshot of the task's own
	Snapshotter string
	Writable    bool // the task runs as root and changes Dir; only for an image's setup
	Mounts      []specs.Mount
	Env         []string
}

// Devices is the option that gives a task its GPU.
type Devices = oci.SpecOpts

// TaskSpec describes a task. Its Limits.Timeout is enforced by Run, not by Start.
type TaskSpec struct {
	ID        string // from Session.NewID; "" has one drawn
	Role      policy.Role
	Runtime   string
	Limits    policy.Limits
	CPUs      []int
	Root      Root
	Workspace *Workspace // nil for a task that can write nothing
	Network   *Network   // nil for a task that can reach nothing
	Mounts    []specs.Mount
	Args      []string
	Env       []string  // on top of the root's
	Devices   Devices   // applied last; nil for a task with no GPU
	From      *Snapshot // nil for a task that starts with Args

	Stdin          io.Reader
	Stdout, Stderr io.Writer // each gets a copy of its stream
}

// Task is a created task. Its owner must call Close.
type Task struct {
	id        string
	session   *Session
	spec      TaskSpec
	container containerd.Container
	task      containerd.Task
	group     *cgroup.Group
	log       *taskLog
	fifos     string
	span      taskSpan

	done     chan struct{}
	exit     containerd.ExitStatus // set when done closes
	process  *os.File              // a pidfd of its first process; nil if the kernel has none
	killed   bool                  // by kbench; final when done closes
	exceeded atomic.Pointer[string]
	kill     chan struct{}
	killOnce sync.Once
	started  time.Time
	held     bool
	outcome  *problem.Outcome // set by Stop
}

// Start is Create and then Task.Start.
func (s *Session) Start(ctx context.Context, spec TaskSpec) (*Task, error) {
	t, err := s.Create(ctx, spec)
	if err != nil {
		return nil, err
	}
	if err := t.Start(ctx, spec.CPUs); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

// Create makes a sandbox in which nothing runs yet. This is most of a task's cost.
func (s *Session) Create(ctx context.Context, spec TaskSpec) (*Task, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	// A call that is cancelled half way leaves more behind than one that finishes.
	ctx, cancel := context.WithTimeout(detach(ctx), callTimeout)
	defer cancel()
	t := &Task{session: s, spec: spec, done: make(chan struct{}), kill: make(chan struct{})}
	t.log = &taskLog{limit: int64(spec.Limits.Log), exceeded: func() { t.exceed(problem.LimitLog) }}
	if err := t.create(ctx); err != nil {
		t.span.end(err)
		s.untidy.Store(true)
		if t.group != nil {
			t.group.Kill()
		}
		t.delete(containerd.WithProcessKill)
		return nil, fmt.Errorf("create the %s task under %s: %w", spec.Role, spec.Runtime, err)
	}
	return t, nil
}

func detach(ctx context.Context) context.Context {
	return namespaces.WithNamespace(context.WithoutCancel(ctx), Namespace)
}

func (t *Task) create(ctx context.Context) error {
	s, spec := t.session, t.spec
	id := cmp.Or(spec.ID, s.NewID(spec.Role))
	t.id = id
	t.span.follow(ctx, id, spec)
	runtime, err := s.runtimeOptions(spec)
	if err != nil {
		return err
	}
	runtime.IoUid, runtime.IoGid = uint32(spec.UID()), uint32(spec.UID())
	runtime.NoNewKeyring = spec.Runtime == policy.Runc // seccomp bars the keyring, and new ones run out
	shim, err := s.shim()
	if err != nil {
		return err
	}
	withinHostLimits, err := s.fitRlimits(spec)
	if err != nil {
		return err
	}
	options := []containerd.NewContainerOpts{
		containerd.WithRuntime(shim, runtime),
		containerd.WithContainerLabels(map[string]string{sessionLabel: s.id}),
	}
	if spec.Root.Image != nil {
		options = append(options, containerd.WithSnapshotter(spec.Root.Snapshotter), containerd.WithNewSnapshotView(id, spec.Root.Image))
	} else if spec.Root.Parent != "" {
		options = append(options, spec.Root.withSnapshot)
	}
	specOptions := append(spec.Options(), withinHostLimits, oci.WithCgroup(path.Join(s.cgroups, id)), spec.Root.withMountPoints)
	options = append(options, containerd.WithNewSpec(specOptions...))
	if t.container, err = s.client.NewContainer(ctx, id, options...); err != nil {
		return err
	}

	if t.fifos, err = s.NewDir(nil); err != nil {
		return err
	}
	var stdin *closingReader
	streams := cio.WithStreams(nil, logStream{t.log, spec.Stdout, t.Kill}, logStream{t.log, spec.Stderr, t.Kill})
	withStdin := func(streams *cio.Streams) {
		if spec.Stdin != nil {
			stdin = &closingReader{Reader: spec.Stdin, ended: make(chan struct{})}
			streams.Stdin = stdin
		}
	}
	if t.task, err = t.container.NewTask(ctx, cio.NewCreator(streams, withStdin, cio.WithFIFODir(t.fifos))); err != nil {
		return err
	}
	if t.group, err = cgroup.Of(int(t.task.Pid()), id); err != nil {
		return err
	}
	t.process = openProcess(int(t.task.Pid()))
	exited, err := t.task.Wait(detach(ctx))
	if err != nil {
		return err
	}
	go t.watch(exited)
	if stdin != nil {
		go t.closeStdin(detach(ctx), stdin.ended)
	}
	return nil
}

// withSnapshot makes a snapshot that is writable so that the runtime can add mount
// points to it. The task itself gets it read-only.
func (r Root) withSnapshot(ctx context.Context, client *containerd.Client, c *containers.Container) error {
	c.Snapshotter, c.SnapshotKey = r.Snapshotter, c.ID
	_, err := client.SnapshotService(r.Snapshotter).Prepare(ctx, c.ID, r.Parent)
	return err
}

// UID returns the user and group that the task runs as.
func (spec TaskSpec) UID() int {
	if spec.Root.Writable {
		return 0
	}
	return spec.Role.UID()
}

// Start runs the task on cpus, after checking that its limits are in force. A task
// that is on hold carries on there.
func (t *Task) Start(ctx context.Context, cpus []int) (err error) {
	ctx, cancel := context.WithTimeout(detach(ctx), callTimeout)
	defer cancel()
	t.span.follow(ctx, t.id, t.spec)
	t.spec.CPUs = cpus
	t.group.Mark()
	if t.spec.Role == policy.Build {
		t.group.LeaveSome(len(cpus))
	}
	err = t.group.Move(cpus)
	if err == nil {
		err = t.Verify()
	}
	if err == nil && t.held {
		t.held = false
		err = t.group.SetFrozen(false)
	}
	first := t.started.IsZero()
	if err == nil && first {
		err = t.task.Start(ctx)
	}
	if err != nil {
		return fmt.Errorf("start the %s task under %s: %w", t.spec.Role, t.spec.Runtime, err)
	}
	if first {
		t.started = time.Now()
		t.recordStart()
	} else {
		t.recordResume()
	}
	return nil
}

// Hold freezes the task, started or not, until the next Start.
func (t *Task) Hold() error {
	t.held = true
	return t.group.SetFrozen(true)
}

// Options returns the task's OCI options, to apply to containerd's default spec.
func (spec TaskSpec) Options() []oci.SpecOpts {
	mounts, cwd := slices.Concat(spec.Root.Mounts, spec.Mounts), "/"
	if spec.Workspace != nil {
		mounts, cwd = append(spec.Workspace.mounts(), mounts...), problem.WorkDir
	}
	// A mount must come after the one that it lies in.
	slices.SortStableFunc(mounts, func(a, b specs.Mount) int {
		return strings.Count(a.Destination, "/") - strings.Count(b.Destination, "/")
	})
	options := append(isolation(spec.Role, spec.Runtime, spec.Limits, spec.CPUs),
		oci.WithMounts(mounts), oci.WithProcessArgs(spec.Args...), oci.WithProcessCwd(cwd),
		oci.WithEnv([]string{"HOME=/tmp", "USER=kbench"}), oci.WithEnv(spec.Root.Env), oci.WithEnv(spec.Env))
	if spec.Root.Dir != "" {
		options = append(options, oci.WithRootFSPath(spec.Root.Dir))
	}
	if spec.Root.Writable {
		options = append(options, asRoot(), oci.WithEnv([]string{"USER=root"}))
	}
	if spec.Network != nil && spec.Network.namespace != nil {
		options = append(options, oci.WithLinuxNamespace(specs.LinuxNamespace{Type: specs.NetworkNamespace, Path: spec.Network.path()}))
	}
	if spec.Devices != nil {
		options = append(options, spec.Devices)
	}
	return options
}

// watch kills until the task is gone: the verifier may freeze it again in between.
func (t *Task) watch(exited <-chan containerd.ExitStatus) {
	defer close(t.done)
	defer t.endSpan()
	select {
	case t.exit = <-exited:
		return
	case <-t.kill:
		t.killed = true
	}
	for giveUp := time.After(cleanupTimeout); ; {
		t.group.Kill()
		select {
		case t.exit = <-exited:
			return
		case <-giveUp:
			t.exit = *containerd.NewExitStatus(containerd.UnknownExitStatus, time.Now(), errors.New("no exit was reported after SIGKILL"))
			return
		case <-time.After(20 * time.Millisecond):
		}
	}
}

type closingReader struct {
	io.Reader
	ended chan struct{}
}

func (r *closingReader) Read(p []byte) (int, error) {
	n, err := r.Reader.Read(p)
	if err != nil {
		close(r.ended)
	}
	return n, err
}

// closeStdin drops the shim's own hold on the pipe, so that the task sees its end.
func (t *Task) closeStdin(ctx context.Context, ended <-chan struct{}) {
	select {
	case <-ended:
		_ = t.task.CloseIO(ctx, containerd.WithStdinCloser)
	case <-t.done:
	}
}

// Verify checks that the task's limits are still in force.
func (t *Task) Verify() error {
	memory, pids := enforced(t.spec.Limits, t.spec.Runtime)
	return t.group.Verify(memory, pids, t.spec.CPUs)
}

// OpenFreezer returns the files with which the verifier freezes this task.
func (t *Task) OpenFreezer() (control, state *os.File, err error) { return t.group.OpenFreezer() }

// Done is closed when the task has exited, or containerd has lost it.
func (t *Task) Done() <-chan struct{} { return t.done }

// Ended reports whether Done is closed.
func (t *Task) Ended() bool {
	select {
	case <-t.done:
		return true
	default:
		return false
	}
}

// Kill ends the task without waiting.
func (t *Task) Kill() { t.killOnce.Do(func() { close(t.kill) }) }

func (t *Task) exceed(limit string) {
	t.exceeded.CompareAndSwap(nil, &limit)
	t.Kill()
}

// delete leaves what it cannot remove to the session's sweep.
func (t *Task) delete(fallback ...containerd.ProcessDeleteOpts) {
	ctx, cancel := context.WithTimeout(detach(context.Background()), cleanupTimeout)
	defer cancel()
	var err error
	if t.task != nil {
		_, err = t.task.Delete(ctx)
		if err != nil && len(fallback) > 0 {
			_, err = t.task.Delete(ctx, fallback...)
		}
		t.task.IO().Cancel()
		_ = t.task.IO().Close()
	}
	if err == nil && t.container != nil {
		err = deleteContainer(ctx, t.container)
	}
	if err != nil {
		t.session.untidy.Store(true)
	}
	_ = os.RemoveAll(t.fifos)
	if t.process != nil {
		_ = t.process.Close()
	}
}
