package store

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/kbench-dev/kbench/internal/report"
)

// Each visits the records that a folder holds so far, in order. Another process may be writing to it.
func Each(dir string, visit func(report.Record)) error {
	f, err := os.Open(filepath.Join(dir, ResultsFile))
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	defer f.Close()
	_, err = scan(f, func(r report.Record, _ span) error {
		visit(r)
		return nil
	})
	return err
}
