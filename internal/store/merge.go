package store

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/report"
)

// Merged is the content of one or more runs.
type Merged struct {
	Records []report.Record // one for each candidate, in the order first stored
	Runs    []report.Run
	Gaps    []string // why candidates may be missing
	Notes   []string // anything else that the reader should know
}

// Merge reads folders of results, or files of JSON lines, and changes none of them.
// Several must be of one spec, unless suite is set. Two versions of a spec never mix.
// Of a candidate's records the last wins, but an error never replaces a verdict on the same source.
func Merge(paths []string, suite bool) (Merged, error) {
	m := merger{suite: suite, byName: map[string]origin{}, byKey: map[key]placed{}}
	for _, path := range paths {
		if err := m.read(path); err != nil {
			return Merged{}, err
		}
	}
	m.Gaps = append(m.Gaps, gaps(m.marks)...)
	if m.repeats > 0 {
		m.Notes = append(m.Notes, fmt.Sprintf("%d records repeat a candidate of an earlier run; the last verdict is shown", m.repeats))
	}
	return m.Merged, nil
}

// origin is where a spec was first seen.
type origin struct{ path, name, hash string }

// placed is where a candidate's record is, and where it came from.
type placed struct {
	index int
	path  string
}

type merger struct {
	Merged
	suite   bool
	first   origin
	byName  map[string]origin
	byKey   map[key]placed
	marks   []shardMark
	repeats int
}

func (m *merger) read(path string) error {
	const hint = "name a folder that `kbench run --out` wrote, or a file from --format jsonl"
	file, described := path, false
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		file, described = filepath.Join(path, ResultsFile), m.readConditions(path)
	}
	f, err := os.Open(file)
	if errors.Is(err, os.ErrNotExist) && described {
		return nil // an empty shard, or a run that stopped before its first record
	}
	if err != nil {
		return fault.Usage(hint, "no results at %q: %w", path, errors.Unwrap(err))
	}
	defer f.Close()
	var records []report.Record
	latest := map[key]int{}
	end, err := scan(f, func(r report.Record, _ span) error {
		if !renderable(r) {
			return fault.Usage(hint, "%s: the record of %q has no verdict, or half a speedup", file, r.Candidate)
		}
		// A resumed run that was killed has not dropped the records that it replaced.
		if i, repeated := latest[key{r.Spec, r.Candidate}]; repeated {
			records[i] = r
		} else {
			latest[key{r.Spec, r.Candidate}], records = len(records), append(records, r)
		}
		return nil
	})
	if err != nil {
		return err
	}
	if info, err := f.Stat(); err == nil && end < info.Size() {
		m.Gaps = append(m.Gaps, fmt.Sprintf("the last line of %s is cut short, and was left out", file))
	}
	for _, r := range records {
		if err := m.admit(origin{path, r.Spec, r.SpecSHA256}); err != nil {
			return err
		}
		m.add(r, path)
	}
	return nil
}

func renderable(r report.Record) bool {
	timed := r.Speedup != nil
	return slices.Contains([]report.Verdict{report.Keep, report.Reject, report.Error}, r.Verdict) &&
		timed == (r.Low != nil) && timed == (r.High != nil)
}

// readConditions reports whether dir has any of the files that accompany records.
func (m *merger) readConditions(dir string) (found bool) {
	decode := func(name string, into any) bool {
		text, err := os.ReadFile(filepath.Join(dir, name))
		if errors.Is(err, os.ErrNotExist) {
			return false
		}
		if found, err = true, cmp.Or(err, json.Unmarshal(text, into)); err != nil {
			m.Notes = append(m.Notes, fmt.Sprintf("%s is ignored: %v", filepath.Join(dir, name), err))
		}
		return err == nil
	}
	if run := new(report.Run); decode(RunFile, run) {
		m.Runs = append(m.Runs, *run)
	}
	if mark := new(shardMark); decode(ShardFile, mark) {
		m.marks = append(m.marks, *mark)
	}
	return found
}

func (m *merger) admit(o origin) error {
	m.first = cmp.Or(m.first, o)
	named := cmp.Or(m.byName[o.name], o)
	m.byName[o.name] = named
	switch {
	case named.hash != o.hash:
		return fault.Usage("the spec, its reference or its headers changed; run the older candidates again with --resume",
			"cannot mix two versions of the spec %q: %.12s in %q and %.12s in %q", o.name, named.hash, named.path, o.hash, o.path)
	case !m.suite && o.path != m.first.path && o.hash != m.first.hash:
		return fault.Usage("report them one at a time, or add --suite if they are problems of one benchmark",
			"cannot mix different specs: %q in %q and %q in %q", m.first.name, m.first.path, o.name, o.path)
	}
	return nil
}

func (m *merger) add(r report.Record, path string) {
	k := key{r.Spec, r.Candidate}
	if !m.suite && path != m.first.path {
		// The hashes agree. A spec is named after its folder, which may differ between machines.
		k.spec, r.Spec = m.first.name, m.first.name
	}
	at, repeated := m.byKey[k]
	if !repeated {
		m.byKey[k], m.Records = placed{len(m.Records), path}, append(m.Records, r)
		return
	}
	if at.path != path {
		m.repeats++
	}
	if earlier := m.Records[at.index]; r.Verdict != report.Error || earlier.Verdict == report.Error || !sameSource(earlier, r) {
		m.Records[at.index] = r
	}
}
