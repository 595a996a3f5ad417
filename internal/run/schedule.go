package run

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/kbench-dev/kbench/internal/candidate"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/store"
	"github.com/kbench-dev/kbench/internal/verifier"
)

// job is one candidate on its way through the pipeline.
type job struct {
	built
	path     string
	position string // "[3/10] "
	source   candidate.Source
	worker   *worker
	record   report.Record
	result   *verifier.Result
	resumed  bool
	impostor bool          // it is the reference
	ready    chan struct{} // closed when it is built, or known not to need it
	judged   chan struct{} // closed when it has its verdict
	finished chan struct{} // closed when its record is out
}

// pending reports whether the job still has no verdict.
func (j *job) pending() bool { return j.record.Verdict == "" }

func (j *job) discard() {
	if j.worker != nil {
		j.worker.close()
		j.worker = nil
	}
}

// schedule prepares jobs ahead of their turn, and clears up after them.
//
// With CPUs to spare, that goes on beside the timing. Without, the two take turns,
// a group of jobs at a time, so that the builds fill every CPU while they have them.
type schedule struct {
	*engine
	batch   Batch
	paths   chan string
	queue   chan *job
	slots   chan struct{}
	count   int
	running sync.WaitGroup
}

// buildAhead yields the batch's jobs in order, each once it is ready. Only a few
// exist at a time, however long the batch. stop ends the work and waits for it.
func (e *engine) buildAhead(ctx context.Context, batch Batch) (jobs iter.Seq[*job], stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	parallel := cmp.Or(e.Jobs, len(e.untimed))
	s := &schedule{engine: e, batch: batch, paths: make(chan string), queue: make(chan *job, 2*parallel), slots: make(chan struct{}, parallel)}
	// Nothing waits for this one, as a read of standard input cannot be interrupted.
	go func() {
		defer close(s.paths)
		for path := range batch.Paths {
			if !send(ctx, s.paths, path) {
				return
			}
		}
	}()
	s.running.Go(func() { s.feed(ctx) })
	jobs = func(yield func(*job) bool) {
		for j := range s.queue {
			if <-j.ready; !yield(j) {
				return
			}
		}
	}
	return jobs, func() {
		cancel()
		s.running.Wait()
	}
}

func (s *schedule) feed(ctx context.Context) {
	defer close(s.queue)
	for group := s.nextGroup(ctx); len(group) > 0; group = s.nextGroup(ctx) {
		last := group[len(group)-1]
		for _, j := range group {
			if !send(ctx, s.slots, struct{}{}) {
				return
			}
			s.running.Go(func() {
				s.prepare(ctx, j, s.batch.Store)
				s.warm(ctx, j)
				close(j.ready)
				<-s.slots
				receive(ctx, last.finished)
				s.retire(ctx, j)
			})
		}
		for i := 0; s.takeTurns && i < len(group); i++ {
			<-group[i].ready
		}
		for _, j := range group {
			if !send(ctx, s.queue, j) {
				return
			}
		}
		if s.takeTurns {
			receive(ctx, last.finished)
		}
	}
}

// nextGroup waits for one path, and adds those that are there already.
func (s *schedule) nextGroup(ctx context.Context) (group []*job) {
	for len(group) == 0 || s.takeTurns && len(group) < 3*cap(s.slots) {
		path, ok := receive(ctx, s.paths)
		if !ok {
			break
		}
		if len(group) == 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, 2*time.Millisecond)
			defer cancel()
		}
		s.count++
		group = append(group, &job{path: path, position: position(s.count, len(s.batch.Names)),
			ready: make(chan struct{}), judged: make(chan struct{}), finished: make(chan struct{})})
	}
	return group
}

// warm creates the job's sandbox off the timed path. If it cannot, the judge will.
func (e *engine) warm(ctx context.Context, j *job) {
	// gVisor fixes its number of CPUs at creation.
	n := e.policy.Limits.Run.CPUs
	if !j.pending() || e.warmLane == nil || n > len(e.untimed) {
		return
	}
	if cpus, held, err := e.share(ctx, n, "preparing for "+e.spec.Name); err == nil {
		defer held.Release()
		j.worker, _ = e.warmLane.newWorker(ctx, verifier.Candidate, j, cpus)
	}
}

// retire removes the job's sandbox, in which nothing runs any more. It goes ahead
// without a lease when the batch is over.
func (e *engine) retire(ctx context.Context, j *job) {
	if j.worker == nil {
		return
	}
	if _, held, err := e.share(ctx, 1, "cleaning up"); err == nil {
		defer held.Release()
	}
	j.discard()
}

// prepare reads and builds a candidate, unless stored has its verdict.
func (e *engine) prepare(ctx context.Context, j *job, stored *store.Store) {
	var err error
	j.source, err = e.layout.Read(j.path)
	j.record = e.newRecord(j.path)
	r := &j.record
	if r.Warnings = j.source.Warnings; j.source.SHA256 != "" {
		r.SourceSHA256 = &j.source.SHA256
	}
	if stored != nil {
		if earlier, ok := stored.Finished(*r); ok {
			j.record, j.resumed = earlier, true
			return
		}
	}
	if err != nil {
		r.Compiled = new(false)
		(&setback{reason: report.BadSource, message: err.Error(), failure: report.Failure{Stage: report.StageSource}}).record(r)
		return
	}
	e.Progress.Status("%sbuilding %s", j.position, r.Candidate)
	j.built = e.build(ctx, verifier.Candidate, j.source)
	j.source.Files = nil
	if r.Cached = j.cached; j.setback == nil || !j.setback.transient {
		r.Compiled, r.Stages.Build = new(j.setback == nil), new(int64(j.took))
	}
	if j.setback != nil {
		j.setback.record(r)
	}
}

func position(number, total int) string {
	if total == 0 {
		return fmt.Sprintf("[%d] ", number)
	}
	return fmt.Sprintf("[%d/%d] ", number, total)
}

func send[T any](ctx context.Context, to chan<- T, v T) bool {
	select {
	case to <- v:
		return true
	case <-ctx.Done():
		return false
	}
}

func receive[T any](ctx context.Context, from <-chan T) (v T, ok bool) {
	select {
	case v, ok = <-from:
	case <-ctx.Done():
	}
	return v, ok
}
