package run

import (
	"encoding/json"

	"github.com/kbench-dev/kbench/internal/files"
)

// shrunkFile is where the build of a reference that it shrank lists the constants that it changed. describe.py has this name too.
const shrunkFile = "shrunk.json"

// shrunkSizes is a record's Shrunk.
type shrunkSizes = []map[string]json.RawMessage

// readShrunk returns nil unless the problem was to be shrunk.
func readShrunk(shared files.Set) (constants shrunkSizes, err error) {
	if file, exists := shared[shrunkFile]; exists {
		err = json.Unmarshal(file.Data, &constants)
	}
	return constants, err
}
