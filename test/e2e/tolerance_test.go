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

// One spec has it all, to share the run.
func TestMatchedCapComplexAndFloat8(t *testing.T) {
	kernel := func(last string) string {
		return `#include <complex.h>
#include <stdint.h>
void k(const double complex *x, const uint8_t *e, double complex *y, uint8_t *q) {
	double complex before = y[255];
	for (int i = 0; i < 256; i++) y[i] = x[i] * I, q[i] = e[i] ^ 0x80;
	` + last + ";\n}"
	}
	p := newProject(t, files{
		"kbench.yaml": `version: 1
language: c
reference: reference.c
entry: k
args:
  - {name: x, in: complex128, shape: [256]}
  - {name: e, in: float8_e4m3fn, shape: [256], fill: {uniform: [0.1, 100]}}
  - {name: y, out: complex128, shape: [256], tolerance: {matched: 0.99, cap: 2}}
  - {name: q, out: float8_e4m3fn, shape: [256]}
cases: [{}]
min_speedup: 0
rounds: 5
` + smallArenas,
		"reference.c": kernel(""),
		"near.c":      kernel("y[3] += 1 + I, y[9] -= 1; for (int i = 0; i < 256; i++) q[i] += i % 3 - 1"),
		"many.c":      kernel("y[3] += I, y[9] -= 1, y[10] += 1"),
		"far.c":       kernel("y[3] += 1.5 + 1.5 * I"),
		"skips.c":     kernel("y[255] = before"),
		"steps.c":     kernel("for (int i = 0; i < 256; i++) q[i] -= 2"),
	})
	records := p.judge([]string{"near.c", "many.c", "far.c", "skips.c", "steps.c"})
	if near := records[0]; near.Verdict != report.Keep {
		t.Errorf("near.c: %s: %s", near.Reason, near.Message)
	}
	expect(t, records[1], report.WrongOutput, "3 of 256 elements differ, and `matched: 0.99` excuses only 2")
	expect(t, records[2], report.WrongOutput, "the error is over `cap: 2` in 1 of them")
	expect(t, records[3], report.WrongOutput, "was left unwritten")
	expect(t, records[4], report.WrongOutput, "256 of 256 elements differ by more than one rounding step")
}
