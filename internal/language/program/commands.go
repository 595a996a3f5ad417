package program

import (
	"slices"

	"github.com/kbench-dev/kbench/internal/problem"
)

// OwnCommands makes Program a language.Commander.
func (p Program) OwnCommands() []string { return slices.Concat(p.run[problem.Reference], p.generate) }
