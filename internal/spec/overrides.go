package spec

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"

	"github.com/kbench-dev/kbench/internal/fault"
	"github.com/kbench-dev/kbench/internal/problem"
	"github.com/kbench-dev/kbench/internal/yamlfile"
)

// With returns a copy of the spec under the flags --device and --cases. Either may be "".
func (s *Spec) With(device, cases string) (*Spec, error) {
	if err := CheckOverrides(device, cases); err != nil {
		return nil, err
	}
	changed := *s
	if err := changed.moveTo(device); err != nil {
		return nil, err
	}
	if err := changed.keepCases(cases); err != nil {
		return nil, err
	}
	return &changed, nil
}

// CheckOverrides refuses the values of --device and --cases that no spec could take.
func CheckOverrides(device, cases string) (err error) {
	if device != "" && device != CPU && device != GPU {
		return fault.Usage("use cpu or gpu", "--device %q is not a device", device)
	}
	if cases != "" {
		_, _, err = parseRange(cases)
	}
	return err
}

func (s *Spec) moveTo(device string) error {
	p, syntax := &s.Problem, s.Language.Syntax()
	switch {
	case device == "":
		return nil
	case !slices.Contains(syntax.Devices, device):
		return fault.Usage("remove --device", "--device %s: %s has `language: %s`, which runs only on a %s", device, s.Path, syntax.Name, syntax.Devices[0])
	}
	p.Overrides.CUDAOnCPU = device == CPU && slices.Contains(syntax.Devices, GPU)
	if p.GPU == (device == GPU) {
		return nil
	}
	p.GPU, p.Overrides.Moved = device == GPU, true
	if p.Unsealed != "" { // that was for the other device
		p.Level, p.Unsealed = problem.Sealed, ""
	}
	root, err := yamlfile.Parse(s.Path, s.Text)
	if err != nil {
		return err
	}
	s.Language.CheckTiming(*p, root.Map())
	if err := root.Err(); err != nil {
		return fault.Usage("remove --device", "--device %s: %w", device, err)
	}
	if err := settleLevel(p); err != nil {
		return fault.Usage(fault.Hint(err), "--device %s: %s %w", device, s.Path, err)
	}
	return nil
}

var caseRange = regexp.MustCompile(`^(\d{1,9})(?:-(\d{1,9}))?$`)

func parseRange(text string) (first, last int, err error) {
	match := caseRange.FindStringSubmatch(text)
	if match == nil {
		return 0, 0, fault.Usage("write one number or a range, such as 2 or 1-3", "--cases %q is not FIRST[-LAST]", text)
	}
	first, _ = strconv.Atoi(match[1]) // nine digits always fit
	last, _ = strconv.Atoi(cmp.Or(match[2], match[1]))
	if first > last {
		return 0, 0, fault.Usage("put the lower number first", "--cases %s is an empty range", text)
	}
	return first, last, nil
}

// keepCases drops the timed cases outside a range. Edge cases stay.
func (s *Spec) keepCases(text string) error {
	if text == "" {
		return nil
	}
	all := s.Problem.Cases
	timed := len(slices.DeleteFunc(slices.Clone(all), func(c problem.Case) bool { return !c.Timed }))
	first, last, err := parseRange(text)
	switch {
	case err != nil:
		return err
	case first < 1 || last > timed:
		return fault.Usage(fmt.Sprintf("choose from 1 to %d", timed), "--cases %s: the timed cases of %s are numbered 1 to %d", text, s.Path, timed)
	case first == 1 && last == timed:
		return nil
	case first == last:
		s.Problem.Overrides.Cases = fmt.Sprintf("case %d of %d", first, timed)
	default:
		s.Problem.Overrides.Cases = fmt.Sprintf("cases %d-%d of %d", first, last, timed)
	}
	s.Problem.Cases = slices.Concat(all[first-1:last], all[timed:])
	for i := range s.Problem.Cases {
		s.Problem.Cases[i].Model = i
	}
	return nil
}
