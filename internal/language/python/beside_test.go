package python

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/spec"
)

func TestAReferenceGetsOnlyTheFilesThatItNames(t *testing.T) {
	dir, set := t.TempDir(), files.Set{}
	for name, text := range map[string]string{
		"reference.py": "import os, util as u\nfrom layers.attention import f\nimport candidates, torch\n" +
			`a, b = open("data/table.npy"), open('./notes.txt')` + "\n" +
			`print("rival.py", "../outside.txt", "candidates/notes.txt", ".git/config.txt", "link.txt", "absent.bin")`,
		"util.py": "try: import second\nexcept ImportError: import util", "second.py": "",
		"layers/attention.py": "\uFEFFfrom third import g\r\n", "layers/table.bin": "", "layers/__pycache__/x.pyc": "", "third.py": "",
		"data/table.npy": "", "data/other.npy": "", "notes.txt": "",
		"rival.py": "", "candidates/a.py": "", "candidates/notes.txt": "", ".git/config.txt": "", "torch/bin/python": "",
	} {
		set["spec/"+name] = files.File{Data: []byte(text)}
	}
	set["outside.txt"] = files.File{}
	if err := set.Write(dir, os.Geteuid()); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink("../outside.txt", filepath.Join(dir, "spec/link.txt")); err != nil {
		t.Fatal(err)
	}
	s, err := spec.Parse(filepath.Join(dir, "spec/kbench.yaml"), []byte("version: 1\nlanguage: torch\nreference: reference.py"), spec.Languages{Torch{}})
	if err != nil {
		t.Fatal(err)
	}
	reference, err := Torch{}.ReadReference(s)
	const want = "data/table.npy kernel.py layers/attention.py layers/table.bin notes.txt second.py third.py util.py"
	if got := strings.Join(reference.Files.Names(), " "); got != want || err != nil {
		t.Errorf("got %s (%v)\nwant %s", got, err, want)
	}
}
