package store

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kbench-dev/kbench/internal/owner"
)

// ShardFile is in the folder of a run with --shard, even one that had no candidates.
const ShardFile = "shard.json"

type shardMark struct {
	Shard    string `json:"shard"` // "I/N"
	Finished bool   `json:"finished"`
}

// MarkShard notes which shard the folder holds, so that Merge can tell what is missing.
func (s *Store) MarkShard(shard string, finished bool) error {
	text, err := json.Marshal(shardMark{shard, finished})
	if err == nil {
		err = owner.WriteFile(s.path(ShardFile), append(text, '\n'))
	}
	return s.explain(err)
}

// gaps describes what keeps marks from covering every candidate.
func gaps(marks []shardMark) (problems []string) {
	finished := map[int]map[int]bool{} // by N, then I
	for _, m := range marks {
		var index, count int
		if _, err := fmt.Sscanf(m.Shard, "%d/%d", &index, &count); err != nil || index < 1 || index > count {
			problems = append(problems, fmt.Sprintf("%s names no shard: %q", ShardFile, m.Shard))
			continue
		}
		if finished[count] == nil {
			finished[count] = map[int]bool{}
		}
		if m.Finished {
			finished[count][index] = true
		}
	}
	for _, count := range slices.Sorted(maps.Keys(finished)) {
		var first []string
		for index := 1; index <= count && len(first) < 10; index++ {
			if !finished[count][index] {
				first = append(first, fmt.Sprintf("%d/%d", index, count))
			}
		}
		if absent := count - len(finished[count]); absent > 0 {
			if absent > len(first) {
				first = append(first, "...")
			}
			problems = append(problems, fmt.Sprintf("%d of %d shards missing or unfinished: %s", absent, count, strings.Join(first, ", ")))
		}
	}
	return problems
}
