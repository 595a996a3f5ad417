package store

import (
	"cmp"
	"slices"

	"github.com/kbench-dev/kbench/internal/report"
)

// key identifies a candidate.
type key struct{ spec, candidate string }

// identify gives all ways to write a candidate's path the same name.
type identify func(path string) string

func (e entry) key(name identify) key { return key{e.spec, name(e.candidate)} }

// version is what a record says of the spec and the settings that it was made under.
type version struct {
	spec, specHash string
	checkOnly      bool
	// Either may be unknown, and is then "".
	fingerprint report.Fingerprint
	runtime     string
}

func versionOf(r report.Record) version {
	return version{r.Spec, r.SpecSHA256, r.CheckOnly, r.Fingerprint, r.Runtime}
}

// matches reports whether two versions are the same, as far as both are known.
func (v version) matches(other version) bool {
	return v.spec == other.spec && v.specHash == other.specHash && v.checkOnly == other.checkOnly &&
		agree(v.fingerprint, other.fingerprint) && agree(v.runtime, other.runtime)
}

func agree[T ~string](a, b T) bool { return a == "" || b == "" || a == b }

// standing returns the entries of a folder that are not superseded: the latest ones of each spec's
// current version. Readers and the writer share it, so a folder that was killed reads as if it had been closed.
func standing(all []entry, name identify) []entry {
	current := currentVersions(all)
	return latest(slices.DeleteFunc(slices.Clone(all), func(e entry) bool { return !e.matches(current[e.spec]) }), name)
}

// currentVersions returns, by spec, the version of the last verdict. A version whose reference
// or verifier is broken does not displace one that worked, although it can still reject a source
// that does not compile. So where a version has errors, only the verdicts on what compiled count.
func currentVersions(all []entry) map[string]version {
	hasErrors := map[version]bool{}
	for _, e := range all {
		hasErrors[e.version] = hasErrors[e.version] || e.isError
	}
	last, lastJudged := map[string]version{}, map[string]version{}
	for _, e := range all {
		last[e.spec] = e.version
		if !e.isError && (e.compiled || !hasErrors[e.version]) {
			lastJudged[e.spec] = e.version
		}
	}
	for spec := range last {
		last[spec] = cmp.Or(lastJudged[spec], last[spec])
	}
	// A record with no fingerprint matches any, but two that differ must not both stand.
	for _, e := range slices.Backward(all) {
		if v := last[e.spec]; v.fingerprint == "" && v.matches(e.version) && !e.isError {
			v.fingerprint = e.fingerprint
			last[e.spec] = v
		}
	}
	return last
}

// latest returns each candidate's last entry, with two exceptions. An error does not replace a
// verdict on the same source. And the sources that one batch got under one path, as from an agent
// that rewrites its file, do not replace each other.
func latest(all []entry, name identify) (chosen []entry) {
	stands, byKey := make([]bool, len(all)), map[key][]int{}
	for i, e := range all {
		k := e.key(name)
		if e.isError && slices.ContainsFunc(byKey[k], func(j int) bool {
			return !all[j].isError && all[j].source == e.source && all[j].matches(e.version)
		}) {
			continue
		}
		byKey[k] = append(slices.DeleteFunc(byKey[k], func(j int) bool {
			stands[j] = e.batch != "" && all[j].batch == e.batch && all[j].source != e.source
			return !stands[j]
		}), i)
		stands[i] = true
	}
	for i, e := range all {
		if stands[i] {
			chosen = append(chosen, e)
		}
	}
	return chosen
}
