package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/kbench-dev/kbench/internal/report"
	"github.com/kbench-dev/kbench/test/harness"
)

// changes are the ways in which a resume may differ from the run that it resumes.
var changes = []struct {
	file, addition string
	flags          []string
}{
	{file: "reference.c", addition: "a typo"},
	{flags: []string{"--policy", "./other.yaml"}},
	{file: "kbench.yaml", addition: "# a comment\n"},
}

// detour resumes a few candidates with other settings, and then undoes those. No verdict
// of the usual settings may be reused for them, and the folder must stay readable.
func (s *soak) detour(files map[string]string, count int) error {
	change := changes[s.detours%len(changes)]
	s.detours++
	edited, usual := map[string]string{}, map[string]string{}
	if change.file != "" {
		edited[change.file], usual[change.file] = files[change.file]+change.addition, files[change.file]
	}
	if err := harness.WriteFiles(s.project, edited); err != nil {
		return err
	}
	result := harness.Run(s.resume(append(change.flags, "candidates/0000.c", fmt.Sprintf("candidates/%04d.c", s.random.IntN(count)))...))
	if result.Status != 0 {
		return fmt.Errorf("a resume with %+v: %s", change, result)
	}
	for line := range strings.Lines(result.Stdout) {
		line = strings.TrimSpace(line)
		if s.printed[line] == usualSettings {
			return fmt.Errorf("a resume with %+v reused %.300s", change, line)
		}
		s.printed[line] = otherSettings
	}
	if result := harness.Run(s.Command(s.project, "report", "out")); result.Status != 0 {
		return fmt.Errorf("the report after a resume with %+v: %s", change, result)
	}
	return harness.WriteFiles(s.project, usual)
}

// settings says which a line was printed under.
type settings int

const (
	usualSettings settings = iota + 1
	otherSettings
)

// note remembers a line of a run with the usual settings, unless a kill cut it short.
func (s *soak) note(line string) {
	if _, err := harness.Records(line); err == nil {
		s.printed[line] = usualSettings
	}
}

// checkNothingLost wants every printed record in the folder, and each verdict of the usual settings to stand.
// So no candidate was judged twice under those.
func (s *soak) checkNothingLost() error {
	results, err := os.ReadFile(filepath.Join(s.project, "out/results.jsonl"))
	superseded, _ := os.ReadFile(filepath.Join(s.project, "out/superseded.jsonl")) // there may be none
	for line, under := range s.printed {
		records, parseErr := harness.Records(line)
		if parseErr != nil {
			return parseErr
		}
		stands, mustStand := strings.Contains(string(results), line), under == usualSettings && records[0].Verdict != report.Error
		switch {
		case !stands && !strings.Contains(string(superseded), line):
			err = errors.Join(err, fmt.Errorf("this was printed, and is lost: %.300s", line))
		case stands != mustStand:
			err = errors.Join(err, fmt.Errorf("this is in the wrong file: %.300s", line))
		}
	}
	return err
}
