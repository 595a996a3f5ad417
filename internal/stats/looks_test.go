package stats

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// claims returns how often some look puts its lower bound above 0, for samples whose median is shift.
func claims(looks []Look, shift float64) float64 {
	const tries = 40000
	random, claimed := rand.New(rand.NewPCG(1, 2)), 0
	for range tries {
		var taken, below int
		for _, look := range looks {
			for ; taken < look.Samples; taken++ {
				if shift+random.NormFloat64() <= 0 {
					below++
				}
			}
			if below < look.Rank {
				claimed++
				break
			}
		}
	}
	return float64(claimed) / tries
}

func TestLookingAgainKeepsTheBound(t *testing.T) {
	for _, first := range []int{7, 15} {
		looks := Looks(first, 3)
		// The simulation's own standard error is 0.08%.
		if got := claims(looks, 0); got > 0.0265 || got < 0.018 {
			t.Errorf("%v: a median on the line is put above it %.2f%% of the time", looks, 100*got)
		}
		naive := slices.Clone(looks)
		for i := range naive {
			naive[i].Rank = IntervalRank(naive[i].Samples)
		}
		if got := claims(naive, 0); got < 0.035 {
			t.Errorf("%v: ordinary intervals would have done, at %.2f%%", naive, 100*got)
		}
		if once, again := claims(looks[:1], 0.6), claims(looks, 0.6); again < 0.8 || again < 2*once {
			t.Errorf("%v: a true gain is proved %.0f%% of the time, and %.0f%% at the first look", looks, 100*again, 100*once)
		}
	}
}

func TestTheDocumentedLooks(t *testing.T) {
	want := []Look{{15, 4}, {30, 8}, {60, 20}, {120, 46}}
	if got := Looks(15, 3); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
