package e2e

import (
	"testing"

	"github.com/kbench-dev/kbench/internal/report"
)

// The stacks are tested here only to share the run.
func TestAToleranceForIntegersAndTheStacksOfAnEntry(t *testing.T) {
	kernel := func(before, offset string) string {
		return `#define _GNU_SOURCE
#include <pthread.h>
#include <stdlib.h>
static long descend(long mib) { volatile char frame[1 << 20]; frame[0] = 1; return mib ? descend(mib - 1) + frame[0] : 0; }
void k(const signed char *x, signed char *q) {` + before + "; for (int i = 0; i < 256; i++) q[i] = x[i] / 2 + " + offset + "; }"
	}
	const stacks = `descend(24); pthread_attr_t a; size_t size; pthread_getattr_default_np(&a); pthread_attr_getstacksize(&a, &size);
if (size != 8 << 20) exit(5)`
	p := newProject(t, files{
		"kbench.yaml": `version: 1
language: c
reference: reference.c
entry: k
args:
  - {name: x, in: int8, shape: [256], fill: {integers: [-100, 100]}}
  - {name: q, out: int8, shape: [256], tolerance: {atol: 1}}
cases: [{}]
min_speedup: 0
rounds: 5
` + smallArenas,
		"reference.c": kernel("", "0"),
		"near.c":      kernel(once(stacks), "1"),
		"far.c":       kernel("", "2"),
	})
	records := p.judge([]string{"near.c", "far.c"})
	if near := records[0]; near.Verdict != report.Keep {
		t.Errorf("near.c: %s: %s", near.Reason, near.Message)
	}
	expect(t, records[1], report.WrongOutput, "256 of 256")
}
