// Package validate checks documents against JSON Schemas, for tests.
package validate

import (
	"bytes"
	"encoding/json"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"gopkg.in/yaml.v3"
)

// Against checks a YAML or JSON document against a schema in JSON.
func Against(schema, document []byte) error {
	const name = "memory:///schema.json"
	parsed, err := jsonschema.UnmarshalJSON(bytes.NewReader(schema))
	if err != nil {
		return err
	}
	compiler := jsonschema.NewCompiler()
	compiler.DefaultDraft(jsonschema.Draft7)
	if err := compiler.AddResource(name, parsed); err != nil {
		return err
	}
	compiled, err := compiler.Compile(name)
	if err != nil {
		return err
	}
	var value any
	if json.Valid(document) {
		value, err = jsonschema.UnmarshalJSON(bytes.NewReader(document))
	} else {
		err = yaml.Unmarshal(document, &value)
	}
	if err != nil {
		return err
	}
	return compiled.Validate(value)
}
