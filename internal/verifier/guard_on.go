//go:build !unguarded

package verifier

// Unguarded returns the guards to switch off: none.
func Unguarded() []string { return nil }
