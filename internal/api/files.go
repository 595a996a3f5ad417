package api

import (
	"encoding/json"
	"unicode/utf8"

	"github.com/kbench-dev/kbench/internal/files"
)

// Files holds files by relative, slash-separated name.
type Files map[string]File

// File is a regular file. In JSON it is a string of text, or {"base64": ..., "executable": ...}.
type File files.File

type encodedFile struct {
	Data       []byte `json:"base64"`
	Executable bool   `json:"executable,omitempty"`
}

func (f File) MarshalJSON() ([]byte, error) {
	if utf8.Valid(f.Data) && !f.Executable {
		return json.Marshal(string(f.Data))
	}
	return json.Marshal(encodedFile(f))
}

func (f *File) UnmarshalJSON(encoded []byte) error {
	if encoded[0] != '"' {
		return json.Unmarshal(encoded, (*encodedFile)(f))
	}
	var text string
	err := json.Unmarshal(encoded, &text)
	*f = File{Data: []byte(text)}
	return err
}
