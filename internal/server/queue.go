// Package server takes jobs over HTTP, queues them fairly, and keeps their answers.
// It knows nothing of specs or sandboxes: a Judge gives each job its outcome.
//
// A Queue is the jobs, with no transport. A Server puts routes, access control and limits in front of one.
package server

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/kbench-dev/kbench/internal/api"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/report"
)

// Judge gives a job its outcome, and is called for many at once. The caller is a stable identity,
// such as "uid:1000" or "token:NAME". An error is a fault.Usage, or else the host's.
type Judge interface {
	Judge(ctx context.Context, caller string, r api.Request) (api.Outcome, error)
}

// Options configure a Queue.
type Options struct {
	// Out is the folder in which jobs and records outlast the process. Without it, jobs
	// lie in a temporary folder under Scratch. One of the two must be set.
	Out, Scratch string
	Limits
	// Warn, if set, is told of what the server's owner should know, and Log of each job that finishes. They must not block.
	Warn, Log func(format string, args ...any)
}

// Queue holds jobs by caller and id. It is safe for concurrent use.
type Queue struct {
	judge     Judge
	warn, log func(format string, args ...any)
	archive   *archive
	metrics   *metrics

	// closed ends the jobs that are running, and all waits.
	closed     context.Context
	markClosed context.CancelFunc
	working    sync.WaitGroup

	// One of these is held while a job's files are read or changed, so that the disk holds up few other jobs. It comes before mu.
	jobLocks [256]sync.Mutex

	mu      sync.Mutex
	jobs    map[key]*job // the unfinished ones
	turns   turns
	drained chan struct{} // nil until Drain, and closed once no job is unfinished
}

// OpenQueue starts the jobs that an earlier server left unfinished in o.Out. The caller must Close the queue.
func OpenQueue(judge Judge, o Options) (*Queue, error) {
	o.Limits = o.withDefaults()
	if o.Warn == nil {
		o.Warn = func(string, ...any) {}
	}
	if o.Log == nil {
		o.Log = func(string, ...any) {}
	}
	archive, unfinished, err := openArchive(o)
	if err != nil {
		return nil, err
	}
	q := &Queue{
		judge: judge, warn: o.Warn, log: o.Log, archive: archive,
		jobs: map[key]*job{}, turns: turns{limits: o.Limits, callers: map[string]*share{}},
	}
	q.metrics = newMetrics(q)
	q.closed, q.markClosed = context.WithCancel(context.Background())
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, j := range unfinished {
		q.turns.admit(j)
		q.enqueue(j)
	}
	q.dispatch()
	return q, nil
}

func (q *Queue) lock(k key) (unlock func()) {
	q.jobLocks[k[0]].Lock()
	return q.jobLocks[k[0]].Unlock
}

// Submit accepts a job, or returns the one that has this id and content. If that one was cancelled, or the host
// was at fault, it runs again. ctx gives the job its parent span, and does not cancel it.
func (q *Queue) Submit(ctx context.Context, caller, id string, r api.Request) (api.Job, error) {
	defer releaseBody(ctx)
	if err := checkID(id); err != nil {
		return api.Job{}, err
	}
	request, digest, err := encode(r)
	if err != nil {
		return api.Job{}, err
	}
	j := newJob(ticket{Caller: caller, ID: id, Digest: digest, Accepted: time.Now(), Traceparent: traceparentOf(ctx)}, int64(len(request)))
	defer q.lock(j.key())()
	earlier, err := q.find(caller, id)
	switch {
	case errors.Is(err, ErrUnknown):
	case err != nil:
		return api.Job{}, err
	case earlier.Digest != digest:
		return api.Job{}, fault.Usage("give each job an id of its own", "%w: %q", ErrConflict, id)
	case !earlier.Answer.State.IsFinal() || stands(earlier.Answer):
		return earlier.Answer, nil
	}
	if err := q.admit(j); err != nil {
		return api.Job{}, err
	}
	defer q.working.Done()
	err = q.archive.accept(j.ticket, request)
	q.mu.Lock()
	defer q.mu.Unlock()
	if err != nil {
		q.remove(j)
		return api.Job{}, err
	}
	q.enqueue(j)
	q.dispatch()
	return api.Job{ID: id, State: j.state}, nil
}

// admit takes a place for j. If it succeeds, Close waits until the caller has called working.Done.
func (q *Queue) admit(j *job) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.isStopping() {
		return errDraining
	}
	if err := q.turns.room(j); err != nil {
		return err
	}
	q.turns.admit(j)
	q.working.Add(1)
	return nil
}

// Get returns a job as it is now.
func (q *Queue) Get(caller, id string) (api.Job, error) {
	defer q.lock(keyOf(caller, id))()
	found, err := q.find(caller, id)
	return found.Answer, err
}

// Wait returns a job once it is final, or as it is when ctx ends.
func (q *Queue) Wait(ctx context.Context, caller, id string) (api.Job, error) {
	unlock := q.lock(keyOf(caller, id)) // the job may be on its way to the disk
	j := q.unfinished(caller, id)
	unlock()
	if j != nil {
		select {
		case <-j.finished:
			return j.answer, nil
		case <-q.closed.Done():
			return api.Job{}, errDraining
		case <-ctx.Done():
		}
	}
	return q.Get(caller, id)
}

