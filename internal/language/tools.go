package language

import "github.com/kbench-dev/kbench/internal/spec"

// ToolUser is a Language whose candidates may call for tools that its reference does without.
type ToolUser interface {
	// MissingTool returns an error if a failed candidate's log asks for a tool that tasks do not
	// have. The log is untrusted, so it only says which tool to look for.
	MissingTool(s *spec.Spec, tools Toolbox, log string) error
}
