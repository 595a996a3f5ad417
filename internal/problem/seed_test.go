package problem

import "testing"

func TestDerivedSeedsDiffer(t *testing.T) {
	a, b := NewSeed(), NewSeed()
	seen := map[Seed]bool{a: true, b.Derive(1, 23): true, a.Derive(1, 23): true, a.Derive(12, 3): true, a.Derive("1", 2, 3): true}
	if parsed, err := ParseSeed(a.String()); err != nil || len(seen) != 5 || !seen[parsed.Derive(1, 23)] {
		t.Error(len(seen), err)
	}
}
