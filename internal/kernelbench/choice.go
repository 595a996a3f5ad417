package kernelbench

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/kbench-dev/kbench/internal/fault"
)

// Choice says which problems to evaluate. The zero value takes all, of a run that has one level.
type Choice struct {
	levels, problems []span
}

// span is an item of --level or --problems: the numbers from first to last.
type span struct {
	text        string
	level       int // of an item such as 2:10-19, or else 0
	first, last int
}

func (s span) holds(number int) bool { return s.first <= number && number <= s.last }

func (s span) holdsProblem(level, number int) bool {
	return cmp.Or(s.level, level) == level && s.holds(number)
}

var spanText = regexp.MustCompile(`^(?:([1-9]\d{0,5}):)?(\d{1,6})(?:-(\d{1,6}))?$`)

// ParseChoice reads the values of --level, such as "1-3", and of --problems, such as "1-10,19,2:40".
func ParseChoice(levels string, problems []string) (c Choice, err error) {
	if levels != "" && levels != "0" {
		const hint = "write levels such as 2, 1,3 or 1-3"
		if c.levels, err = parseSpans("--level", levels, hint); err != nil {
			return c, err
		}
		if slices.ContainsFunc(c.levels, func(s span) bool { return s.level != 0 }) {
			return c, fault.Usage(hint+"; problems go in --problems", "--level: cannot read %q", levels)
		}
	}
	for _, list := range problems {
		spans, err := parseSpans("--problems", list, "write numbers and ranges such as 1-10,19, or 2:40 for problem 40 of level 2")
		if err != nil {
			return c, err
		}
		c.problems = append(c.problems, spans...)
	}
	return c, nil
}

func parseSpans(flag, list, hint string) (spans []span, err error) {
	for _, item := range strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		m := spanText.FindStringSubmatch(item)
		if m == nil {
			return nil, fault.Usage(hint, "%s: cannot read %q", flag, item)
		}
		s := span{text: item, level: smallNumber(m[1]), first: smallNumber(m[2]), last: smallNumber(cmp.Or(m[3], m[2]))}
		if s.first > s.last {
			return nil, fault.Usage("write the smaller number first", "%s: the range %q is empty", flag, item)
		}
		spans = append(spans, s)
	}
	if len(spans) == 0 {
		return nil, fault.Usage(hint, "%s: the list is empty", flag)
	}
	return spans, nil
}

// smallNumber reads digits that a pattern has bounded. "" is 0.
func smallNumber(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

// namesLevels reports whether the user has said which level each chosen problem is in.
func (c Choice) namesLevels() bool {
	anyLevel := func(s span) bool { return s.level == 0 }
	return len(c.levels) > 0 || len(c.problems) > 0 && !slices.ContainsFunc(c.problems, anyLevel)
}

func (c Choice) holdsLevel(level int) bool {
	inLevels := len(c.levels) == 0 || slices.ContainsFunc(c.levels, func(s span) bool { return s.holds(level) })
	inProblems := len(c.problems) == 0 || slices.ContainsFunc(c.problems, func(s span) bool { return cmp.Or(s.level, level) == level })
	return inLevels && inProblems
}

func (c Choice) holdsProblem(level, number int) bool {
	return len(c.problems) == 0 || slices.ContainsFunc(c.problems, func(s span) bool { return s.holdsProblem(level, number) })
}

// check refuses an item of --problems that names no problem of the levels. One that merely has no
// sample is fine, as KernelBench writes no file for a generation that failed.
func (c Choice) check(levels []Level) error {
	for _, s := range c.problems {
		isNamed := func(l Level) bool {
			for number := range l.all {
				if s.holdsProblem(l.Number, number) {
					return true
				}
			}
			return false
		}
		if !slices.ContainsFunc(levels, isNamed) {
			return fault.Usage("check the number, and that --level and the run's candidates include its level",
				"--problems: %q names no problem of the levels being evaluated", s.text)
		}
	}
	return nil
}
