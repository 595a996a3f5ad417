package client

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kbench-dev/kbench/internal/api"
	"github.com/kbench-dev/kbench/internal/candidate"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/formats"
	"github.com/kbench-dev/kbench/internal/language"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/spec"
	"github.com/kbench-dev/kbench/test/harness"
)

type texts = map[string]string

const (
	cKeys  = "version: 1\nlanguage: c\nentry: k\nargs: [{name: y, out: float32, shape: [n]}]\ncases: [{n: 4}]\n"
	secret = "not for a server"
)

// bystanders lie in every spec's folder.
var bystanders = []string{".env", ".git/config", "id_rsa", "notes.txt", "kernel.c", "other.py", "mine.c", "candidates/a/kernel.c", "candidates/a/a.h", "old/results.jsonl"}

func load(t *testing.T, path string) *spec.Spec {
	t.Helper()
	s, err := formats.Load(path, formats.Options{})
	must(t, err)
	return s
}

// inputsOf hashes what a spec's builds get.
func inputsOf(t *testing.T, s *spec.Spec) []string {
	reference, err := language.Of(s).ReadReference(s)
	must(t, err)
	recipe, err := language.NewRecipe(s, problem.Candidate, language.Host{Private: s.Private()})
	must(t, err)
	return []string{string(s.Text), reference.SHA256, reference.Files.Hash(), recipe.Includes}
}

func TestASpecIsSentWithWhatItNeedsAndNoMore(t *testing.T) {
	for name, c := range map[string]struct {
		needed texts
		unsent string
	}{
		"headers": {needed: texts{
			"p/kbench.yaml": cKeys + "reference: reference.c\nbuild: {include: [., ../shared, one/one.h]}",
			"p/reference.c": "\uFEFF```c\r\nvoid k() {}\r\n```", "p/beside.h": "a", "shared/deep/b.h": "b", "p/one/one.h": "c",
			"p/id_rsa": secret, // in a folder that `include` names, any candidate gets a file with no extension, like Eigen's headers
		}},
		"a folder": {needed: texts{
			"p/kbench.yaml":  cKeys + "reference: {path: ../ref, build: {include: [own]}}",
			"ref/kernel.c":   "void k() {}\r\n",
			"ref/parts/a.c":  "a",
			"p/own/only.hpp": "b",
		}},
		"inline": {needed: texts{"p/kbench.yaml": cKeys + "reference: {files: {kernel.c: x}}"}},
		"torch": {needed: texts{
			"p/kbench.yaml": "version: 1\nlanguage: torch\nreference: model.py",
			"p/model.py":    "import parts\nopen('w.bin')", "p/parts.py": "", "p/w.bin": "\x00\xff",
		}},
		"a verifier": {unsent: "id_rsa other.py", needed: texts{
			"p/kbench.yaml": cKeys + "reference: reference.c\nverifier: {command: [python3, verify.py]}", "p/reference.c": "x",
			"p/verify.py": "import rules # not mine.c\nos.listdir('data'); open(f'{here}/case{n}.txt'); print(f'{n}', '%s', '.')",
			"p/rules.py":  "# limits.toml", "p/limits.toml": "", "p/data/a/b": "", "p/case7.txt": "",
		}},
		"a program": {unsent: "id_rsa other.py", needed: texts{
			"p/kbench.yaml": "version: 1\nlanguage: program\nreference: {path: slow.awk, run: [awk, -f, slow.awk]}\nsource: main.c\n" +
				"run: [./main]\ngenerate: sh gen.sh\ncases: [{n: 1}]",
			"p/slow.awk": "x", "p/gen.sh": "cat corpus/$n", "p/corpus/1": "",
		}},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			must(t, harness.WriteFiles(dir, c.needed))
			for _, name := range bystanders {
				must(t, harness.WriteFiles(dir, texts{"p/" + name: secret}))
			}
			// The spec is named from above, from its own folder, and by an absolute path.
			for _, from := range []struct{ workDir, prefix string }{{dir, "p"}, {dir + "/p", "."}, {"/", dir + "/p"}} {
				t.Chdir(from.workDir)
				s := load(t, from.prefix)
				p, err := Gather(s, []string{from.prefix + "/mine.c"}, "")
				must(t, err)
				sent, top := files.Set{}, strings.TrimSuffix("p/kbench.yaml", p.Spec)
				got := texts{}
				for name, file := range p.Files {
					sent[name], got[top+name] = files.File(file), string(file.Data)
				}
				if !maps.Equal(got, c.needed) || strings.Join(p.Unsent, " ") != c.unsent {
					t.Fatalf("from %s: sent %q, and left %q", from.workDir, got, p.Unsent)
				}
				there := t.TempDir()
				must(t, sent.Write(there, os.Geteuid()))
				if here, there := inputsOf(t, s), inputsOf(t, load(t, filepath.Join(there, p.Spec))); !slices.Equal(here, there) {
					t.Errorf("the builds get %q here, and %q on the server", here, there)
				}
			}
		})
	}
}

func TestLinksEmptyFoldersAndAbsolutePaths(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	must(t, harness.WriteFiles(dir, texts{
		"kbench.yaml": cKeys + "reference: link.c\nbuild: {include: [empty]}", "far/real.c": "code", "far/real.h": "header", "empty/a.c": secret,
		"absolute.yaml": cKeys + "reference: " + dir + "/far/real.c",
	}))
	must(t, os.Symlink("far/real.c", "link.c"))
	p, err := Gather(load(t, "."), nil, "")
	must(t, err)
	if names := slices.Sorted(maps.Keys(p.Files)); strings.Join(names, " ") != "empty/.keep kbench.yaml link.c real.h" || string(p.Files["link.c"].Data) != "code" {
		t.Error(names)
	}
	if _, err := Gather(load(t, "absolute.yaml"), nil, ""); !fault.IsUsage(err) || !strings.Contains(err.Error(), "absolute path") {
		t.Error(err)
	}
}

func TestACandidateIsSentAsItIsOnDisk(t *testing.T) {
	const reply = "Here:\r\n```c\r\nvoid k() {}\r\n```\r\n"
	t.Chdir(t.TempDir())
	must(t, harness.WriteFiles(".", texts{"a.c": reply, "b/kernel.c": reply, "b/parts/b.h": "", "b/.env": secret, "c/kernel.c": reply, "c/\xff": ""}))
	send := func(path string) (*api.Candidate, error) {
		source, err := candidate.Layout{Source: "kernel.c", Extensions: []string{".c"}}.Read(path)
		must(t, err)
		return Candidate(source)
	}
	if c, err := send("a.c"); err != nil || c.Name != "a.c" || c.Files != nil || string(c.Source.Data) != reply {
		t.Errorf("%+v, %v", c, err)
	}
	if c, err := send("./b/"); err != nil || c.Source != nil || len(c.Files) != 2 || string(c.Files["kernel.c"].Data) != reply {
		t.Errorf("%+v, %v", c, err)
	}
	if _, err := send("c"); err == nil {
		t.Error("a name that JSON would change was sent")
	}
}
