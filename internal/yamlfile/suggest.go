package yamlfile

import (
	"fmt"
	"slices"
	"strings"
)

// Suggest returns a hint that names the choice nearest to word, then all of them.
func Suggest(word string, choices []string) string {
	if len(choices) == 0 {
		return "remove it"
	}
	word = strings.ToLower(word[:min(len(word), 64)])
	nearest := slices.MinFunc(choices, func(a, b string) int { return distance(word, a) - distance(word, b) })
	return fmt.Sprintf("did you mean %q? Valid here: %s", nearest, strings.Join(choices, ", "))
}

// distance is the edit distance, with a discount when one word starts the other.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	if min(len(a), len(b)) >= 3 && (strings.HasPrefix(a, b) || strings.HasPrefix(b, a)) {
		return min(row[len(b)], 2)
	}
	return row[len(b)]
}
