// Package stats is the arithmetic of a speedup's interval. It assumes nothing about the
// distribution of the samples, and leaves what they mean to its callers.
//
// Every function needs at least one sample, and none reorders its arguments.
package stats

import (
	"math"
	"slices"
)

// Interval is the median of some samples, and the bounds on their true median.
type Interval struct{ Low, Median, High float64 }

// Median returns the middle sample, or the mean of the middle two.
func Median(samples []float64) float64 {
	ordered := sorted(samples)
	return (ordered[(len(ordered)-1)/2] + ordered[len(ordered)/2]) / 2
}

// IntervalRank returns k such that the k-th least and k-th greatest of n samples
// enclose their true median with 95% confidence. Five samples reach only 94%.
func IntervalRank(n int) int {
	term := math.Pow(0.5, float64(n)) // P(exactly k samples lie below the median)
	k := 0
	for tail := term; tail <= 0.025; tail += term {
		term *= float64(n-k) / float64(k+1)
		k++
	}
	return max(k, 1)
}

// Estimate returns the median with the bounds that IntervalRank gives.
func Estimate(samples []float64) Interval { return EstimateAt(samples, IntervalRank(len(samples))) }

// EstimateAt returns the median, with the k-th least and the k-th greatest sample.
func EstimateAt(samples []float64, k int) Interval {
	ordered := sorted(samples)
	return Interval{Low: ordered[k-1], Median: Median(ordered), High: ordered[len(ordered)-k]}
}

func sorted(samples []float64) []float64 { return slices.Sorted(slices.Values(samples)) }
