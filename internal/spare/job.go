package spare

import (
	"context"
	"errors"
	"slices"
)

// Reach says whom the stock is filled for.
type Reach int

// The reaches.
const (
	OneSpec Reach = iota // more candidates of the specs so far
	AnySpec
)

// ShareCPUs leases up to n CPUs for a job.
type ShareCPUs func(ctx context.Context, n int) (cpus []int, release func(), err error)

// Changed returns a channel that closes when Work may have something new to do.
func (s *Stock) Changed() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changed
}

// Work does one job: it removes a spare, or makes or advances one. It returns false if there
// was none to do. When ctx is cancelled it soon stops, and what it has not finished stays to be done.
func (s *Stock) Work(ctx context.Context, reach Reach, share ShareCPUs) (worked bool) {
	job := s.nextJob(reach, s.hasRoom())
	if job != nil {
		job(ctx, share)
	}
	return job != nil
}

func (s *Stock) nextJob(reach Reach, hasRoom bool) func(context.Context, ShareCPUs) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var neediest *shelf
	for _, sh := range s.shelves {
		switch {
		case sh.Large && !hasRoom:
			s.empty(sh)
			sh.failed = true // or the memory that this frees would be filled again at once
		case sh.failed, sh.OncePerSpec && reach == OneSpec, len(sh.unfinished) == 0 && sh.size() >= sh.Count:
		case neediest == nil || sh.comesBefore(neediest):
			neediest = sh
		}
	}
	if len(s.discards) > 0 {
		remove := s.discards[0]
		s.discards = slices.Delete(s.discards, 0, 1)
		return func(ctx context.Context, share ShareCPUs) { s.remove(ctx, share, remove) }
	}
	if neediest == nil {
		return nil
	}
	var begun Sandbox
	if len(neediest.unfinished) > 0 {
		begun = neediest.unfinished[0]
		neediest.unfinished = slices.Delete(neediest.unfinished, 0, 1)
	}
	neediest.inHand++
	return func(ctx context.Context, share ShareCPUs) {
		spare, err := advance(ctx, share, neediest, begun)
		s.shelve(neediest, spare, err)
	}
}

// comesBefore gives every kind one spare before any has two, and puts the quick ones first.
func (sh *shelf) comesBefore(other *shelf) bool {
	own, others := len(sh.ready)+sh.inHand, len(other.ready)+other.inHand
	return own < others || own == others && other.Large && !sh.Large
}

func (s *Stock) remove(ctx context.Context, share ShareCPUs, remove func()) {
	_, release, err := share(ctx, 1)
	switch {
	case err == nil:
		defer release()
	case ctx.Err() != nil:
		s.Discard(remove)
		return
	}
	remove()
}

var errTooFewCPUs = errors.New("too few CPUs are free of timing")

// advance makes a spare if it is given none. It returns whichever it has, even with an error.
func advance(ctx context.Context, share ShareCPUs, sh *shelf, spare Sandbox) (Sandbox, error) {
	cpus, release, err := share(ctx, sh.CPUs)
	if err != nil {
		return spare, err
	}
	defer release()
	if len(cpus) < sh.CPUs { // gVisor and OpenMP count their CPUs once
		return spare, errTooFewCPUs
	}
	if spare == nil {
		if spare, err = sh.Make(ctx, cpus); err != nil {
			return nil, err
		}
	}
	return spare, spare.Advance(ctx, cpus)
}

// shelve explains no failure. The next taker makes a sandbox of its own, and meets the cause there.
func (s *Stock) shelve(sh *shelf, spare Sandbox, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer s.announce()
	sh.inHand--
	broken := err != nil && !errors.Is(err, context.Canceled)
	sh.failed = sh.failed || broken
	switch {
	case spare == nil:
	case broken || !slices.Contains(s.shelves, sh):
		s.discards = append(s.discards, spare.Close)
	case err != nil:
		sh.unfinished = append(sh.unfinished, spare)
	default:
		sh.ready = append(sh.ready, spare)
	}
}
