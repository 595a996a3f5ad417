// Package spec reads an evaluation spec and resolves it: every shape, fill and
// scalar of every case becomes a number here, so nothing later can find it bad.
package spec

import (
	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/problem"
)

// Limits on what a spec may ask for.
const (
	MaxArgs       = 64
	MaxCases      = 1024 // timed and edge cases together
	MaxRank       = 16
	MaxArrayBytes = 16 << 30
	MinRounds     = 5
	MaxRounds     = 1000
)

// Spec is a valid spec. Its paths are usable from the working directory.
type Spec struct {
	Path       string
	Text       []byte // the file as written
	Name       string
	Language   string
	Reference  string
	Candidates string
	Source     string // the file name that makes a directory one candidate
	Entry      string
	Prepare    string
	Problem    problem.Problem

	Torch   Torch
	Program Program
	Judge   Judge

	Build          Build
	ReferenceBuild Build
	Image          string     // a registry reference, the absolute path of an archive, or "" for the host
	Setup          [][]string // commands
	Toolchains     []string
	Env            []string      // NAME=value
	Policy         string        // "" if the spec names none
	Limits         policy.Stages // overrides of the policy's
}

// The languages.
const (
	C        = "c"
	CPP      = "cpp"
	CUDA     = "cuda"
	PyTorch  = "torch"
	Programs = "program"
)

// Torch holds the keys of `language: torch`. Such a spec has no Args until Bind.
type Torch struct {
	Precision string
	Oracle    string
	Compile   bool
	ShrinkTo  int64 // bytes for one call and its weights; 0 leaves the sizes alone
}

// Program holds the keys of `language: program`.
type Program struct {
	Run, ReferenceRun, Generate []string
	ReferenceSource             string // the name under which a reference that is one file is built
}

// Judge is the user's own verifier.
type Judge struct {
	Command []string
	Image   string // "" for the spec's own
}

// Build says how to compile.
type Build struct {
	Flags   []string
	Include []string
	Arch    string
	Command []string
}
