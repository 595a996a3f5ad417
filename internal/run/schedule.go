package run

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"sync"
	"time"

	"github.com/kbench-dev/kbench/internal/candidate"
	"github.com/kbench-dev/kbench/internal/problem"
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
	workers  [2]*worker // by side; a bench takes the reference over
	inUse    sync.Mutex // held by its lane, which an interruption's clean-up must wait for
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
	for side, w := range j.workers {
		if w != nil {
			w.close()
			j.workers[side] = nil
		}
	}
}

// lacks reports whether the job has no live worker on a side, and removes a dead one.
func (j *job) lacks(side problem.Side) bool {
	if w := j.workers[side]; w != nil && w.task.Ended() {
		w.close()
		j.workers[side] = nil
	}
	return j.workers[side] == nil
}

// poolSize bounds the jobs whose sandboxes stand by.
const poolSize = 6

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
	var turns [poolSize]<-chan struct{}
	for group := s.nextGroup(ctx); len(group) > 0; group = s.nextGroup(ctx) {
		last := group[len(group)-1]
		for i, j := range group {
			if !send(ctx, s.slots, struct{}{}) {
				return
			}
			turn := turns[0]
			copy(turns[:], turns[1:])
			turns[poolSize-1] = j.judged
			s.running.Go(func() {
				s.prepare(ctx, j, s.batch.Store)
				<-s.slots
				if i < poolSize { // the group's timing waits for all of it
					s.warmAhead(ctx, j, turn)
				}
				close(j.ready)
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
		if len(group) == 0 && s.batch.Names == nil {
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

// warmAhead makes the job's sandboxes once the job that is poolSize before it has its verdict.
func (s *schedule) warmAhead(ctx context.Context, j *job, turn <-chan struct{}) {
	if !j.pending() || s.warmLane == nil {
		return
	}
	if turn != nil {
		receive(ctx, turn)
	}
	if s.plan.Workers[problem.Candidate].Gated {
		if receive(ctx, s.runnerKnown); ctx.Err() != nil || !s.runnerShared {
			return
		}
	}
	s.warmLane.warm(ctx, j)
}

// retire removes the job's sandboxes, in which nothing runs any more. It goes ahead
// without a lease when the batch is over.
func (e *engine) retire(ctx context.Context, j *job) {
	j.inUse.Lock()
	defer j.inUse.Unlock()
	if j.workers == [2]*worker{} {
		return
	}
	if _, release, err := e.share(ctx, 1, "cleaning up"); err == nil {
		defer release()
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
	j.built = e.build(ctx, problem.Candidate, j.source)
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
