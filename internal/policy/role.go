package policy

import "slices"

// Role is what a task is for.
type Role string

// The roles.
const (
	Build     Role = "build"
	Candidate Role = "candidate"
	Reference Role = "reference"
	Verifier  Role = "verifier"
	Checker   Role = "judge"     // the spec's own `verifier` command
	Generator Role = "generator" // draws a program's inputs
	Setup     Role = "setup"
)

// UID returns the role's user and group, from a range that systemd and Debian leave unused.
func (r Role) UID() int {
	return 60801 + slices.Index([]Role{Build, Candidate, Reference, Verifier, Checker, Generator, Setup}, r)
}
