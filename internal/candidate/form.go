package candidate

import "errors"

// Form is another suite's way of writing candidates, which a Layout accepts beside its own.
type Form interface {
	// Counts reports whether a file in a folder of candidates is one in this form.
	Counts(path string) bool
	// IsPacked reports whether a single file is in this form, and is not plain source.
	IsPacked(path string, data []byte) bool
	// Unpack replaces the Files of such a source, which hold it under the name main, with what is to be built.
	Unpack(source *Source, main string) error
	// Adapt returns what to build in place of a main file that is plain source.
	Adapt(code []byte) []byte
}

// ErrUnsupported marks a candidate that kbench has no way to judge, which is not its fault.
var ErrUnsupported = errors.New("kbench cannot judge this solution")
