package kernelbench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/internal/run"
	"github.com/kbench-dev/kbench/internal/store"
)

// ResultsFile is what KernelBench's analysis reads, in the run directory.
const ResultsFile = "eval_results.json"

// OwnResultsFile takes the place of ResultsFile when several levels are evaluated at once.
func (l Level) OwnResultsFile() string { return fmt.Sprintf("eval_results_level_%d.json", l.Number) }

// Store returns the folder, under stores, for the records of a shard such as "1/4".
func (l Level) Store(stores, shard string) string {
	return filepath.Join(stores, l.Name()+"-"+strings.Replace(shard, "/", "-of-", 1))
}

// Gather reads the level's records from every shard under stores. It leaves out those
// that were made with other settings or another problem file, as scores must not mix them.
func (l Level) Gather(stores string, settings Settings) (Results, error) {
	results := Results{InLevel: len(l.all)}
	stored, err := l.readStores(stores)
	if err != nil {
		return results, err
	}
	for number, records := range stored {
		current := ""
		if p, exists := l.all[number]; exists {
			if current, err = p.specHash(settings); err != nil {
				return results, err
			}
		}
		for _, r := range records {
			if r.SpecSHA256 == current {
				results.Add(r)
			}
		}
		if results.records[number] == nil {
			results.Outdated++
		}
	}
	return results, nil
}

// readStores returns the records by problem.
func (l Level) readStores(stores string) (map[int][]report.Record, error) {
	shards, err := os.ReadDir(stores)
	if err != nil {
		return nil, err
	}
	stored := map[int][]report.Record{}
	for _, shard := range shards {
		if !strings.HasPrefix(shard.Name(), l.Name()+"-") {
			continue
		}
		err := store.Each(filepath.Join(stores, shard.Name()), func(r report.Record) {
			if s, ok := parseSample(r.Candidate); ok {
				stored[s.problem] = append(stored[s.problem], r)
			}
		})
		if err != nil {
			return nil, err
		}
	}
	return stored, nil
}

func (p Problem) specHash(settings Settings) (string, error) {
	s, err := p.Spec(settings)
	if err != nil {
		return "", err
	}
	return run.SpecHash(s)
}