// Cancel ends a job, and returns it. One that is final stays as it is.
func (q *Queue) Cancel(caller, id string) (api.Job, error) {
	defer q.lock(keyOf(caller, id))()
	if j := q.unfinished(caller, id); j != nil {
		q.finish(j, api.Job{ID: id, State: api.Cancelled})
	}
	found, err := q.find(caller, id)
	return found.Answer, err
}

func (q *Queue) unfinished(caller, id string) *job {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.jobs[keyOf(caller, id)]
}

// find needs the job's lock.
func (q *Queue) find(caller, id string) (entry, error) {
	j := q.unfinished(caller, id)
	if j == nil {
		return q.archive.answer(caller, id)
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	return entry{j.ticket, api.Job{ID: id, State: j.state}}, nil
}

// enqueue needs mu.
func (q *Queue) enqueue(j *job) {
	j.span = startSpan(j.ticket)
	q.jobs[j.key()] = j
	q.turns.enqueue(j)
}

// dispatch starts every job whose turn has come. It needs mu.
func (q *Queue) dispatch() {
	for q.closed.Err() == nil {
		j := q.turns.next()
		if j == nil {
			return
		}
		ctx, stop := context.WithCancel(trace.ContextWithSpan(q.closed, j.span))
		j.state, j.stop = api.Running, stop
		q.working.Go(func() { q.run(ctx, j) })
	}
}

func (q *Queue) run(ctx context.Context, j *job) {
	j.span.AddEvent("started")
	q.metrics.stage("queue", time.Since(j.Accepted))
	outcome, err := q.outcomeOf(ctx, j)
	// An error that came of an interruption says nothing about the job.
	if answer := answerOf(j.ID, outcome, err); ctx.Err() == nil || err == nil && stands(answer) {
		if err != nil && !fault.IsUsage(err) {
			q.warn("the job %q of %s failed: %s", j.ID, j.Caller, report.Plain(fault.Describe(err)))
		}
		unlock := q.lock(j.key())
		q.finish(j, answer)
		unlock()
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.turns.release(j)
	q.dispatch()
}

func (q *Queue) outcomeOf(ctx context.Context, j *job) (outcome api.Outcome, err error) {
	// A request that finds a bug must not end everyone's jobs, and then do so again after each restart.
	defer func() {
		if bug := recover(); bug != nil {
			q.warn("panic: %v\n%s", bug, debug.Stack())
			err = fault.Host("report it, with the server's log", "the job ran into a bug in kbench")
		}
	}()
	request, err := q.archive.request(j.ticket)
	if err != nil {
		return api.Outcome{}, fmt.Errorf("cannot read the stored request: %w", err)
	}
	return q.judge.Judge(ctx, j.Caller, request)
}

// finish gives j its answer, unless it has one. Nobody sees the answer before it is stored. It needs the job's lock.
func (q *Queue) finish(j *job, answer api.Job) {
	if q.unfinished(j.Caller, j.ID) != j {
		return
	}
	j.answer = q.archive.finish(entry{j.ticket, answer})
	q.metrics.finished(j.answer)
	endSpan(j.span, j.answer)
	q.log("%s %q: %s after %s", j.Caller, j.ID, summary(j.answer), time.Since(j.Accepted).Round(time.Millisecond))
	q.mu.Lock()
	defer q.mu.Unlock()
	if j.stop != nil {
		j.stop()
	}
	q.remove(j)
	close(j.finished)
}

// remove undoes admit and enqueue. It needs mu.
func (q *Queue) remove(j *job) {
	delete(q.jobs, j.key())
	q.turns.finish(j)
	if q.drained != nil && q.turns.unfinished.jobs == 0 {
		close(q.drained)
	}
}

// isStopping needs mu.
func (q *Queue) isStopping() bool { return q.drained != nil || q.closed.Err() != nil }

// Status is a Queue at one moment.
type Status struct {
	Queued, Running int // unfinished jobs
	Callers         int // that have any
	Draining        bool
}

// Unfinished counts the jobs that are queued or running.
func (s Status) Unfinished() int { return s.Queued + s.Running }

// Status counts the unfinished jobs.
func (q *Queue) Status() Status {
	q.mu.Lock()
	defer q.mu.Unlock()
	s := Status{Callers: len(q.turns.callers), Draining: q.isStopping()}
	for _, share := range q.turns.callers {
		s.Queued += len(share.waiting)
	}
	s.Running = len(q.jobs) - s.Queued
	return s
}

// Drain refuses new jobs from now on. The channel is closed once all that were accepted have finished.
func (q *Queue) Drain() <-chan struct{} {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.drained == nil {
		q.drained = make(chan struct{})
		if q.turns.unfinished.jobs == 0 {
			close(q.drained)
		}
	}
	return q.drained
}

// interrupt ends the waits and the jobs that are running. No job starts after it.
func (q *Queue) interrupt() {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.markClosed()
}

// Close interrupts the jobs, and waits for the Judge to return. With Options.Out, the next queue runs those that are unfinished.
func (q *Queue) Close() error {
	q.interrupt()
	q.working.Wait()
	q.mu.Lock()
	defer q.mu.Unlock()
	for _, j := range q.jobs {
		j.span.End()
	}
	return q.archive.close()
}

// Forget frees the id of a finished job, so that it can be judged afresh. Its record stays in the history.
// An unfinished job is left alone.
func (q *Queue) Forget(caller, id string) {
	k := keyOf(caller, id)
	defer q.lock(k)()
	if q.unfinished(caller, id) == nil {
		q.archive.dropAnswer(caller, k)
	}
}
