package server

import (
	"cmp"
	"slices"

	"github.com/kbench-dev/kbench/internal/fault"
)

// turns decides which jobs are admitted, and which runs next. It does no I/O, and has no lock of its own.
type turns struct {
	limits  Limits
	callers map[string]*share // those that have unfinished or running jobs

	unfinished, running load
	started             int64 // jobs so far
}

// load is a number of jobs, and the size of their requests.
type load struct {
	jobs  int
	bytes int64
}

func (l *load) add(j *job)    { l.jobs, l.bytes = l.jobs+1, l.bytes+j.size }
func (l *load) remove(j *job) { l.jobs, l.bytes = l.jobs-1, l.bytes-j.size }

// share is one caller's part. A cancelled job counts as running until the Judge has let it go.
type share struct {
	waiting             []*job
	unfinished, running load
	lastStart           int64 // in turns.started
}

// room returns an error if j may not be admitted.
func (t *turns) room(j *job) error {
	const hint = "wait for some jobs to finish, and send this one again"
	var own load
	if s := t.callers[j.Caller]; s != nil {
		own = s.unfinished
	}
	switch {
	case own.jobs >= t.limits.Queued:
		return fault.Host(hint, "%w: you have %d unfinished jobs, which is the limit", ErrFull, own.jobs)
	case own.bytes+j.size > t.limits.QueuedBytes:
		return fault.Host(hint, "%w: your unfinished jobs would take over %d MiB", ErrFull, t.limits.QueuedBytes>>20)
	case t.unfinished.jobs >= fullCallers*t.limits.Queued || t.unfinished.bytes+j.size > fullCallers*t.limits.QueuedBytes:
		return fault.Host(hint, "%w", ErrFull)
	}
	return nil
}

// admit counts j against the limits, until finish.
func (t *turns) admit(j *job) {
	if t.callers[j.Caller] == nil {
		t.callers[j.Caller] = &share{}
	}
	t.callers[j.Caller].unfinished.add(j)
	t.unfinished.add(j)
}

// enqueue lets an admitted job run.
func (t *turns) enqueue(j *job) {
	s := t.callers[j.Caller]
	s.waiting = append(s.waiting, j)
}

// next returns a job that is to start now, or nil. It counts as running until release.
// The turn goes to the caller with the fewest running, and among those to the one that has waited longest.
func (t *turns) next() *job {
	var first *share
	for _, s := range t.callers {
		if !t.mayStart(s) {
			continue
		}
		if first == nil || cmp.Or(cmp.Compare(s.running.jobs, first.running.jobs), cmp.Compare(s.lastStart, first.lastStart)) < 0 {
			first = s
		}
	}
	if first == nil {
		return nil
	}
	j := first.waiting[0]
	first.waiting[0], first.waiting = nil, first.waiting[1:]
	t.started++
	first.lastStart = t.started
	first.running.add(j)
	t.running.add(j)
	return j
}

func (t *turns) mayStart(s *share) bool {
	switch {
	case len(s.waiting) == 0:
		return false
	case s.running.jobs == 0: // it does not wait for others' jobs, which may be slow
		return t.running.jobs < 2*t.limits.Running
	}
	return t.running.jobs < t.limits.Running && t.running.bytes+s.waiting[0].size <= maxRunningBytes
}

// release undoes next.
func (t *turns) release(j *job) {
	t.callers[j.Caller].running.remove(j)
	t.running.remove(j)
	t.forgetIfIdle(j.Caller)
}

// finish undoes admit and enqueue.
func (t *turns) finish(j *job) {
	s := t.callers[j.Caller]
	if i := slices.Index(s.waiting, j); i >= 0 {
		s.waiting = slices.Delete(s.waiting, i, i+1)
	}
	s.unfinished.remove(j)
	t.unfinished.remove(j)
	t.forgetIfIdle(j.Caller)
}

func (t *turns) forgetIfIdle(caller string) {
	if s := t.callers[caller]; s.unfinished.jobs == 0 && s.running.jobs == 0 {
		delete(t.callers, caller)
	}
}
