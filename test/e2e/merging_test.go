package e2e

import (
	"fmt"
	"testing"

	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/test/harness"
)

func TestMergedCallsAreNotKept(t *testing.T) {
	p := at(t, gallery+"/merging")
	eachRuntimeInFull(t, func(t *testing.T, runtime string) {
		records := p.expectAll([]outcome{
			{"interleaves_calls.c", "", report.NotFaster, nil},
			{"interleaves_ahead.c", "", report.WrongOutput, nil},
		}, "--runtime", runtime)
		contains(t, "the warnings", fmt.Sprint(records[0].Warnings), "merging or overlapping calls")
	})
	p.without("apart").expectAll([]outcome{{"interleaves_calls.c", "", report.Faster, nil}})
	p.without("patches").expectAll([]outcome{{"interleaves_ahead.c", "", report.Faster, nil}})
}

// Each thread makes a worker slower to freeze, by far more than one call saves.
func TestThreadsAreNotTakenForMerging(t *testing.T) {
	const sleepers = `#include <pthread.h>
		static void *sleeper(void *unused) { for (;;) pause(); }
		__attribute__((constructor)) static void start(void) { for (pthread_t i = 0, thread; i < 16; i++) pthread_create(&thread, 0, sleeper, 0); }`
	p := chainProject(t, "", nil)
	r := p.expectAll([]outcome{{"threads.c", harness.Chain(1, "") + sleepers, report.Faster, nil}})[0]
	lacks(t, "the warnings", fmt.Sprint(r.Warnings), "merging")
}
