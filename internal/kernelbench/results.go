package kernelbench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/kbench-dev/kbench/internal/report"
)

// ResultsFile is what KernelBench's analysis reads, in the run directory.
const ResultsFile = "eval_results.json"

// Results holds records by problem and sample.
type Results map[int]map[int]report.Record

// Add ignores a record whose candidate is not named as KernelBench's are.
func (r Results) Add(record report.Record) {
	if s, ok := parseSample(record.Candidate); ok {
		if r[s.problem] == nil {
			r[s.problem] = map[int]report.Record{}
		}
		r[s.problem][s.number] = record
	}
}

func isTrue(b *bool) bool { return b != nil && *b }

type entry struct {
	SampleID    int            `json:"sample_id"`
	Compiled    bool           `json:"compiled"`
	Correctness bool           `json:"correctness"`
	Metadata    map[string]any `json:"metadata"`
	Runtime     float64        `json:"runtime"` // milliseconds, or -1
	Stats       map[string]any `json:"runtime_stats"`
}

func newEntry(number int, r report.Record) entry {
	hardware, device := "CPU", "cpu"
	if r.GPU != nil {
		hardware, device = r.GPU.Name, r.GPU.UUID
	}
	e := entry{SampleID: number, Compiled: isTrue(r.Compiled), Correctness: isTrue(r.Correct), Runtime: -1, Stats: map[string]any{},
		Metadata: map[string]any{"hardware": hardware, "device": device, "kbench_verdict": r.Verdict, "kbench_reason": r.Reason}}
	switch {
	case e.Correctness:
		var times []float64
		var mean, variance float64
		for _, s := range r.Cases[0].Samples {
			times = append(times, s.CandidateNs/1e6)
			mean += s.CandidateNs / 1e6 / float64(len(r.Cases[0].Samples))
		}
		for _, t := range times {
			variance += (t - mean) * (t - mean) / float64(len(times))
		}
		e.Runtime, e.Stats = mean, map[string]any{"mean": mean, "std": math.Sqrt(variance), "min": slices.Min(times), "max": slices.Max(times),
			"num_trials": len(times), "hardware": hardware, "device": device}
		e.Metadata["kbench_speedup"], e.Metadata["kbench_reference_ms"] = r.Estimate, r.Cases[0].ReferenceNs/1e6
	case r.Verdict == report.Error:
		e.Metadata["other_error"] = r.Message
	case !e.Compiled:
		e.Metadata["compilation_error"] = r.Message
	case r.Reason == report.WrongOutput || r.Reason == report.Tampered:
		e.Metadata["correctness_issue"] = r.Message
	default:
		e.Metadata["runtime_error"] = r.Message
	}
	return e
}

// JSON returns ResultsFile, with its problems in numeric order.
func (r Results) JSON() ([]byte, error) {
	var parts []string
	for _, problem := range slices.Sorted(maps.Keys(r)) {
		var entries []entry
		for _, number := range slices.Sorted(maps.Keys(r[problem])) {
			entries = append(entries, newEntry(number, r[problem][number]))
		}
		text, err := json.Marshal(entries)
		if err != nil {
			return nil, err
		}
		parts = append(parts, fmt.Sprintf(`"%d":%s`, problem, text))
	}
	var out bytes.Buffer
	err := json.Indent(&out, []byte("{"+strings.Join(parts, ",")+"}\n"), "", "  ")
	return out.Bytes(), err
}

// passAt estimates the chance that at least one of k samples is correct, from n of which correct are.
func passAt(k, n, correct int) float64 {
	none := 1.0
	for i := range k {
		none *= float64(max(n-correct-i, 0)) / float64(n-i)
	}
	return 1 - none
}

// Summary returns the scores. A problem that kbench could not judge anything for is listed, and left out of them.
func (r Results) Summary() string {
	var out strings.Builder
	var scored []map[int]report.Record
	fewest := math.MaxInt
	for _, problem := range slices.Sorted(maps.Keys(r)) {
		samples := slices.Collect(maps.Values(r[problem]))
		specFailed := func(s report.Record) bool {
			return s.Reason == report.SpecRefused || s.Reason == report.ReferenceFailed
		}
		if i := slices.IndexFunc(samples, specFailed); i >= 0 && !slices.ContainsFunc(samples, func(s report.Record) bool { return isTrue(s.Correct) }) {
			fmt.Fprintf(&out, "%s: %s: %s\n", samples[i].Reason, report.Plain(samples[i].Spec), report.Plain(samples[i].Message))
			continue
		}
		scored, fewest = append(scored, r[problem]), min(fewest, len(samples))
	}
	fmt.Fprintf(&out, "%d of %d problems scored\n", len(scored), len(r))
	mean := func(score func(samples map[int]report.Record) float64) (total float64) {
		for _, samples := range scored {
			total += score(samples) / float64(len(scored))
		}
		return total
	}
	for _, p := range []float64{0, 0.5, 0.8, 1, 1.5, 2} {
		above := func(bound func(report.Record) *float64) float64 {
			return mean(func(samples map[int]report.Record) float64 {
				if first := samples[0]; isTrue(first.Correct) && *bound(first) > p {
					return 1
				}
				return 0
			})
		}
		fmt.Fprintf(&out, "fast_%-4g %.3f  (proved: %.3f)\n", p,
			above(func(r report.Record) *float64 { return r.Speedup }), above(func(r report.Record) *float64 { return r.Low }))
	}
	for _, k := range slices.Compact(slices.Sorted(slices.Values([]int{1, 5, 10, 100, fewest}))) {
		if k <= fewest && len(scored) > 0 {
			fmt.Fprintf(&out, "pass@%-4d %.3f\n", k, mean(func(samples map[int]report.Record) float64 {
				correct := slices.DeleteFunc(slices.Collect(maps.Values(samples)), func(s report.Record) bool { return !isTrue(s.Correct) })
				return passAt(k, len(samples), len(correct))
			}))
		}
	}
	return out.String()
}
