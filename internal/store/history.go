package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/kbench-dev/kbench/internal/events"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/flock"
	"github.com/kbench-dev/kbench/internal/owner"
	"github.com/kbench-dev/kbench/internal/report"
)

// jobsDir is where a server keeps its jobs. It marks a folder as a server's.
const jobsDir = "served-jobs"

// History is a server's folder. Its callers choose their names apart, so no record supersedes another, and
// none is held in memory. Only the folder's owner can read them. It is for one caller at a time.
type History struct {
	dir *os.File // locked
}

// Served is a record, and the job that it answered.
type Served struct {
	Caller, Job string
	Record      report.Record
}

func (s Served) line() ([]byte, error) {
	record, err := report.Marshal(s.Record)
	if err != nil {
		return nil, err
	}
	origin, err := json.Marshal(map[string]string{"caller": s.Caller, "job": s.Job})
	return slices.Concat(bytes.TrimSuffix(record, []byte("}\n")), []byte(","), bytes.TrimPrefix(origin, []byte("{")), []byte("\n")), err
}

func isServers(dir string) bool {
	info, err := os.Lstat(filepath.Join(dir, jobsDir))
	return err == nil && info.IsDir()
}

// OpenHistory takes the folder for this process. The caller must Close it.
func OpenHistory(path string) (*History, error) {
	const hint = "give --out a folder that you can write to"
	err := owner.MkdirAll(path)
	h := &History{}
	if err == nil {
		h.dir, err = os.Open(path)
	}
	if err != nil {
		return nil, fault.Usage(hint, "cannot use %q for results: %w", path, err)
	}
	if !flock.Try(h.dir, flock.Exclusive) {
		err = fault.Usage("give each server its own --out", "another kbench is writing to %q", path)
	} else if _, statErr := os.Lstat(h.results()); statErr == nil && !isServers(path) {
		err = fault.Usage("give the server a folder of its own", "%q holds the results of a run", path)
	} else if err = h.prepare(); err != nil {
		err = fault.Usage(hint, "cannot use %q for results: %w", path, err)
	}
	if err != nil {
		_ = h.Close()
		return nil, err
	}
	return h, nil
}

func (h *History) prepare() error {
	if err := os.Mkdir(h.JobsDir(), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	jobs, err := os.OpenFile(h.JobsDir(), os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer jobs.Close()
	owner.Give(jobs)
	// The audit log names every caller's specs.
	if log, info, err := files.Open(filepath.Join(h.dir.Name(), events.FileName)); err == nil {
		defer log.Close()
		if info.Mode().IsRegular() {
			_ = log.Chmod(0o600) // some file systems have no modes
		}
	}
	f, _, err := h.open()
	if err != nil {
		return err
	}
	return f.Close()
}

// JobsDir returns a folder that is the server's to fill.
func (h *History) JobsDir() string { return filepath.Join(h.dir.Name(), jobsDir) }

func (h *History) results() string { return filepath.Join(h.dir.Name(), ResultsFile) }

// open returns the results and their size, without a last line that a crash tore.
// They are opened for each record, so that their owner may move them away at any time.
func (h *History) open() (f *os.File, size int64, err error) {
	if f, err = os.OpenFile(h.results(), os.O_RDWR|os.O_CREATE|syscall.O_NOFOLLOW, 0o600); err != nil {
		return nil, 0, err
	}
	info, err := f.Stat()
	switch {
	case err != nil:
	case !info.Mode().IsRegular():
		err = errors.New(ResultsFile + " is not a regular file")
	case info.Size() == 0:
		owner.Give(f)
		_ = h.dir.Sync() // not every file system syncs directories
	default:
		size, err = mendEnd(f, info.Size())
	}
	if err != nil {
		return nil, 0, errors.Join(err, f.Close())
	}
	return f, size, nil
}

// mendEnd completes a last record that lacks only its newline, and cuts off any other unfinished line. It returns the new size.
func mendEnd(f *os.File, size int64) (int64, error) {
	var tail []byte
	for length := int64(1); bytes.IndexByte(tail, '\n') < 0 && int64(len(tail)) < size; length *= 16 {
		tail = make([]byte, min(length, size))
		if _, err := f.ReadAt(tail, size-int64(len(tail))); err != nil {
			return 0, err
		}
	}
	switch last := tail[bytes.LastIndexByte(tail, '\n')+1:]; {
	case len(last) == 0:
		return size, nil
	case json.Valid(last):
		_, err := f.WriteAt([]byte("\n"), size)
		return size + 1, err
	default:
		size -= int64(len(last))
		return size, f.Truncate(size)
	}
}

// Append adds a record durably. If it fails, the file is as it was.
func (h *History) Append(s Served) error {
	line, err := s.line()
	if err != nil {
		return err
	}
	f, size, err := h.open()
	if err != nil {
		return err
	}
	if _, err = f.WriteAt(line, size); err == nil {
		err = f.Sync()
	}
	if err != nil {
		_ = f.Truncate(size) // or else open cuts it off
	}
	return errors.Join(err, f.Close())
}

// EndsWith reports whether s is the last that was added.
func (h *History) EndsWith(s Served) bool {
	line, err := s.line()
	if err != nil {
		return false
	}
	f, size, err := h.open()
	if err != nil {
		return false
	}
	defer f.Close()
	last := make([]byte, len(line))
	_, err = f.ReadAt(last, size-int64(len(line)))
	return err == nil && bytes.Equal(last, line)
}

// Close releases the folder.
func (h *History) Close() error { return h.dir.Close() }
