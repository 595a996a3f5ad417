// Package schemas holds the JSON Schemas of the spec, the policy and the record.
// They serve editors and other programs; kbench does its own, stricter, checking.
package schemas

import "embed"

//go:embed *.schema.json
var files embed.FS

// Names lists the schemas.
var Names = []string{"spec", "policy", "record"}

// Text returns the schema of that name.
func Text(name string) ([]byte, bool) {
	text, err := files.ReadFile(name + ".schema.json")
	return text, err == nil
}
