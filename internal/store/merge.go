package store

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/report"
)

// Merged is the content of one or more runs.
type Merged struct {
	Records []report.Record // those that stand, by candidate in the order first stored
	Runs    []report.Run
	Gaps    []string // why candidates may be missing
	Notes   []string // anything else that the reader should know
}

// Merge reads folders of results, or files of JSON lines, and changes none of them.
// Several must be of one spec, unless suite is set. Two versions of a spec never mix.
// Of a candidate's records the last wins, but an error never replaces a verdict on the same source.
func Merge(paths []string, suite bool) (Merged, error) {
	m := merger{suite: suite, byName: map[string]origin{}, byKey: map[key]*placed{}}
	for i, path := range paths {
		if err := m.read(path, i); err != nil {
			return Merged{}, err
		}
	}
	for _, candidate := range m.order {
		m.Records = append(m.Records, candidate.records...)
	}
	m.Gaps = append(m.Gaps, gaps(m.marks)...)
	if m.repeats > 0 {
		m.Notes = append(m.Notes, fmt.Sprintf("%d records repeat a candidate of an earlier run; the last verdict is shown", m.repeats))
	}
	if m.mixedConditions {
		m.Notes = append(m.Notes, "the records have different fingerprints: the policy, the runtime, the toolchain, the hardware or kbench differed")
	}
	return m.Merged, nil
}

// origin is where a spec was first seen.
type origin struct {
	path string
	version
}

// placed is a candidate's records: several if a run was sent one source after another under its path.
type placed struct {
	records []report.Record
	input   int // the index of the last path that had any
}

type merger struct {
	Merged
	suite           bool
	first           origin
	byName          map[string]origin
	byKey           map[key]*placed
	order           []*placed
	marks           []shardMark
	repeats         int
	mixedConditions bool
}

const mergeHint = "name a folder that `kbench run --out` wrote, or a file from --format jsonl"

func (m *merger) read(path string, input int) error {
	var from reading
	defer from.close()
	chosen, err := m.choose(path, &from)
	if err != nil {
		return err
	}
	for _, name := range from.torn {
		m.Gaps = append(m.Gaps, fmt.Sprintf("the last line of %s is cut short, and was left out", name))
	}
	history := isHistory(path)
	for _, e := range chosen {
		r, err := e.record()
		switch {
		case err != nil:
			return err
		case !renderable(r):
			return fault.Usage(mergeHint, "%s: the record of %q has no verdict, or half a speedup", e.file.Name(), r.Candidate)
		case history:
			m.order = append(m.order, &placed{records: []report.Record{r}})
			continue
		}
		if err := m.admit(origin{path, e.version}); err != nil {
			return err
		}
		m.add(r, path, input)
	}
	return nil
}

// isHistory reports whether versions and candidates repeat at path, and all are to be shown.
func isHistory(path string) bool {
	return filepath.Base(path) == SupersededFile || isServers(path) || isServers(filepath.Dir(path)) && filepath.Ext(path) == ".jsonl"
}

// choose returns the entries of a folder or a file that are to be shown.
func (m *merger) choose(path string, from *reading) ([]entry, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		all, err := from.file(path)
		if err != nil || isHistory(path) {
			return all, explainUnreadable(path, err)
		}
		return latest(all, filepath.Clean), nil
	}
	described := m.readConditions(path)
	all, err := from.folder(path)
	if errors.Is(err, os.ErrNotExist) && described {
		return nil, nil // an empty shard, or a run that stopped before its first record
	}
	if err != nil || isHistory(path) {
		return all, explainUnreadable(path, err)
	}
	chosen := standing(all, filepath.Clean)
	m.noteUnshown(path, all, chosen)
	return chosen, nil
}

func explainUnreadable(path string, err error) error {
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		return fault.Usage(mergeHint, "no results at %q: %w", path, cause.Err)
	}
	return err
}

// noteUnshown counts the candidates whose only verdicts are superseded, as a report would pass over them.
func (m *merger) noteUnshown(dir string, all, shown []entry) {
	var from reading
	defer from.close()
	history := filepath.Join(dir, SupersededFile)
	superseded, err := from.file(history)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		m.Notes = append(m.Notes, fmt.Sprintf("%s is ignored: %v", history, err))
	}
	unshown := map[key]bool{}
	for _, e := range slices.Concat(superseded, all) {
		if !e.isError {
			unshown[e.key(filepath.Clean)] = true
		}
	}
	for _, e := range shown {
		delete(unshown, e.key(filepath.Clean))
	}
	if len(unshown) > 0 {
		m.Notes = append(m.Notes, fmt.Sprintf("%d candidates of %s have only superseded verdicts, which are not shown; --resume judges them again", len(unshown), dir))
	}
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
	const hint = "run the older candidates again with --resume"
	name := o.spec
	m.first = cmp.Or(m.first, o)
	if !m.suite && o.specHash == m.first.specHash && o.path != m.first.path {
		name = m.first.spec
	}
	named := cmp.Or(m.byName[name], o)
	if named.fingerprint == "" && named.specHash == o.specHash {
		named = o
	}
	m.byName[name] = named
	switch {
	case o.checkOnly != m.first.checkOnly:
		return fault.Usage("report them one at a time", "cannot mix records that were timed with those of --check-only: %q and %q", m.first.path, o.path)
	case named.specHash != o.specHash:
		return fault.Usage("the spec, its reference or its headers changed; "+hint,
			"cannot mix two versions of the spec %q: %.12s in %q and %.12s in %q", name, named.specHash, named.path, o.specHash, o.path)
	case !m.suite && o.path != m.first.path && o.specHash != m.first.specHash:
		return fault.Usage("report them one at a time, or add --suite if they are problems of one benchmark",
			"cannot mix different specs: %q in %q and %q in %q", m.first.spec, m.first.path, o.spec, o.path)
	case !agree(named.fingerprint.Problem(), o.fingerprint.Problem()):
		return fault.Usage("its verifier, its generator or a file that they name changed; "+hint,
			"cannot mix two versions of the spec %q: the fingerprint %.12s in %q and %.12s in %q", name, named.fingerprint, named.path, o.fingerprint, o.path)
	}
	m.mixedConditions = m.mixedConditions || !agree(named.fingerprint, o.fingerprint)
	return nil
}

func (m *merger) add(r report.Record, path string, input int) {
	if !m.suite && path != m.first.path {
		// The hashes agree. A spec is named after its folder, which may differ between machines.
		r.Spec = m.first.spec
	}
	k := key{r.Spec, filepath.Clean(r.Candidate)}
	at := m.byKey[k]
	if at == nil {
		at = &placed{input: input}
		m.byKey[k], m.order = at, append(m.order, at)
	}
	if at.input != input {
		m.repeats++
		if r.Verdict == report.Error && slices.ContainsFunc(at.records, func(earlier report.Record) bool {
			return earlier.Verdict != report.Error && text(earlier.SourceSHA256) == text(r.SourceSHA256)
		}) {
			return
		}
		at.records, at.input = nil, input
	}
	at.records = append(at.records, r)
}
