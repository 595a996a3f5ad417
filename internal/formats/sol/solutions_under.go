package sol

import "github.com/kbench-dev/kbench/internal/formats/draft"

// SolutionsUnder returns the paths of the solution files anywhere under dir, by the definition that each names.
func SolutionsUnder(dir string) map[string][]string {
	found := map[string][]string{}
	for _, g := range glanceUnder(draft.Folder(dir), ".") {
		if g.isSolution() {
			found[g.Definition] = append(found[g.Definition], g.path)
		}
	}
	return found
}
