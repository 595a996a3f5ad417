package cache

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"hash"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/kbench-dev/kbench/internal/files"
)

// Format belongs in every key, so that releases that store artifacts differently can share a cache.
const Format = "tar"

// Artifact is a build's output on disk: a tar archive, and then its checksum. It holds
// its file open, so it outlives an eviction. It is safe for concurrent use.
type Artifact struct {
	file *os.File
	size int64
	key  string
}

// Tree passes each of its files to a Visit.
type Tree func(files.Visit) error

// Spool keeps a tree that cannot be cached in a file of dir that has no name. The caller must Close the artifact.
func Spool(dir string, tree Tree) (*Artifact, error) {
	f, err := os.CreateTemp(dir, "artifact")
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if err := os.Remove(f.Name()); err != nil {
		return nil, err
	}
	return write(f, "", tree)
}

// newChecksum covers the key too, so that an artifact under another name is a miss.
func newChecksum(key string) hash.Hash {
	sum := sha256.New()
	sum.Write([]byte(key))
	return sum
}

// write fills f, which stays the caller's to close.
func write(f *os.File, key string, tree Tree) (*Artifact, error) {
	sum := newChecksum(key)
	archive := tar.NewWriter(io.MultiWriter(f, sum))
	err := tree(func(file files.Stream) error {
		// Only GNU's format takes names that are not UTF-8.
		header := &tar.Header{Name: file.Name, Size: file.Size, Format: tar.FormatGNU}
		if file.Executable {
			header.Mode = 0o100
		}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		_, err := io.CopyN(archive, file.Content, file.Size)
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := archive.Close(); err != nil {
		return nil, err
	}
	if _, err := f.Write(sum.Sum(nil)); err != nil {
		return nil, err
	}
	size, err := f.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil, err
	}
	own, err := unix.FcntlInt(f.Fd(), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return &Artifact{file: os.NewFile(uintptr(own), f.Name()), size: size, key: key}, nil
}

var errDamaged = errors.New("a built artifact was damaged on disk")

// Walk visits the files. Damage may show only at the end, so none can be used before Walk has succeeded.
func (a *Artifact) Walk(visit files.Visit) error {
	length, sum := a.size-sha256.Size, newChecksum(a.key)
	archive := tar.NewReader(io.TeeReader(io.NewSectionReader(a.file, 0, max(length, 0)), sum))
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil || !filepath.IsLocal(header.Name) || header.Size > length {
			return errDamaged
		}
		if err := visit(files.Stream{Name: header.Name, Size: header.Size, Executable: header.Mode&0o100 != 0, Content: archive}); err != nil {
			return err
		}
	}
	stored := make([]byte, sha256.Size)
	if _, err := a.file.ReadAt(stored, length); err != nil || !bytes.Equal(stored, sum.Sum(nil)) {
		return errDamaged
	}
	return nil
}

// Read returns the files in one of the artifact's directories, whose name ends in a slash.
func (a *Artifact) Read(dir string) (files.Set, error) {
	set := files.Set{}
	return set, a.Walk(func(f files.Stream) error {
		name, inside := strings.CutPrefix(f.Name, dir)
		if !inside {
			return nil
		}
		f.Name = name
		return set.Add(f)
	})
}

// ReadFile returns one file's bytes, or nil if there is no such file.
func (a *Artifact) ReadFile(name string) ([]byte, error) {
	set := files.Set{}
	err := a.Walk(func(f files.Stream) error {
		if f.Name != name {
			return nil
		}
		return set.Add(f)
	})
	return set[name].Data, err
}

// Close may be called on nil.
func (a *Artifact) Close() {
	if a != nil {
		_ = a.file.Close()
	}
}
