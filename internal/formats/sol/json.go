package sol

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
)

// maxDocument bounds a definition, a file of workloads or a file of times, in bytes.
const maxDocument = 16 << 20

func withoutBOM(text []byte) []byte { return bytes.TrimPrefix(text, []byte("\uFEFF")) }

// decode is json.Unmarshal, with errors that speak of the document and not of Go's types.
func decode(text []byte, into any) error {
	text = withoutBOM(text)
	err := json.Unmarshal(text, into)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		if bytes.HasPrefix(text, []byte(lfsPointer)) {
			return errors.New("it is a Git LFS pointer, and not the data; fetch that with `git lfs pull`")
		}
		if !bytes.Contains(bytes.TrimSpace(text), []byte("\n")) {
			return fmt.Errorf("invalid JSON: %w", err)
		}
		return fmt.Errorf("invalid JSON on line %d: %w", 1+bytes.Count(text[:syntax.Offset], []byte("\n")), err)
	}
	if mismatch, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		if mismatch.Field == "" {
			return fmt.Errorf("expected %s, found %s", describeType(mismatch.Type), mismatch.Value)
		}
		return fmt.Errorf("%s: expected %s, found %s", mismatch.Field, describeType(mismatch.Type), mismatch.Value)
	}
	return err
}

func describeType(t reflect.Type) string {
	switch t.Kind() {
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Int, reflect.Int64:
		return "a whole number"
	case reflect.Float64:
		return "a number"
	case reflect.Slice:
		return "a list"
	}
	return "an object"
}

// entry is one key of a JSON object, with its value.
type entry[T any] struct {
	name  string
	value T
}

// entriesOf reads an object whose order matters, as that of a function's arguments does. what names it in errors.
func entriesOf[T any](what string, object json.RawMessage, most int) (entries []entry[T], err error) {
	decoder := json.NewDecoder(bytes.NewReader(object))
	if first, _ := decoder.Token(); first != json.Delim('{') {
		return nil, fmt.Errorf("%q is missing, or is not an object", what)
	}
	for decoder.More() {
		key, _ := decoder.Token() // the object is part of a document that has been parsed
		e := entry[T]{name: fmt.Sprint(key)}
		var value json.RawMessage
		if err = decoder.Decode(&value); err == nil {
			err = decode(value, &e.value)
		}
		switch {
		case err != nil:
			return nil, fmt.Errorf("%s.%s: %w", what, e.name, err)
		case slices.ContainsFunc(entries, func(earlier entry[T]) bool { return earlier.name == e.name }):
			return nil, fmt.Errorf("%s: the name %q is used twice", what, e.name)
		case len(entries) == most:
			return nil, fmt.Errorf("%s: more than the limit of %d", what, most)
		}
		entries = append(entries, e)
	}
	return entries, nil
}

func isNull(value json.RawMessage) bool { return len(value) == 0 || string(value) == "null" }

// jsonOf writes plain data.
func jsonOf(value any) []byte {
	text, _ := json.Marshal(value) // it has no cycles, and its numbers came from JSON
	return text
}
