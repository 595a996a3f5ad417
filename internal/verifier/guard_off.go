//go:build unguarded

package verifier

import (
	"os"
	"strings"
)

// Unguarded returns the guards that a test has switched off.
func Unguarded() []string { return strings.Split(os.Getenv("KBENCH_UNGUARDED"), ",") }
