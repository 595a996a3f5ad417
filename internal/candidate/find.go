// Package candidate finds candidates on disk and reads them into memory, so that
// what is hashed is what is built. Everything that it reads is untrusted.
package candidate

import (
	"bufio"
	"errors"
	"io"
	"iter"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kbench-dev/kbench/internal/fault"
)

// Layout says what a candidate looks like.
type Layout struct {
	Source     string   // the file that makes a directory one candidate
	Extensions []string // of single-file candidates found in a directory
}

// Find expands paths into candidates, in order and without repeats. skipped lists
// the entries passed over that the user might have expected to count.
func (l Layout) Find(paths []string) (found, skipped []string, err error) {
	seen := map[string]bool{}
	for _, path := range paths {
		if _, err := os.Lstat(path); err != nil {
			return nil, nil, fault.Usage("name a source file, a directory that holds "+l.Source+", or a directory of those",
				"no candidates at %q: %w", path, errors.Unwrap(err))
		}
		inside, ignored, err := l.expand(filepath.Clean(path))
		if err != nil {
			return nil, nil, err
		}
		skipped = append(skipped, ignored...)
		for _, candidate := range inside {
			if absolute, _ := filepath.Abs(candidate); !seen[absolute] {
				seen[absolute], found = true, append(found, candidate)
			}
		}
	}
	if len(found) == 0 {
		return nil, nil, fault.Usage("add "+strings.Join(l.Extensions, " or ")+" files, or directories that hold "+l.Source,
			"no candidates in %q", strings.Join(paths, ", "))
	}
	return found, skipped, nil
}

func (l Layout) expand(path string) (found, skipped []string, err error) {
	if info, statErr := os.Stat(path); statErr != nil || !info.IsDir() || l.holdsSource(path) {
		return []string{path}, nil, nil //nolint:nilerr // Read says what is wrong with it, if anything
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, nil, fault.Usage("check its permissions", "%w", err)
	}
	for _, entry := range entries {
		child := filepath.Join(path, entry.Name())
		switch {
		case isClutter(entry.Name()):
		case l.holdsSource(child), !entry.IsDir() && slices.Contains(l.Extensions, filepath.Ext(child)):
			found = append(found, child)
		default:
			skipped = append(skipped, child)
		}
	}
	return found, skipped, nil
}

func (l Layout) holdsSource(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, l.Source))
	return err == nil
}

func isClutter(name string) bool {
	stem, _, _ := strings.Cut(strings.ToLower(name), ".")
	return stem == "" || stem == "readme" || stem == "__pycache__"
}

// Lines yields each non-blank line of r as a path, as soon as it arrives.
func Lines(r io.Reader) iter.Seq[string] {
	return func(yield func(string) bool) {
		reader := bufio.NewReaderSize(r, 16<<10)
		for {
			// A line longer than the buffer names no file. Its start stands for it.
			line, more, err := reader.ReadLine()
			path := strings.TrimPrefix(string(line), byteOrderMark)
			for more && err == nil {
				_, more, err = reader.ReadLine()
			}
			if strings.TrimSpace(path) != "" && !yield(path) || err != nil {
				return
			}
		}
	}
}
