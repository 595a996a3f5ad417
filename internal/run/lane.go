package run

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/containerd/containerd/v2/pkg/oci"

	"github.com/kbench-dev/kbench/internal/gpu"
	"github.com/kbench-dev/kbench/internal/lease"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/sandbox"
)

const (
	idlePatience = 5 * time.Second
	// A run that something else disturbed is tried this many times in all.
	disturbedTries = 3
	// eventDelay is how long the driver may take to report a fault after its process has died.
	eventDelay = 150 * time.Millisecond
)

// lane is where candidates are timed one at a time: some CPUs, and perhaps a GPU.
// It replaces its bench whenever that fails.
type lane struct {
	*engine
	timed     lease.Timed
	gpu       *gpu.Device
	devices   oci.SpecOpts
	dirs      [2]string // of its workers, by side
	bench     *bench
	templates [2]template        // by side
	retired   *setback           // its GPU has failed
	compiled  *sandbox.Workspace // what torch.compile made for its last reference, for the next; may be nil
}

func (l *lane) close() {
	if l.bench != nil {
		l.bench.close()
	}
	l.bench = &bench{lane: l}
}

// startVerifier does what needs no exclusive lease.
func (l *lane) startVerifier(ctx context.Context) *setback {
	l.close()
	held, err := l.acquire(ctx, lease.Request{Resources: lease.CPUResources(l.timed.Held), Purpose: "starting " + l.spec.Name})
	if err != nil {
		return hostSetback(report.StageStart, err)
	}
	defer held.Release()
	return l.bench.startVerifier(ctx)
}

// leased runs work while this process alone has the lane, and notes the times in r.
func (l *lane) leased(ctx context.Context, r *report.Record, work func() *setback) *setback {
	request := lease.Request{Resources: lease.CPUResources(l.timed.Held), Exclusive: true, Purpose: "timing " + l.spec.Name}
	if l.gpu != nil {
		request.Resources = append(request.Resources, l.gpu.Resource())
	}
	start := time.Now()
	held, err := l.acquire(ctx, request)
	if err != nil {
		return hostSetback(report.StageStart, err)
	}
	defer held.Release()
	r.Stages.Wait, start = new(*cmp.Or(r.Stages.Wait, new(int64))+int64(time.Since(start))), time.Now()
	defer func() { r.Stages.Evaluate = new(int64(time.Since(start))) }()
	if l.gpu == nil {
		return work()
	}
	return l.watched(ctx, r, work)
}

// watched runs work on a GPU that is idle, and leaves no context on it.
func (l *lane) watched(ctx context.Context, r *report.Record, work func() *setback) *setback {
	r.GPU = &report.GPU{Name: l.gpu.Name, UUID: l.gpu.UUID, Driver: l.gpu.Driver}
	_, _ = sandbox.Collect(ctx, l.Sandbox) // a dead holder's tasks; if any stay, the GPU is not idle
	if trouble := l.gpu.AwaitIdle(ctx, idlePatience); trouble != nil {
		return l.blameGPU(trouble, nil)
	}
	stop := l.gpu.Watch(l.owns)
	s := work()
	l.bench.dropReference()
	if s != nil && ctx.Err() == nil {
		time.Sleep(eventDelay)
	}
	seen := stop()
	r.GPU.SMClockMHz, r.GPU.MemoryClockMHz, r.GPU.TemperatureC = seen.SMClock, seen.MemoryClock, seen.Heat
	if seen.Desktop {
		r.Warn("this GPU also draws a screen, which adds noise")
	}
	if seen.Trouble != nil {
		return l.blameGPU(seen.Trouble, s)
	}
	return s
}

// owns goes by cgroup, which covers gVisor too. A process that has just ended counts as ours.
func (l *lane) owns(pid int) bool {
	groups, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", pid))
	return err != nil || strings.Contains(string(groups), sandbox.Prefix(l.session.Dirs()))
}

// blameGPU weighs trouble on the GPU against s, which is what the tasks showed, if anything.
func (l *lane) blameGPU(trouble *gpu.Trouble, s *setback) *setback {
	found := &setback{reason: report.Disturbed, message: trouble.Message, failure: report.Failure{Stage: report.StageTiming}}
	if s != nil {
		found.failure = s.failure
	}
	switch {
	case trouble.Kind == gpu.Failed:
		found.reason, found.hint, l.retired = report.GPUFailed, "this run will not use it again", found
	case trouble.Kind == gpu.Application && s != nil && s.reason.Verdict() == report.Error:
		return s // the reference's
	case trouble.Kind == gpu.Application:
		if found.reason = report.Crashed; s != nil {
			found.message = s.message + "; " + found.message
		}
	case s != nil && (s.reason == report.WrongOutput || s.reason == report.Tampered):
		return s // no neighbour could have caused that, unlike a timeout or a failed allocation
	}
	return found
}

// ready makes sure that the bench is up, with a reference, and has tested the spec.
func (l *lane) ready(ctx context.Context, j *job) (s *setback) {
	if l.bench == nil || l.bench.closed() {
		l.close()
		s = l.bench.startVerifier(ctx)
	}
	if s == nil && l.bench.reference == nil {
		s = l.bench.startReference(ctx, j)
	}
	if s != nil {
		l.close()
	}
	return s
}

// evaluate concludes the record of a candidate that was built.
func (l *lane) evaluate(ctx context.Context, j *job, fixed *problem.Seed) {
	j.inUse.Lock()
	defer j.inUse.Unlock()
	r := &j.record
	var s *setback
	var seed problem.Seed
	suspicions := 0
	attempt := func() *setback {
		if l.retired != nil {
			return l.retired
		}
		l.warm(ctx, j)
		return l.leased(ctx, r, func() *setback {
			l.Progress.Status("%stiming %s", j.position, r.Candidate)
			if s := l.ready(ctx, j); s != nil {
				return s
			}
			seed = *cmp.Or(fixed, new(problem.NewSeed()))
			r.Seed = new(seed.String())
			return l.bench.evaluate(ctx, j, seed)
		})
	}
	for try := 1; ; try++ {
		s = l.retry(ctx, r.Candidate, attempt)
		if s != nil && s.accuses {
			// Once could be chance. Twice, with the reference well again each time, is not.
			if suspicions++; suspicions == 2 {
				s.reason = report.Tampered
			}
		}
		if s == nil || s.reason != report.Disturbed || try == disturbedTries || ctx.Err() != nil {
			break
		}
		l.Progress.Note("retrying %s: %s", r.Candidate, s.message)
	}
	if s != nil && s.beside && ctx.Err() == nil && l.copesAlone(ctx, seed) {
		s.reason, s.hint = report.Tampered, "it did so twice beside this candidate, and not without it"
	}
	if s != nil {
		s.record(r)
		return
	}
	r.Conclude(j.result.Reason, j.result.Message)
	r.Correct, r.Estimate, r.Cases = new(true), j.result.Estimate, j.result.Cases
	r.Warn(j.result.Warnings...)
	r.Warn(l.timed.Warning)
}

// copesAlone replays a seed with a copy of the reference in the candidate's place.
func (l *lane) copesAlone(ctx context.Context, seed problem.Seed) bool {
	control := l.control()
	defer control.discard()
	return l.leased(ctx, &control.record, func() *setback {
		if s := l.ready(ctx, control); s != nil {
			return s
		}
		return l.bench.evaluate(ctx, control, seed)
	}) == nil
}
