package kernelbench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kbench-dev/kbench/internal/fault"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, text string) {
	t.Helper()
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), 0o644))
}

func sampleFile(level, problem, number int) string {
	return fmt.Sprintf("level_%d_problem_%d_sample_%d_kernel.py", level, problem, number)
}

// checkout has problems 1 to 12 in each of levels 1 to 3. Its run has a sample for each but problem 5.
func checkout(t *testing.T) (root, runDir string) {
	root = t.TempDir()
	runDir = filepath.Join(root, "runs", "r")
	for level := 1; level <= 3; level++ {
		dir := filepath.Join(root, "KernelBench", fmt.Sprint("level", level))
		write(t, filepath.Join(dir, "__init__.py"), "")
		for problem := 1; problem <= 12; problem++ {
			write(t, filepath.Join(dir, fmt.Sprint(problem, "_P.py")), "# a problem")
			if problem != 5 {
				write(t, filepath.Join(runDir, sampleFile(level, problem, 0)), "# a sample")
			}
		}
	}
	return root, runDir
}

func find(root, runDir, levels string, problems ...string) ([]Level, error) {
	choice, err := ParseChoice(levels, problems)
	if err != nil {
		return nil, err
	}
	return Find(runDir, root, choice)
}

func expectUsage(t *testing.T, err error, phrase string) {
	t.Helper()
	if !fault.IsUsage(err) || fault.Hint(err) == "" || !strings.Contains(fault.Describe(err), phrase) {
		t.Errorf("want a usage error with %q, got %v", phrase, err)
	}
}

func TestChoosingProblems(t *testing.T) {
	root, runDir := checkout(t)
	for _, c := range []struct {
		levels   string
		problems []string
		want     string
	}{
		{"2", nil, "2/1 2/2 2/3 2/4 2/6 2/7 2/8 2/9 2/10 2/11 2/12"},
		{"1", []string{"10,2, 4-6"}, "1/2 1/4 1/6 1/10"},
		{"1", []string{"2,2-3", "03"}, "1/2 1/3"},
		{"1", []string{"11-100,5"}, "1/11 1/12"},
		{"3,1", []string{"7"}, "1/7 3/7"},
		{"2-9", []string{"1,3:9-10"}, "2/1 3/1 3/9 3/10"},
		{"", []string{"3:1,1:12"}, "1/12 3/1"},
		{"0", []string{"2:4,1:5"}, "2/4"},
	} {
		levels, err := find(root, runDir, c.levels, c.problems...)
		must(t, err)
		var got []string
		for _, level := range levels {
			for _, p := range level.Chosen {
				got = append(got, strings.TrimSuffix(strings.TrimPrefix(p.Name, "level"), "_P"))
			}
		}
		if strings.Join(got, " ") != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestBadChoices(t *testing.T) {
	root, runDir := checkout(t)
	for _, c := range []struct{ levels, problems, phrase string }{
		{"", "1", "has candidates for 3 levels"},
		{"one", "1", `--level: cannot read "one"`},
		{"1:2", "1", "problems go in --problems"},
		{"4", "1", "names no problem"},
		{"1", "", "the list is empty"},
		{"1", "9-3", `the range "9-3" is empty`},
		{"1", "1,ReLU", `cannot read "ReLU"`},
		{"1", "-3", `cannot read "-3"`},
		{"1", "99999999999999999999", "cannot read"},
		{"1", "1,13", `"13" names no problem`},
		{"1", "1,2:1", `"2:1" names no problem`},
		{"1", "5", "are among those chosen"},
	} {
		_, err := find(root, runDir, c.levels, c.problems)
		expectUsage(t, err, c.phrase)
	}
}

func TestOnlyAChosenSampleNeedsItsProblem(t *testing.T) {
	root, runDir := checkout(t)
	write(t, filepath.Join(runDir, sampleFile(1, 13, 0)), "")
	_, err := find(root, runDir, "1", "1-12")
	must(t, err)
	_, err = find(root, runDir, "1")
	expectUsage(t, err, "cannot find problem 13")
}
