package builtin

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/spec"
	"github.com/kbench-dev/kbench/test/fake"
)

var update = flag.Bool("update", false, "rewrite the golden files")

func describe(t *testing.T, path, moreKeys string) string {
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	s, err := spec.Parse(path, []byte(strings.Replace(string(text), "device: cpu", "", 1)+moreKeys), Languages)
	if err != nil {
		t.Fatal(err)
	}
	plan, err := language.Of(s).Plan(s, language.Host{Tools: fake.View{}, Archs: []string{"90"}, LogLimit: 8 << 20})
	if err != nil {
		t.Fatal(err)
	}
	var out strings.Builder
	for side, name := range []string{"reference", "candidate"} {
		recipe, worker := plan.Recipes[side], plan.Workers[side]
		command := recipe.Command(files.Set{s.Source: {}, "helper" + filepath.Ext(s.Source): {}})
		fmt.Fprintf(&out, "%s\n  build: %s\n  build env: %q\n  support: %s\n  product: %q\n  worker: %q\n  worker env: %q\n", name,
			strings.Join(command, " "), recipe.Env, recipe.Support.Names(), recipe.Product, worker.Args, worker.Env)
		for _, generated := range []string{"call.h", "config.json", "runner"} {
			if file, ok := recipe.Support[generated]; ok {
				fmt.Fprintf(&out, "  %s: %q\n", generated, file.Data)
			}
		}
	}
	return out.String()
}

func TestRecipesAndWorkersOfTheExamples(t *testing.T) {
	paths, _ := filepath.Glob("../../../examples/*/kbench.yaml")
	got := map[string]string{
		"torch-on-a-gpu": describe(t, "../../../examples/torch-gelu/kbench.yaml", "device: gpu\nbaseline: compile\nprecision: bf16\n"),
		"own-command":    describe(t, "../../../examples/softmax/kbench.yaml", "prepare: sorted\nbuild: {command: make}\n"),
	}
	for _, path := range paths {
		got[filepath.Base(filepath.Dir(path))] = describe(t, path, "")
	}
	for name, text := range got {
		golden := filepath.Join("testdata", name+".golden")
		if *update {
			if err := os.WriteFile(golden, []byte(text), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if want, err := os.ReadFile(golden); err != nil || text != string(want) {
			t.Errorf("%s differs (%v); if that is meant, run this test with -update:\n%s", golden, err, text)
		}
	}
}
