package report

import (
	"fmt"
	"strings"
)

// solScores returns the lines of a text report that give a record's SOL scores, or "".
func solScores(r Record) string {
	var lines strings.Builder
	var sum float64
	scored := 0
	for _, c := range r.Cases {
		if c.SOLScore != nil {
			fmt.Fprintf(&lines, "    SOL score %.3f at %s, in case %s\n", *c.SOLScore, Duration(c.CandidateNs), Plain(c.Name))
			sum += *c.SOLScore
			scored++
		}
	}
	if scored > 1 && scored == len(r.Cases) {
		fmt.Fprintf(&lines, "    SOL score %.3f, the mean of %d cases\n", sum/float64(scored), scored)
	}
	return lines.String()
}
