package telemetry

import (
	"context"
	"sync"
	"time"

	sdk "go.opentelemetry.io/otel/sdk/trace"
	"golang.org/x/sys/unix"

	"github.com/kbench-dev/kbench/internal/lease"
)

// longestHold is ample to encode and send a batch. The rest of an export is a wait for the collector, for which no timing should wait.
const longestHold = 100 * time.Millisecond

// betweenTimings exports only while nothing is being timed on the CPUs that this process may use.
// Where there are spare cores it runs on those, and never waits.
type betweenTimings struct {
	sdk.SpanExporter
	leases   lease.Queue
	patience context.Context // ends the waiting
}

func (b betweenTimings) ExportSpans(ctx context.Context, batch []sdk.ReadOnlySpan) error {
	asked := time.Now()
	held, err := b.leases.Acquire(b.patience, lease.Request{Resources: lease.CPUResources(usableCPUs()), Purpose: "sending traces"}, func([]lease.Request) {})
	if err == nil {
		release := sync.OnceFunc(held.Release)
		defer release()
		defer time.AfterFunc(longestHold, release).Stop()
	}
	if deadline, ok := ctx.Deadline(); ok { // which a long timing must not use up
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(context.WithoutCancel(ctx), deadline.Add(time.Since(asked)))
		defer cancel()
	}
	return b.SpanExporter.ExportSpans(ctx, batch)
}

func usableCPUs() (cpus []int) {
	var set unix.CPUSet
	_ = unix.SchedGetaffinity(0, &set) // if it fails, the set stays empty
	for cpu := 0; len(cpus) < set.Count(); cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}
