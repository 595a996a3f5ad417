// Package store keeps a run's folder: results.jsonl and run.json. A record is on
// disk before Append returns, and a crash at any point loses no finished record.
package store

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"sync"
	"syscall"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/flock"
	"github.com/kbench-dev/kbench/internal/owner"
	"github.com/kbench-dev/kbench/internal/report"
)

// The files of a run's folder.
const (
	ResultsFile = "results.jsonl"
	RunFile     = "run.json"
)

// key identifies a candidate. A later record for the same key replaces an earlier one.
type key struct{ spec, candidate string }

type span struct{ offset, length int64 }

// Store is an open folder. It is safe for concurrent use.
type Store struct {
	dir *os.File // locked

	mu         sync.Mutex
	results    *os.File // nil until there is a record
	size       int64
	latest     map[key]span
	superseded bool
}

// Open takes the folder for this process. Unless resume is set, it must hold no records.
func Open(path string, resume bool) (*Store, error) {
	err := owner.MkdirAll(path)
	var dir *os.File
	if err == nil {
		dir, err = os.Open(path)
	}
	if err != nil {
		return nil, fault.Usage("give --out a folder that you can write to", "cannot use %q for results: %w", path, err)
	}
	s := &Store{dir: dir, latest: map[key]span{}}
	if !flock.Try(dir, flock.Exclusive) {
		err = fault.Usage("give each run its own --out", "another kbench is writing to %q", path)
	} else {
		err = s.load(resume)
	}
	if err != nil {
		s.superseded = false
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

func (s *Store) path(name string) string { return filepath.Join(s.dir.Name(), name) }

func (s *Store) load(resume bool) error {
	info, err := os.Lstat(s.path(ResultsFile))
	switch {
	case errors.Is(err, os.ErrNotExist):
		return nil
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return fault.Usage("remove it, or choose another --out", "%q is not a regular file", s.path(ResultsFile))
	case info.Size() > 0 && !resume:
		return fault.Usage("add --resume to finish that run, or choose another --out", "%q already holds results", s.dir.Name())
	}
	if s.results, err = os.OpenFile(s.path(ResultsFile), os.O_RDWR|syscall.O_NOFOLLOW, 0); err != nil {
		return err
	}
	s.size, err = scan(s.results, func(r report.Record, at span) error {
		s.index(r, at)
		return nil
	})
	if err != nil {
		return err
	}
	if s.size > info.Size() { // the last record is whole but for its newline
		_, err = s.results.WriteAt([]byte("\n"), info.Size())
		return err
	}
	return s.results.Truncate(s.size)
}

// scan visits each record and returns where the last one ends, newline included.
// A last line that was torn by a crash is passed over.
func scan(f *os.File, visit func(report.Record, span) error) (end int64, err error) {
	reader := bufio.NewReader(f)
	for number := 1; ; number++ {
		line, err := reader.ReadBytes('\n')
		unterminated := errors.Is(err, io.EOF)
		if err != nil && !unterminated {
			return 0, err
		}
		at := span{end, int64(len(bytes.TrimSuffix(line, []byte("\n")))) + 1}
		var r report.Record
		parsed := json.Unmarshal(line, &r) == nil
		switch {
		case !parsed && unterminated:
			return end, nil
		case len(bytes.TrimSpace(line)) == 0:
		case r.Schema > report.Schema:
			return 0, fault.Usage("upgrade kbench", "%s:%d: the record has schema %d, and this kbench reads %d", f.Name(), number, r.Schema, report.Schema)
		case !parsed || r.Schema < 1:
			return 0, fault.Usage("delete or mend that line; the file was left as it is", "%s:%d: not a kbench record", f.Name(), number)
		default:
			if err := visit(r, at); err != nil {
				return 0, err
			}
		}
		end += at.length
	}
}

func (s *Store) index(r report.Record, at span) {
	k := key{r.Spec, r.Candidate}
	_, repeated := s.latest[k]
	s.latest[k], s.superseded = at, s.superseded || repeated
}

// Finished returns the stored keep or reject that has the same spec, path and source as like.
// A nil Store has none.
func (s *Store) Finished(like report.Record) (report.Record, bool) {
	if s == nil {
		return report.Record{}, false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var r report.Record
	at, ok := s.latest[key{like.Spec, like.Candidate}]
	ok = ok && json.NewDecoder(io.NewSectionReader(s.results, at.offset, at.length)).Decode(&r) == nil
	return r, ok && r.Verdict != report.Error && r.SpecSHA256 == like.SpecSHA256 && sameSource(r, like)
}

func sameSource(a, b report.Record) bool { return reflect.DeepEqual(a.SourceSHA256, b.SourceSHA256) }

// Describe writes run.json.
func (s *Store) Describe(run report.Run) error {
	text, err := json.MarshalIndent(run, "", "  ")
	if err == nil {
		err = owner.WriteFile(s.path(RunFile), append(text, '\n'))
	}
	return s.explain(err)
}

// Append adds a record durably. If it fails, the file is as it was.
func (s *Store) Append(r report.Record) error {
	line, err := report.Marshal(r)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.results == nil {
		if s.results, err = os.OpenFile(s.path(ResultsFile), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o644); err != nil {
			return s.explain(err)
		}
		owner.Give(s.results)
		_ = s.dir.Sync() // not every file system syncs directories
	}
	if _, err = s.results.WriteAt(line, s.size); err == nil {
		err = s.results.Sync()
	}
	if err != nil {
		_ = s.results.Truncate(s.size)
		return s.explain(err)
	}
	s.index(r, span{s.size, int64(len(line))})
	s.size += int64(len(line))
	return nil
}

func (s *Store) explain(err error) error {
	if err == nil {
		return nil
	}
	return fault.Host("make room or fix the folder, then run again with --resume; the records so far are intact",
		"cannot store results in %q: %w", s.dir.Name(), err)
}

// Close drops the records that later ones replaced, and releases the folder.
func (s *Store) Close() error {
	defer s.dir.Close()
	if s.results == nil {
		return nil
	}
	defer s.results.Close()
	if !s.superseded {
		return nil
	}
	return s.explain(owner.Replace(s.path(ResultsFile), func(f *os.File) error {
		for _, at := range slices.SortedFunc(maps.Values(s.latest), func(a, b span) int { return cmp.Compare(a.offset, b.offset) }) {
			if _, err := io.Copy(f, io.NewSectionReader(s.results, at.offset, at.length)); err != nil {
				return fmt.Errorf("rewrite %s: %w", ResultsFile, err)
			}
		}
		return nil
	}))
}
