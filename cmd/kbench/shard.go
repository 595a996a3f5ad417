package main

import (
	"os"
	"slices"
	"sync/atomic"

	"github.com/spf13/cobra"

	"github.com/kbench-dev/kbench/internal/candidate"
	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/formats"
	"github.com/kbench-dev/kbench/internal/formats/sol"
	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/run"
	"github.com/kbench-dev/kbench/internal/store"
)

func addShardFlag(cmd *cobra.Command) {
	cmd.Flags().String("shard", "", "take only part `I/N` of the candidates, chosen by path; I counts from 1")
}

// shardedBatch is the part of a command's candidates that --shard holds.
type shardedBatch struct {
	run.Batch
	definition *sol.Problem // nil for any other kind of SPEC
	shard      candidate.Shard
	listed     bool        // the paths do not come from standard input
	offered    atomic.Bool // there was a candidate, in any shard
}

func findBatch(s settings, o run.Options, args []string) (*shardedBatch, error) {
	shard, err := candidate.ParseShard(s.GetString("shard"))
	if err != nil {
		return nil, err
	}
	loaded, err := formats.Open(args[0], s.specOptions())
	if err != nil {
		return nil, err
	}
	paths := args[1:]
	if len(paths) == 0 && loaded.Definition != nil {
		if paths = loaded.Definition.Solutions(); len(paths) == 0 {
			return nil, fault.Usage("name a solution's JSON file or a .py file after the definition", "no solution of %q is beside it or in its suite", loaded.Spec.Name)
		}
	}
	whole, err := run.FindBatch(loaded.Spec, paths, os.Stdin, o.Progress)
	if err != nil {
		return nil, err
	}
	b := &shardedBatch{Batch: whole, definition: loaded.Definition, shard: shard, listed: len(whole.Names) > 0}
	b.offered.Store(b.listed)
	b.Names = slices.Collect(shard.Filter(slices.Values(whole.Names)))
	b.Paths = shard.Filter(func(yield func(string) bool) {
		for path := range whole.Paths {
			b.offered.Store(true)
			if !yield(path) {
				return
			}
		}
	})
	return b, nil
}

// knownEmpty reports whether there is no need to start a sandbox.
func (b *shardedBatch) knownEmpty() bool { return b.listed && len(b.Names) == 0 }

// mark tells the folder of results, if there is one, how far its shard is.
func (b *shardedBatch) mark(stored *store.Store, finished bool) error {
	return markShard(stored, b.shard, finished && b.offered.Load())
}

func markShard(stored *store.Store, shard candidate.Shard, finished bool) error {
	if stored == nil || shard == (candidate.Shard{}) {
		return nil
	}
	return stored.MarkShard(shard.String(), finished)
}

// conclude gives the exit status. That all candidates fell to other shards is no failure.
func (b *shardedBatch) conclude(tally report.Tally, require string, progress *report.Progress) error {
	if tally.Total() == 0 && b.offered.Load() {
		progress.Note("shard %s holds none of the candidates", b.shard)
		return nil
	}
	return conclude(tally, require)
}
