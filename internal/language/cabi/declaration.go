package cabi

import "github.com/kbench-dev/kbench/internal/spec"

// Declaration returns the prototype that a candidate's entry must have.
func (l Library) Declaration(s *spec.Spec) string { return l.signature(s) }
