package intake

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kbench-dev/kbench/internal/api"
	"github.com/kbench-dev/kbench/internal/files"
)

func TestNamesCannotEscapeOrCollide(t *testing.T) {
	r := newRig(t)
	many, large := api.Files{}, api.Files{}
	for i := range MaxFiles / 2 {
		many[fmt.Sprint(i, "/a/b")] = text("")
	}
	megabyte := api.File{Data: make([]byte, 1<<20)}
	for i := range MaxBytes>>20 + 1 {
		large[fmt.Sprint(i)] = megabyte
	}
	cases := []struct {
		sent   api.Files
		phrase string
	}{
		{api.Files{"a": {}, "a/b/c": {}}, "both a file and the folder"},
		{api.Files{"a\x00b": {}}, "NUL"},
		{api.Files{strings.Repeat("a", 256): {}}, "a part longer"},
		{api.Files{strings.Repeat("a/", 64) + "a": {}}, "nests deeper"},
		{api.Files{strings.Repeat(strings.Repeat("a", 200)+"/", 16) + "a": {}}, "is longer than"},
		{many, "more files and folders"},
		{large, "larger than the limit"},
	}
	for _, name := range []string{"", ".", "..", "../a", "a/../../b", "a/../b", "/a", "a/", "a//b", "./a", "a/."} {
		cases = append(cases, cases[0])
		cases[len(cases)-1].sent, cases[len(cases)-1].phrase = api.Files{name: {}}, "is absolute, or has a part"
	}
	for _, c := range cases {
		r.refused(request("a", cKeys, c.sent), "files: ", c.phrase)
		inCandidate := request("a", cKeys)
		inCandidate.Candidate = &api.Candidate{Files: c.sent}
		r.refused(inCandidate, "candidate.files: ", c.phrase)
	}
	odd := api.Files{"a b/-c": {}, `a\..\b`: {}, "..a/b..": {}, "é/\xff": {}, "A": {}, "a": {}, "*/$HOME": {}, strings.Repeat("a", 255): {}}
	r.judge("ann", request("a", cKeys, odd))
}

// FuzzCheckFiles holds that whatever is accepted can be written, and is read back as it was sent.
func FuzzCheckFiles(f *testing.F) {
	f.Add("a/b", "a/c")
	f.Add("a", "a/b")
	f.Add("../a", "b//c")
	f.Fuzz(func(t *testing.T, first, second string) {
		set, err := checkFiles("files", api.Files{first: text("first"), second: text("second")})
		if err != nil {
			return
		}
		dir := filepath.Join(t.TempDir(), "inside")
		if err := set.Write(dir, os.Geteuid()); err != nil {
			t.Fatal(err)
		}
		found := files.Set{}
		err = filepath.WalkDir(filepath.Dir(dir), func(path string, entry os.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				var file files.File
				file.Data, err = os.ReadFile(path)
				found[strings.TrimPrefix(path, dir+"/")] = file
			}
			return err
		})
		if err != nil || found.Hash() != set.Hash() {
			t.Errorf("sent %q, and found %q: %v", set.Names(), found.Names(), err)
		}
	})
}
