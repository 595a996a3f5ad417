package report

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode"
)

// benchstat writes Go's benchmark format, a line for each round of each side.
// Every candidate comes with the reference's rounds that were interleaved with its own.
type benchstat struct{ w io.Writer }

func (s benchstat) Add(r Record) error {
	if len(r.Cases) == 0 {
		return nil
	}
	var b strings.Builder
	gpu := orZero(r.GPU) // an empty value unsets the one before
	for _, setting := range [][2]string{{"gpu", gpu.Name}, {"driver", gpu.Driver}, {"runtime", r.Runtime}, {"timing", r.Timing}, {"candidate", r.Candidate}} {
		fmt.Fprintln(&b, strings.TrimSpace(setting[0]+": "+Plain(setting[1])))
	}
	for _, c := range r.Cases {
		// The side comes last, where a name's "-2" would be taken for a count of CPUs.
		name := "BenchmarkKernel/spec=" + benchName(r.Spec) + "/case=" + benchName(c.Name) + "/side="
		line := func(side string, calls int, ns float64) {
			fmt.Fprintf(&b, "%s%s %d %s ns/op\n", name, side, max(calls, 1), strconv.FormatFloat(ns, 'f', -1, 64))
		}
		for _, sample := range c.Samples {
			line("reference", c.ReferenceCalls, sample.ReferenceNs)
			line("candidate", c.CandidateCalls, sample.CandidateNs)
		}
	}
	_, err := io.WriteString(s.w, b.String()+"\n")
	return err
}

func (benchstat) Close() error { return nil }

// benchName makes s one value in a benchmark's name. Distinct names stay distinct.
func benchName(s string) string {
	var b strings.Builder
	for _, r := range s {
		switch {
		case r == '=':
			b.WriteByte(':')
		case unicode.IsLetter(r) || unicode.IsDigit(r) || strings.ContainsRune("_-+.,", r):
			b.WriteRune(r)
		default:
			for _, c := range []byte(string(r)) {
				fmt.Fprintf(&b, "%%%02X", c)
			}
		}
	}
	return b.String()
}
