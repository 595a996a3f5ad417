package problem

// Overrides is what flags have changed in a spec. The zero value changes nothing.
type Overrides struct {
	// Moved means that --device differs from the spec's device.
	Moved bool
	// CUDAOnCPU means that code which asks for "cuda" gets the CPU, in a language that can do that. A spec can ask for it too.
	CUDAOnCPU bool
	// Cases names the timed cases that are left, as in "2-3 of 5". It is "" if all are.
	Cases string
}

// Caveats returns the warnings that each of the problem's records gets. Some may be "".
func (p *Problem) Caveats() []string {
	caveats := []string{p.Caveat()}
	switch {
	case p.Overrides.Moved && p.GPU:
		caveats = append(caveats, "the problem is for a CPU, and --device gpu ran it on a GPU")
	case p.Overrides.Moved:
		caveats = append(caveats, `the problem is for a GPU, and --device cpu ran it with a CPU in place of "cuda", `+
			"which says nothing of its speed on a GPU")
	}
	if p.Overrides.Cases != "" {
		caveats = append(caveats, "--cases left out some of the timed cases, so the verdict is for "+p.Overrides.Cases)
	}
	return caveats
}
