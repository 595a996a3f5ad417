package candidate

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/files"
)

var c = Layout{Source: "kernel.c", Extensions: []string{".c"}}

func TestFind(t *testing.T) {
	t.Chdir(t.TempDir())
	set := files.Set{}
	for _, name := range strings.Fields("b.c a.c dir/kernel.c dir/util.c empty/x.h notes.txt README.md readme.c .hidden.c .git/kernel.c") {
		set["c/"+name] = files.File{}
	}
	if err := set.Write(".", os.Getuid()); err != nil {
		t.Fatal(err)
	}
	found, err := c.Find([]string{"c/", "./c/a.c", "c/dir", "c/notes.txt"})
	if err != nil || !slices.Equal(found.Paths, []string{"c/a.c", "c/b.c", "c/dir", "c/notes.txt"}) ||
		!slices.Equal(found.Skipped, []string{"c/empty", "c/notes.txt"}) || !slices.Equal(found.Bundled, []string{"c/dir"}) {
		t.Error(found, err)
	}
	for _, path := range []string{"absent", "c/empty"} {
		if _, err := c.Find([]string{path}); !fault.IsUsage(err) {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func write(t *testing.T, names ...string) {
	t.Helper()
	set := files.Set{}
	for _, name := range names {
		set[name] = files.File{Data: []byte("int a;")}
	}
	if err := set.Write(".", os.Getuid()); err != nil {
		t.Fatal(err)
	}
}

func TestAFolderThatLacksItsSourceIsABadCandidate(t *testing.T) {
	t.Chdir(t.TempDir())
	attempts := []string{"a/solution.c", "b/Kernel.C", "c/kernel.c.txt", "d/src/kernel.c", "e/answer.cpp", "f/README.md", "g/.keep"}
	write(t, attempts...)
	write(t, "include/kernel/util.h", "logs/1.log", "out/shard-1/results.jsonl", "venv/.cache/x.py", "venv/config")
	found, err := c.Find([]string{"."})
	if err != nil || strings.Join(found.Paths, "") != "abcdefg" || !slices.Equal(found.Skipped, []string{"include", "logs", "out", "venv"}) {
		t.Fatal(found, err)
	}
	for i, dir := range found.Paths {
		_, err := c.Read(dir)
		if err == nil || !strings.Contains(err.Error(), "has no kernel.c") || strings.Contains(err.Error(), `"`+attempts[i][2:]) != (i < 5) {
			t.Errorf("%s: %v", dir, err)
		}
	}
}

func TestOnlyASourceThatHidesCandidatesIsNoted(t *testing.T) {
	t.Chdir(t.TempDir())
	write(t, "files/kernel.c", "files/v2.c", "folders/kernel.c", "folders/v2/kernel.c", "one/kernel.c", "one/util.h", "list/a/kernel.c", "list/a/util.c")
	if found, err := c.Find([]string{"files", "folders", "one", "list"}); err != nil || !slices.Equal(found.Bundled, []string{"files", "folders"}) {
		t.Error(found, err)
	}
}

func TestLongNamesAreTheCandidatesFault(t *testing.T) {
	t.Chdir(t.TempDir())
	long := strings.Repeat("d", 200)
	write(t, "deep/kernel.c", "deep/"+strings.Repeat(long+"/", 11)+"x.h", "fine/kernel.c", "fine/"+strings.Repeat(long+"/", 9)+"x.c", "many/kernel.c")
	for i := range 300 {
		write(t, fmt.Sprint("many/", long, i, ".c"), fmt.Sprint("fine/", long, i, ".h"))
	}
	for dir, want := range map[string]string{"deep": "the limit is 2048", "many": "<nil>", "fine": "<nil>"} {
		if _, err := c.Read(dir); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: %v", dir, err)
		}
	}
}

func TestLines(t *testing.T) {
	got := slices.Collect(Lines(strings.NewReader("\uFEFFa b.c\r\n\n" + strings.Repeat("x", 1<<20) + "\nlast.c")))
	if len(got) != 3 || got[0] != "a b.c" || got[2] != "last.c" {
		t.Errorf("%.40q", got)
	}
}

func TestClean(t *testing.T) {
	const same = "="
	for text, want := range map[string]string{
		"\uFEFFint a;\r\nint b;\r":                         "int a;\nint b;\n",
		"\xff\xfei\x00n\x00t\x00":                          "int",
		"// caf\xe9\nint a;":                               same,
		"Sure!\n```c\nint a;\n```\nEnjoy.":                 "\n\nint a;\n",
		"```\nint a;\n```":                                 "\nint a;\n",
		"1. Use:\n   ~~~C\n   int a;\n   ~~~":              "\n\nint a;\n",
		"Cut short:\n```c\nint a;":                         "\n\nint a;\n",
		"```sh\nmake\n```\n```c\nint a;\n```":              "\n\n\n\nint a;\n",
		"See src/*.c:\n```c\n/* x */\n```":                 "\n\n/* x */\n",
		"/* Usage:\n```c\nf();\n```\n*/\nint a;":           same,
		"int a; // ```\n/*\n~~~~~~\n*/":                    same,
		"auto s = R\"(\n```\nx\n```\n)\";":                 same,
		"Old:\n```c\nint a;\n```\nNew:\n```c\nint b;\n```": "\n\n\n\n\n\nint b;\n",
		" \n\t":           "no code",
		"\x7fELF\x00\x01": "binary",
	} {
		got, warning, err := c.clean([]byte(text))
		if want == same {
			want = text
		}
		if err != nil && !strings.Contains(err.Error(), want) || err == nil && (string(got) != want || (warning != "") != strings.HasPrefix(want, "\n")) {
			t.Errorf("%q: want %q, got %q, %q, %v", text, want, got, warning, err)
		}
	}
}

func TestHashIsOfTheFileOnDisk(t *testing.T) {
	path := filepath.Join(t.TempDir(), "any name.c")
	if err := os.WriteFile(path, []byte("abc"), 0o644); err != nil {
		t.Fatal(err)
	}
	s, err := c.Read(path)
	if err != nil || s.SHA256 != "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad" || string(s.Files["kernel.c"].Data) != "abc" {
		t.Error(s, err)
	}
}

func FuzzClean(f *testing.F) {
	f.Add([]byte("Sure!\n```c\nint a; /* b\n*/\n```\n"))
	f.Add([]byte("\xff\xfe`\x00`\x00`\x00"))
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, layout := range []Layout{c, library, torch} {
			if text, _, err := layout.clean(data); err == nil && (len(text) == 0 || len(text) > 2*len(data)+1 || slices.Contains(text, '\r')) {
				t.Fatalf("%q", text)
			}
		}
	})
}
