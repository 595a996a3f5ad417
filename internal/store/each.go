package store

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/kbench-dev/kbench/internal/report"
)

// Each visits the records that stand in a folder so far, in order. Another process may be writing to it.
func Each(dir string, visit func(report.Record)) error {
	var from reading
	defer from.close()
	all, err := from.folder(dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	for _, e := range standing(all, filepath.Clean) {
		r, err := e.record()
		if err != nil {
			return err
		}
		visit(r)
	}
	return nil
}

// reading holds files open, as their entries are of no use once they are closed. It changes none of them.
type reading struct {
	files []*os.File
	torn  []string // the names of those whose last line is cut short
}

func (r *reading) close() {
	for _, f := range r.files {
		_ = f.Close()
	}
}

func (r *reading) file(path string) ([]entry, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	r.files = append(r.files, f)
	entries, end, err := scan(f)
	if info, statErr := f.Stat(); err == nil && statErr == nil && end < info.Size() {
		r.torn = append(r.torn, path)
	}
	return entries, err
}

// folder returns a folder's results, and after them those that are pending. It gives os.ErrNotExist if it has neither.
func (r *reading) folder(dir string) ([]entry, error) {
	// Records move from the first of these files to the second, so this order misses none.
	pending, pendingErr := r.file(filepath.Join(dir, pendingFile))
	results, err := r.file(filepath.Join(dir, ResultsFile))
	switch {
	case pendingErr != nil && !errors.Is(pendingErr, os.ErrNotExist):
		return nil, pendingErr
	case err != nil && (len(pending) == 0 || !errors.Is(err, os.ErrNotExist)):
		return nil, err
	}
	return append(results, without(pending, results)...), nil
}
