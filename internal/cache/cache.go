// Package cache keeps build artifacts by the hash of everything that made them.
// Any number of processes may share one cache.
package cache

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/kbench-dev/kbench/internal/files"
	"github.com/kbench-dev/kbench/internal/owner"
)

// DefaultDir is where artifacts go unless the user chooses.
const DefaultDir = "/var/cache/kbench"

// Only files with these names are ever removed, as the directory may be the user's own.
var entryName = regexp.MustCompile(`^(?:[0-9a-f]{64}\.artifact|(\.)[0-9a-f]{64}\.artifact\.\d+)$`)

// Cache is safe for concurrent use.
type Cache struct {
	dir   string
	limit int64

	mu   sync.Mutex
	room int64 // bytes that may be added before the directory is measured again
}

// Open creates dir if need be. The cache stays within limit bytes.
func Open(dir string, limit int64) (*Cache, error) {
	mkdir := owner.MkdirAll
	if dir == DefaultDir {
		mkdir = func(dir string) error { return os.MkdirAll(dir, 0o700) } // every user of the host trusts it
	}
	return &Cache{dir: dir, limit: limit}, mkdir(dir)
}

// Key hashes the parts that decide an artifact.
func Key(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%#v", parts))
	return hex.EncodeToString(sum[:])
}

func (c *Cache) path(key string) string { return filepath.Join(c.dir, key+".artifact") }

// Get returns the artifact stored under key, which the caller must Close. A damaged one is a miss.
func (c *Cache) Get(key string) (*Artifact, bool) {
	f, info, err := files.Open(c.path(key))
	if err != nil {
		return nil, false
	}
	a := &Artifact{file: f, size: info.Size(), key: key}
	if a.size > c.limit || a.Walk(func(files.Stream) error { return nil }) != nil {
		a.Close()
		return nil, false
	}
	_ = os.Chtimes(c.path(key), time.Time{}, time.Now()) // a read-only cache still serves
	return a, true
}

// Put stores a tree in one step, then evicts the least recently used. The caller must Close the artifact.
func (c *Cache) Put(key string, tree Tree) (a *Artifact, err error) {
	err = owner.Replace(c.path(key), func(f *os.File) (err error) {
		a, err = write(f, key, tree)
		if err == nil && a.size > c.limit {
			return errors.New("the artifact is larger than the whole cache")
		}
		return err
	})
	if err != nil {
		a.Close()
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.room -= a.size
	if c.room < 0 {
		// Other processes fill the same room, so claim only a part of it.
		c.room = (c.limit - c.evict()) / 16
	}
	return a, nil
}

// evict returns the bytes that remain.
func (c *Cache) evict() (total int64) {
	var kept []fs.FileInfo
	entries, _ := os.ReadDir(c.dir) // Put has just written there
	for _, entry := range entries {
		match := entryName.FindStringSubmatch(entry.Name())
		info, err := entry.Info()
		switch {
		case match == nil || err != nil:
		case match[1] == "":
			kept, total = append(kept, info), total+info.Size()
		case time.Since(info.ModTime()) > time.Hour: // half written by a process that died
			_ = os.Remove(filepath.Join(c.dir, entry.Name()))
		}
	}
	if total <= c.limit {
		return total
	}
	slices.SortFunc(kept, func(a, b fs.FileInfo) int { return a.ModTime().Compare(b.ModTime()) })
	for ; total > c.limit-c.limit/10 && len(kept) > 1; kept = kept[1:] {
		_ = os.Remove(filepath.Join(c.dir, kept[0].Name()))
		total -= kept[0].Size()
	}
	return total
}
