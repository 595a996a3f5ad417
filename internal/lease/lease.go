// Package lease shares out CPUs between all the kbench processes of a host.
//
// A request is a locked file in one directory. It waits for the conflicting
// requests that were there before it, so the queue is fair, and a crash gives
// up a place at once.
package lease

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/kbench-dev/kbench/internal/flock"
	"github.com/kbench-dev/kbench/internal/spans"
)

// Host is the queue that every kbench process uses, whatever its state directory.
const Host Queue = "/run/kbench/leases"

// Queue is a directory of requests.
type Queue string

// Request names what is wanted and by whom.
type Request struct {
	Resources []string
	Exclusive bool // shared requests do not wait for each other
	Purpose   string

	PID   int // set by Acquire, like Since
	Since time.Time
}

// CPUResources names CPUs in a Request.
func CPUResources(cpus []int) []string {
	names := make([]string, len(cpus))
	for i, cpu := range cpus {
		names[i] = fmt.Sprintf("cpu%d", cpu)
	}
	return names
}

// Describe names what r waits for.
func (r Request) Describe() string {
	if i := slices.IndexFunc(r.Resources, func(name string) bool { return !strings.HasPrefix(name, "cpu") }); i >= 0 {
		return r.Resources[i]
	}
	return "the timed CPUs"
}

func (r Request) conflicts(other Request) bool {
	return (r.Exclusive || other.Exclusive) &&
		slices.ContainsFunc(r.Resources, func(name string) bool { return slices.Contains(other.Resources, name) })
}

// Lease is a granted request.
type Lease struct {
	// OnRelease, if set, is called once, just before the resources are given up.
	OnRelease func()

	ticket *os.File
	span   trace.Span // from the request to the release
}

// Release gives the resources up.
func (l *Lease) Release() {
	if hook := l.OnRelease; hook != nil {
		l.OnRelease = nil
		hook()
	}
	_ = os.Remove(l.ticket.Name()) // the next request sweeps a ticket that stays
	_ = l.ticket.Close()
	l.span.End()
}

type ticket struct {
	Request
	file *os.File
}

// Acquire waits for r's turn. If requests are ahead, it first passes them to
// waiting, oldest first.
func (q Queue) Acquire(ctx context.Context, r Request, waiting func(ahead []Request)) (*Lease, error) {
	lease, ahead, err := q.join(ctx, r)
	if err != nil {
		return nil, fmt.Errorf("join the lease queue: %w", err)
	}
	if len(ahead) > 0 {
		waiting(requests(ahead))
	}
	for i, t := range ahead {
		if err := t.awaitRelease(ctx); err != nil {
			closeAll(ahead[i+1:])
			lease.Release()
			return nil, err
		}
	}
	lease.span.AddEvent("granted")
	return lease, nil
}

func (r Request) startSpan(ctx context.Context) trace.Span {
	name := "lease shared"
	if r.Exclusive {
		name = "lease exclusive"
	}
	return spans.Start(ctx, name, attribute.StringSlice("kbench.lease.resources", r.Resources), attribute.String("kbench.lease.purpose", r.Purpose))
}

func (q Queue) join(ctx context.Context, r Request) (*Lease, []ticket, error) {
	lock, err := q.lock(ctx)
	if err != nil {
		return nil, nil, err
	}
	defer lock.Close()
	ahead := q.live(r.conflicts)
	f, err := os.CreateTemp(string(q), "*.ticket")
	if err != nil {
		closeAll(ahead)
		return nil, nil, err
	}
	lease := &Lease{ticket: f, span: r.startSpan(ctx)}
	r.PID, r.Since = os.Getpid(), time.Now()
	if err = flock.Wait(context.WithoutCancel(ctx), f, flock.Exclusive); err == nil {
		err = json.NewEncoder(f).Encode(r)
	}
	if err != nil {
		closeAll(ahead)
		lease.Release()
		return nil, nil, err
	}
	return lease, ahead, nil
}

// List returns the live requests, oldest first, and sweeps away those of dead processes.
func (q Queue) List(ctx context.Context) ([]Request, error) {
	lock, err := q.lock(ctx)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	all := q.live(func(Request) bool { return true })
	closeAll(all)
	return requests(all), nil
}

func (q Queue) lock(ctx context.Context) (*os.File, error) {
	if err := os.MkdirAll(string(q), 0o700); err != nil {
		return nil, err
	}
	return flock.Open(ctx, filepath.Join(string(q), "queue.lock"), flock.Exclusive)
}

// live opens the held tickets that match. The queue must be locked.
func (q Queue) live(match func(Request) bool) []ticket {
	var tickets []ticket
	entries, _ := os.ReadDir(string(q)) // lock has just used the directory
	for _, entry := range entries {
		if filepath.Ext(entry.Name()) != ".ticket" {
			continue
		}
		f, err := os.Open(filepath.Join(string(q), entry.Name()))
		if err != nil {
			continue // released meanwhile
		}
		t := ticket{file: f}
		if flock.Try(f, flock.Shared) {
			_ = os.Remove(f.Name())
		} else if json.NewDecoder(f).Decode(&t.Request) != nil || match(t.Request) {
			tickets = append(tickets, t)
			continue
		}
		_ = f.Close()
	}
	slices.SortFunc(tickets, func(a, b ticket) int { return a.Since.Compare(b.Since) })
	return tickets
}

func requests(tickets []ticket) []Request {
	all := make([]Request, len(tickets))
	for i, t := range tickets {
		all[i] = t.Request
	}
	return all
}

func closeAll(tickets []ticket) {
	for _, t := range tickets {
		_ = t.file.Close()
	}
}
