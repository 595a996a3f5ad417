package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
)

// Characters that JSON allows raw, but that a terminal or a CI log would act on.
var activeInJSON = regexp.MustCompile(`##\[|[\x{7f}-\x{9f}\x{202a}-\x{202e}\x{2066}-\x{2069}]`)

// Marshal returns r as one line of JSON, with its newline.
func Marshal(r Record) ([]byte, error) {
	if r.Warnings == nil {
		r.Warnings = []string{}
	}
	if r.Cases == nil {
		r.Cases = []Case{}
	}
	return marshalInert(r)
}

func marshalInert(v any) ([]byte, error) {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(v)
	return activeInJSON.ReplaceAllFunc(line.Bytes(), func(match []byte) []byte {
		if match[0] == '#' {
			return []byte(`#\u0023[`)
		}
		return fmt.Appendf(nil, `\u%04x`, bytes.Runes(match)[0])
	}), err
}

type jsonLines struct{ w io.Writer }

func (j jsonLines) Add(r Record) error {
	line, err := Marshal(r)
	if err == nil {
		_, err = j.w.Write(line)
	}
	return err
}

func (jsonLines) Close() error { return nil }

type jsonArray struct {
	w       io.Writer
	started bool
}

func (j *jsonArray) Add(r Record) error {
	line, err := Marshal(r)
	if err != nil {
		return err
	}
	separator := ","
	if !j.started {
		separator, j.started = "[", true
	}
	_, err = fmt.Fprintf(j.w, "%s\n%s", separator, bytes.TrimSpace(line))
	return err
}

func (j *jsonArray) Close() error {
	end := "\n]\n"
	if !j.started {
		end = "[]\n"
	}
	_, err := io.WriteString(j.w, end)
	return err
}
