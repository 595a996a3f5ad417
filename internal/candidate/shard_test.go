package candidate

import (
	"fmt"
	"slices"
	"testing"

	"github.com/kbench-dev/kbench/internal/fault"
)

func TestShardsAreCompleteDisjointAndEven(t *testing.T) {
	var paths, union []string
	for i := range 7000 {
		paths = append(paths, fmt.Sprintf("candidates/%04d.c", i))
	}
	for i := 1; i <= 7; i++ {
		shard, err := ParseShard(fmt.Sprintf("%d/7", i))
		part := slices.Collect(shard.Filter(slices.Values(paths)))
		if err != nil || len(part) < 900 || len(part) > 1100 {
			t.Errorf("shard %s holds %d: %v", shard, len(part), err)
		}
		union = append(union, part...)
	}
	if slices.Sort(union); !slices.Equal(union, paths) {
		t.Errorf("the shards hold %d of %d paths", len(union), len(paths))
	}
}

func TestShardsNeverChange(t *testing.T) {
	for path, text := range map[string]string{"a.c": "3/7", "candidates/fused.c": "4/7", "level1/19": "5/7"} {
		if shard, _ := ParseShard(text); !shard.Holds(path) || !shard.Holds("./"+path+"/") || !(Shard{}).Holds(path) {
			t.Errorf("%s has left shard %s", path, text)
		}
	}
}

func TestBadShards(t *testing.T) {
	for _, text := range []string{"0/4", "5/4", "1", "1/0", "-1/4", "1/4/4", "a/b", "/"} {
		if _, err := ParseShard(text); !fault.IsUsage(err) {
			t.Errorf("%q: %v", text, err)
		}
	}
}
