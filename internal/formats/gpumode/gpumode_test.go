package gpumode_test

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"syscall"
	"testing"

	"github.com/kbench-dev/kbench/internal/formats/gpumode"
	"github.com/kbench-dev/kbench/internal/language/builtin"
	"github.com/kbench-dev/kbench/internal/problem"
)

const task = `files:
  - {"name": "submission.py", "source": "@SUBMISSION@"}
  - {"name": "utils.py", "source": "../utils.py"}
  - {"name": "reference.py", "source": "reference.py"}
  - {"name": "eval.py", "source": "../eval.py"}
lang: "py"
config: {main: "eval.py"}
tests:
  - {"size": 3, "seed": 1, "name": "a-b", "exact": True}
benchmarks:
  - {"size": 1_000, "kind": 2*3, "gain": 1.0}
  - {"size": [4, 5], "kind": "7"}
unknown: ignored
`

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	must(t, os.WriteFile(path, []byte(text), 0o644))
	return path
}

// newSuite returns a folder that holds suite/contest/add/task.yml, and that file.
func newSuite(t *testing.T, text string) (top, path string) {
	top = t.TempDir()
	for _, name := range []string{"secret.py", "suite/other/utils.py", "suite/contest/utils.py", "suite/contest/key.pem", "suite/contest/.git/hook.py"} {
		write(t, top, name, "# "+name)
	}
	write(t, top, "suite/contest/add/reference.py", "generate_input = ref_kernel = check_implementation = None")
	return top, write(t, top, "suite/contest/add/task.yml", text)
}

func withUtilsAt(source string) string { return strings.Replace(task, "../utils.py", source, 1) }

func expectRefusal(t *testing.T, path, within, want string) {
	t.Helper()
	if _, err := gpumode.Read(path, within); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestATaskBecomesASpec(t *testing.T) {
	for ranking, overall := range map[string]problem.Overall{"": problem.Last, "ranking_by: geom": problem.Geomean, "ranking_by: mean": problem.Total} {
		_, path := newSuite(t, task+ranking)
		d, err := gpumode.Read(path, "")
		must(t, err)
		s, err := d.Parse(path, builtin.Languages)
		must(t, err)
		var cases []string
		for _, c := range s.Problem.Cases {
			cases = append(cases, fmt.Sprintf("%t %s", c.Timed, c.Vars))
		}
		got := []any{s.Name, s.Source, s.Problem.GPU, s.Problem.Overall, s.ReferenceFiles.Names(), cases}
		want := []any{
			"contest/add", "submission.py", true, overall, []string{"kbench_gpumode.py", "reference.py", "submission.py", "utils.py"},
			[]string{`true map[gain:1.0 kind:"2*3" size:1000]`, `true map[kind:"7" size:[4,5]]`, `false map[exact:true name_:"a-b" seed:1 size:3]`},
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("\n got %v\nwant %v", got, want)
		}
	}
}

func TestWhatCannotBeJudgedIsRefused(t *testing.T) {
	changed := func(old, replacement string) string { return strings.Replace(task, old, replacement, 1) }
	for want, text := range map[string]string{
		"needs several GPUs":              task + "multi_gpu: true",
		"only GPU MODE's Python form":     changed(`"py"`, "cu"),
		`unknown value "best"`:            task + "ranking_by: best",
		`missing key "benchmarks"`:        changed("benchmarks:", "others:"),
		"no benchmark to time":            changed("benchmarks:", "benchmarks: []\nothers:"),
		"no file is the candidate":        changed("@SUBMISSION@", "reference.py"),
		"must be one Python file":         withUtilsAt("@SUBMISSION@"),
		"is not the plain name of a file": changed(`"name": "utils.py"`, `"name": "../utils.py"`),
		`"reference.py" is taken`:         changed(`"name": "utils.py"`, `"name": "reference.py"`),
		"`files` has no reference.py":     changed(`"name": "reference.py"`, `"name": "other.py"`),
		"does not define generate_input":  changed(`"source": "reference.py"`, `"source": "../utils.py"`),
		`cannot read "absent.py"`:         withUtilsAt("absent.py"),
		"expected a single value":         changed("[4, 5]", "{a: 1}"),
	} {
		_, path := newSuite(t, text)
		expectRefusal(t, path, "", want)
	}
}

func TestNoPathLeavesTheSuite(t *testing.T) {
	top, path := newSuite(t, task)
	dir := filepath.Dir(path)
	must(t, os.Symlink(filepath.Join(top, "secret.py"), filepath.Join(dir, "out.py")))
	must(t, os.Symlink(top, filepath.Join(dir, "up")))
	must(t, os.Symlink("../key.pem", filepath.Join(dir, "key.py")))
	must(t, syscall.Mkfifo(filepath.Join(dir, "pipe.py"), 0o644))
	write(t, dir, "table.npy", "version https://git-lfs.github.com/spec/v1\n")
	for source, want := range map[string]string{
		"../../../secret.py":            "is outside the suite's folder",
		"../../other/utils.py":          "is outside the suite's folder",
		filepath.Join(top, "secret.py"): "is outside the suite's folder",
		"out.py":                        "through a link",
		"up/secret.py":                  "through a link",
		"../key.pem":                    "only source code",
		"key.py":                        "only source code",
		"../.git/hook.py":               "only source code",
		"pipe.py":                       "not a regular file",
		"table.npy":                     "Git LFS pointer",
	} {
		expectRefusal(t, write(t, dir, "task.yml", withUtilsAt(source)), "", want)
	}
	expectRefusal(t, write(t, dir, "task.yml", task), dir, "is outside the suite's folder")
}

func TestCompetitionsMayShareFilesAndTheSourcesGiveTheSameDraft(t *testing.T) {
	top, path := newSuite(t, withUtilsAt("../linked.py"))
	must(t, os.Symlink(filepath.Join(top, "suite/other/utils.py"), filepath.Join(top, "suite/contest/linked.py")))
	write(t, top, "suite/contest.yaml", "problems: [{directory: contest/add}]")
	for _, source := range []string{"../linked.py", "../../other/utils.py"} {
		d, err := gpumode.Read(write(t, filepath.Dir(path), "task.yml", withUtilsAt(source)), "")
		must(t, err)
		if got := string(d.Reference["utils.py"].Data); got != "# suite/other/utils.py" {
			t.Errorf("%s: got %q", source, got)
		}
		elsewhere := t.TempDir()
		for name, file := range d.Sources {
			write(t, elsewhere, name, string(file.Data))
		}
		again, err := gpumode.Read(filepath.Join(elsewhere, d.Main), elsewhere)
		must(t, err)
		if !reflect.DeepEqual(again, d) {
			t.Errorf("%s:\n got %v\nwant %v", source, again.Sources.Names(), d.Sources.Names())
		}
	}
}

func TestTasksAreFoundAndSpecsAreLeftAlone(t *testing.T) {
	top, path := newSuite(t, task)
	renamed := write(t, top, "copy.yaml", task)
	spec := write(t, top, "ours/task.yml", "version: 1\nlanguage: torch\n")
	write(t, top, ".hidden/task.yml", task)
	must(t, os.Symlink(filepath.Dir(path), filepath.Join(top, "link")))
	for given, want := range map[string]string{path: path, filepath.Dir(path): path, renamed: renamed, spec: "", top: ""} {
		if got := gpumode.Find(given); got != want {
			t.Errorf("%s: got %q, want %q", given, got, want)
		}
	}
	if got, err := gpumode.List(top); err != nil || !reflect.DeepEqual(got, []string{path}) {
		t.Errorf("listed %v, %v", got, err)
	}
}
