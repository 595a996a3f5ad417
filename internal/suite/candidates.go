package suite

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/formats/sol"
)

// TakeFrom replaces the problems' candidates by those under dir: NAME.py, what is in the folder NAME,
// and each solution file that names the definition. It returns the code there that belongs to no problem.
func TakeFrom(dir string, problems []Problem) (strays []string, err error) {
	if _, err := os.ReadDir(dir); err != nil {
		return nil, fault.Usage("name a folder that has NAME.py or a folder NAME for each problem", "cannot read the candidates: %w", err)
	}
	solutions, taken := sol.SolutionsUnder(dir), map[string]bool{}
	for i, p := range problems {
		own := filepath.Join(dir, p.Name)
		problems[i].Candidates = existing(own+".py", own)
		for _, path := range solutions[p.definition] {
			if p.IsDefinition() && !isInFolderOfAny(dir, path, problems) {
				problems[i].Candidates = append(problems[i].Candidates, path)
			}
		}
		for _, path := range problems[i].Candidates {
			taken[path] = true
		}
	}
	err = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		path := filepath.Join(dir, name)
		isPassed := err != nil || taken[path] || name != "." && strings.HasPrefix(entry.Name(), ".")
		switch {
		case isPassed && entry != nil && entry.IsDir():
			return fs.SkipDir
		case !isPassed && !entry.IsDir() && slices.Contains([]string{".py", ".json"}, filepath.Ext(name)):
			strays = append(strays, path)
		}
		return nil
	})
	return strays, err
}

// isInFolderOfAny reports whether a problem's own folder lists this file, which is then for that problem alone.
func isInFolderOfAny(dir, file string, problems []Problem) bool {
	return slices.ContainsFunc(problems, func(p Problem) bool { return filepath.Dir(file) == filepath.Join(dir, p.Name) })
}
