package candidate

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"iter"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/kbench-dev/kbench/internal/fault"
)

// Shard is one of several disjoint parts that together hold every candidate. The
// zero Shard holds them all.
type Shard struct{ index, count uint64 }

// ParseShard reads "I/N", where I counts from 1. "" gives the zero Shard.
func ParseShard(text string) (Shard, error) {
	if text == "" {
		return Shard{}, nil
	}
	before, after, _ := strings.Cut(text, "/")
	index, indexErr := strconv.ParseUint(before, 10, 32)
	count, countErr := strconv.ParseUint(after, 10, 32)
	if indexErr != nil || countErr != nil || index < 1 || index > count {
		return Shard{}, fault.Usage("write I/N with I from 1 to N, as in --shard 1/4", "--shard %q names no shard", text)
	}
	return Shard{index, count}, nil
}

// Holds depends on the cleaned path alone, so no candidate moves when others come
// or go. Changing the hash would strand every run that is waiting to be resumed.
func (s Shard) Holds(path string) bool {
	if s.count == 0 {
		return true
	}
	sum := sha256.Sum256([]byte(filepath.Clean(path)))
	return binary.BigEndian.Uint64(sum[:])%s.count == s.index-1
}

// Filter yields the paths that s holds, as they come.
func (s Shard) Filter(paths iter.Seq[string]) iter.Seq[string] {
	return func(yield func(string) bool) {
		for path := range paths {
			if s.Holds(path) && !yield(path) {
				return
			}
		}
	}
}

func (s Shard) String() string { return fmt.Sprintf("%d/%d", max(s.index, 1), max(s.count, 1)) }
