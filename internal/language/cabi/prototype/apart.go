package prototype

import (
	"encoding/json"
	"io"
)

// Command is the hidden first argument that makes kbench call Serve. A library that nobody trusts is
// read that way, in a task, as debug/dwarf bounds neither its memory nor its time.
const Command = "__prototypes"

// Found is what Read gives for one name.
type Found struct {
	Function Function
	Unknown  string // why, or ""
}

// ReadAll returns what a library has under each name.
func ReadAll(library []byte, names []string) map[string]Found {
	all := map[string]Found{}
	for _, name := range names {
		if f, err := Read(library, name); err != nil {
			all[name] = Found{Unknown: err.Error()}
		} else {
			all[name] = Found{Function: f}
		}
	}
	return all
}

// Serve reads a library from in, and writes what ReadAll gives as JSON.
func Serve(names []string, in io.Reader, out io.Writer) error {
	library, err := io.ReadAll(in)
	if err != nil {
		return err
	}
	return json.NewEncoder(out).Encode(ReadAll(library, names))
}
