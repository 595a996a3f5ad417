package image

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

const (
	headerNames = "header:"
	// keptHeaders bounds the store: each is most of a gigabyte.
	keptHeaders = 4
)

func (s *Store) headersDir() string { return filepath.Join(s.session.Dirs().Data, "headers") }

// Headers returns the folder of precompiled headers. A task can open one that it can name, but cannot list them.
func (s *Store) Headers() (string, error) {
	dir := s.headersDir()
	return dir, errors.Join(os.MkdirAll(dir, 0o700), os.Chmod(dir, 0o711))
}

// AddHeader stores what fill puts in a folder, unless there is a header of that name by now.
func (s *Store) AddHeader(ctx context.Context, name string, fill func(dir string) error) error {
	_, held, err := s.lock(ctx, headerNames+name, "precompiling torch's header")
	if err != nil {
		return err
	}
	defer held.Release()
	dir := filepath.Join(s.headersDir(), name)
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	draft, err := s.session.NewScratch()
	defer os.RemoveAll(draft)
	if err == nil {
		err = fill(draft)
	}
	if err == nil {
		err = errors.Join(publish(draft), flush(draft))
	}
	if err != nil {
		return err
	}
	// A build whose header goes from under it compiles the ordinary way.
	old := s.headers()
	slices.SortFunc(old, func(a, b Entry) int { return b.used.Compare(a.used) })
	for _, e := range old[min(len(old), keptHeaders-1):] {
		_ = s.Remove(ctx, e) // another process may have been first
	}
	return os.Rename(draft, dir)
}

func (s *Store) headers() (entries []Entry) {
	folders, _ := os.ReadDir(s.headersDir()) // absent until the first torch build
	for _, folder := range folders {
		e := Entry{Name: headerNames + folder.Name(), Digest: "host"}
		files, _ := filepath.Glob(filepath.Join(s.headersDir(), folder.Name(), "*", "*.gch"))
		for _, file := range files {
			if info, err := os.Stat(file); err == nil {
				e.Size, e.Stored, e.used = info.Size(), info.ModTime().UTC(), time.Unix(info.Sys().(*syscall.Stat_t).Atim.Unix())
			}
		}
		entries = append(entries, e)
	}
	return entries
}
