package stats

// falseClaims is how often a lower bound may lie above the true median, over all looks together.
const falseClaims = 0.025

// Look is a number of samples at which an interval is taken, and the rank of its bounds.
type Look struct{ Samples, Rank int }

// Looks plans an interval at first samples, and more, each at twice as many as the one before. Whichever
// of them are taken, and however that is decided, the chance that any has its lower bound above the true median
// is at most 2.5%. The first look has IntervalRank, and the others share what that leaves.
func Looks(first, more int) []Look {
	// below[i] is the chance that i samples so far lie below the median, and that no look has claimed too much.
	below, spent := []float64{1}, 0.0
	var looks []Look
	for n, left := first, more+1; left > 0; n, left = 2*n, left-1 {
		for len(below) <= n {
			below = withOneMore(below)
		}
		rank := IntervalRank(n)
		if n > first {
			rank = highestRank(below, (falseClaims-spent)/float64(left))
		}
		// The sample of that rank lies above the median if fewer than that many lie below it.
		for i := range rank {
			spent += below[i]
			below[i] = 0
		}
		if rank > 0 {
			looks = append(looks, Look{Samples: n, Rank: rank})
		}
	}
	return looks
}

func withOneMore(below []float64) []float64 {
	next := make([]float64, len(below)+1)
	for i, chance := range below {
		next[i] += chance / 2
		next[i+1] += chance / 2
	}
	return next
}

func highestRank(below []float64, allowed float64) (rank int) {
	for chance := below[0]; chance <= allowed; chance += below[rank] {
		rank++
	}
	return rank
}
