// Package spec reads an evaluation spec and resolves it: every shape, fill and
// scalar of every case becomes a number here, so nothing later can find it bad.
package spec

import (
	"encoding/json"

	"github.com/kbench-dev/kbench/internal/policy"
	"github.com/kbench-dev/kbench/internal/tensor"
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
	Problem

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

// Problem is the part of a spec that the verifier needs.
type Problem struct {
	Args         []Arg
	Cases        []Case // timed cases first
	Prepare      string
	MinSpeedup   float64
	GateEach     bool
	Rounds       int // 0 leaves it to the verifier
	WindowBytes  int // likewise
	AllowTrivial bool
	GPU          bool
	Audited      bool
	// Generated means that the reference's worker makes the inputs, instead of the verifier.
	Generated bool
	// Oracle means that the outputs to believe are not those of the reference's timed calls.
	Oracle bool
	// Judged means that the user's verifier does the comparison.
	Judged bool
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

// Kind says what the entry does with an argument.
type Kind string

// The kinds of argument.
const (
	In      Kind = "in"
	Out     Kind = "out"
	InOut   Kind = "inout"
	Scratch Kind = "scratch"
	Scalar  Kind = "scalar"
)

// Arg is one parameter of the entry.
type Arg struct {
	Name string
	Kind Kind
	Type tensor.Type
	// A stream has any length: it is 8 bytes of length, then the data.
	Stream bool
}

// IsInput reports whether the verifier fills the argument.
func (a Arg) IsInput() bool { return a.Kind == In || a.Kind == InOut }

// IsOutput reports whether the verifier compares the argument.
func (a Arg) IsOutput() bool { return a.Kind == Out || a.Kind == InOut }

// Case is one set of sizes.
type Case struct {
	Name     string
	Where    string // file:line
	Vars     map[string]json.RawMessage
	Timed    bool
	Weight   float64
	Bindings []Binding // one per Arg

	// Model is the case whose weights this one uses. If that is another, this is a
	// variant of its inputs, and is dropped if the reference cannot cope with it.
	Model      int
	StateBytes int // of the weights
	tolerance  override
}

// Binding is what an argument is in one case.
type Binding struct {
	Shape []int
	Bytes int
	Fill  tensor.Fill
	Bits  uint64 // a scalar's value, encoded in its type
	Rtol  float64
	Atol  *float64 // nil leaves it to the verifier
}
