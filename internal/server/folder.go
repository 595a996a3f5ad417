package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/flock"
	"github.com/kbench-dev/kbench/internal/owner"
)

const (
	partialSuffix   = ".partial"
	temporaryPrefix = "kbench-jobs-"
)

var errDamaged = errors.New("the file is damaged")

// folder holds files of JSON values, each of which appears whole or not at all.
type folder struct {
	root    *os.Root
	dir     *os.File
	durable bool // it outlasts the process, and a write returns once it is on the disk
}

func openFolder(path string) (*folder, error) {
	root, err := os.OpenRoot(path)
	if err != nil {
		return nil, err
	}
	dir, err := root.Open(".")
	if err != nil {
		return nil, errors.Join(err, root.Close())
	}
	return &folder{root: root, dir: dir}, nil
}

func durableFolder(path string) (*folder, error) {
	f, err := openFolder(path)
	if err != nil {
		return nil, fault.Usage("give --out a folder that you can write to", "cannot keep jobs in %q: %w", path, err)
	}
	f.durable = true
	return f, nil
}

// temporaryFolder makes a folder under parent that close removes. It first removes those of servers that were killed.
func temporaryFolder(parent string) (_ *folder, err error) {
	defer func() {
		if err != nil {
			err = fault.Host("make room there, or give --out", "cannot keep jobs in %q: %w", parent, err)
		}
	}()
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return nil, err
	}
	// Nobody else sweeps while the new folder is not yet locked.
	sweeping, err := os.Open(parent)
	if err != nil {
		return nil, err
	}
	if err := flock.Wait(context.Background(), sweeping, flock.Exclusive); err != nil {
		return nil, err
	}
	defer sweeping.Close()
	sweep(parent)
	path, err := os.MkdirTemp(parent, temporaryPrefix)
	if err != nil {
		return nil, err
	}
	f, err := openFolder(path)
	if err != nil {
		return nil, err
	}
	return f, flock.Wait(context.Background(), f.dir, flock.Exclusive)
}

func sweep(parent string) {
	entries, _ := os.ReadDir(parent) // what is missed now, the next server removes
	for _, entry := range entries {
		if !entry.IsDir() || !strings.HasPrefix(entry.Name(), temporaryPrefix) {
			continue
		}
		if dir, err := os.Open(filepath.Join(parent, entry.Name())); err == nil {
			if flock.Try(dir, flock.Exclusive) {
				_ = os.RemoveAll(dir.Name())
			}
			_ = dir.Close()
		}
	}
}

func (f *folder) close() (err error) {
	if !f.durable {
		err = os.RemoveAll(f.root.Name())
	}
	return errors.Join(err, f.dir.Close(), f.root.Close())
}

// write makes a file of head, as a line of JSON, and then rest. It returns the file's size.
func (f *folder) write(name string, head any, rest []byte) (int64, error) {
	line, err := json.Marshal(head)
	if err != nil {
		return 0, err
	}
	partial := name + partialSuffix
	file, err := f.root.OpenFile(partial, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return 0, err
	}
	if _, err = file.Write(append(line, '\n')); err == nil {
		_, err = file.Write(rest)
	}
	if err == nil && f.durable {
		owner.Give(file)
		err = file.Sync()
	}
	if err = errors.Join(err, file.Close()); err == nil {
		err = f.root.Rename(partial, name)
	}
	if err != nil {
		_ = f.root.Remove(partial) // or else list removes it
		return 0, err
	}
	if f.durable {
		_ = f.dir.Sync() // not every file system syncs directories
	}
	return int64(len(line) + 1 + len(rest)), nil
}

// read decodes as many of a file's values as it is given places for.
func (f *folder) read(name string, into ...any) error {
	file, err := f.root.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	decoder := json.NewDecoder(file)
	for _, value := range into {
		err := decoder.Decode(value)
		if _, unreadable := errors.AsType[*fs.PathError](err); unreadable {
			return err
		}
		if err != nil {
			return fmt.Errorf("%w: %w", errDamaged, err)
		}
	}
	return nil
}

func (f *folder) remove(name string) error { return f.root.Remove(name) }

type listed struct {
	name    string
	size    int64
	written time.Time
}

// list returns the regular files, oldest first, and removes those that a crash left unfinished.
func (f *folder) list() (files []listed, err error) {
	names, err := f.dir.Readdirnames(-1)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if strings.HasSuffix(name, partialSuffix) {
			_ = f.remove(name) // if it stays, it is overwritten or removed later
		} else if info, err := f.root.Lstat(name); err == nil && info.Mode().IsRegular() {
			files = append(files, listed{name, info.Size(), info.ModTime()})
		}
	}
	slices.SortFunc(files, func(a, b listed) int { return a.written.Compare(b.written) })
	return files, nil
}
