package client

import (
	"path/filepath"
	"unicode/utf8"

	"github.com/kbench-dev/kbench/internal/api"
	"github.com/kbench-dev/kbench/internal/candidate"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/report"
)

// Candidate returns a source that Layout.Read has accepted, as it is on disk. The server
// cleans it again, so its record has the hash and the warnings of a local run.
func Candidate(source candidate.Source) (*api.Candidate, error) {
	main, err := readAsItIs(source.Main)
	if err != nil {
		return nil, err
	}
	c := &api.Candidate{Name: report.Valid(source.Path)}
	if source.Main == source.Path {
		c.Source = &api.File{Data: main.Data}
		return c, nil
	}
	name, err := filepath.Rel(source.Path, source.Main)
	if err != nil {
		return nil, err
	}
	c.Files = api.Files{}
	for name, file := range source.Files {
		c.Files[name] = api.File(file)
	}
	c.Files[name] = api.File(main)
	return c, checkNames(c.Files)
}

func readAsItIs(path string) (files.File, error) {
	return (&files.Reader{MaxBytes: candidate.MaxBytes}).File(path)
}

// checkNames refuses the names that JSON would change.
func checkNames(set api.Files) error {
	for name := range set {
		if !utf8.ValidString(name) {
			return fault.Usage("rename it", "the name %q is not UTF-8, so it cannot be sent to a server", name)
		}
	}
	return nil
}
