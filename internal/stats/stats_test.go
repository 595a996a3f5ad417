package stats

import (
	"slices"
	"testing"
)

func TestMedian(t *testing.T) {
	for want, samples := range map[float64][]float64{7: {7}, 2: {900, 1, 2}, 2.5: {3, 900, 1, 2}} {
		before := slices.Clone(samples)
		if got := Median(samples); got != want || !slices.Equal(samples, before) {
			t.Errorf("%v: got %v, want %v, and left %v", before, got, want, samples)
		}
	}
}

func TestIntervalRank(t *testing.T) {
	for n, want := range map[int]int{1: 1, 5: 1, 6: 1, 9: 2, 12: 3, 15: 4, 20: 6, 100: 40, 1000: 469} {
		if got := IntervalRank(n); got != want {
			t.Errorf("%d samples: rank %d, want %d", n, got, want)
		}
	}
}

func TestIntervalRunsFromFourthToTwelfth(t *testing.T) {
	samples := []float64{15, 3, 1, 14, 2, 13, 4, 12, 5, 11, 6, 10, 7, 9, 8}
	before := slices.Clone(samples)
	if got := Estimate(samples); got != (Interval{Low: 4, Median: 8, High: 12}) || !slices.Equal(samples, before) {
		t.Errorf("got %+v, and left %v", got, samples)
	}
}
