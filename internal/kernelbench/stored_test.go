package kernelbench

import (
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kbench-dev/kbench/internal/store"
)

func TestResultsOfOtherSettingsAreNotMixedIn(t *testing.T) {
	root, runDir := checkout(t)
	levels, err := find(root, runDir, "1")
	must(t, err)
	level, stores := levels[0], filepath.Join(runDir, "kbench")
	current, otherSize, otherKeys := Settings{ShrinkTo: 1 << 20}, Settings{ShrinkTo: 2 << 20}, Settings{ShrinkTo: 1 << 20}
	_, err = otherKeys.Set("tolerance.rtol=0.5")
	must(t, err)
	add := func(shard string, problem int, settings Settings) {
		r := timed(problem, 0, 3)
		r.Spec = level.all[problem].Name
		r.SpecSHA256, err = level.all[problem].specHash(settings)
		must(t, err)
		stored, err := store.Open(level.Store(stores, shard), true)
		must(t, err)
		must(t, stored.Append(r))
		must(t, stored.Close())
	}
	add("1/2", 1, current)
	add("2/2", 1, otherKeys)
	add("2/2", 2, current)
	add("1/2", 3, otherSize)
	add("1/2", 4, otherKeys)
	add("1/2", 6, current)
	write(t, level.all[6].File, "# edited since")

	results, err := level.Gather(stores, current)
	must(t, err)
	if got := slices.Sorted(maps.Keys(results.records)); !slices.Equal(got, []int{1, 2}) || results.Outdated != 3 || results.InLevel != 12 {
		t.Errorf("problems %v count, of %d, and %d are outdated", got, results.InLevel, results.Outdated)
	}
	if summary := results.Summary(); !strings.Contains(summary, "another problem file: 3\n") {
		t.Error(summary)
	}
}
